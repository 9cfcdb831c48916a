"""The ratio test's null tail, against plain convolution and against simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark.stats import CountLaw, GumbelLaw, InverseLaw
from spotmark.stats.detection import TESTS, ratio
from spotmark.stats.laws.lattice_sums import LatticeSum
from spotmark.stats.laws.pair import PairLaw
from spotmark.stats.laws.rivals import RivalLaw
from spotmark.stats.prior.reference import builtin_reference, for_scoring

LAWS = {
    "gumbel": GumbelLaw(),
    "inverse": InverseLaw(),
    "pair": PairLaw(0.3),
    "rivals": RivalLaw(),
    "green": CountLaw(np.array([0.75, 0.25]), lambda p: 2 * (1 - p)),
}


def plain_log_cdfs(masses, counts):
    """By adding one term at a time, in logarithms."""
    log_law = np.zeros(1)
    for row in np.repeat(masses, counts, axis=0):
        shifted = np.full((len(row), len(log_law) + len(row) - 1), -np.inf)
        for k in np.flatnonzero(row):
            shifted[k, k : k + len(log_law)] = log_law + math.log(row[k])
        log_law = logsumexp(shifted, axis=0)
    return np.logaddexp.accumulate(log_law)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("n", [1, 4, 40])
def test_the_tail_is_never_too_low_and_is_close_all_the_way_out(law, n, rng):
    deficits, _ = ratio.null_of_deficits(LAWS[law], builtin_reference())
    counts = np.bincount(rng.integers(13, size=n), minlength=13)
    expected = plain_log_cdfs(deficits.masses, counts)
    totals = np.unique(np.linspace(0, expected.searchsorted(-1e-3), 200).astype(int))
    for each, slack in (deficits, 0.01), (LatticeSum(deficits.masses), 1e-6):
        excess = [each.log_cdf(counts, total) for total in totals] - expected[totals]
        assert -1e-9 < excess.min() <= excess.max() < slack


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("n", "assisted"), [(8, False), (200, False), (30, True)])
def test_the_level_holds_with_any_classes(law, n, assisted, rng):
    law, reference, trials = LAWS[law], builtin_reference(assisted), 1500 if assisted else 10_000
    pivots = replace(
        gumbel_pivots(law.null_values(rng.random((n * trials, 2)))),
        law=law,
        reference=reference,
        classes=rng.integers(len(reference.weights), size=n * trials, dtype=np.uint8),
    )
    pivots.scored[::7] = False
    sizes, log_ps = np.transpose(ratio.log_tails(pivots, np.arange(trials + 1) * n))
    assert sizes.sum() == pivots.scored.sum()
    assert_holds_level(np.exp(log_ps), levels=(0.5, 0.1, 0.01, 0.001), catches=1.5)


def test_classes_find_what_the_plain_sum_misses(rng):
    """Only the tokens that are new and rare were free choices."""
    classes, found = np.where(np.arange(100) % 4, 12, 3).astype(np.uint8), []
    for _ in range(300):
        pivots = gumbel_pivots(simulated_uniforms(classes == 3, rng, concentration=0.8))
        pivots = replace(pivots, reference=builtin_reference(), classes=classes)
        found.append([TESTS[name].evidence(pivots).p_value <= 0.001 for name in ("sum", "ratio")])
    summed, weighted = np.mean(found, axis=0)
    assert weighted > summed + 0.1


def test_the_stated_power_is_that_of_the_typical_mark(rng):
    reference, classes = builtin_reference(), rng.integers(13, size=60).astype(np.uint8)
    weights = (reference.typical @ for_scoring(reference).weights)[classes].cumsum(axis=1)
    found = []
    for _ in range(2000):
        probabilities = reference.probabilities[(weights > rng.random((60, 1))).argmax(axis=1)]
        pivots = replace(
            gumbel_pivots(rng.random(60) ** probabilities), reference=reference, classes=classes
        )
        found.append(TESTS["ratio"].evidence(pivots).p_value <= 0.001)
    assert 0.1 < np.mean(found) < 0.9
    assert ratio.power(pivots, math.log(0.001)) == pytest.approx(np.mean(found), abs=0.04)
    assert ratio.power(pivots.part(0, 0), math.log(0.001)) == 0
