"""The reviewer's list of several files: a row for each, a summary, and the same list as CSV."""

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from spotmark._base.writing import CHECKSUM_PLACEHOLDER, add_checksum
from spotmark.report import places, wording
from spotmark.report.document import CheckedDocument, log10_p_among
from spotmark.report.formatting import counted, format_p, listed
from spotmark.report.hidden import describe_hidden_characters
from spotmark.result import Extent
from spotmark.text.display import visible_line

# In the order in which they need a reader's attention.
OUTCOMES = {
    "watermarked": "Found",
    "not_checked": "Not checked",
    "mostly_unread": "Too little was checked to tell",
    "disguised": "None found, but with look-alike letters",
    "partly_checked": "None found, but checked only in part",
    "short": "None found, but short",
    "inconclusive": "Too little text to tell",
    "not_found": "None found",
}
_MOST_NAMED = 8
_COLUMNS = (
    *("file", "verdict", "result", "stands_among_files", "p_value", "p_value_among_files"),
    *("profiles", "passages", "share_in_passages", "where", "not_checked", "sha256", "date"),
    *("reference", "shared_with", "extent", "extent_low", "extent_high", "hidden", "checksum"),
)
# What a spreadsheet would run, or turn into a number, a date or a truth value.
_NOT_PLAINLY_TEXT = re.compile(
    r"\s*[=+\-@＝＋－＠].*|[\d\s.,:/%$()e+-]+|true|false"
    r"|[\d\s./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[\d\s,./-]*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FileRow:
    """One file's row in the list, which is all that is kept of it once it has been checked."""

    name: str
    verdict: str = "not_checked"
    outcome: str = "not_checked"  # One of `OUTCOMES`.
    result: str = "Not checked"  # The verdict in words.
    not_checked: str  # The parts that were not read, or why the file was not.
    # Whether it is still found, given the number of files. None if that is not known.
    stands: bool | None = False
    log10_p: float = 0.0
    profiles: Sequence[str] = ()
    passages: int | None = 0  # None if an access level does not tell.
    extent: Extent | None = None  # Only with a finding.
    how_much: str = ""  # The extent in words.
    where: str = ""  # The places in words.
    hidden: str = ""  # Its hidden characters, in words.
    sha256: str = ""
    shared_with: Sequence[str] = ()  # Empty if no one file has half of its shared text.
    shared_count: int = 0
    assist_may_help: bool = False
    used_ocr: bool = False
    coarse: bool = False  # Whether an access level has rounded its p-value up to a band.
    reference: str = ""

    @classmethod
    def of(cls, document: CheckedDocument) -> Self:
        """Make the row of a checked document, from its rounded result."""
        document = document.for_sharing()
        is_withheld = document.coarse and document.result.passages is None
        return cls(
            name=document.name,
            verdict=document.result.verdict,
            outcome=_outcome(document),
            result=_qualified_headline(document),
            not_checked="; ".join(document.source.not_checked),
            stands=None if wording.awaits_comparison(document) else document.stands,
            log10_p=document.result.log10_p,
            profiles=document.profiles if document.is_found else (),
            passages=None if is_withheld else len(document.passages),
            extent=document.extent,
            how_much=places.how_much(document),
            where=places.describe_places(document, 3),
            hidden=describe_hidden_characters(document.result.hidden_characters or {}),
            sha256=document.source.sha256,
            used_ocr=document.source.ocr_language is not None,
            shared_with=document.shared.names if document.shared else (),
            shared_count=document.shared.count if document.shared else 0,
            assist_may_help=document.assist_may_help,
            coarse=document.coarse,
            reference=document.reference,
        )

    @property
    def is_found(self) -> bool:
        """Whether the verdict is that the file is watermarked."""
        return self.verdict == "watermarked"

    @property
    def extent_and_places(self) -> str:
        """How much the mark covers and where, in words. It is empty if that is not known."""
        if self.extent is None:
            return ""
        return f"{self.how_much}; {self.where or 'too weak to place'}"

    @property
    def rank(self) -> tuple[int, float]:
        """The key that sorts rows by their outcome, and flagged ones by their evidence."""
        return list(OUTCOMES).index(self.outcome), self.log10_p if self.is_found else 0


def _outcome(document: CheckedDocument) -> str:
    """Return which of `OUTCOMES` a document is counted under."""
    if wording.is_mostly_unread(document):
        return "mostly_unread"
    if document.may_be_disguised:
        return "disguised"
    if document.result.verdict == "not_found" and document.source.not_checked:
        return "partly_checked"
    if wording.is_short_but_telling(document):
        return "short"
    return document.result.verdict


def _qualified_headline(document: CheckedDocument) -> str:
    """Return a document's headline, with what a reader of the list alone must know beside it."""
    words = wording.headline(document)
    if document.result.was_hidden and document.undid_look_alikes:
        words += ", after undoing look-alike letters"
    if document.shared:
        words += ", with" if document.is_found else ", leaving aside"
        words += f" text that it shares with {counted(document.shared.count, 'other file')}"
    if document.assist_may_help:
        words += " (an assist model may tell more)"
    if document.source.ocr_language:
        words += " (read by text recognition)"
    return words


def ranked(rows: Sequence[FileRow]) -> list[FileRow]:
    """Sort rows into the order in which they need a reader's attention."""
    return sorted(rows, key=lambda row: row.rank)


def count_checked(rows: Sequence[FileRow]) -> int:
    """Count the files that could be read, and so have a verdict."""
    return sum(row.verdict != "not_checked" for row in rows)


def headline(rows: Sequence[FileRow]) -> str:
    """Sum up all the files in a few words, like "Watermark found in 3 of 40 files"."""
    verdicts = Counter(row.verdict for row in rows)
    files = counted(len(rows), "file")
    if verdicts["watermarked"]:
        return f"Watermark found in {verdicts['watermarked']:,} of {files}"
    none_found = verdicts["not_found"] + sum(row.outcome == "short" for row in rows)
    if not none_found:
        return f"Nothing could be told from {files}"
    caveat = ", but not all was checked" if any(row.not_checked for row in rows) else ""
    return f"No watermark found in {none_found:,} of {files}{caveat}"


def tally(rows: Sequence[FileRow]) -> str:
    """Say how many files have each outcome, like "Found: 3. None found: 37."."""
    counts = Counter(row.outcome for row in rows)
    parts = [f"{words}: {counts[name]:,}." for name, words in OUTCOMES.items() if counts[name]]
    return " ".join(parts)


def remarks(rows: Sequence[FileRow]) -> Iterator[str]:
    """Yield sentences on which findings stand, and which files may be disguised or share text."""
    found = [row for row in ranked(rows) if row.is_found]
    allowing = f"after allowing for the number of files checked ({count_checked(rows):,})"
    if firm := [row for row in found if row.stands]:
        yield f"Still found {allowing}: {_names(firm)}."
    if weak := [row for row in found if not row.stands]:
        yield (
            f"Too weak {allowing}: {_names(weak)}. Among so many, chance alone gives "
            "a match that weak too often to act on."
        )
    if disguised := [row for row in rows if row.outcome == "disguised"]:
        yield f"Many look-alike letters, which can hide a mark: {_names(disguised)}."
    if recognized := [row for row in rows if row.used_ocr]:
        yield f"Read with text recognition (OCR), which can weaken a mark: {_names(recognized)}."
    if any(row.assist_may_help for row in rows):
        yield wording.ASSIST_ADVICE
    already_named: set[str] = set()
    for row in ranked(rows):
        if not row.shared_with or row.name in already_named:
            continue
        group = {row.name, *row.shared_with}
        already_named |= group
        members = [member for member in rows if member.name in group]
        # One of them may be found on its own words, while the text is set aside for the others.
        if all(member.is_found for member in members if member.shared_with):
            names = _names(members)
            yield f"{len(group):,} files share text, which is evidence only once: {names}."
        else:
            names = _names([member for member in members if not member.is_found])
            yield (
                f"{len(group):,} files share text that matches the key, but not well enough to "
                f"rule out one chance match for all. It is not held against them: {names}."
            )


def _names(rows: Sequence[FileRow]) -> str:
    """List the names of the first few files, and count the rest."""
    return listed([visible_line(row.name) for row in rows], _MOST_NAMED)


def render_csv(rows: Sequence[FileRow], reference: str) -> bytes:
    """Make the table for a spreadsheet. Its last column shows if it is edited later.

    `reference` is for the rows that have none of their own. What is not known is left empty.
    """
    table = io.StringIO()
    writer = csv.DictWriter(table, _COLUMNS, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    among = count_checked(rows)
    for row in ranked(rows):
        cells: dict[str, object] = {
            "file": as_text_cell(row.name),
            "verdict": row.verdict,
            "result": row.result,
            "profiles": as_text_cell(", ".join(row.profiles)),
            "where": as_text_cell(row.where),
            "not_checked": as_text_cell(row.not_checked),
            "sha256": as_text_cell(row.sha256),
            "date": datetime.date.today(),
            "reference": as_text_cell(row.reference or reference),
            "shared_with": as_text_cell(listed(row.shared_with, 40)),
            "hidden": as_text_cell(row.hidden),
            "checksum": CHECKSUM_PLACEHOLDER,
        }
        if row.shared_count and not row.shared_with:
            cells["shared_with"] = counted(row.shared_count, "other file")
        if row.is_found and row.stands is not None:
            cells["stands_among_files"] = "yes" if row.stands else "no"
        if row.is_found or (row.verdict != "not_checked" and not row.coarse):
            bound = "at most " if row.coarse else ""
            cells["p_value"] = bound + format_p(row.log10_p)
            cells["p_value_among_files"] = bound + format_p(log10_p_among(row.log10_p, among))
        if row.verdict != "not_checked" and row.passages is not None:
            cells["passages"] = row.passages
            cells["share_in_passages"] = f"{row.extent.low if row.extent else 0:.4f}"
        if row.extent:
            shown = places.rounded_outwards(row.extent)
            cells["extent"] = row.how_much
            cells["extent_low"] = shown.low
            cells["extent_high"] = shown.high
        writer.writerow(cells)
    return add_checksum(table.getvalue().encode("utf-8-sig"))  # Excel needs the byte order mark.


def is_table(content: bytes) -> bool:
    """Return whether a file opens like a table of `render_csv`, edited or not."""
    return b"stands_among_files" in content[:100]


def has_own_header(content: bytes) -> bool:
    """Return whether a file opens with exactly the columns of `render_csv`."""
    header = ",".join(f'"{name}"' for name in _COLUMNS)
    return content.startswith(f"{header}\r\n".encode("utf-8-sig"))


def as_text_cell(words: str) -> str:
    """Make text safe for a spreadsheet, which an apostrophe keeps from running or converting it.

    >>> [as_text_cell(name) for name in ("=1+1.docx", "007", "March1", "07.pdf", "Ann")]
    ["'=1+1.docx", "'007", "'March1", '07.pdf', 'Ann']
    """
    return f"'{visible_line(words)}" if _NOT_PLAINLY_TEXT.fullmatch(words) else visible_line(words)
