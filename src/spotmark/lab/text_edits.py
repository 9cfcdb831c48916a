"""What people do to a marked text: change it, cut it, mix it with their own words, or render it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from markdown_it import MarkdownIt

from spotmark._base.arrays import TokenIds
from spotmark.documents import parse_document
from spotmark.documents.document import Document, DocumentText
from spotmark.errors import ConfigError, require_between, require_whole
from spotmark.lab import edits
from spotmark.lab.texts import MarkedText
from spotmark.lab.translation import split_sentences
from spotmark.pipeline.pivots import unclassified_pivots
from spotmark.profiles.profile import loaded
from spotmark.text.tokenizer import Tokenizer

_NO_AMOUNT = 0  # The tables' amount for an edit that was given none. A count is at least 1.
_WORDS_AROUND_A_PASTE = 780  # About 1,000 tokens of English.
_WORDS_A_TURN = 20  # The fewest in a person's turn of a dialogue.
_CHARACTERS_A_PARAGRAPH = 400  # The fewest in a paragraph that is made of people's sentences.
_SENTENCE_END = re.compile(r"[^\W\d][.!?][\"”)]?$")  # After a letter, so not a list's number.


@dataclass(frozen=True)
class Mixture:
    """A text in which a person's words stand beside a model's. An edit may return one.

    Args:
        text: The whole text.
        persons: The start and end, in characters, of each part that the person wrote.

    Example:
        >>> Mixture.of([("Dear Sir,", True), ("Tides rise.", False)], between=" ")
        Mixture(text='Dear Sir, Tides rise.', persons=((0, 9),))
    """

    text: str
    persons: Sequence[tuple[int, int]]

    @classmethod
    def of(cls, parts: Sequence[tuple[str, bool]], between: str = "") -> Self:
        """Join parts, each given as its text and whether the person wrote it."""
        persons = []
        start = 0
        for text, is_persons in parts:
            if is_persons:
                persons.append((start, start + len(text)))
            start += len(text) + len(between)
        return cls(between.join(text for text, _ in parts), tuple(persons))


class Edited(NamedTuple):
    """A text after an edit, as the engine takes it."""

    document: Document
    persons: Sequence[tuple[int, int]] = ()


EditFunction: TypeAlias = Callable[[str], str | Mixture]
EditChoices: TypeAlias = Iterable[str | EditFunction] | Mapping[str, str | EditFunction]


class Edit(NamedTuple):
    """One edit of an evaluation."""

    name: str
    amount: float  # A rate or a count, or _NO_AMOUNT for an edit that has none.
    # It returns None for a text that has no ready-edited form of this name.
    apply: Callable[[MarkedText, np.random.Generator], str | Mixture | None]

    def of_text(self, text: MarkedText, rng: np.random.Generator) -> Edited | None:
        """Apply the edit to one text, and check what it returns."""
        result = self.apply(text, rng)
        if isinstance(result, DocumentText):
            return Edited(result.document)
        if isinstance(result, str):
            return Edited(Document(result))
        if isinstance(result, Mixture):
            return Edited(Document(result.text), result.persons)
        if result is None and isinstance(self.apply, _ReadyEdit):
            return None
        raise ConfigError(f"The edit {self.name} must return a str or a lab.Mixture.")


@dataclass(frozen=True)
class _ReadyEdit:
    """Looks up the form of a text that was edited beforehand."""

    name: str

    def __call__(self, text: MarkedText, _: np.random.Generator) -> str | None:
        return text.edited.get(self.name)


class HumanText:
    """People's writing, from which sentences are drawn to mix with a model's."""

    def __init__(self, texts: Iterable[str]) -> None:
        pieces = (piece.strip() for text in texts for piece in split_sentences(text))
        # The pieces between the sentences are white space, and so are now empty.
        self._sentences = [piece for piece in pieces if piece]

    def __bool__(self) -> bool:
        return bool(self._sentences)

    def draw(self, rng: np.random.Generator, words: int) -> list[str]:
        """Return sentences in a row, from a random one on, until they hold this many words."""
        start = int(rng.integers(len(self._sentences)))
        sentences: list[str] = []
        while words > 0 and len(sentences) < len(self._sentences):
            sentences.append(self._sentences[(start + len(sentences)) % len(self._sentences)])
            words -= len(sentences[-1].split())
        return sentences

    def draw_paragraphs(self, rng: np.random.Generator, characters: int) -> str:
        """Return sentences in a row, set in paragraphs, until they hold this many characters."""
        text = ""
        paragraph_start = 0
        for sentence in self.draw(rng, characters):  # A word has at least one character.
            if len(text) >= characters:
                break
            if len(text) - paragraph_start >= _CHARACTERS_A_PARAGRAPH:
                text += "\n\n"
                paragraph_start = len(text)
            elif text:
                text += " "
            text += sentence
        return text


def select_edits(choices: EditChoices, texts: Sequence[MarkedText], human: HumanText) -> list[Edit]:
    """Turn a user's choice of edits into `Edit` objects.

    A choice is a function, the name of a ready-edited form, or a built-in edit's name with any
    amount, such as "substitute:0.1". A mapping gives each choice a name of its own.
    """
    if isinstance(choices, str) or callable(choices):
        choices = [choices]
    named = choices.items() if isinstance(choices, Mapping) else [(None, each) for each in choices]
    ready = dict.fromkeys(name for text in texts for name in text.edited)
    selected = {}
    for name, choice in named:
        if callable(choice):
            own_name = getattr(choice, "__name__", type(choice).__name__)
            edit = Edit(own_name, _NO_AMOUNT, partial(_call_on_text, choice))
        elif choice in ready:
            edit = Edit(choice, _NO_AMOUNT, _ReadyEdit(choice))
        else:
            edit = _built_in(str(choice), list(ready), human)
        edit = edit._replace(name=name or edit.name)
        if (edit.name, edit.amount) in selected:
            raise ConfigError(f"Two edits are both called {edit.name}. Name them in a dict.")
        selected[edit.name, edit.amount] = edit
    return list(selected.values())


def _call_on_text(function: EditFunction, text: MarkedText, _: object) -> str | Mixture:
    """Apply a user's function, which takes the words alone."""
    return function(text.text)


