"""Walking through a log of any layout, to say who wrote each string, and in which turn."""

import ast
import json
import re
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from spotmark.errors import InputError
from spotmark.records import authors
from spotmark.records.authors import CONTENT, WRAPPED, Author, words_of

Steps: TypeAlias = tuple[str | int, ...]  # The keys and list indexes that lead to a nested value.

_MAY_BE_JSON = re.compile(r'\s*(?:[\[{"]|data:|event:|: )')
_PYTHON_LITERAL = re.compile(r"\[?\{'|\[\('")
_LONGEST_LITERAL = 1_000_000  # Characters. Python's parser takes a hundred times that in memory.
# A line of server-sent events or of JSON Lines that has an object, or else one that has no text.
_EVENT_LINE = re.compile(
    r"[ \t]*(?:(?:data: ?)?(\{.*)|data: ?\[DONE\].*|(?:event|id|retry|):.*|\r?)(?:\n|\Z)"
)
_CHOICES = "choices", "candidates"
_REPLIES = "children", "replies"  # In a tree, these lead from a turn to the next ones.
_FRAMES = "request", "input", "inputs", "prompt", "prompts"  # These may hold the earlier turns.


class SpelledObject(str):
    """This is the JSON of a tool's arguments that a log has as an object. A model wrote them so."""


class Message(NamedTuple):
    """This is one turn of a log."""

    steps: Steps
    number: int  # Its place in its list, or else among the messages of its cell.
    n_earlier: int  # How many of `Walk.chat` come before it.
    id: str | None = None


class Place(NamedTuple):
    """This is what is known of a value from the objects and lists around it."""

    steps: Steps = ()
    name: str = ""  # Of the nearest field.
    author: Author | None = None  # None is outside any turn.
    message: Message | None = None
    in_call: bool = False
    is_arguments: bool = False
    is_reasoning: bool = False
    stream: Steps | None = None  # The path to the list of chunks that it is in.
    channel: tuple[Hashable, ...] = ()  # It is equal for the pieces of one streamed string.


