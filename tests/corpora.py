"""Corpora to scan, and what a scan wrote."""

import json
from pathlib import Path

import numpy as np
from support import PROSE_AFTER, PROSE_BEFORE

ORIGIN = "id", "file", "position"


def texts_with(document, count, words=120):
    """Thoreau's words in any order, and `document` as every 25th text."""
    rng, pool = np.random.default_rng(0), f"{PROSE_BEFORE} {PROSE_AFTER}".split()
    return [
        document if n % 25 == 3 else " ".join(pool[i] for i in rng.integers(len(pool), size=words))
        for n in range(count)
    ]


def json_lines(texts):
    lines = (json.dumps({"id": f"d{n}", "text": text}) + "\n" for n, text in enumerate(texts))
    return "".join(lines).encode()


def rows_in(folder):
    parts = sorted(Path(folder).glob("part-*.jsonl"))
    return [json.loads(line) for part in parts for line in part.read_bytes().splitlines()]


def left_by(row, items, start="start", end="end"):
    """The characters, or token ids, that are in none of a row's passages and undecided text."""
    cut = {n for each in row["passages"] + row["undecided"] for n in range(each[start], each[end])}
    return [item for n, item in enumerate(items) if n not in cut]


def unspaced(characters):
    return "".join("".join(characters).split())


def results_of(rows):
    return [{name: value for name, value in row.items() if name not in ORIGIN} for row in rows]
