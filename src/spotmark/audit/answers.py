"""A model's answers, wherever they came from."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from spotmark.assist.prompts import Messages
from spotmark.text.cleanup import clean

# Only the first are the traffic that is measured. The others answer one question each.
Purpose: TypeAlias = Literal[
    "answer", "repeat", "opted_out", "opted_out_repeat", "opted_in", "warm", "recheck", "unread"
]
NO_KIND = "unlabelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    text: str
    prompt: Messages = ()
    kind: str = NO_KIND
    purpose: Purpose = "answer"
    token_ids: tuple[int, ...] = ()  # As the server gave them.
    temperature: float | None = None  # That the request named.


def of_purpose(answers: Iterable[Reply], purpose: Purpose) -> list[Reply]:
    return [each for each in answers if each.purpose == purpose and each.text.strip()]


def distinct(answers: Iterable[Reply]) -> list[Reply]:
    """Copies count once. The order owes nothing to the file's, so any first part is a sample."""
    first: dict[str, Reply] = {}
    for answer in answers:
        first.setdefault(clean(answer.text).text.strip(), answer)
    return [first[words] for words in sorted(filter(None, first), key=shuffled)]


def shuffled(text: str) -> tuple[int, str]:
    """A key to sort by, for an order that looks random and is the same in every run."""
    return zlib.crc32(text.encode(errors="replace")), text