def _built_in(choice: str, ready: list[str], human: HumanText) -> Edit:
    """Parse a built-in edit's name and amount. An error lists the `ready` edits too."""
    name, _, written_amount = choice.partition(":")
    if name not in _BUILT_IN:
        raise ConfigError(f"An edit must be one of {', '.join([*_BUILT_IN, *ready])}.")
    function, amount, unit = _BUILT_IN[name]
    if written_amount:
        if unit is None:
            raise ConfigError(f"The edit {name} takes no amount.")
        try:
            amount = int(written_amount) if unit == "count" else float(written_amount)
        except ValueError:
            raise ConfigError(f"The edit {name} takes a {unit}, as in {name}:{amount}.") from None
        if unit == "rate":
            require_between("rate", amount, 0, 1, ends=True)
        else:
            require_whole(f"The count in {name}", amount, 1, 10**9)
    if name in _MIXING:
        if not human:
            raise ConfigError(f"The edit {name} needs people's texts: give human, or --human.")
        function = partial(function, human=human)
    return Edit(name, amount, partial(function, amount=amount))


def _spell(text: MarkedText, ids: TokenIds) -> str:
    """Return the words of some token ids. A verifier gets text, and not the ids that made it."""
    return loaded(text.profile).tokenizer.decode(ids)[0]


@cache
def _count_vocabulary(tokenizer: Tokenizer) -> int:
    """Count a tokenizer's tokens, once for all the texts."""
    return len(tokenizer.vocabulary())


def _random_options(text: MarkedText, rng: np.random.Generator) -> dict[str, Any]:
    """Return the options of an edit that draws random tokens."""
    return {"vocab_size": _count_vocabulary(loaded(text.profile).tokenizer), "rng": rng}


def _none(text: MarkedText, rng: np.random.Generator, amount: int) -> str:
    """Leave the text as it is."""
    return text.text


def _first(text: MarkedText, rng: np.random.Generator, amount: int) -> str:
    """Keep only the first tokens."""
    return _spell(text, text.ids[:amount])


def _substitute(text: MarkedText, rng: np.random.Generator, amount: float) -> str:
    """Replace a share of the tokens by random ones."""
    return _spell(text, edits.substitute(text.ids, amount, **_random_options(text, rng)))


def _insert(text: MarkedText, rng: np.random.Generator, amount: float) -> str:
    """Put random tokens before a share of the tokens."""
    return _spell(text, edits.insert(text.ids, amount, **_random_options(text, rng)))


def _delete(text: MarkedText, rng: np.random.Generator, amount: float) -> str:
    """Take out a share of the tokens."""
    return _spell(text, edits.delete(text.ids, amount, rng=rng))


