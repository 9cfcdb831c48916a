"""A model's answers, whether they were read from a log or collected from a server."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from spotmark.assist.prompts import Messages
from spotmark.text.rewriting import clean

# Why a request was made. Only the first is measured. Most others test one thing about the server.
#   answer            The operator's ordinary traffic.
#   default           A request with no sampling settings, which gets the server's defaults.
#   repeat            One fixed prompt, sent many times to see how much its answers vary.
#   opted_out         A request that turns the mark off.
#   opted_out_repeat  The fixed prompt, with the mark turned off.
#   opted_in          A request that turns the mark on, in case it is off by default.
#   warm              A request at temperature 1, in case the ordinary ones are decoded greedily.
#   recheck           A fresh request in a resumed audit, to see that the server still marks.
#   unread            No request, but a row of a log that could not be read.
Purpose: TypeAlias = Literal[
    "answer",
    "default",
    "repeat",
    "opted_out",
    "opted_out_repeat",
    "opted_in",
    "warm",
    "recheck",
    "unread",
]
NO_KIND = "unlabelled"
_MOST_KIND_CHARACTERS = 40


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """One answer of a model, with what is known of the request for it."""

    text: str
    prompt: Messages = ()
    reasoning: str = ""  # What the model thought first. A logged text may open with it.
    kind: str = NO_KIND  # A label to break results down by, such as a product.
    purpose: Purpose = "answer"
    token_ids: tuple[int, ...] = ()  # As the server gave them.
    temperature: float | None = None  # That the request named.
    settings: str | None = None  # The request's `settings_label`, if it is known.
    seconds_a_token: float | None = None  # If an audit asked for it.


def kind_of(row: Mapping[str, Any]) -> str:
    """Return a row's kind as one short line, or NO_KIND if it has none."""
    kind = "" if row.get("kind") is None else " ".join(str(row["kind"]).split())
    return kind[:_MOST_KIND_CHARACTERS] or NO_KIND


def of_purpose(answers: Iterable[Reply], purpose: Purpose) -> list[Reply]:
    """Return the answers that have this purpose and are not blank."""
    return [answer for answer in answers if answer.purpose == purpose and answer.text.strip()]


def distinct(answers: Iterable[Reply]) -> list[Reply]:
    """Return one answer for each different text that is not blank, in a fixed random order.

    The order owes nothing to the file's, so any first part is a sample.
    """
    first: dict[str, Reply] = {}
    for answer in answers:
        first.setdefault(clean(answer.text).text.strip(), answer)
    return [first[words] for words in sorted(filter(None, first), key=shuffled)]


def shuffled(text: str) -> tuple[int, str]:
    """Return a key to sort by, for an order that looks random and is the same in every run."""
    return zlib.crc32(text.encode(errors="replace")), text
