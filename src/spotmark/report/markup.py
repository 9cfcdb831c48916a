"""A document's text as HTML. Each character stands once; labels are attributes, shown by CSS."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from markupsafe import Markup, escape

from spotmark._base.arrays import Indices, runs_of
from spotmark.report.chart import Bar
from spotmark.report.document import CheckedDocument
from spotmark.result import Tokens
from spotmark.text.display import visible, visible_line

MOST_TOKENS_IN_DETAIL = 200_000
_MOST_LABELS = _MOST_HIDDEN = 50_000


def has_token_detail(document: CheckedDocument) -> bool:
    tokens = document.result.tokens
    return document.show_tokens and tokens is not None and 0 < len(tokens) <= MOST_TOKENS_IN_DETAIL


def marked_up(document: CheckedDocument, bars: Sequence[Bar], anchor: str) -> Markup:
    """Passages have the ids `anchor`-passage-N, and the bars' stretches `anchor`-stretch-N."""
    words, html = _Words(document), []
    numbers = {bar.start: (number, bar.end) for number, bar in enumerate(bars, 1)}
    for start, end, passage in document.sections():
        profile = document.profile_of(passage)
        if passage:
            label = f"{passage}, {profile}:" if len(document.profiles) > 1 else str(passage)
            html.append(
                f'<mark id="{anchor}-passage-{passage}" class="{colour_of(document, profile)}" '
                f'data-label="{escape(visible_line(label))}">'
            )
        while start < end:
            number, until = numbers.get(start, (None, end))
            html.append(f'<span id="{anchor}-stretch-{number}">' if number else "<span>")
            html += *words.between(start, until, profile), "</span>"
            start = until
        if passage:
            is_last = passage == len(document.passage_spans)
            target, name = (
                ("", "Summary") if is_last else (f"-passage-{passage + 1}", "Next passage")
            )
            html.append(
                f'</mark><a class="onward" href="#{anchor}{target}" aria-label="{name}"></a>'
            )
    return Markup("".join(html))


def colour_of(document: CheckedDocument, profile: str) -> str:
    return f"profile-{document.profiles.index(profile) % 3}"


class _Words:
    def __init__(self, document: CheckedDocument) -> None:
        self._text, self._underlined = document.text, document.underlined()
        self._hidden = np.zeros_like(document.hidden)
        for start, end in (hidden := runs_of(document.hidden)[:_MOST_HIDDEN]).tolist():
            self._hidden[start:end] = True
        units = document.units
        some = range(0, len(units.starts), len(units.starts) // _MOST_LABELS + 1)
        self._labels = {
            start: units.label(index)
            for index, start in ((index, units.starts[index]) for index in some)
            if units.noun == "page" or self._text[start : start + 1] not in "\r\n"
        }
        labelled = np.fromiter(self._labels, dtype=np.int64)
        cuts = [1 + np.flatnonzero(np.diff(self._underlined)), hidden.ravel(), labelled]
        self._tokens = {
            name: document.tokens_under(name) if has_token_detail(document) else None
            for name in document.profiles
        }
        self._cuts: dict[str, Indices] = {
            name: np.unique(np.concatenate(cuts + ([] if own is None else [own.end])))
            for name, own in self._tokens.items()
        }

    def between(self, start: int, end: int, profile: str) -> Iterator[str]:
        cuts, tokens = self._cuts[profile], self._tokens[profile]
        first, last = cuts.searchsorted([start + 1, end])
        for left, right in pairwise([start, *cuts[first:last].tolist(), end]):
            if left in self._labels:
                yield f'<span class="unit" data-label="{self._labels[left]}"></span>'
            words = str(escape(visible(self._text, left, right, keep_direction=True)))
            if self._hidden[left]:
                words = f'<span class="hidden">{words}</span>'
            if self._underlined[left]:
                words = f"<u>{words}</u>"
            is_space = self._text[left:right].isspace()
            yield words if tokens is None or is_space else _with_detail(words, tokens, left)


def _with_detail(words: str, tokens: Tokens, start: int) -> str:
    assert tokens.end is not None
    at = min(int(tokens.end.searchsorted(start, "right")), len(tokens) - 1)
    if not tokens.scored[at]:
        return f'<i data-score="–" title="Token {at}: not scored">{words}</i>'
    detail = f"Token {at}: score {tokens.score[at]:.2f}"
    if tokens.pivot is not None:
        detail += f", pivot {tokens.pivot[at]:.4f}"
    return f'<i data-score="{tokens.score[at]:.1f}" title="{detail}">{words}</i>'
