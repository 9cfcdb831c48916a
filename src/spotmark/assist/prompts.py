"""Prompts, in the one form that an assist takes: a tuple of chat messages."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from spotmark.errors import InputError
from spotmark.text.limits import as_text
from spotmark.text.rewriting import clean


class Message(NamedTuple):
    """One turn of a chat."""

    role: str
    content: str


Messages: TypeAlias = tuple[Message, ...]


def as_messages(prompt: Any) -> Messages:
    """Convert a string, a list of chat messages or a logged request into cleaned messages.

    The assistant's turns at the end are dropped. None, or only white space, gives no messages.
    Anything else raises `InputError`.
    """
    if prompt is None or isinstance(prompt, str):
        text = clean(as_text(prompt or "", "The prompt")).text.strip()
        return (Message("user", text),) if text else ()
    if isinstance(prompt, Mapping):  # A logged request.
        prompt = prompt.get("messages")
    if not (isinstance(prompt, Sequence) and all(map(_is_message, prompt))):
        raise InputError(
            'A prompt is a text, or a list of messages like {"role": "user", "content": "..."}.'
        )
    messages = tuple(Message(turn["role"], _text_of(turn.get("content"))) for turn in prompt)
    as_text("".join(message.content for message in messages), "The prompt")
    # A logged conversation ends with the answer itself, and a model would only copy that.
    while messages and messages[-1].role == "assistant":
        messages = messages[:-1]
    return messages if any(message.content.strip() for message in messages) else ()


def messages_in(written: Any) -> Messages:
    """Convert a prompt as `as_messages` does, but first parse a string of messages in JSON.

    That is how a file or a table's cell holds a chat.
    """
    if isinstance(written, str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(written)
            parsed = parsed.get("messages") if isinstance(parsed, dict) else parsed
            if isinstance(parsed, list) and parsed and all(map(_is_message, parsed)):
                written = parsed
    return as_messages(written)


def _is_message(value: Any) -> bool:
    """Return whether `value` is a mapping with a role, as a chat message is."""
    return isinstance(value, Mapping) and isinstance(value.get("role"), str)


def _text_of(content: Any) -> str:
    """Return the cleaned text of a message's content, without images or other such parts.

    A message that only calls a tool has none.
    """
    if isinstance(content, list):
        parts = (part.get("text") for part in content if isinstance(part, Mapping))
        content = "\n".join(part for part in parts if isinstance(part, str))
    return clean(as_text(content or "", "A message's content")).text
