"""Finding what a model wrote, in a cell that holds a text, chat messages or a logged response."""

import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, takewhile
from typing import Any, NamedTuple, TypeAlias

from spotmark.assist.prompts import Messages, for_reasoning, with_reasoning
from spotmark.documents.document import Document
from spotmark.errors import InputError
from spotmark.pipeline.inputs import Turn
from spotmark.records import authors
from spotmark.records.log_walk import Message, Place, Steps, Walk, parse_json
from spotmark.records.spellings import read_stored
from spotmark.text.files import decode
from spotmark.text.limits import as_text

# One string as a cell stores it: the path to each piece, and the piece. Only a stream has several.
Stored: TypeAlias = tuple[tuple[Steps, str], ...]

BETWEEN_STRINGS = "\n\n"
_SHORTEST_UNREAD = 80  # Characters. Outside a turn, a shorter string is a title or a setting.
_SHORTEST_COPY = 40  # Characters. Outside its turn, a shorter string may be the same by chance.
_USUAL_ROLES = "user", "assistant", "system", "tool"
_OPENS_A_CHAT = re.compile(
    r"""\s*(\{\s*["']\w+["']:\s*)?\[\s*\{\s*["'](role|from)["']:\s*["'](system|user|human)["'],"""
    r"""\s*["'](content|value)["']:"""
)


class Utterance(NamedTuple):
    """One string that a model wrote in a cell."""

    pieces: Stored
    document: Document  # What the pieces spell.
    message: Message | None = None  # None if the cell is a plain text.
    chat: Sequence[Any] = ()  # All the messages. A copy for each turn would take quadratic time.
    copies: Sequence[Stored] = ()  # Where else the cell has the very same string.
    is_arguments: bool = False
    is_reasoning: bool = False

    @property
    def text(self) -> str:
        """The text that is checked."""
        return self.document.text

    @property
    def stored(self) -> str:
        """The string as it is stored, with its pieces joined."""
        return "".join(piece for _, piece in self.pieces)

    def pieces_of(self, start: int, end: int) -> Iterator[tuple[Steps, int, int]]:
        """Yield the path to each piece that a span of `stored` touches, and its offsets there."""
        offset = 0
        for steps, piece in self.pieces:
            low, high = max(start - offset, 0), min(end - offset, len(piece))
            if low < high:
                yield steps, low, high
            offset += len(piece)
            if offset >= end:
                return


class CellText(NamedTuple):
    """What is read of a cell, and the paths to the strings whose author cannot be told."""

    strings: list[Utterance]
    unattributed: Sequence[Steps] = ()


class ModelTurn(NamedTuple):
    """One turn of the model's, with its strings joined."""

    text: str
    reasoning: str  # What the model thought first. `text` may open with it.
    first: Utterance

    def earlier(self, most: int = sys.maxsize) -> Sequence[Any]:
        """Return the messages before this turn, or only the latest `most` of them."""
        count = self.first.message.n_earlier if self.first.message else 0
        return self.first.chat[max(count - most, 0) : count]


def turns_in(cell: Any) -> Iterator[ModelTurn]:
    """Yield each of the model's turns in a cell, with any HTML as written. A plain text is one.

    Raise InputError if there is none, but there is text whose author cannot be told.
    """
    strings, unattributed = read_cell(cell, renders=False)
    if unattributed and not strings:
        path = ".".join(map(str, unattributed[0]))
        raise InputError(f"Who wrote {path} cannot be told. Give a model the role 'assistant'.")
    return joined_turns(("", string) for string in strings)


def joined_turns(strings: Iterable[tuple[str, Utterance]]) -> Iterator[ModelTurn]:
    """Join the strings of each turn, which come with their column's name, and find its reasoning.

    Reasoning that is logged by itself, as an item or in a column, belongs to the next turn too.
    """
    earlier_reasoning = ""
    for _, group in groupby(strings, lambda pair: (pair[0], pair[1].message)):
        pairs = list(group)
        texts = [string.text for _, string in pairs]
        thoughts = [string.text for _, string in takewhile(lambda p: _is_reasoning(*p), pairs)]
        reasoning = BETWEEN_STRINGS.join(thoughts) or earlier_reasoning
        text = as_text(BETWEEN_STRINGS.join(texts), "Its text")
        yield ModelTurn(text, reasoning, pairs[0][1])
        earlier_reasoning = reasoning if len(thoughts) == len(texts) else ""


def _is_reasoning(column: str, string: Utterance) -> bool:
    """Return whether a string is reasoning, by its place in its turn or by its column's name."""
    return string.is_reasoning or authors.is_reasoning(authors.words_of(column.rpartition(".")[2]))


def reading_order(text: str, prompt: Messages, reasoning: str, start: int = 0) -> list[Turn]:
    """Return the parts in which an assist reads one turn: any reasoning in it, then the answer.

    `start` is where the turn begins in the text that is checked.
    """
    after_reasoning = with_reasoning(prompt, reasoning)
    if not (reasoning and text.startswith(reasoning)):
        return [Turn(start, after_reasoning)]
    parts = [Turn(start, for_reasoning(prompt))]
    answer_start = len(reasoning) + len(BETWEEN_STRINGS)
    if answer_start < len(text):
        parts.append(Turn(start + answer_start, after_reasoning))
    return parts


