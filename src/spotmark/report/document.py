"""A checked document, cut into the pieces that a report shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from spotmark.result import Result

Span: TypeAlias = tuple[int, int]

# Characters that would drive a terminal, reorder what follows them, or not encode.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Text with its control characters spelled out, and its line ends as LF.

    >>> print(visible("\\x1b[31mred"))
    \\x1b[31mred
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def visible_line(text: str) -> str:
    """The same for a name or a message, which must not start a line of its own."""
    return visible(text).replace("\n", "\\n")


@dataclass(frozen=True, slots=True)
class Piece:
    """A stretch of text that is styled alike throughout."""

    text: str
    underlined: bool


@dataclass(frozen=True, slots=True)
class Part:
    """A passage, or the text between two."""

    number: int | None  # Passages count from 1.
    pieces: list[Piece]


@dataclass(frozen=True, kw_only=True)
class Document:
    """A text with its result. If `truth` is known, it is where the model's words really are."""

    name: str
    text: str
    result: Result
    show_tokens: bool = False
    truth: Sequence[Span] | None = None

    def passage_spans(self) -> list[Span]:
        """Each passage's characters, less any white space at its ends."""
        spans = []
        for passage in self.result.passages or []:
            start, end = passage.start or 0, passage.end or 0
            words = self.text[start:end]
            start += len(words) - len(words.lstrip())
            spans.append((start, start + len(words.strip())))
        return spans

    def underlined_spans(self) -> Sequence[Span]:
        if self.truth is not None:
            return self.truth
        tokens = self.result.tokens
        if not self.show_tokens or tokens is None or tokens.start is None or tokens.end is None:
            return []
        marked = tokens.marked
        return list(zip(tokens.start[marked].tolist(), tokens.end[marked].tolist(), strict=True))

    def parts(self) -> Iterator[Part]:
        """The whole text, each character once, in order."""
        underlined = np.zeros(len(self.text), dtype=np.bool_)
        for start, end in self.underlined_spans():
            underlined[start:end] = True
        edges = [0, *(edge for span in self.passage_spans() for edge in span), len(self.text)]
        for i, (start, end) in enumerate(pairwise(edges)):
            if start < end:
                changes = start + 1 + np.flatnonzero(np.diff(underlined[start:end]))
                pieces = [
                    Piece(visible(self.text[left:right]), bool(underlined[left]))
                    for left, right in pairwise([start, *changes.tolist(), end])
                ]
                yield Part((i + 1) // 2 if i % 2 else None, pieces)