def _largest(text: MarkedText, rng: np.random.Generator, amount: int) -> str:
    """Replace the tokens that hold the most evidence, as someone who had the key would."""
    pivots = unclassified_pivots(loaded(text.profile), text.ids)
    strengths = pivots.spread(pivots.scored_surprisals())
    options = _random_options(text, rng)
    return _spell(text, edits.replace_largest(text.ids, strengths, amount, **options))


def _paste(text: MarkedText, rng: np.random.Generator, amount: int, human: HumanText) -> Mixture:
    """Put the text between two of people's sentences.

    With no amount, the whole text goes in as paragraphs. Otherwise so many tokens go in inline.
    """
    sentences = human.draw(rng, _WORDS_AROUND_A_PASTE)
    cut = rng.integers(len(sentences) + 1)
    if amount == _NO_AMOUNT:
        pasted = text.text
        separator = "\n\n"
    else:
        pasted = _first(text, rng, amount)
        separator = " "
    parts = [(" ".join(sentences[:cut]), True), (pasted, False), (" ".join(sentences[cut:]), True)]
    return Mixture.of([part for part in parts if part[0]], separator)


def _between(text: MarkedText, rng: np.random.Generator, amount: int, human: HumanText) -> Mixture:
    """Put the text between two runs of people's paragraphs, each of `amount` characters or more."""
    before = human.draw_paragraphs(rng, amount)
    after = human.draw_paragraphs(rng, amount)
    return Mixture.of([(before, True), (text.text, False), (after, True)], "\n\n")


def _interject(
    text: MarkedText, rng: np.random.Generator, amount: int, human: HumanText
) -> Mixture:
    """Put just one of a person's sentences after a random one of the model's."""
    parts = [(piece, False) for piece in split_sentences(text.text)]
    ends = [at for at, (piece, _) in enumerate(parts, 1) if _SENTENCE_END.search(piece)]
    at = int(rng.choice(ends or [len(parts)]))
    parts[at:at] = [(" ", False), (human.draw(rng, 1)[0], True)]
    return Mixture.of(parts)


def _interleave(
    text: MarkedText, rng: np.random.Generator, amount: int, human: HumanText
) -> Mixture:
    """Put one of a person's sentences after every `amount` of the model's, in their paragraph."""
    parts = []
    n_sentences = 0
    for piece in split_sentences(text.text):
        parts.append((piece, False))
        if _SENTENCE_END.search(piece):
            n_sentences += 1
            if n_sentences % amount == 0:
                parts += [(" ", False), (human.draw(rng, 1)[0], True)]
    return Mixture.of(parts)


def _dialogue(text: MarkedText, rng: np.random.Generator, amount: int, human: HumanText) -> Mixture:
    """Put a person's turn, as a paragraph of its own, before each of the model's paragraphs."""

    def turns() -> Iterator[tuple[str, bool]]:
        """Yield the two speakers' turns by rotation."""
        for paragraph in text.text.split("\n\n"):
            if paragraph.strip():
                yield " ".join(human.draw(rng, _WORDS_A_TURN)), True
                yield paragraph.strip(), False

    return Mixture.of(list(turns()), "\n\n")


def _rendered(text: MarkedText, rng: np.random.Generator, amount: int) -> DocumentText:
    """Render the text's Markdown as a web page, and read that page as `check` would."""
    page = '<!doctype html><meta charset="utf-8">' + MarkdownIt("js-default").render(text.text)
    document = parse_document(page.encode(errors="replace"), "page.html")
    words = DocumentText(document.text)
    words.document = document
    return words


def _rendered_text(text: MarkedText, rng: np.random.Generator, amount: int) -> str:
    """Keep only the words of the rendered page, with no record of its formatting."""
    return _rendered(text, rng, amount).document.text


# Each edit's function, its default amount, and what that amount is.
_BUILT_IN: dict[str, tuple[Callable[..., str | Mixture], float, str | None]] = {
    "none": (_none, _NO_AMOUNT, None),
    "first": (_first, 100, "count"),
    "substitute": (_substitute, 0.1, "rate"),
    "insert": (_insert, 0.1, "rate"),
    "delete": (_delete, 0.1, "rate"),
    "largest": (_largest, 20, "count"),
    "paste": (_paste, _NO_AMOUNT, "count"),
    "between": (_between, 3000, "count"),
    "interject": (_interject, _NO_AMOUNT, None),
    "interleave": (_interleave, 2, "count"),
    "dialogue": (_dialogue, _NO_AMOUNT, None),
    "rendered": (_rendered, _NO_AMOUNT, None),
    "rendered-text": (_rendered_text, _NO_AMOUNT, None),
}
_MIXING = "paste", "between", "interject", "interleave", "dialogue"  # They need people's texts.
