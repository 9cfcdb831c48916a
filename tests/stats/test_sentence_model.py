"""The sentence model's kernels, against a plain hidden Markov model with a full matrix."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import softmax
from support import gumbel_pivots, simulated_uniforms

from spotmark.stats.localization import sentences as model
from spotmark.stats.prior import priors as fitted


def plain_chances(pivots, sentences, lines, freshness):
    """The states are the lanes inside, and then the lanes outside."""
    priors = np.outer([3, 1, 0.5], pivots.reference.odds).ravel()
    priors /= priors.sum()
    n = len(priors)
    terms = np.hstack(
        [1 - rate + rate * pivots.ratios.astype(float).clip(max=1e4) for rate in (0.97, 0.6, 0.35)]
    )
    pieces = []
    for (start, end), fresh in zip(pairwise(sentences), freshness, strict=True):
        count = max(round((end - start) / 5), 1)
        for a, b in pairwise(start + (end - start) * i // count for i in range(count + 1)):
            stale = 0.85 * min(max(2 - 5 * fresh, 0), 1)
            pieces.append((a, b, 2 if a in lines else int(a == start), fresh, stale))
    weights, chances = [], []
    for layout in (model.Layout(**fields) for fields in fitted.priors()["layouts"]):
        steps = []
        for a, b, gap, fresh, stale in pieces:
            whole, entering = terms[a:b].prod(0), terms[a + pivots.context_width - 1 : b].prod(0)
            enter = layout.enter[gap] * fresh**2
            leave = max(layout.leave[gap], stale if gap == 2 else 0)
            anew = (1e-5, 0.001, 0.01)[gap]
            lanes = (1 - anew) * np.eye(n) + anew * priors
            inside = [lanes * (1 - leave) * whole, lanes * leave]
            steps.append(np.block([inside, [lanes * enter * entering, lanes * (1 - enter)]]))
        opens = layout.opens_inside * (1 - pieces[0][4])
        forward = [np.r_[opens * priors * terms[: pieces[0][1]].prod(0), (1 - opens) * priors]]
        backward = [np.ones(2 * n)]
        for step in steps[1:]:
            forward.append(forward[-1] @ step)
        for step in steps[:0:-1]:
            backward.insert(0, step @ backward[0])
        weights.append(np.log(layout.odds * forward[-1].sum()))
        chances.append((np.array(forward) * backward)[:, :n].sum(1) / forward[-1].sum())
    return np.repeat(softmax(weights) @ chances, [b - a for a, b, *_ in pieces])


@pytest.mark.parametrize("width", [1, 4, 9])
def test_the_kernels_match_the_plain_model(width, rng):
    for _ in range(5):
        sentences = np.r_[0, rng.integers(1, 30, size=9).cumsum()]
        lines = sentences[[0, 2, 3, 7, 9]]
        truth = np.repeat(rng.random(9) < 0.6, np.diff(sentences))
        pivots = gumbel_pivots(simulated_uniforms(truth, rng, concentration=0.8), width)
        arguments = pivots, sentences, lines, rng.random(9) ** 0.7
        expected = plain_chances(*arguments)
        assert model.chances_by_sentence(*arguments) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("uniform", [1e-12, 1 - 1e-12])
def test_the_most_extreme_pivots_give_chances(uniform):
    bounds = np.arange(0, 70_001, 7)
    pivots = gumbel_pivots(np.full(70_000, uniform), 4)
    chances = model.chances_by_sentence(pivots, bounds, bounds[::100], np.ones(10_000))
    assert chances[10:] == pytest.approx(round(uniform), abs=0.01)
