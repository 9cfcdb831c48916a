"""The outputs of `spotmark check`: the terminal, JSON, HTML reports and CSV."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spotmark._base.writing import write_file
from spotmark.cli import common
from spotmark.errors import ConfigError, InputError
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.shared_text import FEWEST_SHARING
from spotmark.report import files, terminal
from spotmark.report.document import CheckedDocument
from spotmark.report.html import (
    ReportPart,
    is_report,
    is_unread_report,
    render_html,
    render_parts,
    render_unread,
)
from spotmark.stats.prior.boilerplate import Digests

_NO_PHRASES = np.empty(0, np.uint64)
_LONGEST_NAME = 200  # Bytes.


@dataclass(kw_only=True)
class CheckOutput:
    """Collects the checked files, and writes every output that was asked for.

    A finding depends on the other files: on their number, and on any text that they share. So a
    flagged document is held until `finish`. Most others are rendered at once, to save memory.
    """

    engine: Engine
    prompt: Prompt
    count: int  # The files that there are to check.
    reference: str
    as_json: bool
    details: bool
    html: Path | None
    reports: Path | None
    csv: Path | None
    # These four are indexed by the order in which the files were added.
    _parts: list[ReportPart] = field(default_factory=list)
    _phrases: list[Digests] = field(default_factory=list)  # To find text that files share.
    _held: dict[int, CheckedDocument] = field(default_factory=dict)
    _json_lines: dict[int, str] = field(default_factory=dict)
    _report_names: set[str] = field(default_factory=set)  # Those written, in lower case.

    @property
    def is_list(self) -> bool:
        """Whether standard output gets only the list of files, with no JSON or full reports."""
        return not (self.as_json or self.details)

    def replaces(self, path: Path) -> bool:
        """Return whether a path is one of this run's outputs, or lies in its folder of reports."""
        outputs = [output.resolve() for output in (self.html, self.csv, self.reports) if output]
        return path.resolve() in outputs or path.resolve().parent in outputs

    def add(self, document: CheckedDocument) -> None:
        """Add a file that was checked."""
        if not self.is_list:
            for part in document.source.not_checked:
                common.say(f"Warning: {document.name}: Not checked: {part}.")
        document = replace(document, reference=self.reference)
        may_share = self.count >= FEWEST_SHARING
        self._phrases.append(self.engine.phrases(document.source) if may_share else _NO_PHRASES)
        if document.is_found or (self.details and not self.as_json):
            self._held[len(self._parts)] = document
            self._parts.append(ReportPart(files.FileRow.of(document)))
        else:
            self._parts.append(self._render(document, len(self._parts)))

    def add_unread(self, name: str, cause: str) -> None:
        """Add a file that could not be checked, and say why, in its own report too."""
        row = files.FileRow(name=name, not_checked=cause)
        self._parts.append(ReportPart(row))
        self._phrases.append(_NO_PHRASES)
        common.say(f"Error: {name}: {cause}")
        if self.reports:
            self._write_own_report(self.reports, row, render_unread(row, self.reference))

    def finish(self) -> None:
        """Settle the findings, write the files and print the results.

        Printing comes last, so that the files are written even if standard output is closed early.
        """
        if not self._parts:
            raise InputError("There is nothing there but spotmark's own reports.")
        self._review_shared_text()
        among = files.count_checked([part.row for part in self._parts])
        for index, document in self._held.items():
            self._held[index] = replace(document, among=among)
            self._parts[index] = self._render(self._held[index], index)
        rows = [part.row for part in self._parts]
        if self.html and self.count == 1 and not among:
            common.write_report(self.html, render_unread(rows[0], self.reference))
        elif self.html:
            page = render_parts(self._parts, self.reference, is_list=self.count > 1)
            common.write_report(self.html, page)
        if self.csv:
            _require_table_path(self.csv)  # Again, since a reviewer may have saved it meanwhile.
            write_file(self.csv, files.render_csv(rows, self.reference))
            common.say(f"Wrote {self.csv}")
        if self._report_names:
            common.say(f"Wrote a report for each file in {self.reports}")
        self._print(rows)

    def _review_shared_text(self) -> None:
        """Have the engine judge each flagged document again, given the text that files share."""
        found = {
            index: (document.source, self.prompt, document.result)
            for index, document in self._held.items()
            if document.is_found
        }
        for index, review, others in self.engine.review_together(found, self._phrases):
            names = [self._parts[other].row.name for other in others]
            self._held[index] = self._held[index].reviewed(review, names)

    def _print(self, rows: list[files.FileRow]) -> None:
        """Print the results on standard output: as JSON, as full reports, or as a list."""
        if self.as_json:
            for index in sorted(self._json_lines):
                print(self._json_lines[index])
            if len(rows) > 1:
                common.say(" ".join([f"{files.headline(rows)}.", *files.remarks(rows)]))
            return
        console = common.report_console()
        if self.details:
            for document in self._held.values():
                terminal.print_report(console, document)
                if len(rows) > 1:
                    console.print()
        if self.is_list or len(rows) > 1:
            has_details = self.details or self.html or self.reports
            terminal.print_files(console, rows, suggest_details=not has_details)

    def _render(self, document: CheckedDocument, index: int) -> ReportPart:
        """Make a settled document's JSON, write its own report, and return its part of --html."""
        if self.as_json:
            self._json_lines[index] = json.dumps({"file": document.name, **document.to_dict()})
        row = files.FileRow.of(document)
        if self.reports:
            self._write_own_report(self.reports, row, render_html([document]))
        if not self.html:
            return ReportPart(row)
        return ReportPart.of(document, index + 1 if self.count > 1 else None)

    def _write_own_report(self, folder: Path, row: files.FileRow, page: str) -> None:
        """Write a file's own report under the file's name, with a number if that is taken."""
        flat = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]+', "_", row.name).lstrip("._-")
        stem = flat.encode()[-_LONGEST_NAME:].decode(errors="ignore") or "input"
        path = folder / f"{stem}.report.html"
        number = 1
        while path.name.casefold() in self._report_names or not _may_replace(path, row.sha256):
            number += 1
            path = folder / f"{stem} ({number}).report.html"
        self._report_names.add(path.name.casefold())
        folder.mkdir(exist_ok=True)
        write_file(path, page)


def _may_replace(path: Path, sha256: str) -> bool:
    """Return whether the report on the file with this hash may go to a path.

    It replaces only an unedited report that is on the very same bytes, or that holds no result.
    A file that was not checked has no hash.
    """
    if not common.is_replaceable(path, is_report):
        return False
    if not path.exists():
        return True
    earlier = path.read_bytes()
    return is_unread_report(earlier) or (bool(sha256) and sha256.encode() in earlier)


def require_paths(html: Path | None, reports: Path | None, csv: Path | None) -> None:
    """Refuse outputs that cannot be written or would replace a user's file, before any work."""
    common.require_report_path(html)
    if csv is not None:
        _require_table_path(csv)
        if html is not None and csv.resolve() == html.resolve():
            raise ConfigError(f"{csv} is the report's name too. Give --csv another name.")
    if reports is not None and (
        reports.name.startswith("-") or reports.is_file() or not reports.parent.is_dir()
    ):
        raise ConfigError(f"--reports needs a folder, or a new one's name, which {reports} is not.")


def _require_table_path(path: Path) -> None:
    """Refuse a --csv that would replace anything but an unedited table of spotmark's."""
    common.require_output_path("--csv", path, files.has_own_header, "a table that spotmark wrote")
