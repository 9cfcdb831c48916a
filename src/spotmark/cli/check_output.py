"""Where the results of `spotmark check` go."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from spotmark.cli import common
from spotmark.errors import ConfigError
from spotmark.report import files, terminal
from spotmark.report.document import Document
from spotmark.report.files import FileRow
from spotmark.report.html import ReportPart, render_html, render_parts

_LONGEST_NAME = 200  # Bytes.


@dataclass(kw_only=True)
class CheckOutput:
    """Files are written before the table is printed, in case standard output is closed early."""

    count: int
    reference: str
    as_json: bool
    details: bool
    html: Path | None
    reports: Path | None
    csv: Path | None
    _parts: list[ReportPart] = field(default_factory=list)
    _pending: list[Document] = field(default_factory=list)
    _names: set[str] = field(default_factory=set)

    @property
    def is_table(self) -> bool:
        return not (self.as_json or self.details)

    @property
    def shows_text(self) -> bool:
        return bool(self.html or self.reports or (self.details and not self.as_json))

    def add(self, document: Document) -> None:
        number = len(self._parts) + 1 if self.count > 1 else None
        self._parts.append(
            ReportPart.of(document, number) if self.html else ReportPart(FileRow.of(document))
        )
        if self.reports:
            self.reports.mkdir(exist_ok=True)
            self._report_path(self.reports, document.name).write_text(
                render_html([document]), "utf-8"
            )
        for part in () if self.is_table else document.source.not_checked:
            common.say(f"Warning: {document.name}: Not checked: {part}.")
        if not self.is_table:
            self._pending.append(document)
        if not (self.html or self.reports or self.csv):
            self._print_pending()

    def add_unread(self, name: str, cause: str) -> None:
        self._parts.append(ReportPart(FileRow(name=name, not_checked=cause)))
        common.say(f"Error: {name}: {cause}")

    def finish(self) -> None:
        rows = [part.row for part in self._parts]
        if self.html and (len(rows) > 1 or self._parts[0].article):
            common.write_report(self.html, render_parts(self._parts, self.reference))
        if self.csv:
            files.write_csv(self.csv, rows, self.reference)
            common.say(f"Wrote {self.csv}")
        if self._names:
            common.say(f"Wrote a report for each file that was checked in {self.reports}")
        self._print_pending()
        if self.as_json and len(rows) > 1:
            common.say(" ".join([f"{files.overall(rows)}.", *files.which_stand(rows)]))
        elif self.is_table or len(rows) > 1:
            terminal.print_files(
                common.report_console(),
                rows,
                advises=self.is_table and not (self.html or self.reports),
            )

    def _print_pending(self) -> None:
        for document in self._pending:
            if self.as_json:
                print(json.dumps({"file": document.name, **document.to_dict()}), flush=True)
                continue
            terminal.print_report(console := common.report_console(), document)
            if self.count > 1:
                console.print()
        self._pending.clear()

    def _report_path(self, folder: Path, name: str) -> Path:
        """Named after its file, and never another file's report or anything but a report."""
        flat = (
            re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]+', "_", name).lstrip("._-") or "input"
        )
        stem, number = flat.encode()[-_LONGEST_NAME:].decode(errors="ignore"), 1
        while True:
            path = folder / (stem + f" ({number})" * (number > 1) + ".report.html")
            if path.name.casefold() not in self._names and common.is_free_for_a_report(path):
                self._names.add(path.name.casefold())
                return path
            number += 1


def require_paths(html: Path | None, reports: Path | None, csv: Path | None) -> None:
    common.require_report_path(html)
    if csv is not None:
        common.require_file_name("--csv", csv)
        if csv == html or (csv.is_file() and csv.stat().st_size and not files.is_csv_of_ours(csv)):
            raise ConfigError(f"{csv} is not a table that spotmark wrote. Give --csv another name.")
    if reports is not None and (
        reports.name.startswith("-") or reports.is_file() or not reports.parent.is_dir()
    ):
        raise ConfigError(f"--reports needs a folder, or a new one's name, which {reports} is not.")
