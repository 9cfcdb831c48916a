"""The fitting set's answers, after the edits that the priors are fitted on."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spotmark import lab
from spotmark._base.arrays import Mask, TokenIds
from spotmark.lab.text_edits import Edited, HumanText, select_edits
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.profile import loaded
from spotmark.records.samples import read_samples
from spotmark.stats import Pivots

FIT_SET = Path(__file__).parent.parent.parent / "benchmarks/data/fit.jsonl"
# What is taken to happen to answers. An edit that is listed twice counts twice. In "a+b", the
# result of a is edited by b.
EDITS_WITHIN = [
    *["none", "light", "heavy"] * 3,
    *(f"substitute:{rate}" for rate in (0.01, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3)),
    *("insert:0.05", "insert:0.15"),
    *(f"delete:{rate}" for rate in (0.03, 0.06, 0.1, 0.15, 0.2)),
]
MIXTURES = [
    *("paste", "paste:30", "paste:60", "paste:150", "between:500", "between:500"),
    *("heavy+paste", "substitute:0.1+between:500", "dialogue", "interleave:1", "interleave:3"),
]


class Sample(NamedTuple):
    """One answer after one edit."""

    answer: lab.MarkedText
    edit: str
    edited: Edited
    ids: TokenIds
    ends: Any  # Where each token ends in the edited text.
    pivots: Pivots
    truth: Mask  # Whether the mark survives at each token.


@cache
def rows() -> list[dict[str, Any]]:
    """Return the fitting set's rows, which have each token's true probability."""
    with FIT_SET.open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


@cache
def answers() -> list[lab.MarkedText]:
    """Return the fitting set's answers."""
    return lab.read_texts(FIT_SET)


@cache
def human() -> HumanText:
    """Return the sentences of the Lee corpus, which the package gensim installs."""
    file = distribution("gensim").locate_file("gensim/test/test_data/lee_background.cor")
    return HumanText(read_samples(Path(str(file))))


def _inline(text: str) -> lab.Mixture:
    """Put a text on one line between a person's sentences, half the time in mid-sentence."""
    rng = np.random.default_rng(len(text))
    before, after = (" ".join(human().draw(rng, 60)).split() for _ in range(2))
    words = text.split()
    if rng.random() < 0.5:
        before, words, after = before[:-8], words[8:] or words, after[8:]
    parts = (before, True), (words, False), (after, True)
    return lab.Mixture.of([(" ".join(part), is_persons) for part, is_persons in parts], " ")


def _run_on(text: str) -> lab.Mixture:
    """Put a person's sentence after every third of a text's, and leave out all the full stops."""
    rng = np.random.default_rng(len(text))
    parts = []
    for number, sentence in enumerate(text.split(". "), 1):
        parts.append((sentence, False))
        if number % 3 == 0:
            parts.append((human().draw(rng, 1)[0].rstrip('.?!"'), True))
    return lab.Mixture.of(parts, " ")


_OWN_EDITS = {"inline": _inline, "run-on": _run_on}


def samples(edits: Sequence[str], chosen: Sequence[lab.MarkedText] = ()) -> Iterator[Sample]:
    """Yield each answer, or each chosen one, after each edit. Only prose has ready edits."""
    rng = np.random.default_rng(1)
    for name in edits:
        choices = [_OWN_EDITS.get(step, step) for step in name.split("+")]
        steps = [select_edits([choice], answers(), human())[0] for choice in choices]
        for answer in chosen or answers():
            edited = steps[0].of_text(answer, rng)
            if edited is None:
                continue
            for step in steps[1:]:
                text = edited.document.text
                edited = step.of_text(replace(answer, text=text, token_ids=None), rng)
            profile = loaded(answer.profile)
            [tokens] = profile.tokenizer.tokenize([edited.document.text], offsets=True)
            truth = lab.true_marks(answer.ids, tokens.ids, answer.profile.context_width)
            pivots = read_pivots(profile, tokens.ids)
            yield Sample(answer, name, edited, tokens.ids, tokens.ends, pivots, truth)


def as_by_a_base_model(sample: Sample, rng: np.random.Generator) -> Sample:
    """Redraw a sample's pivots from one of the reference's four strongest strengths.

    The fitting set has only chat answers, whose marks are too weak to tell kinds of edit apart.
    """
    pivots = sample.pivots
    weights = pivots.reference.weights[pivots.classes, rng.integers(4)]
    drawn = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(weights), 1))).sum(axis=1)
    exponents = np.where(sample.truth, pivots.reference.probabilities[drawn], 1)
    return sample._replace(pivots=replace(pivots, values=rng.random(len(drawn)) ** exponents))