class Walk:
    """This is one pass through a cell.

    Attributes:
        strings: The strings that are not bookkeeping, in the order in which a model writes them.
        chat: The messages that state a role.
        n_turns: How many turns were found whose author is known.
        is_surely_log: Whether it has more of a log's marks than an answer in JSON would by chance.
    """

    def __init__(self, cell: Any) -> None:
        """Walk through a parsed cell. There is no recursion, as a tree of turns may be deep."""
        self.strings: list[tuple[Place, str]] = []
        self.chat: list[Any] = []
        self.n_turns = 0
        self.is_surely_log = False
        waiting = [(Place(), cell)]
        try:
            while waiting:
                waiting += reversed(list(self._visit(*waiting.pop())))
        except RecursionError:  # In spelling a tool's arguments, say.
            raise InputError("Its messages are nested too deeply.") from None

    def _visit(self, place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
        """Note a string, or yield what is within any other value."""
        if isinstance(value, bytes) and words_of(place.name)[-1] in CONTENT:
            with suppress(UnicodeDecodeError):  # It may be a picture.
                value = value.decode()
        if isinstance(value, str):
            inner = parse_json(value) if place.author is None else None
            if inner is not None and Walk(inner).is_surely_log:
                yield place, inner
            else:
                self.strings.append((place, value))
        elif place.is_arguments and isinstance(value, Mapping):
            spelled = json.dumps(value, ensure_ascii=False, default=str)
            self.strings.append((place, SpelledObject(spelled)))
        elif isinstance(value, Mapping):
            yield from self._fields(place, value)
        elif isinstance(value, list | tuple):
            yield from self._items(place, value)

    def _items(self, place: Place, items: Any) -> Iterator[tuple[Place, Any]]:
        """Yield the items of a list, which may be a stream's chunks, or a role and its content."""
        role = items[0] if len(items) == 2 and isinstance(items[0], str) else ""
        is_item = bool(place.steps) and isinstance(place.steps[-1], int)
        if is_item and place.author is None and authors.author_of_role(role) != "unknown":
            place = self._enter(place, {"role": role, "content": items[1]})
            yield place._replace(steps=(*place.steps, 1), name="content"), items[1]
            return
        is_stream = place.stream is None and len(items) > 1 and any(map(_is_chunk, items))
        for index, item in enumerate(items):
            if not isinstance(item, str | Mapping | list | tuple):
                continue
            inner = place._replace(steps=(*place.steps, index))
            if is_stream:
                inner = inner._replace(stream=place.steps)
            elif place.stream is not None and not (isinstance(item, Mapping) and "index" in item):
                inner = inner._replace(channel=(*place.channel, index))
            yield inner, item

    def _fields(self, place: Place, value: Mapping[Any, Any]) -> Iterator[tuple[Place, Any]]:
        """Yield the fields of an object, each with its author."""
        # In Arrow, every message has each field that any has.
        fields = {str(name): item for name, item in value.items() if item is not None}
        kind = authors.type_of(fields)
        has_ending = place.author is None and authors.has_ending(value)
        place = self._enter(place, fields, has_ending=has_ending)
        if place.author == "model":
            if authors.is_call(kind):
                place = place._replace(in_call=True)
            if authors.is_reasoning(kind) or fields.get("thought") is True:
                place = place._replace(is_reasoning=True)
        if place.stream is not None:
            indexes = [str(fields[name]) for name in fields if words_of(name)[-1] == "index"]
            event = kind if isinstance(fields.get("delta"), str) else ()
            if indexes or event:
                place = place._replace(channel=(*place.channel, *indexes, *event))
        for name in sorted(fields, key=_order_of_writing):
            item = fields[name]
            words = words_of(name)
            if isinstance(item, int | float) or authors.is_bookkeeping(words, item):
                continue
            if place.author == "other" and isinstance(item, str):
                continue
            channel = () if place.stream is None else (*place.channel, name)
            inner = place._replace(steps=(*place.steps, name), name=name, channel=channel)
            yield self._enter_field(inner, kind, item), item

    def _enter(self, place: Place, fields: Mapping[str, Any], *, has_ending: bool = False) -> Place:
        """Return the place within an object, which starts a turn if it tells who wrote it."""
        role = authors.role_of(fields)
        kind = authors.type_of(fields)
        is_choice = place.name in _CHOICES and isinstance(place.steps[-1], int)
        has_content = any(words_of(name)[-1] in CONTENT for name in fields)
        author: Author
        if role is not None:
            author = authors.author_of_role(role)
            # A lone message is told from an answer in JSON only by being the model's.
            is_sure = _is_message(fields, role) and (bool(place.steps) or author == "model")
        elif authors.is_returned(kind):
            author, is_sure = "other", False
        elif place.author is not None:
            return place
        elif _has_delta(fields) or (has_ending and has_content):
            author, is_sure = "model", True
        elif authors.is_own_item(kind):
            author, is_sure = "model", not fields.keys().isdisjoint(("id", "call_id", "summary"))
        elif is_choice and has_content:
            author, is_sure = "model", isinstance(fields.get("message"), Mapping)
        else:
            self.is_surely_log |= has_ending
            return place
        if place.author in ("other", "unknown"):
            # A model's turn that someone else quotes may have been changed, or made up.
            return place._replace(author="unknown") if author == "model" else place
        self.is_surely_log |= is_sure
        if place.author == "model":  # The same turn goes on, or it holds someone else's words.
            return place._replace(author=author)
        inside = self._start_turn(place, author, fields.get("id") or fields.get("messageId"))
        if place.stream is not None and author == "model":
            choice = str(fields.get("index", 0)) if is_choice else "0"
            steps = (*place.stream, len(self.chat), choice)
            number = int(choice) if choice.isdecimal() else 0
            inside = inside._replace(message=Message(steps, number, len(self.chat)))
        elif role is not None:
            self.chat.append(fields)
        is_call = role is not None and role.endswith("_call")
        return inside._replace(is_arguments=True) if is_call else inside

    def _start_turn(self, place: Place, author: Author, identifier: Any = None) -> Place:
        """Return a place as that of a new turn."""
        last = place.steps[-1] if place.steps else None
        number = last if isinstance(last, int) and place.name not in _REPLIES else len(self.chat)
        own_id = identifier if isinstance(identifier, str) else None
        if author != "unknown":
            self.n_turns += 1
        message = Message(place.steps, number, len(self.chat), own_id)
        return place._replace(author=author, message=message)

    def _enter_field(self, place: Place, kind: tuple[str, ...], value: Any) -> Place:
        """Return a field's place, with what its name and its object's type say about it."""
        words = words_of(place.name)
        holds_objects = isinstance(value, Mapping) or (
            isinstance(value, list) and any(isinstance(item, Mapping | list) for item in value)
        )
        if place.name in _REPLIES and holds_objects and _is_turn_itself(place):
            return Place(place.steps, place.name)
        if place.author is None:
            if isinstance(value, str) and authors.names_an_answer(words):
                return self._start_turn(place, "model") if parse_json(value) is None else place
            if holds_objects and words[-1] in _FRAMES:
                return place
        if place.name == "delta" and isinstance(value, str):
            words = kind[:-1] or words  # The event's type says what it is a piece of.
        elif place.author == "model" and authors.is_arguments(words, in_call=place.in_call):
            return place._replace(is_arguments=True)
        author = authors.author_of_field(words, place.author, in_call=place.in_call)
        if author != "model":
            return place if author == place.author else place._replace(author=author)
        if authors.is_call(words):
            place = place._replace(in_call=True)
        if "arguments" in words:
            place = place._replace(is_arguments=True)
        return place._replace(is_reasoning=True) if authors.is_reasoning(words) else place


def _is_turn_itself(field: Place) -> bool:
    """Return whether a field belongs to a message itself, and not to something within it."""
    return field.message is not None and len(field.steps) == len(field.message.steps) + 1


def _is_message(fields: Mapping[str, Any], role: str) -> bool:
    """Return whether an object with a role has the form of a message, as a staff list has not."""
    if not authors.shows_a_chat(role):
        return {"role", "content"} <= fields.keys() or fields.keys() == {"from", "value"}
    if "tool_calls" in fields or not WRAPPED.isdisjoint(fields):
        return True
    return any(
        words[-1] in CONTENT or authors.is_reasoning(words) for words in map(words_of, fields)
    )


@lru_cache(maxsize=4096)
def _order_of_writing(name: str) -> int:
    """Rank a field: a model reasons, then answers, and then calls tools. Other turns follow."""
    words = words_of(name)
    if authors.is_reasoning(words):
        return 0
    if name in _REPLIES:
        return 3
    return 2 if authors.is_call(words) else 1


def _has_delta(fields: Mapping[str, Any]) -> bool:
    """Return whether an object is an event or a choice that holds a piece of a streamed answer."""
    if isinstance(fields.get("delta"), str):
        return authors.type_of(fields)[-1] == "delta"
    has_index = any(words_of(str(name))[-1] == "index" for name in fields)
    return isinstance(fields.get("delta"), Mapping) and (has_index or len(fields) == 1)


def _is_chunk(item: Any) -> bool:
    """Return whether an item of a list is an unfinished part of a streamed answer."""
    if not isinstance(item, Mapping):
        return False
    if _has_delta(item) or authors.type_of(item) == ("ai", "message", "chunk"):
        return True
    if item.get("done") is False and not item.get("role"):  # Ollama's.
        return True
    for name, value in item.items():
        if name in _CHOICES and isinstance(value, list) and value and isinstance(value[0], Mapping):
            choice = value[0]
            is_finished = choice.get("finish_reason") or choice.get("finishReason")
            return not (is_finished or choice.get("message"))
        if name in ("contentBlockDelta", "chunk", "data", "event") and isinstance(value, Mapping):
            return _is_chunk(value)
    return False


def parse_json(text: str) -> Any:
    """Return the object or list that a string spells, or None if it spells neither.

    The JSON may be escaped any number of times. A stream of events gives a list of their objects.
    Python's own spelling is read too, since pandas writes a column of messages to CSV in it.
    """
    if not _MAY_BE_JSON.match(text):
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(text, strict=False)
        return parse_json(value) if isinstance(value, str) else value
    if _PYTHON_LITERAL.match(text) and len(text) <= _LONGEST_LITERAL:
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            # NumPy parts an array's items by line ends, which no string that Python prints has.
            return ast.literal_eval(text.replace("}\n {", "}, {"))
    return [_parse_event(text[start:end]) for start, end in events_in(text)] or None


def _parse_event(line: str) -> Any:
    """Parse an event. One that was cut short stays a string, whose author is not known."""
    with suppress(ValueError, RecursionError):
        return json.loads(line, strict=False)
    return line


def events_in(text: str) -> list[tuple[int, int]]:
    """Locate the objects in server-sent events or in lines of JSON. Any other text has none.

    >>> events_in('event: a\\ndata: {"b": 1}\\n\\ndata: [DONE]\\n'), events_in('{"b": 1}')
    ([(15, 23)], [])
    """
    spans = []
    position = 0
    while position < len(text):
        if not (line := _EVENT_LINE.match(text, position)):
            return []
        if line[1]:
            spans.append(line.span(1))
        position = line.end()
    is_one_value = len(spans) == 1 and not text[: spans[0][0]].strip()
    return [] if is_one_value else spans
