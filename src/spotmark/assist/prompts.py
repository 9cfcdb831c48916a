"""What a model was asked."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from spotmark.errors import InputError
from spotmark.text.cleanup import clean
from spotmark.text.limits import as_text


class Message(NamedTuple):
    role: str
    content: str


Messages: TypeAlias = tuple[Message, ...]


def as_messages(prompt: Any) -> Messages:
    """From a user's message, or a list of chat messages. Nothing, or white space, is no prompt."""
    if prompt is None or isinstance(prompt, str):
        text = clean(as_text(prompt or "", "The prompt")).text.strip()
        return (Message("user", text),) if text else ()
    if isinstance(prompt, Mapping):  # A logged request.
        prompt = prompt.get("messages")
    if not (isinstance(prompt, Sequence) and all(map(_is_message, prompt))):
        raise InputError(
            'A prompt is a text, or a list of messages like {"role": "user", "content": "..."}.'
        )
    messages = tuple(Message(each["role"], _words(each.get("content"))) for each in prompt)
    as_text("".join(each.content for each in messages), "The prompt")
    # A logged conversation ends with the answer itself, and a model would only copy that.
    while messages and messages[-1].role == "assistant":
        messages = messages[:-1]
    return messages if any(each.content.strip() for each in messages) else ()


def messages_in(written: Any) -> Messages:
    """The same from a file or a table's cell, where messages would be written as JSON."""
    if isinstance(written, str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(written)
            parsed = parsed.get("messages") if isinstance(parsed, dict) else parsed
            if isinstance(parsed, list) and parsed and all(map(_is_message, parsed)):
                written = parsed
    return as_messages(written)


def _is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("role"), str)


def _words(content: Any) -> str:
    """Of content parts, only the text. A message that only calls a tool has none."""
    if isinstance(content, list):
        parts = (part.get("text") for part in content if isinstance(part, Mapping))
        content = "\n".join(part for part in parts if isinstance(part, str))
    return clean(as_text(content or "", "A message's content")).text
