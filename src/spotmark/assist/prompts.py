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

# A prompt's last message may have this role, which no chat template is ever given. Its content is
# what the model thought before it wrote the text. With no content, the text is that reasoning.
REASONING = "reasoning"
REASONING_FIELDS = "reasoning", "reasoning_content", "thinking"  # Of a logged message.
_SYSTEM_ROLES = "system", "developer"


def as_messages(prompt: Any) -> Messages:
    """Convert a string, a list of chat messages or a logged request into cleaned messages.

    The assistant's turns at the end are dropped, but the last one's reasoning is kept. None, or
    only white space, gives no messages. Anything else raises `InputError`.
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
    reasoning = _reasoning_of(prompt[-1]) if prompt and prompt[-1]["role"] == "assistant" else ""
    as_text("".join(message.content for message in messages) + reasoning, "The prompt")
    # A logged conversation ends with the answer itself, and a model would only copy that.
    while messages and messages[-1].role == "assistant":
        messages = messages[:-1]
    if not any(message.content.strip() for message in messages):
        messages = ()
    return with_reasoning(messages, reasoning)


def split_reasoning(prompt: Messages) -> tuple[Messages, str | None]:
    """Return a prompt's chat, and the content of its `REASONING` message or else None."""
    if prompt and prompt[-1].role == REASONING:
        return prompt[:-1], prompt[-1].content
    return prompt, None


def with_reasoning(prompt: Messages, reasoning: str) -> Messages:
    """Return the prompt for an answer that followed this reasoning. A blank one changes nothing."""
    if not (reasoning := clean(reasoning).text.strip()):
        return prompt
    return (*split_reasoning(prompt)[0], Message(REASONING, reasoning))


def for_reasoning(prompt: Messages) -> Messages:
    """Return the prompt for a text that is itself the model's reasoning."""
    return (*split_reasoning(prompt)[0], Message(REASONING, ""))


def has_system_message(prompt: Messages) -> bool:
    """Return whether a prompt has a system prompt of its own."""
    return any(message.role in _SYSTEM_ROLES for message in prompt)


def has_request(prompt: Messages) -> bool:
    """Return whether a prompt has more than a system prompt and reasoning."""
    return any(message.role not in (*_SYSTEM_ROLES, REASONING) for message in prompt)


def with_system_prompt(prompt: Messages, system_prompt: str | None) -> Messages:
    """Put a system prompt, if there is one, before a prompt that has none of its own."""
    if system_prompt is None or has_system_message(prompt):
        return prompt
    return (Message("system", system_prompt), *prompt)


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


def _reasoning_of(message: Mapping[str, Any]) -> str:
    """Return the reasoning in an assistant's message: in a field, in parts, or before </think>."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    for holder in message, *(part for part in parts if isinstance(part, Mapping)):
        for name in REASONING_FIELDS:
            if isinstance(holder.get(name), str | list) and (text := _text_of(holder[name])):
                return text
    before, closing_tag, _ = _text_of(content).partition("</think>")
    return before.strip().removeprefix("<think>") if closing_tag else ""


def _text_of(content: Any) -> str:
    """Return the cleaned text of a message's content, without images or other such parts.

    A message that only calls a tool has none.
    """
    if isinstance(content, list):
        parts = (part.get("text") for part in content if isinstance(part, Mapping))
        content = "\n".join(part for part in parts if isinstance(part, str))
    return clean(as_text(content or "", "A message's content")).text
