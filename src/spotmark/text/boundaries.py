"""Where a passage can start or end: people paste paragraphs, sentences and whole words."""

import re
import unicodedata

import numpy as np

from spotmark._base.arrays import Floats32, Indices

# The white space between sentences and between lines, with its odds against mid-sentence.
_LINE_ODDS = 100.0
_GAPS = (
    (re.compile(r"[.!?。！？](?:(?<=[。！？])()|[\"'”’)]?(\s+))"), 10.0),
    (re.compile(r"([\r\n]+)"), _LINE_ODDS),
)
_LINE_BREAK = re.compile(r"[\r\n\v\f\x85\u2028\u2029]\s*")
_LONG_LINE = 24  # Tokens. A shorter one has too little evidence to be judged alone.
_SPEAKER = re.compile(
    r"(?:\[[^\]\n]{1,30}\] ?)?\*{0,2}[^\W\d][\w .'’-]{0,24}\*{0,2}(?::\*{0,2} |：)"
)
_CLOSING = re.compile(r"\S[.,;:!?)”。！？]")
_MID_WORD = re.compile(".ww.|.wjw|wjw.")
# Thai to Myanmar, Khmer, and Chinese and Japanese.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uff66-\uff9f]")


def boundary_odds(n_tokens: int, text: str | None = None, ends: Indices | None = None) -> Floats32:
    """For each token, the odds that a passage starts at it, and that one stops just before it.

    Each column has a mean of about 1. `ends` is where in `text` each token ends. Without them,
    only the first token stands out.
    """
    both = np.ones((n_tokens + 2, 2), dtype=np.float32)
    start_odds, stop_odds = both.T
    if text is not None and ends is not None:
        for pattern, odds in _GAPS:
            spans = (gap.span(gap.lastindex or 0) for gap in pattern.finditer(text))
            gaps = np.fromiter(spans, (np.int64, 2))
            stop_odds[np.searchsorted(ends, gaps[:, 0], side="left") + 1] = odds
            start_odds[np.searchsorted(ends, gaps[:, 1], side="right")] = odds
        stop_odds /= stop_odds.mean()
    start_odds[0] = _LINE_ODDS
    start_odds *= len(both) / start_odds.sum()
    return both[:n_tokens]


class TextOutline:
    """A text's paragraphs and words, in tokens. `ends` is where in `text` each token ends."""

    def __init__(self, text: str, ends: Indices) -> None:
        self._text, self._ends, self._breaks = text, ends, list(_LINE_BREAK.finditer(text))
        after = ends.searchsorted([each.end() for each in self._breaks], "right")
        self._line_ends = [*after.tolist(), len(ends)]

    def paragraphs(self) -> Indices:
        """Where each begins, and where the last ends. Short lines in a row count as one.

        A line that opens like "Ann: " may be another speaker's turn, and so stands alone.
        """
        breaks = self._breaks
        blank = [len(f"{each[0]}.".splitlines()) > 2 for each in breaks]
        bounds, start = {0}, 0
        opened = 0  # Where the lines began that are still too short to judge.
        turns = [_SPEAKER.match(self._text, at) for at in (0, *(each.end() for each in breaks))]
        for end, closes, turn in zip(self._line_ends, [*blank, True], turns, strict=True):
            if turn or end - start >= _LONG_LINE:
                bounds.add(start)
            if closes or turn or end - opened >= _LONG_LINE:
                bounds.add(opened := end)
            start = end
        return np.array(sorted(bounds))

    def lines(self) -> Indices:
        """The same for every line."""
        return np.unique([0, *self._line_ends])

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """The range less any white space and parts of words at its ends."""
        while start < end and (
            self._splits_word(start) or self._is_blank(start) or self._closes(start)
        ):
            start += 1
        while start < end and (self._splits_word(end) or self._is_blank(end - 1)):
            end -= 1
        return start, end

    def _start_of(self, token: int) -> int:
        return int(self._ends[token - 1]) if token else 0

    def _is_blank(self, token: int) -> bool:
        return self._text[self._start_of(token) : self._start_of(token + 1)].isspace()

    def _closes(self, token: int) -> bool:
        """Whether it is the full stop, or the like, of the word before."""
        return token > 0 and bool(_CLOSING.match(self._text, self._start_of(token) - 1))

    def _splits_word(self, token: int) -> bool:
        at = self._start_of(token)
        sides = self._text[max(at - 2, 0) : at].rjust(2), self._text[at : at + 2].ljust(2)
        return bool(_MID_WORD.fullmatch("".join(map(_kind, "".join(sides)))))


def _kind(character: str) -> str:
    """w for a part of a word or a number, and j for what can join two such, as in 3.5 or it's."""
    if unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character):
        return "w"
    return "j" if character in ".,:'’-‐_/" else " "
