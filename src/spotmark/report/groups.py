"""A verdict on a group of texts, in words."""

from collections.abc import Iterator

from spotmark.report.formatting import counted, format_p, listed, quoted
from spotmark.result import GroupResult, rounded_p
from spotmark.stats.pooling.marked_texts import TextCount

ABOUT_NO_SINGLE_TEXT = (
    "A group's verdict is about no single text. Any one of its texts may be a person's."
)
_HEADLINES = {
    "watermarked": "Watermark found",
    "not_found": "No watermark found",
    "inconclusive": "Too little text to tell",
}
_MOST_NAMED = 8


def headline(result: GroupResult) -> str:
    """Give the verdict on some files in a few words."""
    return f"{_HEADLINES[result.verdict]} in {counted(result.n_texts, 'file')} taken together"


def how_many(count: TextCount, n_texts: int) -> str:
    """Say how many of a group's texts are marked.

    >>> how_many(TextCount(estimate=24, low=15, high=41), 80)
    'about 24 (15 to 41) of 80'
    """
    if count.low == count.high:
        return f"{count.estimate:,} of {n_texts:,}"
    return f"about {count.estimate:,} ({count.low:,} to {count.high:,}) of {n_texts:,}"


def explanation(result: GroupResult) -> Iterator[str]:
    """Yield the sentences that explain the verdict on some files."""
    log10_p, _ = rounded_p(result.log10_p, result.verdict, result.n_scored, result.alpha)
    yield (
        f"The p-value is {format_p(log10_p)}, and {result.alpha:g} or less counts as found. It "
        f"rests on {counted(result.n_scored, 'token')}. Wording that the files repeat counts once."
    )
    if result.verdict == "watermarked":
        yield (
            f"Files that carry the mark of {quoted(result.profile)}, with a 95% interval: "
            f"{how_many(result.marked_texts, result.n_texts)}."
        )
        yield f"{ABOUT_NO_SINGLE_TEXT} To check each file, leave out --together."
    else:
        yield "That does not show that a person wrote them, or any one of them."
    if result.not_checked:
        yield f"Not checked: {listed(result.not_checked, _MOST_NAMED)}."
