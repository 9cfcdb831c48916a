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
    """Return, for each token, the odds that a passage starts at it, and that one stops before it.

    Each column has a mean of about 1. `ends` is where in `text` each token ends. Without them,
    only the first token stands out.
    """
    both = np.empty((n_tokens + 2, 2), dtype=np.float32)
    both.fill(1)
    start_odds, stop_odds = both[:, 0], both[:, 1]
    others = np.float32(n_tokens + 1)  # The sum of the odds of starting, after the first token.
    if text is not None and ends is not None:
        for pattern, odds in _GAPS:
            spans = (gap.span(gap.lastindex or 0) for gap in pattern.finditer(text))
            gaps = np.fromiter(spans, (np.int64, 2))
            stop_odds[np.searchsorted(ends, gaps[:, 0], side="left") + 1] = odds
            start_odds[np.searchsorted(ends, gaps[:, 1], side="right")] = odds
        stop_odds /= stop_odds.mean()
        others = start_odds[1:].sum()
    start_odds[0] = _LINE_ODDS
    start_odds *= len(both) / (others + _LINE_ODDS)
    return both[:n_tokens]


class TextOutline:
    """A text's paragraphs and words, in tokens. `ends` is where in `text` each token ends."""

    def __init__(self, text: str, ends: Indices) -> None:
        self._text = text
        self._ends = ends
        self._breaks = list(_LINE_BREAK.finditer(text))
        after = ends.searchsorted([each.end() for each in self._breaks], "right")
        self._line_ends = [*after.tolist(), len(ends)]

    def paragraphs(self) -> Indices:
        """Return where each paragraph begins, and where the last ends.

        Short lines in a row count as one, up to a blank line. A line that opens like "Ann: " may
        be another speaker's turn, and so stands alone.
        """
        before_blank = [len(f"{gap[0]}.".splitlines()) > 2 for gap in self._breaks] + [True]
        line_starts = [0, *(gap.end() for gap in self._breaks)]  # In characters.
        bounds = {0}
        start = 0  # Of the line, in tokens.
        opened = 0  # Where the lines began that are still too short to judge.
        for at, end, closes in zip(line_starts, self._line_ends, before_blank, strict=True):
            is_turn = _SPEAKER.match(self._text, at)
            if is_turn or end - start >= _LONG_LINE:
                bounds.add(start)
            if closes or is_turn or end - opened >= _LONG_LINE:
                bounds.add(end)
                opened = end
            start = end
        return np.array(sorted(bounds))

    def lines(self) -> Indices:
        """Return where each line begins, and where the last ends."""
        return np.unique([0, *self._line_ends])

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """Trim any white space and parts of words from the ends of a range."""
        while start < end and (
            self._splits_word(start) or self._is_blank(start) or self._closes(start)
        ):
            start += 1
        while start < end and (self._splits_word(end) or self._is_blank(end - 1)):
            end -= 1
        return start, end

    def _start_of(self, token: int) -> int:
        """Return the offset of a token's first character."""
        return int(self._ends[token - 1]) if token else 0

    def _is_blank(self, token: int) -> bool:
        """Return whether a token is all white space."""
        return self._text[self._start_of(token) : self._start_of(token + 1)].isspace()

    def _closes(self, token: int) -> bool:
        """Return whether a token is the full stop, or the like, of the word before."""
        return token > 0 and bool(_CLOSING.match(self._text, self._start_of(token) - 1))

    def _splits_word(self, token: int) -> bool:
        """Return whether a token starts in mid-word, judged by two characters on each side."""
        at = self._start_of(token)
        around = self._text[max(at - 2, 0) : at].rjust(2) + self._text[at : at + 2].ljust(2)
        return bool(_MID_WORD.fullmatch("".join(map(_role, around))))


def _role(character: str) -> str:
    """Return "w" for part of a word or number, "j" for what joins two, as in 3.5, or else " "."""
    if unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character):
        return "w"
    return "j" if character in ".,:'’-‐_/" else " "
