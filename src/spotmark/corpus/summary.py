"""The summary of a whole scan, which is printed and stored in `_summary.json`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from spotmark.corpus.plan import Plan
from spotmark.corpus.tally import Tally, discovery_threshold

VERSION = 1
_MOST_FILES_NAMED = 20


@dataclass(frozen=True, kw_only=True)
class Boilerplate:
    """The number of flagged rows that share text, as copies do, and the place of one."""

    rows: int
    example: str


@dataclass(frozen=True)
class GroupCounts:
    """The counts for one value of the column that the scan is grouped by."""

    rows: int
    watermarked: int
    errors: int


@dataclass(frozen=True, kw_only=True)
class CleanSummary:
    """Where a clean copy was written, and how many rows were dropped, cut or kept."""

    folder: str
    mode: str
    by: str
    threshold: float | None
    dropped: int
    cut: int
    emptied: int | None = None  # Of the cut rows. None if an earlier release cut some, uncounted.
    unplaced: int  # Flagged, but kept whole, since it is not known what to cut.
    unchecked: int  # Kept, having an error.
    uncopied_files: list[str]


@dataclass(frozen=True, kw_only=True)
class PooledSummary:
    """What came of giving one verdict to each group of rows."""

    column: str
    file: str  # Within the output folder. It has a row for each group.
    groups: int
    rows: int  # Those that have a value in the column.
    watermarked: int
    strongest: list[dict[str, Any]]  # The first few flagged groups' rows, named under `group`.


@dataclass(frozen=True, kw_only=True)
class ScanSummary:
    """The counts and thresholds of a whole scan. docs/scanning.md describes the fields."""

    schema_version: int = VERSION
    rows: int
    watermarked: int
    not_found: int
    inconclusive: int
    errors: int
    partly_checked: int
    error_examples: list[str]
    unread_files: list[str]
    tokens: int
    alpha: float
    expected_false_alarms: float
    corpus_fdr: float
    fdr_threshold: float | None
    rows_within_threshold: int
    boilerplate: Boilerplate | None = None
    set_aside: int
    tokenizers: dict[str, str | None]
    overruled_by_reference: int
    left_to_reference: int
    checking_seconds: float
    tokenizing_seconds: float
    assisted_rows: int
    assist_seconds: float
    groups: dict[str, GroupCounts] | None
    secret_files: list[str] = field(default_factory=list)
    side_files: list[str] = field(default_factory=list)
    stale_copies: list[str] = field(default_factory=list)
    clean: CleanSummary | None = None
    pooled: PooledSummary | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as `_summary.json` has it."""
        return asdict(self)

    def stale_copy_warnings(self) -> list[str]:
        """Say of each earlier clean copy that the scan has grown since it was made."""
        return [
            f"The clean copy in {folder} is out of date, since files were added to the scan. Run "
            "it again with --clean."
            for folder in self.stale_copies
        ]

    def failures(self) -> list[str]:
        """Say in what ways the scan or its clean copy is incomplete. The list is empty if none."""
        failures = self.unread_files[:_MOST_FILES_NAMED]
        if (more := len(self.unread_files) - _MOST_FILES_NAMED) > 0:
            failures.append(f"{more:,} more files could not be read. _summary.json lists them.")
        if self.clean:
            for cause in self.clean.uncopied_files[:_MOST_FILES_NAMED]:
                failures.append(f"The cleaned copy lacks {cause}")
        if self.clean and self.clean.unchecked:
            failures.append(
                f"{_counted(self.clean.unchecked, 'row')} could not be checked. The cleaned copy "
                "keeps such rows, so it may still hold marked text."
            )
        if self.clean and self.clean.unplaced:
            failures.append(
                f"In {_counted(self.clean.unplaced, 'flagged row')}, no place to cut was found. "
                "The cleaned copy keeps such rows whole. --clean-mode drop leaves them out."
            )
        if self.errors == self.rows and not self.unread_files:
            failures.append("No row could be checked, so this scan says nothing of the corpus.")
        return failures


def _counted(number: int, noun: str) -> str:
    """Return a number with its noun, like "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def summarize(tally: Tally, plan: Plan, corpus_fdr: float) -> ScanSummary:
    """Make a scan's summary from its total tally, at the false discovery rate `corpus_fdr`."""
    checked = tally.rows - tally.errors
    alpha = plan.settings.alpha
    threshold, within = discovery_threshold(tally.histogram, checked, alpha, corpus_fdr)
    return ScanSummary(
        rows=tally.rows,
        watermarked=tally.flagged,
        not_found=tally.verdicts.get("not_found", 0),
        inconclusive=tally.verdicts.get("inconclusive", 0),
        errors=tally.errors,
        partly_checked=tally.partly_checked,
        error_examples=tally.error_examples,
        unread_files=sorted(set(tally.unread_files)),
        tokens=tally.tokens,
        alpha=alpha,
        expected_false_alarms=alpha * checked,
        corpus_fdr=corpus_fdr,
        fdr_threshold=threshold,
        rows_within_threshold=within,
        set_aside=tally.set_aside,
        tokenizers={profile.name: profile.first_pass_tokenizer for profile in plan.profiles},
        overruled_by_reference=tally.overruled,
        left_to_reference=tally.handed_back,
        checking_seconds=round(tally.seconds, 3),
        tokenizing_seconds=round(tally.tokenizing_seconds, 3),
        assisted_rows=tally.assisted,
        assist_seconds=round(tally.assist_seconds, 3),
        groups=_groups(tally) if plan.settings.group_by else None,
    )


def _groups(tally: Tally) -> dict[str, GroupCounts]:
    """Return the counts of each group, the largest group first."""
    groups = {}
    for name, rows in sorted(tally.group_rows.items(), key=lambda item: (-item[1], item[0])):
        flagged = tally.group_flagged.get(name, 0)
        groups[name] = GroupCounts(rows, flagged, tally.group_errors.get(name, 0))
    return groups
