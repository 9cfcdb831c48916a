"""What `spotmark scan` shows while it runs, and when it ends."""

import sys
import time
from collections.abc import Iterator
from datetime import timedelta

from spotmark.cli.common import SECONDS_BETWEEN_LOG_LINES, say
from spotmark.corpus.folder import Progress
from spotmark.corpus.summary import ScanSummary
from spotmark.report.formatting import counted, format_p, listed
from spotmark.report.groups import ABOUT_NO_SINGLE_TEXT, how_many
from spotmark.stats.pooling.marked_texts import TextCount
from spotmark.text.display import visible_line

_MOST_FILES_NAMED = _MOST_GROUPS_SHOWN = 20


class ProgressLine:
    """Shows a scan's progress on standard error.

    A terminal gets one line that is rewritten. A log gets one in ten seconds, and one at the end.
    """

    def __init__(self) -> None:
        self._line = ""

    def update(self, progress: Progress) -> None:
        """Show how far the scan is. Rates are of this run alone, whatever an earlier one did."""
        rows = progress.tally.rows
        if not self._line:
            self._start_time = self._last_logged = time.monotonic()
            self._start_rows = rows
            self._start_bytes = progress.bytes_read
            if progress.shards:
                say(f"Resuming, with {rows:,} rows done.")
        share = progress.bytes_read / (progress.bytes_in_all or 1)
        line = f"{share:4.0%}  {rows:,} rows, {progress.tally.flagged:,} flagged"
        if bytes_read := progress.bytes_read - self._start_bytes:
            seconds = time.monotonic() - self._start_time
            left = round(seconds * (progress.bytes_in_all - progress.bytes_read) / bytes_read)
            rate = (rows - self._start_rows) / seconds
            line += f", {rate:,.0f} rows/s, {timedelta(seconds=left)} left"
        if sys.stderr.isatty():
            print(f"\r{line.ljust(len(self._line))}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._last_logged > SECONDS_BETWEEN_LOG_LINES:
            say(line)
            self._last_logged = time.monotonic()
        self._line = line

    def close(self) -> None:
        """End the line in a terminal, or write the last state to a log."""
        if self._line:
            say("" if sys.stderr.isatty() else self._line)


def summary_lines(summary: ScanSummary, out: str) -> Iterator[str]:
    """Yield the lines that sum up a finished scan, whose rows are in the folder `out`."""
    yield f"{counted(summary.rows, 'row')}, written to {visible_line(out)}"
    width = len(f"{summary.rows:,}")
    yield f"  {summary.watermarked:{width},} watermarked"
    yield f"  {summary.not_found:{width},} not found"
    if summary.inconclusive:
        yield f"  {summary.inconclusive:{width},} inconclusive"
    if summary.errors:
        yield f"  {summary.errors:{width},} with an error"
    if summary.watermarked:
        yield from _threshold_lines(summary)
    if shared := summary.boilerplate:
        yield (
            f"Flagged rows that share text with others, as copies do: {shared.rows:,}, such as "
            f"{visible_line(shared.example)}."
        )
    if summary.set_aside:
        yield (
            f"Rows that match only in text that they share, and are not flagged: "
            f"{summary.set_aside:,}. Each has a shared_with."
        )
    if summary.assisted_rows:
        yield (
            f"The assist model read {counted(summary.assisted_rows, 'row')}, in "
            f"{summary.assist_seconds:,.1f} of {summary.checking_seconds:,.1f} seconds of checking."
        )
    yield from _group_lines(summary)
    yield from _pooled_lines(summary, out)
    if summary.side_files:
        names = visible_line(listed(summary.side_files, _MOST_FILES_NAMED))
        yield f"Not scanned, since they only describe the data set: {names}."
    yield from _cleaning_lines(summary)


def _threshold_lines(summary: ScanSummary) -> Iterator[str]:
    """Yield the lines that say which of the flagged rows to rely on."""
    if summary.rows_within_threshold < summary.watermarked:
        expected = summary.expected_false_alarms
        most = f"{expected:,.0f}" if expected >= 100 else f"{expected:.2g}"
        alpha = f"alpha {summary.alpha:g}"
        yield f"False alarms to expect at {alpha}, on average over keys: at most {most}."
    rate = f"{100 * summary.corpus_fdr:g}%"
    if summary.fdr_threshold is None:
        yield f"No row stands out from chance at a false discovery rate of {rate}."
    else:
        yield (
            f"For a false discovery rate of at most {rate}, take the rows with p_value <= "
            f"{summary.fdr_threshold}: {summary.rows_within_threshold:,} of them."
        )


def _group_lines(summary: ScanSummary) -> Iterator[str]:
    """Yield a line for each of the first few values of --group-by."""
    groups = list((summary.groups or {}).items())
    for value, group in groups[:_MOST_GROUPS_SHOWN]:
        line = f"  {visible_line(value[:60])}: {group.watermarked:,} of {group.rows:,} watermarked"
        yield f"{line}, {group.errors:,} with an error" if group.errors else line
    if (more := len(groups) - _MOST_GROUPS_SHOWN) > 0:
        yield f"  _summary.json has {counted(more, 'more group')}."


def _pooled_lines(summary: ScanSummary, out: str) -> Iterator[str]:
    """Yield the lines that say what --pool-by found, if it was given."""
    if (pooled := summary.pooled) is None:
        return
    column = visible_line(pooled.column)
    yield (
        f"Pooled by {column}: {pooled.watermarked:,} of {counted(pooled.groups, 'group')} "
        f"watermarked, allowing for their number. See {visible_line(out.rstrip('/'))}/{pooled.file}"
    )
    for group in pooled.strongest:
        marked = how_many(TextCount(**group["marked_texts"]), group["n_texts"])
        name = visible_line(group["group"][:60])
        yield f"  {name}: p = {format_p(group['log10_p'])}, marked rows: {marked}"
    if (more := pooled.watermarked - len(pooled.strongest)) > 0:
        yield f"  and {more:,} more"
    if pooled.watermarked:
        yield ABOUT_NO_SINGLE_TEXT
    if left_out := summary.rows - pooled.rows:
        yield f"In no group, for lack of a value in {column}: {counted(left_out, 'row')}."


def _cleaning_lines(summary: ScanSummary) -> Iterator[str]:
    """Yield the lines that say what --clean did, if it was given."""
    if (clean := summary.clean) is None:
        return
    folder = visible_line(clean.folder)
    basis = "alpha" if clean.by == "alpha" else "the false discovery threshold"
    if clean.threshold is None:
        yield f"Copied to {folder} unchanged, since no row is within {basis}."
    else:
        changes = f"{counted(clean.dropped, 'row')} dropped"
        if clean.mode == "cut":
            changes += f", {clean.cut:,} cut"
        if clean.emptied:
            changes += f", {clean.emptied:,} of them left with an empty text"
        yield f"Cleaned into {folder} by {basis}, p_value <= {clean.threshold}: {changes}."
    if clean.by == "fdr" and (beyond := summary.watermarked - summary.rows_within_threshold):
        yield f"Flagged rows beyond that, and kept: {beyond:,}. --clean-by alpha takes them too."


def warnings_of(summary: ScanSummary) -> Iterator[str]:
    """Yield the warnings and errors of a finished scan, which go to standard error."""
    if summary.secret_files:
        names = listed(summary.secret_files, _MOST_FILES_NAMED)
        yield f"Neither scanned nor copied, since they hold keys or tokens: {names}."
    yield from (f"Warning: {warning}" for warning in summary.stale_copy_warnings())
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
    yield from (f"Error: {failure}" for failure in summary.failures())
