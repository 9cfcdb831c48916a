"""What the assistant wrote, in a cell that holds chat messages or a logged response."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from spotmark.errors import InputError
from spotmark.text.files import decode
from spotmark.text.limits import as_text

Steps: TypeAlias = tuple[str | int, ...]

BETWEEN_STRINGS = "\n\n"
_ASSISTANT = "assistant", "model", "gpt", "ai", "bot", "chatbot"
_OTHERS = "user", "human", "system", "developer", "tool", "function", "observation"
_LISTS = "messages", "choices", "output"
# The fields that hold a model's words, or lead to them, in the order in which it writes them.
_WRITTEN = (
    *("message", "delta", "reasoning", "reasoning_content", "thinking", "summary"),
    *("content", "parts", "text", "value", "refusal"),
    *("tool_calls", "function_call", "function", "arguments", "input"),
)
ARGUMENTS = "arguments", "input"
# A response's items that have no role. A tool's result is not among them.
_OWN_ITEMS = "reasoning", "function_call", "custom_tool_call"
_DEEPEST = 12


class Utterance(NamedTuple):
    """One string of a cell, with the way to it."""

    steps: Steps
    text: str
    turn: int | None = None  # Its message's place in the list, from 0.
    earlier: Sequence[Any] = ()  # The messages before that one.


class Turn(NamedTuple):
    """All that the assistant wrote in one message, or a cell's plain text."""

    text: str
    earlier: Sequence[Any]  # The messages before it.


def turns_in(cell: Any) -> Iterator[Turn]:
    """Yield each of the assistant's turns in a cell. A plain text is one turn."""
    for _, group in groupby(strings_in(cell), lambda string: string.turn):
        strings = list(group)
        text = BETWEEN_STRINGS.join(string.text for string in strings)
        yield Turn(as_text(text, "Its text"), strings[0].earlier)


def strings_in(cell: Any) -> list[Utterance]:
    if (found := utterances(cell := decoded(cell))) is not None:
        return found
    if isinstance(cell, dict):
        raise InputError("Its content has fields. Name the column like COLUMN.FIELD.")
    return [] if cell is None or cell == [] else [Utterance((), as_text(cell, "Its text"))]


def decoded(cell: Any) -> Any:
    return decode(cell) if type(cell) is bytes else cell


def utterances(cell: Any) -> list[Utterance] | None:
    """None if it is no chat. A table's cell may have one as JSON."""
    if isinstance(cell, str):
        if not cell.startswith(("[", "{")):
            return None
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    within: Steps = ()
    if isinstance(cell, Mapping):
        within = next(((name,) for name in _LISTS if isinstance(cell.get(name), list)), ())
        if not within:
            return _of_turn(cell, (), 0, ()) if _is_turn(cell) else None
        cell = cell[within[0]]
    if not (isinstance(cell, list) and any(map(_is_turn, cell))):
        return None
    speakers = {_speaker(each) for each in cell if _is_turn(each)}
    if speakers.isdisjoint((None, *_ASSISTANT)) and (unknown := speakers.difference(_OTHERS)):
        role = min(map(str, unknown))[:40]
        raise InputError(f"It has no assistant's turn. If {role!r} is one, call it 'assistant'.")
    return [
        each for turn, one in enumerate(cell) for each in _of_turn(one, (*within, turn), turn, cell)
    ]


def _speaker(message: Mapping[str, Any]) -> str | None:
    name = message.get("role") or message.get("from")
    return name.lower() if isinstance(name, str) else None


def _is_choice(value: Mapping[str, Any]) -> bool:
    is_of_a_reply = "finish_reason" in value or "index" in value
    return (
        isinstance(value.get("message"), Mapping)
        or is_of_a_reply
        or value.get("type") in _OWN_ITEMS
    )


def _is_turn(value: Any) -> bool:
    if not isinstance(value, Mapping) or value.keys().isdisjoint(_WRITTEN):
        return False
    return _speaker(value) is not None or _is_choice(value)


def _of_turn(message: Any, steps: Steps, turn: int, messages: Sequence[Any]) -> list[Utterance]:
    if not _is_turn(message) or _speaker(message) not in (None, *_ASSISTANT):
        return []
    said, found = set[str](), []
    for own, text in _strings(message, steps):
        if text.strip() and text not in said:  # A server may give its reasoning under two names.
            found.append(Utterance(own, text, turn, _Before(messages, turn)))
            said.add(text)
    return found


class _Before(Sequence[Any]):
    """A list's first items. Copies of them for each turn would take the square of its length."""

    def __init__(self, items: Sequence[Any], count: int) -> None:
        self._items, self._count = items, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._items[range(self._count)[index]]


def _strings(value: Any, steps: Steps) -> Iterator[tuple[Steps, str]]:
    if len(steps) > _DEEPEST:
        raise InputError("Its messages are nested too deeply.")
    if isinstance(value, str):
        yield steps, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, (*steps, index))
    elif isinstance(value, Mapping) and steps and steps[-1] in ARGUMENTS:
        yield steps, json.dumps(value, ensure_ascii=False, default=str)
    elif isinstance(value, Mapping) and "result" not in str(value.get("type")):
        for name in (name for name in _WRITTEN if name in value):
            yield from _strings(value[name], (*steps, name))


def as_prompt(messages: Sequence[Any]) -> list[dict[str, Any]]:
    """In the form that an assist takes, whichever form the log has."""
    roles = {"human": "user", **dict.fromkeys(_ASSISTANT, "assistant")}
    spoken = (each for each in messages if isinstance(each, Mapping) and _speaker(each))
    return [
        {
            "role": roles.get(str(_speaker(each)), _speaker(each)),
            "content": "\n".join(
                text
                for _, text in _strings(
                    each.get("content") or each.get("value") or each.get("parts"), ()
                )
            ),
        }
        for each in spoken
    ]
