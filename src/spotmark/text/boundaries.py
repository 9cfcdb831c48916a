"""Where a passage can start or end: people paste paragraphs, sentences and whole words."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from spotmark._base.arrays import Floats32, Indices

# The white space between sentences and between lines, with its odds against mid-sentence.
_LINE_ODDS = 100.0
_GAPS = (
    (re.compile(r"[.!?。！？](?:(?<=[。！？])()|[\"'”’)]?(\s+))"), 10.0),
    (re.compile(r"([\r\n]+)"), _LINE_ODDS),
)
_LINE_BREAKS = "\r\n\v\f\x85\u2028\u2029"
_CLOSERS = r"""[\])"'’”»«“*_」』）】]*"""  # Quotation marks, brackets and Markdown's emphasis.
_THAI_OR_LAO = "[\u0e01-\u0e5b\u0e81-\u0edf]"
# Each match ends where a sentence begins. In doubt it cuts: that can only leave words undecided.
_SENTENCE_GAP = re.compile(
    rf"""
    [{_LINE_BREAKS}\t]\s*
    # Brackets, signs or a note's number may follow a stop. In 3.50, the digits are no such number.
    | [.!?…;\u037e](?!(?<=\d\.)\d)
      (?:\([^()\n]{{1,80}}\)|\[[^\[\]\n]{{1,80}}\])? (?:[^\w\s]|[\d_¹²³⁰⁴-⁹]){{0,20}} \s+
    | [\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f?\s+  # An emoji stands in for a stop.
    | (?<=[a-z])[.!?](?=[A-Z][a-z ])  # The space was left out.
    | [。．｡！？؟۔।॥։።፧။។៕།]+{_CLOSERS}\s*  # These need no space.
    | (?<={_THAI_OR_LAO})\ +(?={_THAI_OR_LAO})  # These scripts end a sentence with a space alone.
    """,
    re.VERBOSE,
)
# A long quotation may be the model's, in a sentence that is not.
_QUOTATION = re.compile(r"""(?<!\w)["“„«「‘][^"“”„«»「」‘\n]{30,2000}?["”“»」’](?![a-z])""")
# What a full stop follows without ending a sentence: a list's number, a title, or a Latin phrase.
_NO_SENTENCE = re.compile(
    rf"(?:(?:^|[{_LINE_BREAKS}])[ #*]*\d{{1,2}}|\b(?:Mrs?|Ms|Dr|Prof|vs|e\.g|i\.e))\Z"
)
_LINE_GAP = re.compile(rf"[{_LINE_BREAKS}]\s*")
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
    """A text's lines, sentences and words, in tokens. `ends` is where in `text` each token ends."""

    def __init__(self, text: str, ends: Indices) -> None:
        self._text = text
        self._ends = ends

    def lines(self) -> Indices:
        """Return where each line begins, and where the last ends."""
        return self._bounds(gap.end() for gap in _LINE_GAP.finditer(self._text))

    def sentences(self) -> Indices:
        """Return where each sentence begins, and where the last ends. No sentence spans lines."""
        gaps = _SENTENCE_GAP.finditer(self._text)
        starts = [gap.end() for gap in gaps if self._ends_sentence(gap)]
        for quotation in _QUOTATION.finditer(self._text):
            starts += quotation.span()
        return self._bounds(starts)

    def without_blanks(self, start: int, end: int) -> tuple[int, int]:
        """Trim any white space from the ends of a range."""
        while start < end and self._is_blank(start):
            start += 1
        while start < end and self._is_blank(end - 1):
            end -= 1
        return start, end

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """Trim any white space and parts of words from the ends of a range."""
        while start < end and (
            self._splits_word(start) or self._is_blank(start) or self._closes(start)
        ):
            start += 1
        while start < end and (self._splits_word(end) or self._is_blank(end - 1)):
            end -= 1
        return start, end

    def _bounds(self, offsets: Iterable[int]) -> Indices:
        """Return the tokens that hold these characters, with the text's two ends, each once."""
        tokens = self._ends.searchsorted(np.fromiter(offsets, np.int64), "right")
        return np.unique(np.concatenate([[0], tokens, [len(self._ends)]]))

    def _ends_sentence(self, gap: re.Match[str]) -> bool:
        """Return whether a gap is a sentence's end, and not that of the like of "Dr." or "1."."""
        if gap[0] != ". ":
            return True
        return not _NO_SENTENCE.search(self._text, max(gap.start() - 12, 0), gap.start())

    def _start_of(self, token: int) -> int:
        """Return the offset of a token's first character."""
        return int(self._ends[token - 1]) if token else 0

    def _is_blank(self, token: int) -> bool:
        """Return whether a token is all white space, or is empty and follows some."""
        end = self._start_of(token + 1)
        return self._text[min(self._start_of(token), max(end - 1, 0)) : end].isspace()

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
