"""Telling who wrote a part of a log, from the role that it states or the name of its field.

No layout is listed here. A name is split into words, so that `toolResult`, `tool_result` and
`web_search_tool_result` all follow one rule.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

Author: TypeAlias = Literal["model", "other", "unknown"]  # Other: a person, the system or a tool.


def _set(words: str) -> frozenset[str]:
    """Make a set of the words in a string."""
    return frozenset(words.split())


_MODEL_ROLES = _set("assistant model gpt chatgpt ai bot chatbot llm function_call tool_call")
_PERSON_ROLES = _set("user human prompter customer person")
_OTHER_ROLES = _PERSON_ROLES | _set(
    "system developer tool function observation ipython environment function_response tool_response"
)
# These are taken for a role under any name but `_NOT_SPEAKERS`, as in {"who": "human"}.
_PLAIN_ROLES = _set("user human system assistant")
# These are taken for a role as a type. Others, like "person", may be the type of anything.
_TYPE_ROLES = _PLAIN_ROLES | _set("ai bot tool function")
_SPEAKERS = _set("role from sender author speaker")
CONTENT = _set("content text value parts message body refusal arguments")
WRAPPED = _set("data kwargs")  # Where LangChain puts the fields of a message.
_NOT_SPEAKERS = CONTENT | _set("to recipient target name token delta")

_TOOLS = _set("tool function call search execution interpreter")
_RETURNED = _set("result results output outputs response observation sources")
_CALLS = _set("call calls tool tools function use action")
_ARGUMENTS = _set("arguments args input parameters")
_REASONING = _set("reasoning thinking think thought thoughts")
_PEOPLE = _set("user human system")
_QUOTED = _set("citation citations cited annotation annotations attachments grounding")
# Outside a turn, these hold what the model was given.
_ASKED = _set("prompt prompts instruction instructions request input inputs question tools")
# In a model's turn, these could hold its own words as well as someone else's.
_UNCLEAR = _ASKED | _set(
    "query context result results observation quote comment feedback error sources references "
    "document documents file files quoted parent previous rating edit edited"
)
_ANSWERS = _set("assistant answer completion generation generated_text output_text response")
_SAID = _set("message text reply answer response")  # After a role, as in "bot_reply".
_ENDINGS = {(word, "reason") for word in ("finish", "stop", "completion", "done")}
_LABELS = _set(
    "id ids uuid type role name model slug status signature reason format url endpoint object "
    "sender author speaker from recipient at time timestamp version"
)
_LONGEST_LABEL = 80
_SHORTEST_BLOB = 200
_IDENTIFIER = re.compile(r"[\w+/=:.@%~?&#;,-]*", re.ASCII)
_TWO_LETTERS = re.compile(r"[^\W\d_]{2}|[^\x00-\x7f]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split the name of a field or a type into words. One with no letters has one empty word.

    >>> words_of("reasoningContent"), words_of("AIMessage"), words_of("tool_use.delta")
    (('reasoning', 'content'), ('ai', 'message'), ('tool', 'use', 'delta'))
    """
    return tuple(word.lower() for word in _WORD.findall(name)) or ("",)


