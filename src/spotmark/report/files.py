"""Several files at once: a row for each, what they add up to, and the same as CSV."""

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from spotmark._base.writing import CHECKSUM_PLACEHOLDER, add_checksum
from spotmark.report.document import CheckedDocument
from spotmark.report.provenance import counted, listed
from spotmark.report.wording import format_p, headline, passage_places, percent
from spotmark.text.display import visible_line

# In the order in which they need a reader's attention.
_OUTCOMES = {
    "watermarked": "Found",
    "not_checked": "Not checked",
    "partly_checked": "None found, but checked only in part",
    "inconclusive": "Too little text to tell",
    "not_found": "None found",
}
_MOST_NAMED = 8
_COLUMNS = (
    *("file", "verdict", "result", "stands_among_files", "p_value", "p_value_among_files"),
    *("profiles", "passages", "share_in_passages", "where", "not_checked", "sha256", "date"),
    *("reference", "shared_with", "checksum"),
)
# What a spreadsheet would run, or turn into a number, a date or a truth value.
_NOT_PLAINLY_TEXT = re.compile(
    r"\s*[=+\-@＝＋－＠].*|[\d\s.,:/%$()e+-]+|true|false"
    r"|[\d\s./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[\d\s,./-]*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FileRow:
    """All that is kept of a file once it has been checked."""

    name: str
    verdict: str = "not_checked"
    result: str = "Not checked"
    not_checked: str
    stands: bool = False
    log10_p: float = 0.0
    log10_p_among_files: float = 0.0
    profiles: Sequence[str] = ()
    passages: int = 0
    share: float = 0.0
    where: str = ""
    in_passages: str = ""
    sha256: str = ""
    shared_with: Sequence[str] = ()
    is_set_aside: bool = False  # Whether only text that it shares matches the key.

    @classmethod
    def of(cls, document: CheckedDocument) -> Self:
        document = document.for_sharing()
        return cls(
            name=document.name,
            verdict=document.result.verdict,
            result=headline(document) + _qualifiers(document),
            not_checked="; ".join(document.source.not_checked),
            stands=document.stands,
            log10_p=document.result.log10_p,
            log10_p_among_files=document.log10_p_among_files,
            profiles=document.profiles * document.is_found,
            passages=len(document.passage_spans),
            share=document.share_in_passages,
            where=(where := passage_places(document, 3)),
            in_passages=_in_passages(document, where),
            sha256=document.source.sha256,
            shared_with=document.shared.names if document.shared else (),
            is_set_aside=bool(document.shared) and not document.is_found,
        )

    @property
    def outcome(self) -> str:
        is_partial = self.verdict == "not_found" and self.not_checked
        return "partly_checked" if is_partial else self.verdict

    @property
    def rank(self) -> tuple[int, float]:
        return list(_OUTCOMES).index(self.outcome), self.log10_p * bool(self.profiles)


def _qualifiers(document: CheckedDocument) -> str:
    is_disguised = document.result.was_hidden and "look_alikes" in str(document.result.reading)
    words = " after undoing look-alike letters" if is_disguised else ""
    if document.shared:
        others = counted(document.shared.count, "other file")
        joint = ", with" if document.is_found else ", leaving aside"
        words += f"{joint} text that it shares with {others}"
    if not document.is_found or document.stands:
        return words
    if document.coarse:
        return f"{words}, but this token cannot show if it stands among so many files"
    return f"{words}, but too weak for so many files"


def _in_passages(document: CheckedDocument, where: str) -> str:
    if not document.is_found or document.result.passages is None:
        return ""
    return f"{percent(document.share_in_passages)}: {where}" if where else "too weak to place"


def in_order(rows: Iterable[FileRow]) -> list[FileRow]:
    return sorted(rows, key=lambda row: row.rank)


def count_checked(rows: Sequence[FileRow]) -> int:
    return sum(row.verdict != "not_checked" for row in rows)


def overall(rows: Sequence[FileRow]) -> str:
    verdicts, files = Counter(row.verdict for row in rows), counted(len(rows), "file")
    if verdicts["watermarked"]:
        return f"Watermark found in {verdicts['watermarked']:,} of {files}"
    if not verdicts["not_found"]:
        return f"Nothing could be told from {files}"
    partly = ", but not all was checked" * any(row.not_checked for row in rows)
    return f"No watermark found in {verdicts['not_found']:,} of {files}{partly}"


def tally(rows: Sequence[FileRow]) -> str:
    counts = Counter(row.outcome for row in rows)
    return " ".join(
        f"{words}: {counts[name]:,}." for name, words in _OUTCOMES.items() if counts[name]
    )


def which_stand(rows: Sequence[FileRow]) -> list[str]:
    found = [row for row in in_order(rows) if row.verdict == "watermarked"]
    firm, weak = ([visible_line(r.name) for r in found if r.stands == s] for s in (True, False))
    allowing = f"after allowing for the number of files checked ({count_checked(rows):,})"
    sentences = [f"Still found {allowing}: {listed(firm, _MOST_NAMED)}."] if firm else []
    if weak:
        sentences.append(
            f"Too weak {allowing}: {listed(weak, _MOST_NAMED)}. Among so many, chance alone gives "
            "a match that weak too often to act on."
        )
    return [*sentences, *_who_shares(rows)]


def _who_shares(rows: Sequence[FileRow]) -> Iterator[str]:
    """Name each group of files that have matching text in common."""
    named = set[str]()
    for row in in_order(rows):
        if not row.shared_with or row.name in named:
            continue
        group = {row.name, *row.shared_with}
        named |= group
        names = listed(
            [visible_line(each.name) for each in rows if each.name in group], _MOST_NAMED
        )
        if row.is_set_aside:
            yield (
                f"{len(group):,} files share text, such as a form or a disclaimer, that matches "
                f"the key no better than chance can. It is not held against them: {names}."
            )
        else:
            yield f"{len(group):,} files share text, which is evidence only once: {names}."


def render_csv(rows: Sequence[FileRow], reference: str) -> bytes:
    """Make the table for a spreadsheet. Its last column shows if it is edited later."""
    table = io.StringIO()
    writer = csv.DictWriter(table, _COLUMNS, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for row in in_order(rows):
        cells: dict[str, object] = {
            "file": as_text_cell(row.name),
            "verdict": row.verdict,
            "result": row.result,
            "profiles": as_text_cell(", ".join(row.profiles)),
            "where": as_text_cell(row.where),
            "not_checked": as_text_cell(row.not_checked),
            "sha256": as_text_cell(row.sha256),
            "date": datetime.date.today(),
            "reference": as_text_cell(reference),
            "shared_with": as_text_cell(
                listed(list(row.shared_with), 40) if row.shared_with else ""
            ),
            "checksum": CHECKSUM_PLACEHOLDER,
        }
        if row.verdict == "watermarked":
            cells["stands_among_files"] = "yes" if row.stands else "no"
        if row.verdict != "not_checked":
            cells["p_value"] = format_p(row.log10_p)
            cells["p_value_among_files"] = format_p(row.log10_p_among_files)
            cells["passages"] = row.passages
            cells["share_in_passages"] = f"{row.share:.4f}"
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
    """
    >>> [as_text_cell(each) for each in ("=1+1.docx", "007", "March1", "07.pdf", "Ann")]
    ["'=1+1.docx", "'007", "'March1", '07.pdf', 'Ann']
    """
    return "'" * bool(_NOT_PLAINLY_TEXT.fullmatch(words)) + visible_line(words)
