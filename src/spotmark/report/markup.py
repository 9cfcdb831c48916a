"""A document's text as HTML.

Labels, such as line numbers, are attributes that CSS shows, so they add nothing to the text itself.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from markupsafe import Markup, escape

from spotmark._base.arrays import runs_of
from spotmark.report.chart import Bar
from spotmark.report.document import CheckedDocument
from spotmark.report.places import label_of
from spotmark.result import Tokens
from spotmark.text.display import visible

# These keep the page of a huge text small enough for a browser.
_MOST_TOKENS_IN_DETAIL = 200_000
_MOST_LABELS = _MOST_HIDDEN_RUNS = 50_000
_TAGS = {
    "passage": ("<mark>", "</mark>"),
    "undecided": ('<span class="undecided">', "</span>"),
    "plain": ("", ""),
}
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\u200f\u202b\u2067\ufb1d-\ufdff\ufe70-\ufefc]")
# Such as 2024, $3.50, 12:30, 50% or 5G. The three escapes are Arabic's %, point and comma.
_NUMBER = re.compile(r"[$€£₪#]?\d(?:[-+.,:/\u066b\u066c]?[\dA-Za-z%°$€£₪\u066a])*")


def has_token_detail(document: CheckedDocument) -> bool:
    """Return whether to show each token's score: if asked to, and there are some, not too many."""
    return document.show_tokens and 0 < len(document.result.tokens or ()) <= _MOST_TOKENS_IN_DETAIL


def colour_class(document: CheckedDocument, place_number: int | None) -> str:
    """Return the CSS class, one of three, for the profile of a place. Places count from 1."""
    return f"profile-{document.profiles.index(document.profile_of(place_number)) % 3}"


def render_text(document: CheckedDocument, bars: Sequence[Bar], anchor: str) -> Markup:
    """Return the whole text as HTML, with its places in brackets and each linked to the next.

    `bars` are those of the report's chart, each of which covers a range of characters. `anchor` is
    the HTML id of the document's summary, to which the last place links. Place N gets the id
    `anchor`-place-N, and the text of bar N the id `anchor`-stretch-N.
    """
    renderer = _RangeRenderer(document)
    bars_by_start = {bar.start: (number, bar.end) for number, bar in enumerate(bars, 1)}
    html = []
    for start, end, place in document.sections():
        profile = document.profile_of(place)
        if place:
            html.append(
                f'<span id="{anchor}-place-{place}" class="place {colour_class(document, place)}" '
                f'data-label="{escape(label_of(document, place))}">'
            )
        while start < end:
            bar_number, until = bars_by_start.get(start, (None, end))
            html.append(f'<span id="{anchor}-stretch-{bar_number}">' if bar_number else "<span>")
            for left, right, kind in document.stretches(start, until):
                opening, closing = _TAGS[kind]
                html += [opening, *renderer.render(left, right, profile), closing]
            html.append("</span>")
            start = until
        if place:
            link = f'href="#{anchor}-place-{place + 1}" aria-label="Next place"'
            if place == len(document.places):
                link = f'href="#{anchor}" aria-label="Summary"'
            html.append(f'</span><a class="onward" {link}></a>')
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
        self._inside_number = _inside_numbers(document.text if self._tokens else "")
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
        scores: list[str] = []  # Those that wait for the end of a number.
        for left, right in pairwise([start, *cuts[first:last].tolist(), end]):
            if left in self._labels:
                yield f'<span class="unit" data-label="{self._labels[left]}"></span>'
            html = str(escape(visible(text, left, right, keep_direction=True)))
            if self._document.hidden[left] and left < self._boxed_until:
                html = f'<span class="hidden">{html}</span>'
            if self._document.underlined[left]:
                html = f"<u>{html}</u>"
            if profile in self._tokens and not text[left:right].isspace():
                score, title = _describe_token(self._tokens[profile], left)
                scores.append(score)
                if right in self._inside_number and right < end:
                    html = f'<i title="{title}">{html}</i>'
                else:
                    html = f'<i data-score="{" ".join(scores)}" title="{title}">{html}</i>'
                    scores = []
            yield html


def _inside_numbers(text: str) -> set[int]:
    """Return the offsets that lie inside a number, if the text has right-to-left writing.

    A score there would cut the number in two, and a browser would set the halves right to left.
    """
    if not _RIGHT_TO_LEFT.search(text):
        return set()
    spans = (number.span() for number in _NUMBER.finditer(text))
    return {offset for start, end in spans for offset in range(start + 1, end)}


def _describe_token(tokens: Tokens, position: int) -> tuple[str, str]:
    """Return a token's score as the text shows it, and a longer description of it.

    It is the token that holds the character at `position`, which counts characters, not tokens.
    """
    assert tokens.end is not None
    index = min(int(tokens.end.searchsorted(position, "right")), len(tokens) - 1)
    if not tokens.scored[index]:
        return "–", f"Token {index}: not scored"
    title = f"Token {index}: score {tokens.score[index]:.2f}"
    if tokens.pivot is not None:
        title += f", pivot {tokens.pivot[index]:.4f}"
    return f"{tokens.score[index]:.1f}", title
