"""The kernels that no larger twin covers, against NumPy."""

import math
import re

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from support import simulated_uniforms

from spotmark._base.arrays import runs_of, spans_of
from spotmark.stats.detection.screening import screening_score
from spotmark.stats.edit_model import chain, posterior
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw
from spotmark.stats.localization.edit import _cutoff
from spotmark.stats.prior.classes import TokenClassifier, classes_of_each
from spotmark.text.readings import _count_signs


@pytest.mark.parametrize("marked", [0, 10, 120])
def test_screening_score(marked, rng):
    surprisals = -np.log1p(-simulated_uniforms(np.arange(120) < marked, rng))
    steps = 0.4 * surprisals + math.log(0.6)
    best = max(steps[a:b].sum() for a in range(121) for b in range(a, 121))
    excess = max(surprisals.sum() - 120, 0)
    assert screening_score(np.append(surprisals, 9), np.arange(121) < 120) == pytest.approx(
        max(excess**2 / 242, best - math.log(121) + 3)
    )


def test_bins(rng):
    distances = np.append(rng.random(500) ** 8, [0, 1])
    expected = np.minimum(np.floor(128 * InverseLaw().surprisals(distances) ** 0.5), 575)
    assert InverseLaw().cells(distances).tolist() == expected.tolist()


def test_bins_of_uniforms(rng):
    edges = -np.expm1(-((np.arange(1, 576) / 128) ** 2))
    beside_edges = [edges * (1 + side * 1e-14) for side in (-1, 1)]
    uniforms = np.concatenate([rng.random(50_000), *beside_edges, [0, 1 - 2.0**-53]])
    expected = np.minimum(np.floor(128 * (-np.log1p(-uniforms)) ** 0.5), 575)
    assert GumbelLaw().cells(uniforms).tolist() == expected.tolist()
    assert GumbelLaw().cells(np.ones(1)).tolist() == [575]


@pytest.mark.parametrize("size", [0, 1, 2, 3000])
def test_signs_of_needed_repairs(size, rng):
    codes = rng.choice(list(b"\0\t\n\x7f   az.[^-17"), size).astype(np.uint8)
    text = codes.tobytes().decode()
    controls = len(re.findall("[\0\t\x7f]", text))
    doubled = len(re.findall("(?s)(?=.  )", text))
    notes = len(re.findall(r"(?s)(?=(?:.[\[^]|[az\x7f]\.)\d)", text))
    assert _count_signs(codes) == (controls, doubled, notes)


def test_classes_of_each(rng):
    texts = [rng.choice(np.uint32([0, 500, 9000]), size) for size in (30, 0, 1, 40)]
    found = classes_of_each(np.concatenate(texts), np.cumsum([0, *map(len, texts)]))
    assert found.tolist() == [c for text in texts for c in TokenClassifier().classes(text)]


def test_edit_odds(rng):
    repeats, odds = rng.random(100) < 0.3, np.ones((100, 3), dtype=np.float32)
    posterior._set_edit_odds(np.where(repeats, -1, np.arange(100)), odds)
    expected = 1 + 10 * np.convolve(repeats, np.ones(41) / 41, "same") ** 2
    expected[:-1][repeats[1:]] = 0.02
    assert odds[:, 2] == pytest.approx(expected)


def test_draw(rng):
    terms, strengths = rng.normal(scale=2, size=(3, chain.LANES)), rng.permutation(chain.LANES)
    banks = rng.random((3, 5 * chain.LANES), dtype=np.float32)
    picks = softmax(terms.ravel()).cumsum().searchsorted((np.arange(32) + 0.5) / 32)
    distinct, draws = np.unique(picks, return_counts=True)
    rows, lanes = np.divmod(distinct.repeat(2), chain.LANES)
    sample, used = posterior._draw(terms, banks, strengths), len(lanes)
    expected = banks.reshape(3, 5, -1)[rows, :, lanes].T
    assert (sample.bank.reshape(5, -1)[:, :used] == expected).all()
    assert (sample.strengths[:used] == strengths[lanes]).all()
    assert sample.shares.tolist() == [*(draws.repeat(2) / 64), *[0] * (-used % 8)]
    assert sample.log_total == pytest.approx(logsumexp(terms))


def test_expand_to_lanes(rng):
    ratios, strengths = rng.random((50, 12), np.float32), rng.integers(12, size=8).repeat(2)
    expected = ratios[:, strengths] * np.tile([1.002, 0.998], 8)
    assert posterior._expand_to_lanes(ratios, strengths) == pytest.approx(expected)


def test_average_and_moments(rng):
    chances, scored = rng.random((2, 50, 16), np.float32), rng.random(50) < 0.7
    shares = rng.dirichlet(np.ones(8)).repeat(2) / 2
    marked, inside, counts = np.empty(50), np.empty(50), np.zeros(16)
    posterior._average(chances, shares, scored, marked, inside, counts)
    assert marked == pytest.approx(chances[0] @ shares * scored, abs=1e-6)
    assert inside == pytest.approx(1 - chances[1] @ shares, abs=1e-6)
    assert counts == pytest.approx(chances[0, scored].sum(axis=0), abs=1e-4)
    up, down, weights = counts[::2] + 1, counts[1::2], 2 * shares[::2]
    means = (up + down) / 2
    variance = max(weights @ (up - down) / 0.004, 0) + np.cov(means, aweights=weights, ddof=0)
    found = posterior._moments(np.column_stack([up, down]).ravel(), shares)
    assert found == pytest.approx((weights @ means, variance))


@pytest.mark.parametrize("n", [0, 1, 17, 3000])
def test_unedited_log_ratios(n, rng):
    ratios, found = rng.lognormal(sigma=4, size=(n, 16)).astype(np.float32), np.zeros(16)
    chain.add_unedited_log_ratios(ratios, 0.4, found)
    assert found == pytest.approx(np.log(0.4 * ratios.astype(float) + 0.6).sum(axis=0), abs=1e-3)


@pytest.mark.parametrize("budget", [-0.1, 0.001, 0.05, 0.6])
def test_cutoff(budget, rng):
    chances = np.sort(rng.uniform(0.5, 0.99, 200))
    affordable = [chance for i, chance in enumerate(chances) if chances[i:].mean() >= 1 - budget]
    assert _cutoff(chances, budget) == min(affordable, default=math.inf)


@pytest.mark.parametrize("shortest", [1, 3])
def test_spans_are_the_long_runs(shortest, rng):
    mask = (rng.random(400) < 0.6)[::2]
    expected = [(a, b) for a, b in runs_of(mask).tolist() if b - a >= shortest]
    assert spans_of(mask, shortest) == expected
