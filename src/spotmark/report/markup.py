"""A document's text as HTML. Each character stands once; labels are attributes, shown by CSS."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from markupsafe import Markup, escape

from spotmark.report.chart import Bar
from spotmark.report.document import Document
from spotmark.text.display import visible

MOST_TOKENS_IN_DETAIL = 200_000


def has_token_detail(document: Document) -> bool:
    tokens = document.result.tokens
    return document.show_tokens and tokens is not None and 0 < len(tokens) <= MOST_TOKENS_IN_DETAIL


def marked_up(document: Document, bars: Sequence[Bar], anchor: str) -> Markup:
    """Passages have the ids `anchor`passage-N, and the bars' stretches `anchor`stretch-N."""
    words, html = _Words(document), []
    numbers = {bar.start: (number, bar.end) for number, bar in enumerate(bars, 1)}
    for start, end, passage in document.sections():
        if passage:
            html.append(f'<mark id="{anchor}passage-{passage}" data-number="{passage}">')
        while start < end:
            number, until = numbers.get(start, (None, end))
            html.append(f'<span id="{anchor}stretch-{number}">' if number else "<span>")
            html += *words.between(start, until), "</span>"
            start = until
        if passage:
            html.append("</mark>")
    return Markup("".join(html))


class _Words:
    def __init__(self, document: Document) -> None:
        self._text, self._underlined = document.text, document.underlined()
        self._tokens = document.result.tokens if has_token_detail(document) else None
        starts = document.source.page_starts
        self._pages = {start: number for number, start in enumerate(starts, 1) if number > 1}
        cuts = [1 + np.flatnonzero(np.diff(self._underlined)), np.array(starts, dtype=np.int64)]
        if self._tokens is not None and self._tokens.end is not None:
            cuts.append(self._tokens.end)
        self._cuts = np.unique(np.concatenate(cuts))

    def between(self, start: int, end: int) -> Iterator[str]:
        first, last = self._cuts.searchsorted([start + 1, end])
        for left, right in pairwise([start, *self._cuts[first:last].tolist(), end]):
            if left in self._pages:
                yield f'<span class="page" data-page="{self._pages[left]}"></span>'
            words = str(escape(visible(self._text, left, right)))
            if self._underlined[left]:
                words = f"<u>{words}</u>"
            yield self._with_detail(words, left, right)

    def _with_detail(self, words: str, left: int, right: int) -> str:
        tokens = self._tokens
        if tokens is None or tokens.end is None or self._text[left:right].isspace():
            return words
        at = min(int(tokens.end.searchsorted(left, "right")), len(tokens) - 1)
        if not tokens.scored[at]:
            return f'<i data-score="–" title="Token {at}: not scored">{words}</i>'
        detail = f"Token {at}: score {tokens.score[at]:.2f}"
        if tokens.pivot is not None:
            detail += f", pivot {tokens.pivot[at]:.4f}"
        return f'<i data-score="{tokens.score[at]:.1f}" title="{detail}">{words}</i>'
