"""Documents in which a model's words stand beside a person's, with whose each character is."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

_NAMES = "Ana", "Bo", "Chidi", "Dev", "Eli"
_PLACES = "North", "Pier", "Mill", "Annex", "Depot", "Hall", "Dock", "Yard"
_CHATTER = "ok", "sounds good", "on my way", "thanks", "see you then", "any news?", "lol"

Rng = np.random.Generator


class Mixture(NamedTuple):
    text: str
    models: list[tuple[int, int]]  # Ranges of characters.
    persons: list[tuple[int, int]]


def joined(parts: Sequence[tuple[bool, str]], between: str = "\n\n") -> Mixture:
    """Each part says whether it is the model's."""
    spans, start = ([], []), 0
    for is_models, text in parts:
        spans[not is_models].append((start, start + len(text)))
        start += len(text) + len(between)
    return Mixture(between.join(text for _, text in parts), *spans)


def _own_words(prose: Sequence[str], rng: Rng, fewest: int, most: int) -> str:
    words = prose[rng.integers(len(prose))].split()
    openings = [0, *(i + 1 for i, word in enumerate(words[:-most]) if re.search(r"[.?!]$", word))]
    return (
        " ".join(words[rng.choice(openings) :][: rng.integers(fewest, most + 1)]).rstrip(",.;:")
        + "."
    )


def dialogue(answer: str, prose: Sequence[str], rng: Rng, between: str = "\n\n") -> Mixture:
    """A person's turn of 20 to 40 words before each of the answer's paragraphs."""
    parts = []
    for paragraph in filter(None, map(str.strip, answer.split("\n\n"))):
        parts += (False, _own_words(prose, rng, 20, 40)), (True, paragraph)
    return joined(parts, between)


def _log(rows: int, rng: Rng) -> Iterator[str]:
    event = rng.choice(["worker ready", "GET /health 200", "sync finished with no changes"])
    for second in rng.integers(1, 4, size=rows).cumsum():
        yield f"Jun 14 09:{second // 60 % 60:02}:{second % 60:02} host-2 {event}"


def _table(rows: int, rng: Rng) -> Iterator[str]:
    yield "| Site | Open | Staffed | Checked |\n|---|---|---|---|"
    for _ in range(rows):
        yield f"| {rng.choice(_PLACES)} | {' | '.join(rng.choice(['yes', 'no'], 3))} |"


def _csv(rows: int, rng: Rng) -> Iterator[str]:
    yield "id,site,units,returned,status"
    for number in range(rows):
        yield f"{100 + number},{rng.choice(_PLACES)},{rng.integers(3)},0,closed"


def _refrain(rows: int, rng: Rng) -> Iterator[str]:
    place = rng.choice(_PLACES)
    for row in range(rows):
        yield f"Roll on, roll on, down to the {place}" if row % 2 else "We will all be home by dawn"


def _chat(rows: int, rng: Rng) -> Iterator[str]:
    for _ in range(rows):
        yield f"{rng.choice(_NAMES)}: {rng.choice(_CHATTER)}"


BLOCKS: dict[str, Callable[[int, Rng], Iterator[str]]] = {
    "log": _log,
    "table": _table,
    "CSV": _csv,
    "refrain": _refrain,
    "chat lines": _chat,
}


def with_block(first: str, second: str, kind: str, place: str, rng: Rng) -> Mixture:
    """A person's repetitive block of 10 to 200 lines, before, after or between answers."""
    block = False, "\n".join(BLOCKS[kind](rng.choice([10, 40, 200]), rng))
    parts = {
        "before": [block, (True, first)],
        "after": [(True, first), block],
        "between": [(True, first), block, (True, second)],
    }
    return joined(parts[place], rng.choice(["\n\n", "\n"]))