def decoded(cell: Any) -> Any:
    """Return a cell's bytes as text, and any other cell as it is."""
    return decode(cell) if type(cell) is bytes else cell


def read_cell(cell: Any, *, renders: bool = True) -> CellText:
    """Return the model's strings in a log, or a plain text as one string.

    A string of JSON is a log only if it has a log's marks, since an answer may be JSON too. Without
    `renders`, HTML stays as it is. A cell that is neither a log nor a text raises InputError.
    """
    cell = decoded(cell)
    if cell is None or cell == []:
        return CellText([])
    if isinstance(cell, str):
        parsed = parse_json(cell)
        if parsed is None and _OPENS_A_CHAT.match(cell):  # As plain text, it has a person's words.
            raise InputError("Its chat is cut short or is not valid JSON, so it cannot be read.")
        if _is_usual_chat(parsed):
            return _read_usual_chat(parsed, renders)
        walk = Walk(parsed)
        if not walk.is_surely_log:
            document = read_stored(as_text(cell, "Its text"), renders=renders)
            return CellText([Utterance((((), cell),), document)])
    elif _is_usual_chat(cell):
        return _read_usual_chat(cell, renders)
    else:
        walk = Walk(cell)
        if not (walk.n_turns or walk.chat or walk.is_surely_log):
            if isinstance(cell, dict | list):
                raise InputError(
                    "Its content has fields, but no turns. Name one like COLUMN.FIELD."
                )
            as_text(cell, "Its text")
    return _sort_strings(walk, renders)


def _is_usual_chat(cell: Any) -> bool:
    """Return whether a cell lists messages that have a usual role, a text, and nothing else."""
    if not (isinstance(cell, list) and cell):
        return False
    return all(
        isinstance(message, dict)
        and len(message) == 2
        and message.get("role") in _USUAL_ROLES
        and isinstance(message.get("content"), str)
        for message in cell
    )


def _read_usual_chat(chat: list[dict[str, str]], renders: bool) -> CellText:
    """Give what a walk would for the commonest kind of log, in a small part of its time."""
    strings = []
    for number, message in enumerate(chat):
        text = message["content"]
        if message["role"] == "assistant" and authors.has_words(text, "content"):
            pieces = (((number, "content"), text),)
            turn = Message((number,), number, number)
            strings.append(Utterance(pieces, read_stored(text, renders=renders), turn, chat, []))
    return CellText(strings, [])


def _sort_strings(walk: Walk, renders: bool) -> CellText:
    """Keep the model's strings, each once, and note those that are of no known author."""
    found: dict[Hashable, Utterance] = {}
    by_text: dict[str, list[Stored]] = {}  # The copies of the first string with each text.
    strays = []
    for place, pieces in _joined_pieces(walk):
        stored = "".join(piece for _, piece in pieces)
        if not authors.has_words(stored, "text" if place.is_arguments else place.name):
            continue
        if place.author != "model":
            strays.append((place, pieces, stored))
            continue
        assert place.message is not None
        # Reasoning may have two names, a stream may end with the whole answer, and an export may
        # have a message both in a list and in a tree.
        key = (place.message.id or place.message.steps) if place.stream is None else place.stream
        if (first := found.get((key, stored))) is not None:
            assert isinstance(first.copies, list)
            first.copies.append(pieces)
            continue
        copies: list[Stored] = []
        by_text.setdefault(stored, copies)
        document = read_stored(stored, is_arguments=place.is_arguments, renders=renders)
        found[key, stored] = Utterance(
            pieces,
            document,
            place.message,
            walk.chat,
            copies,
            place.is_arguments,
            place.is_reasoning,
        )
    unattributed = []
    for place, pieces, stored in strays:
        if place.author is None and stored in by_text and len(stored) >= _SHORTEST_COPY:
            by_text[stored].append(pieces)
        elif place.author == "unknown" or len(stored) >= _SHORTEST_UNREAD:
            unattributed.append(place.steps)
    return CellText(list(found.values()), unattributed)


def _joined_pieces(walk: Walk) -> Iterator[tuple[Place, Stored]]:
    """Yield each string that may be the model's. The pieces of a streamed one come together."""
    places: dict[Hashable, Place] = {}
    pieces = defaultdict(list)
    for place, text in walk.strings:
        if place.author == "other" or not text:
            continue
        key: Hashable = place.steps
        if place.stream is not None and place.author == "model":
            key = place.message, place.channel, place.is_reasoning
        places.setdefault(key, place)
        pieces[key].append((place.steps, text))
    return ((place, tuple(pieces[key])) for key, place in places.items())


def as_prompt(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Convert a log's messages to the role and content pairs that an assist takes.

    The reasoning of these earlier turns is left out, as chat templates leave it out.
    """
    prompt = []
    for message in messages:
        role = authors.as_chat_role(authors.role_of(message) or "user")
        prompt.append({"role": role, "content": "\n".join(_content_of(message))})
    return prompt


def _content_of(message: Mapping[str, Any]) -> Iterator[str]:
    """Yield the strings of a message's own content, without reasoning, calls or their results."""
    waiting: list[Any] = [message]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, Mapping):
            kind = authors.type_of(value)
            if not (
                authors.is_reasoning(kind) or authors.is_returned(kind) or value.get("thought")
            ):
                names = "content", "value", "parts", "text", "data", "kwargs"
                waiting.append(next(filter(None, map(value.get, names)), None))