def type_of(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the words of the type that an object states, or of its class if LangChain saved it."""
    name = fields.get("type") or fields.get("content_type")
    if "lc" in fields and isinstance(fields.get("id"), list) and fields["id"]:
        name = fields["id"][-1]
    return words_of(name[:_LONGEST_LABEL]) if isinstance(name, str) else ("",)


def role_of(fields: Mapping[str, Any]) -> str | None:
    """Return the role that a message states, in lower case, or None if it states none."""
    stated: list[str] = []
    implied = []
    for name, value in fields.items():
        words = words_of(name)
        is_flag = isinstance(value, bool) and words[0] in ("from", "by", "created", "sent")
        # SQLite and MySQL export a truth value as 0 or 1.
        if is_flag or (words[0] == "is" and isinstance(value, int) and value in (0, 1)):
            if words[-1] in _PERSON_ROLES:
                return "user" if value else _stated_or_assistant(fields)
            if words[-1] in _MODEL_ROLES:
                return "assistant" if value else "user"
        is_speaker = words[-1] in _SPEAKERS or (words[0] in _SPEAKERS and words[-1] == "type")
        if is_speaker and isinstance(value, Mapping):
            value = value.get("role") or value.get("type") or value.get("name")
        if isinstance(value, str) and 0 < len(value) <= _LONGEST_LABEL:
            role = value.strip().lower()
            if is_speaker:
                stated.insert(0 if words[-1] == "role" else len(stated), role)
            elif role in _PLAIN_ROLES and words[-1] not in _NOT_SPEAKERS:
                implied.append(role)
    by_type = "_".join(word for word in type_of(fields) if word not in ("message", "chunk"))
    # A call has the type "function" or "tool" too, but no content.
    has_content = not fields.keys().isdisjoint(("content", *WRAPPED))
    is_call = by_type in ("function", "tool") and not has_content
    if stated:  # Then another field may only say whom it is for.
        implied = [role for role in implied if role != "assistant"]
    if by_type in _TYPE_ROLES and not is_call:
        implied.append(by_type)
    known = [role for role in stated if author_of_role(role) != "unknown"]
    implied.sort(key=lambda role: role in _MODEL_ROLES)  # In doubt, it is not the model's.
    return next(iter(known + implied + stated), None)


def _stated_or_assistant(fields: Mapping[str, Any]) -> str:
    """Return the role of a message that is flagged as not the user's. It may be a tool's."""
    role = str(fields.get("role")).lower()
    return role if role in _OTHER_ROLES else "assistant"


def author_of_role(role: str) -> Author:
    """Return whose role this is."""
    if role in _MODEL_ROLES:
        return "model"
    return "other" if role in _OTHER_ROLES else "unknown"


def shows_a_chat(role: str) -> bool:
    """Return whether a role is a sign of a chat. One like "developer" is found elsewhere too."""
    return role in _MODEL_ROLES or role in ("user", "human")


def as_chat_role(role: str) -> str:
    """Return a role under the name that chat templates have for it."""
    if role in _MODEL_ROLES:
        return "assistant"
    return "user" if role in _PERSON_ROLES else role


def is_returned(words: tuple[str, ...]) -> bool:
    """Return whether a field or a type with these words holds what a model was given back."""
    if "transcription" in words and "input" in words:
        return True
    return not (_TOOLS.isdisjoint(words) or _RETURNED.isdisjoint(words[1:]))


def is_call(words: tuple[str, ...]) -> bool:
    """Return whether a field or a type with these words is a call of a tool."""
    return not _CALLS.isdisjoint(words)


def is_arguments(words: tuple[str, ...], *, in_call: bool) -> bool:
    """Return whether a field holds a tool's arguments."""
    return (
        "arguments" in words
        or words == ("partial", "json")
        or (in_call and words[-1] in _ARGUMENTS)
    )


def is_reasoning(words: tuple[str, ...]) -> bool:
    """Return whether a field, a column or a type with these words holds reasoning."""
    return not _REASONING.isdisjoint(words)


def is_own_item(words: tuple[str, ...]) -> bool:
    """Return whether an object of this type is the model's, although it states no role."""
    ends_a_call = words[-1] in ("call", "use") and len(words) > 1
    return ends_a_call or words in (("reasoning",), ("mcp", "approval", "request"), ("program",))


def has_ending(fields: Mapping[str, Any]) -> bool:
    """Return whether an object says why a model stopped, or has a field for that."""
    return any(words_of(str(name))[-2:] in _ENDINGS for name in fields)


def author_of_field(
    words: tuple[str, ...], around: Author | None, *, in_call: bool
) -> Author | None:
    """Return who wrote a field, given who wrote the object that has it. None is outside a turn."""
    if around in ("other", "unknown"):
        return around
    if is_returned(words) or not _QUOTED.isdisjoint(words):
        return "other"
    if in_call:
        return "other" if words[-1] in _RETURNED or words == ("error",) else around
    if not _PEOPLE.isdisjoint(words):
        return "other"
    if around is None:
        return None if _ASKED.isdisjoint(words) else "other"
    # In a name like "prompt_text", the last word says nothing of the author.
    subject = words[-2] if len(words) > 1 and words[-1] in CONTENT else words[-1]
    return "unknown" if subject in _UNCLEAR or words[-2:] == ("reply", "to") else around


def names_an_answer(words: tuple[str, ...]) -> bool:
    """Return whether a string with this name is a model's, although it is in no turn."""
    is_signed = len(words) == 2 and words[0] in _MODEL_ROLES and words[1] in _SAID
    return is_signed or "_".join(words) in _ANSWERS


def is_bookkeeping(words: tuple[str, ...], value: Any) -> bool:
    """Return whether a field is a short label, or lists tokens or their probabilities."""
    if isinstance(value, str):
        return words[-1] in _LABELS and len(value) <= _LONGEST_LABEL
    if isinstance(value, list) and words[-1] in ("tokens", "ids", "id"):
        return True
    return "logprobs" in words


def has_words(text: str, name: str) -> bool:
    """Return whether a string is writing, and not an id, a time, an address or base64.

    In a field that is named for content, a single word or number counts too.

    >>> has_words("call_9f2", "ref"), has_words("2026-01-01 10:00", "sent"), has_words("42", "text")
    (False, False, True)
    """
    text = text.strip()
    is_identifier = _IDENTIFIER.fullmatch(text)
    words = words_of(name)
    if words[-1] in CONTENT or is_reasoning(words[-1:]) or names_an_answer(words):
        return bool(text) and not (is_identifier and len(text) >= _SHORTEST_BLOB)
    return not is_identifier and bool(_TWO_LETTERS.search(text))
