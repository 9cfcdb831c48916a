"""A document's text as HTML.

Labels, such as line numbers, are attributes that CSS shows, so they add nothing to the text itself.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from markupsafe import Markup, escape

from spotmark._base.arrays import runs_of
from spotmark.report.chart import Bar
from spotmark.report.document import CheckedDocument
from spotmark.result import Tokens
from spotmark.text.display import visible, visible_line

# These keep the page of a huge text small enough for a browser.
_MOST_TOKENS_IN_DETAIL = 200_000
_MOST_LABELS = _MOST_HIDDEN_RUNS = 50_000


def has_token_detail(document: CheckedDocument) -> bool:
    """Return whether to show each token's score: if asked to, and there are some, not too many."""
    return document.show_tokens and 0 < len(document.result.tokens or ()) <= _MOST_TOKENS_IN_DETAIL


def colour_class(document: CheckedDocument, passage_number: int) -> str:
    """Return the CSS class, one of three, for the profile of a passage. Passages count from 1."""
    return f"profile-{document.profiles.index(document.profile_of(passage_number)) % 3}"


def render_text(document: CheckedDocument, bars: Sequence[Bar], anchor: str) -> Markup:
    """Return the whole text as HTML, with its passages shaded and each linked to the next.

    `bars` are those of the report's chart, each of which covers a range of characters. `anchor` is
    the HTML id of the document's summary, to which the last passage links. Passage N gets the id
    `anchor`-passage-N, and the text of bar N the id `anchor`-stretch-N.
    """
    renderer = _RangeRenderer(document)
    bars_by_start = {bar.start: (number, bar.end) for number, bar in enumerate(bars, 1)}
    html = []
    for start, end, passage in document.sections():
        profile = document.profile_of(passage)
        if passage:
            label = f"{passage}, {profile}:" if document.several_profiles else str(passage)
            html.append(
                f'<mark id="{anchor}-passage-{passage}" class="{colour_class(document, passage)}" '
                f'data-label="{escape(visible_line(label))}">'
            )
        while start < end:
            bar_number, until = bars_by_start.get(start, (None, end))
            html.append(f'<span id="{anchor}-stretch-{bar_number}">' if bar_number else "<span>")
            html += [*renderer.render(start, until, profile), "</span>"]
            start = until
        if passage:
            link = f'href="#{anchor}-passage-{passage + 1}" aria-label="Next passage"'
            if passage == len(document.passages):
                link = f'href="#{anchor}" aria-label="Summary"'
            html.append(f'</mark><a class="onward" {link}></a>')
    return Markup("".join(html))


class _RangeRenderer:
    """A writer of the HTML for any range of one document's characters.

    It puts the numbers of lines, pages or paragraphs in the margin, underlines the marked tokens
    (or the model's true words, if known), and draws a box around hidden characters and look-alike
    letters. With token detail, it also gives each token's score.
    """

    def __init__(self, document: CheckedDocument) -> None:
        """Work out the margin's numbers, and the offsets at which the text's style changes."""
        self._document = document
        self._tokens = document.tokens if has_token_detail(document) else {}
        hidden_runs = runs_of(document.hidden)[:_MOST_HIDDEN_RUNS]
        self._boxed_until = hidden_runs.max(initial=0)

        numbering = document.numbering
        step = len(numbering.starts) // _MOST_LABELS + 1
        self._labels: dict[int, str] = {}
        for index in range(0, len(numbering.starts), step):
            start = numbering.starts[index]
            is_empty = document.text[start : start + 1] in "\r\n"
            if numbering.noun == "page" or not is_empty:
                self._labels[start] = numbering.label(index)

        # The text is cut wherever its style changes, and with token detail after each token too.
        underline_changes = 1 + np.flatnonzero(np.diff(document.underlined))
        labelled = np.fromiter(self._labels, dtype=np.int64)
        cuts = np.unique(np.concatenate([underline_changes, hidden_runs.ravel(), labelled]))
        self._cuts = dict.fromkeys(document.profiles, cuts)
        for profile, tokens in self._tokens.items():
            assert tokens.end is not None
            self._cuts[profile] = np.union1d(cuts, tokens.end)

    def render(self, start: int, end: int, profile: str) -> Iterator[str]:
        """Yield the HTML of a range of characters. Any token scores are those under `profile`."""
        text = self._document.text
        cuts = self._cuts[profile]
        first, last = cuts.searchsorted([start + 1, end])
        for left, right in pairwise([start, *cuts[first:last].tolist(), end]):
            if left in self._labels:
                yield f'<span class="unit" data-label="{self._labels[left]}"></span>'
            html = str(escape(visible(text, left, right, keep_direction=True)))
            if self._document.hidden[left] and left < self._boxed_until:
                html = f'<span class="hidden">{html}</span>'
            if self._document.underlined[left]:
                html = f"<u>{html}</u>"
            if profile in self._tokens and not text[left:right].isspace():
                html = _with_score(html, self._tokens[profile], left)
            yield html


def _with_score(html: str, tokens: Tokens, position: int) -> str:
    """Wrap some HTML in an element that shows the score of a token.

    It is the token that holds the character at `position`, which counts characters, not tokens.
    """
    assert tokens.end is not None
    index = min(int(tokens.end.searchsorted(position, "right")), len(tokens) - 1)
    if not tokens.scored[index]:
        return f'<i data-score="–" title="Token {index}: not scored">{html}</i>'
    title = f"Token {index}: score {tokens.score[index]:.2f}"
    if tokens.pivot is not None:
        title += f", pivot {tokens.pivot[index]:.4f}"
    return f'<i data-score="{tokens.score[index]:.1f}" title="{title}">{html}</i>'
