"""Finding what the assistant wrote, in a cell that holds chat messages or a logged response."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple, TypeAlias

from spotmark.assist.prompts import REASONING_FIELDS, Messages, for_reasoning, with_reasoning
from spotmark.errors import InputError
from spotmark.pipeline.inputs import Turn
from spotmark.text.files import decode
from spotmark.text.limits import as_text

Steps: TypeAlias = tuple[str | int, ...]  # The keys and list indexes that lead to a nested value.

BETWEEN_STRINGS = "\n\n"
_ASSISTANT = "assistant", "model", "gpt", "ai", "bot", "chatbot"
_OTHERS = "user", "human", "system", "developer", "tool", "function", "observation"
_LISTS = "messages", "choices", "output"
# The fields that hold a model's words, or lead to them, in the order in which it writes them.
_TEXT_FIELDS = (
    *("message", "delta", "reasoning", "reasoning_content", "thinking", "summary"),
    *("content", "parts", "text", "value", "refusal"),
    *("tool_calls", "function_call", "function", "arguments", "input"),
)
ARGUMENTS = "arguments", "input"
# A response's items that have no role. A tool's result is not among them.
_OWN_ITEMS = "reasoning", "function_call", "custom_tool_call"
_DEEPEST = 12


class Utterance(NamedTuple):
    """One string that the assistant wrote in a cell, and the keys and indexes that lead to it."""

    steps: Steps
    text: str
    turn: int | None = None  # Its message's place in the list, from 0.
    chat: Sequence[Any] = ()  # That list. A copy for each turn would take quadratic time.
    copies: tuple[Steps, ...] = ()  # Where else its message has the very same string.
    reasoning: str = ""  # For a whole turn: what the model thought first. `text` may open with it.

    def earlier(self, most: int = sys.maxsize) -> Sequence[Any]:
        """Return the messages before this one's, or only the latest `most` of them."""
        turn = self.turn or 0
        return self.chat[max(turn - most, 0) : turn]


def turns_in(cell: Any) -> Iterator[Utterance]:
    """Yield each of the assistant's turns in a cell, its strings joined. A plain text is one."""
    return joined_turns(("", string) for string in strings_in(cell))


def joined_turns(strings: Iterable[tuple[str, Utterance]]) -> Iterator[Utterance]:
    """Join the strings of each turn, which come with their column's name, and find its reasoning.

    Reasoning that is logged by itself, as an item or in a column, belongs to the next turn too.
    """
    earlier_reasoning = ""
    for _, group in groupby(strings, lambda pair: (pair[0], pair[1].turn)):
        pairs = list(group)
        texts = [string.text for _, string in pairs]
        thoughts = [string.text for _, string in takewhile(lambda p: _is_reasoning(*p), pairs)]
        reasoning = BETWEEN_STRINGS.join(thoughts) or earlier_reasoning
        text = as_text(BETWEEN_STRINGS.join(texts), "Its text")
        yield pairs[0][1]._replace(text=text, reasoning=reasoning)
        earlier_reasoning = reasoning if len(thoughts) == len(texts) else ""


def _is_reasoning(column: str, string: Utterance) -> bool:
    """Return whether a string is reasoning, by its field, its item's type or its column's name."""
    if string.chat and string.chat[string.turn or 0].get("type") == "reasoning":
        return True
    return any(name in REASONING_FIELDS for name in (column.rpartition(".")[2], *string.steps))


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


def strings_in(cell: Any) -> list[Utterance]:
    """Return the assistant's strings in a chat, or a plain text as one string.

    An empty cell has none. A cell that is neither a chat nor a text raises InputError.
    """
    cell = decoded(cell)
    if (found := utterances(cell)) is not None:
        return found
    if isinstance(cell, dict):
        raise InputError("Its content has fields. Name the column like COLUMN.FIELD.")
    return [] if cell is None or cell == [] else [Utterance((), as_text(cell, "Its text"))]


def decoded(cell: Any) -> Any:
    """Return a cell's bytes as text, and any other cell as it is."""
    return decode(cell) if type(cell) is bytes else cell


def utterances(cell: Any) -> list[Utterance] | None:
    """Return the assistant's strings in a chat, or None if the cell is not a chat.

    The chat may be a list of messages, a server's response or one message, or any of those as JSON
    text. Raise InputError if it has no assistant's turn but has an unknown role.
    """
    if isinstance(cell, str):
        if not cell.startswith(("[", "{")):
            return None
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    within: Steps = ()
    if isinstance(cell, Mapping):
        within = next(((name,) for name in _LISTS if isinstance(cell.get(name), list)), ())
        if not within:
            return _of_assistant(cell, (), 0, ()) if _is_turn(cell) else None
        cell = cell[within[0]]
    if not (isinstance(cell, list) and any(map(_is_turn, cell))):
        return None
    speakers = {_speaker(message) for message in cell if _is_turn(message)}
    if speakers.isdisjoint((None, *_ASSISTANT)) and (unknown := speakers.difference(_OTHERS)):
        role = min(map(str, unknown))[:40]
        raise InputError(f"It has no assistant's turn. If {role!r} is one, call it 'assistant'.")
    turns = (_of_assistant(cell[n], (*within, n), n, cell) for n in range(len(cell)))
    return list(chain.from_iterable(turns))


def _speaker(message: Mapping[str, Any]) -> str | None:
    """Return a message's role in lower case, or None if it names none."""
    name = message.get("role") or message.get("from")
    return name.lower() if isinstance(name, str) else None


def _is_turn(value: Any) -> bool:
    """Return whether a value is a chat message, or a choice or an item of a server's response."""
    if not isinstance(value, Mapping) or value.keys().isdisjoint(_TEXT_FIELDS):
        return False
    has_message = isinstance(value.get("message"), Mapping)
    is_choice = has_message or "finish_reason" in value or "index" in value
    return is_choice or _speaker(value) is not None or value.get("type") in _OWN_ITEMS


def _of_assistant(message: Any, steps: Steps, turn: int, chat: Sequence[Any]) -> list[Utterance]:
    """Return the distinct strings of a message if it is the assistant's, and otherwise none."""
    if not _is_turn(message) or _speaker(message) not in (None, *_ASSISTANT):
        return []
    found: dict[str, Utterance] = {}  # By text, as a server may give its reasoning under two names.
    for own_steps, text in _strings(message, steps):
        if text in found:
            found[text] = found[text]._replace(copies=(*found[text].copies, own_steps))
        elif text.strip():
            found[text] = Utterance(own_steps, text, turn, chat)
    return list(found.values())


def _strings(value: Any, steps: Steps) -> Iterator[tuple[Steps, str]]:
    """Yield each string in a message's text fields, after the steps that lead to it.

    A tool call's arguments count as one string of JSON. A tool's result is left out.
    """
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
        for name in (name for name in _TEXT_FIELDS if name in value):
            yield from _strings(value[name], (*steps, name))


def as_prompt(messages: Sequence[Any]) -> list[dict[str, Any]]:
    """Convert a log's messages to the role and content pairs that an assist takes.

    The reasoning of these earlier turns is left out, as chat templates leave it out.
    """
    roles = {"human": "user", **dict.fromkeys(_ASSISTANT, "assistant")}
    prompt = []
    for message in messages:
        if isinstance(message, Mapping) and (speaker := _speaker(message)):
            content = message.get("content") or message.get("value") or message.get("parts")
            text = "\n".join(
                string
                for steps, string in _strings(content, ())
                if set(steps).isdisjoint(REASONING_FIELDS)
            )
            prompt.append({"role": roles.get(speaker, speaker), "content": text})
    return prompt
