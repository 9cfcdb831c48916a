"""What `spotmark scan` shows while it runs, and when it ends."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from spotmark.cli.common import say
from spotmark.corpus.progress import Progress
from spotmark.corpus.summary import ScanSummary
from spotmark.report.formatting import counted, listed
from spotmark.text.display import visible_line

_SECONDS_BETWEEN_LOG_LINES = 10
_MOST_FILES_NAMED = _MOST_GROUPS_SHOWN = 20


class _Meter:
    """Rates are of this run alone, whatever an earlier one left."""

    def __init__(self, progress: Progress) -> None:
        self._start = self.last_logged = time.monotonic()
        self._rows, self._bytes = progress.tally.rows, progress.bytes_read

    def line(self, progress: Progress) -> str:
        rows, seconds = progress.tally.rows, time.monotonic() - self._start
        share = progress.bytes_read / (progress.bytes_in_all or 1)
        line = f"{share:4.0%}  {rows:,} rows, {progress.tally.flagged:,} flagged"
        if read := progress.bytes_read - self._bytes:
            left = round(seconds * (progress.bytes_in_all - progress.bytes_read) / read)
            line += f", {(rows - self._rows) / seconds:,.0f} rows/s, {timedelta(seconds=left)} left"
        return line


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """A line that is rewritten in a terminal. In a log, one in ten seconds and one at the end."""
    meter, line, live = None, "", sys.stderr.isatty()

    def watch(progress: Progress) -> None:
        nonlocal meter, line
        if meter is None:
            meter = _Meter(progress)
            if progress.shards:
                say(f"Resuming, with {progress.tally.rows:,} rows done.")
        width, line = len(line), meter.line(progress)
        if live:
            print(f"\r{line.ljust(width)}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - meter.last_logged > _SECONDS_BETWEEN_LOG_LINES:
            say(line)
            meter.last_logged = time.monotonic()

    try:
        yield watch
    finally:
        if line:
            say("" if live else line)


def describe(summary: ScanSummary, out: str) -> str:
    counts = {
        "watermarked": summary.watermarked,
        "not found": summary.not_found,
        "inconclusive": summary.inconclusive,
        "with an error": summary.errors,
    }
    width, rate = len(f"{summary.rows:,}"), f"{100 * summary.corpus_fdr:g}%"
    expected = summary.expected_false_alarms
    lines = [
        f"{summary.rows:,} rows and {summary.tokens:,} tokens, written to {visible_line(out)}",
        *(f"  {count:{width},} {name}" for name, count in counts.items()),
        f"False alarms to expect at alpha {summary.alpha:g}, on average over keys: at most "
        + (f"{expected:,.0f}." if expected >= 100 else f"{expected:.2g}."),
        f"No row stands out from chance at a false discovery rate of {rate}."
        if summary.fdr_threshold is None
        else f"For a false discovery rate of at most {rate}, take the rows with p_value <= "
        f"{summary.fdr_threshold}: {summary.rows_within_threshold:,} of them.",
    ]
    if shared := summary.boilerplate:
        lines.append(
            f"Flagged rows that share text with others, as copies do: {shared.rows:,}, such as "
            f"{visible_line(shared.example)}."
        )
    if summary.set_aside:
        lines.append(
            f"Rows that match only in text that they share, and are not flagged: "
            f"{summary.set_aside:,}. Each has a shared_with."
        )
    used = set(summary.tokenizers.values())
    if fast := used - {"reference", None}:
        some = " for some profiles" if "reference" in used else ""
        lines.append(
            f"Tokenizer: {fast.pop()}{some}. The reference confirmed each flagged row, "
            f"overruled {summary.overruled_by_reference:,}, and tokenized "
            f"{counted(summary.left_to_reference, 'text')} by itself."
        )
    else:
        lines.append(f"Tokenizer: {'the reference' if 'reference' in used else 'none needed'}.")
    if summary.assisted_rows:
        lines.append(
            f"The assist model read {counted(summary.assisted_rows, 'row')}, in "
            f"{summary.assist_seconds:,.1f} of {summary.checking_seconds:,.1f} seconds of checking."
        )
    return "\n".join([*lines, *_by_group(summary), *_cleaned(summary)])


def _by_group(summary: ScanSummary) -> Iterator[str]:
    groups = list((summary.groups or {}).items())
    for value, each in groups[:_MOST_GROUPS_SHOWN]:
        errors = f", {each.errors:,} with an error" * bool(each.errors)
        name = visible_line(value[:60])
        yield f"  {name}: {each.watermarked:,} of {each.rows:,} watermarked{errors}"
    if (more := len(groups) - _MOST_GROUPS_SHOWN) > 0:
        yield f"  _summary.json has {counted(more, 'more group')}."


def _cleaned(summary: ScanSummary) -> Iterator[str]:
    if (clean := summary.clean) is None:
        return
    basis = "alpha" if clean.by == "alpha" else "the false discovery threshold"
    if clean.threshold is None:
        yield f"Copied to {visible_line(clean.folder)} unchanged, since no row is within {basis}."
    else:
        cut = f", {clean.cut:,} cut, {clean.unplaced:,} kept with no passage to cut"
        yield (
            f"Cleaned into {visible_line(clean.folder)} by {basis}, p_value <= {clean.threshold}: "
            f"{counted(clean.dropped, 'row')} dropped{cut * (clean.mode == 'cut')}."
        )
    if beyond := summary.watermarked - summary.rows_within_threshold if clean.by == "fdr" else 0:
        yield f"Flagged rows beyond that, and kept: {beyond:,}. --clean-by alpha takes them too."


def warnings_of(summary: ScanSummary) -> Iterator[str]:
    if summary.secret_files:
        names = listed(summary.secret_files, _MOST_FILES_NAMED)
        yield f"Neither scanned nor copied, since they hold keys or tokens: {names}."
    if summary.partly_checked:
        yield (
            f"Warning: a part of {summary.partly_checked:,} of the documents could not be read. "
            "Their rows name it under not_checked."
        )
    for example in summary.error_examples:
        if example not in summary.unread_files:
            yield f"Warning: {example}"
    if (more := summary.errors - len(summary.error_examples)) > 0:
        yield f"Warning: {more:,} more rows have an error."
    yield from (f"Error: {cause}" for cause in summary.unread_files[:_MOST_FILES_NAMED])
    if (more := len(summary.unread_files) - _MOST_FILES_NAMED) > 0:
        yield f"Error: {more:,} more files could not be read. _summary.json lists them."
    for cause in summary.clean.uncopied_files[:_MOST_FILES_NAMED] if summary.clean else ():
        yield f"Error: The cleaned copy lacks {cause}"
    if summary.clean and summary.clean.unchecked:
        yield (
            f"Error: {counted(summary.clean.unchecked, 'row')} could not be checked. The cleaned "
            "copy keeps such rows, so it may still hold marked text."
        )
    if summary.errors == summary.rows and not summary.unread_files:
        yield "Error: No row could be checked, so this scan says nothing of the corpus."
