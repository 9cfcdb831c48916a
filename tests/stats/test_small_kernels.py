"""The kernels that no larger twin covers, against NumPy."""

import math

import numpy as np
import pytest
from scipy.special import softmax
from support import simulated_uniforms

from spotmark.stats.detection.screening import promise
from spotmark.stats.edit_model import chain, posterior
from spotmark.stats.laws.continuous import _bins, _bins_of_uniforms
from spotmark.stats.prior.classes import TokenClassifier, classes_of_each
from spotmark.text.readings import _controls_and_doubled_spaces


@pytest.mark.parametrize("marked", [0, 10, 120])
def test_promise(marked, rng):
    surprisals = -np.log1p(-simulated_uniforms(np.arange(120) < marked, rng))
    steps = 0.4 * surprisals + math.log(0.6)
    best = max(steps[a:b].sum() for a in range(121) for b in range(a, 121))
    excess = max(surprisals.sum() - 120, 0)
    assert promise(np.append(surprisals, 9), np.arange(121) < 120) == pytest.approx(
        max(excess**2 / 242, best - math.log(121) + 3)
    )


def test_bins(rng):
    surprisals = np.append(rng.exponential(4, size=500), [0, 36.7])
    expected = np.minimum(np.floor(128 * surprisals**0.5), 575)
    assert _bins(surprisals).tolist() == expected.tolist()


def test_bins_of_uniforms(rng):
    edges = -np.expm1(-((np.arange(1, 576) / 128) ** 2))
    beside_edges = [edges * (1 + side * 1e-14) for side in (-1, 1)]
    uniforms = np.concatenate([rng.random(50_000), *beside_edges, [0, 1 - 2.0**-53]])
    expected = np.minimum(np.floor(128 * (-np.log1p(-uniforms)) ** 0.5), 575)
    assert _bins_of_uniforms(uniforms).tolist() == expected.tolist()
    assert _bins_of_uniforms(np.ones(1)).tolist() == [575]


@pytest.mark.parametrize("size", [0, 1, 2, 3000])
def test_controls_and_doubled_spaces(size, rng):
    text = "".join(map(chr, rng.choice([*range(128), *[32] * 128], size)))
    controls = sum(not each.isprintable() and each != "\n" for each in text)
    doubled = sum(text.startswith("  ", t) for t in range(size))
    codes = np.frombuffer(text.encode(), np.uint8)
    assert _controls_and_doubled_spaces(codes) == (controls, doubled)


def test_classes_of_each(rng):
    texts = [rng.choice(np.uint32([0, 500, 9000]), size) for size in (30, 0, 1, 40)]
    found = classes_of_each(np.concatenate(texts), np.cumsum([0, *map(len, texts)]))
    assert found.tolist() == [c for text in texts for c in TokenClassifier().classes(text)]


def test_weigh_repeats(rng):
    repeats, odds = rng.random(100) < 0.3, np.ones((100, 3), dtype=np.float32)
    posterior._weigh_repeats(np.where(repeats, -1, np.arange(100)), odds)
    expected = 1 + 10 * np.convolve(repeats, np.ones(41) / 41, "same") ** 2
    expected[:-1][repeats[1:]] = 0.02
    assert odds[:, 2] == pytest.approx(expected)


def test_draw(rng):
    terms, strengths = rng.normal(scale=2, size=(3, chain.LANES)), rng.permutation(chain.LANES)
    banks = rng.random((3, 5 * chain.LANES), dtype=np.float32)
    picks = softmax(terms.ravel()).cumsum().searchsorted((np.arange(32) + 0.5) / 32).repeat(2)
    rows, lanes = np.divmod(picks, chain.LANES)
    bank, drawn = posterior._draw(terms, banks, strengths)
    assert (bank.reshape(5, -1) == banks.reshape(3, 5, -1)[rows, :, lanes].T).all()
    assert (drawn == strengths[lanes]).all()


def test_average_and_moments(rng):
    (by_lane, outside), scored = rng.random((2, 50, chain.LANES), np.float32), rng.random(50) < 0.7
    marked, inside, counts = np.empty(50), np.empty(50), np.zeros(chain.LANES)
    posterior._average(by_lane, outside, scored, marked, inside, counts)
    assert marked == pytest.approx(by_lane.mean(axis=1) * scored, abs=1e-6)
    assert inside == pytest.approx(1 - outside.mean(axis=1), abs=1e-6)
    assert counts == pytest.approx(by_lane[scored].sum(axis=0), abs=1e-4)
    up, down = counts[::2] + 1, counts[1::2]
    variance = max(np.mean(up - down) / 0.004, 0) + np.var((up + down) / 2)
    found = posterior._moments(np.column_stack([up, down]).ravel())
    assert found == pytest.approx((np.mean([up, down]), variance))
