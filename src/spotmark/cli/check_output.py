"""Where the results of `spotmark check` go."""

import itertools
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
from spotmark.report.files import FileRow
from spotmark.report.html import ReportPart, is_report, render_html, render_parts
from spotmark.stats.prior.boilerplate import Digests

_NO_PHRASES = np.empty(0, np.uint64)
_LONGEST_NAME = 200  # Bytes.


@dataclass(kw_only=True)
class CheckOutput:
    """Files are written before the table is printed, in case standard output is closed early."""

    engine: Engine
    prompt: Prompt
    count: int
    reference: str
    as_json: bool
    details: bool
    html: Path | None
    reports: Path | None
    csv: Path | None
    _parts: list[ReportPart] = field(default_factory=list)
    # By their places in `_parts`: those whose wording depends on how many files get checked.
    _held: dict[int, CheckedDocument] = field(default_factory=dict)
    _lines: dict[int, str] = field(default_factory=dict)  # Of JSON, by the same places.
    _phrases: list[Digests] = field(default_factory=list)  # Of each, to find text that they share.
    _written: set[str] = field(default_factory=set)

    @property
    def is_table(self) -> bool:
        return not (self.as_json or self.details)

    def replaces(self, path: Path) -> bool:
        """Whether a file that spotmark once wrote is among those that it is about to write."""
        named = (each.resolve() for each in (self.html, self.csv, self.reports) if each)
        return not {path.resolve(), path.resolve().parent}.isdisjoint(named)

    def add(self, document: CheckedDocument) -> None:
        for part in () if self.is_table else document.source.not_checked:
            common.say(f"Warning: {document.name}: Not checked: {part}.")
        at = len(self._parts)
        may_share = self.count >= FEWEST_SHARING
        self._phrases.append(self.engine.phrases(document.source) if may_share else _NO_PHRASES)
        if document.is_found or (self.details and not self.as_json):
            self._held[at] = document
        self._parts.append(
            ReportPart(FileRow.of(document)) if at in self._held else self._filed(document, at)
        )

    def add_unread(self, name: str, cause: str) -> None:
        self._parts.append(ReportPart(FileRow(name=name, not_checked=cause)))
        self._phrases.append(_NO_PHRASES)
        common.say(f"Error: {name}: {cause}")

    def _allow_for_shared_text(self) -> None:
        found = {
            at: (document.source, self.prompt, document.result)
            for at, document in self._held.items()
            if document.is_found
        }
        for at, review, others in self.engine.review_together(found, self._phrases):
            names = [self._parts[other].row.name for other in others]
            self._held[at] = self._held[at].reviewed(review, names)

    def finish(self) -> None:
        self._allow_for_shared_text()
        among = files.count_checked([part.row for part in self._parts])
        for at, document in self._held.items():
            self._held[at] = replace(document, among=among)
            self._parts[at] = self._filed(self._held[at], at)
        if not (rows := [part.row for part in self._parts]):
            raise InputError("There is nothing there but spotmark's own reports.")
        if self.html and (self.count > 1 or among):
            page = render_parts(self._parts, self.reference, is_list=self.count > 1)
            common.write_report(self.html, page)
        if self.csv:
            _require_table_path(self.csv)  # Again, since a reviewer may have saved it meanwhile.
            write_file(self.csv, files.render_csv(rows, self.reference))
            common.say(f"Wrote {self.csv}")
        if self._written:
            common.say(f"Wrote a report for each file that was checked in {self.reports}")
        self._print(rows)

    def _print(self, rows: list[FileRow]) -> None:
        for _, line in sorted(self._lines.items()):
            print(line)
        if self.as_json:
            if len(rows) > 1:
                common.say(" ".join([f"{files.headline(rows)}.", *files.remarks(rows)]))
            return
        console = common.report_console()
        for document in self._held.values() if self.details else ():
            terminal.print_report(console, document)
            console.print(end="\n" * (len(rows) > 1))
        if self.is_table or len(rows) > 1:
            advises = self.is_table and not (self.html or self.reports)
            terminal.print_files(console, rows, suggest_details=advises)

    def _filed(self, document: CheckedDocument, at: int) -> ReportPart:
        if self.as_json:
            self._lines[at] = json.dumps({"file": document.name, **document.to_dict()})
        if self.reports:
            self.reports.mkdir(exist_ok=True)
            write_file(self._report_path(self.reports, document), render_html([document]))
        if not self.html:
            return ReportPart(FileRow.of(document))
        return ReportPart.of(document, at + 1 if self.count > 1 else None)

    def _report_path(self, folder: Path, document: CheckedDocument) -> Path:
        """Named after its file. It replaces only an earlier report on the very same bytes."""
        flat = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]+', "_", document.name).lstrip("._-")
        stem = flat.encode()[-_LONGEST_NAME:].decode(errors="ignore") or "input"
        numbers = (f" ({number})" * (number > 1) for number in itertools.count(1))
        path = next(
            path
            for path in (folder / f"{stem}{number}.report.html" for number in numbers)
            if path.name.casefold() not in self._written
            and common.is_replaceable(path, is_report)
            and (not path.exists() or document.source.sha256.encode() in path.read_bytes())
        )
        self._written.add(path.name.casefold())
        return path


def is_own_output(content: bytes) -> bool:
    return is_report(content) or files.is_table(content)


def require_paths(html: Path | None, reports: Path | None, csv: Path | None) -> None:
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
    common.require_output_path("--csv", path, files.has_own_header, "a table that spotmark wrote")
