"""The six sum scores and Tr-GoF: their levels, and their far tails."""

import math

import numpy as np
import pytest
from scipy import optimize, stats
from support import assert_holds_level, gumbel_pivots, shared

import spotmark
from spotmark.stats import InverseLaw, SumTest, TrGoF, sum_test
from spotmark.stats.detection.lattice import LatticeScore
from spotmark.stats.functions import as_pivots

LATTICE_TESTS = [
    SumTest("optimal", delta=0.001),
    SumTest("optimal", delta=0.1),
    SumTest("optimal", delta=0.7),
    SumTest("neg"),
    SumTest("optimal-inverse", delta=0.05),
]
ALL_TESTS = [SumTest("log"), SumTest("ind"), *LATTICE_TESTS, *(TrGoF(s=s) for s in (-1, 0, 1, 2))]


def test_scores_follow_their_formulas():
    r = np.array([0.05, 0.4, 0.9, 0.999])
    for arguments, scores in [
        ({"score": "log"}, np.log(r)),
        ({"score": "ind"}, r >= 1 / math.e),
        ({"score": "ind", "delta": 0.5}, r >= 0.5),
        ({"score": "optimal", "delta": 0.5}, np.log(2 * r)),
        ({"score": "optimal", "delta": 0.7}, np.log(3 * r ** (0.7 / 0.3) + r**9)),
        ({"score": "neg", "law": InverseLaw()}, -r),
        (
            {"score": "optimal-inverse", "delta": 0.2, "clip": 5, "law": InverseLaw()},
            np.log(np.maximum((1 - r / 0.8) / (0.8 * (1 - r)), math.exp(-5))),
        ),
    ]:
        assert sum_test(r, **arguments).statistic == pytest.approx(scores.sum()), arguments


@pytest.mark.parametrize("test", ALL_TESTS, ids=lambda test: test.name)
@pytest.mark.parametrize("n", [1, 5, 30, 400])
@pytest.mark.slow
def test_each_test_holds_its_level_and_uses_it(test, n, rng):
    p_values = np.array([test.evidence(gumbel_pivots(row)).p_value for row in rng.random((600, n))])
    if n == 1 and test.name.startswith("trgof"):  # It ignores p-values below 1 / n.
        assert (p_values == 1).all()
    else:
        assert_holds_level(p_values, levels=(0.3, 0.05, 0.01))
    if n >= 30:
        assert (p_values <= 0.1).mean() > 0.04


def tilted_sample(test, n, rng, log_target):
    """Null p-values drawn so that a sum this rare is typical, with each row's log weight."""
    edges = np.append(0, 1 / (1 + np.exp(-np.linspace(-32, 25, 20_000))))
    masses = np.diff(edges)
    scores = test.scores(-np.log(edges[:-1] + masses / 2))

    def law(tilt):
        weights = masses * np.exp(tilt * (scores - scores.max())) + 1e-300
        return weights / weights.sum()

    tilt = optimize.brentq(lambda t: n * stats.entropy(law(t), masses) + log_target, 0, 1e4)
    cells = rng.choice(len(masses), p=law(tilt), size=(2_000_000 // n, n))
    p_values = edges[cells] + masses[cells] * rng.random(cells.shape)
    return p_values, np.log(masses / law(tilt))[cells].sum(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("test", LATTICE_TESTS, ids=lambda test: test.name)
@pytest.mark.parametrize("n", [5, 30, 400])
def test_lattice_tails_near_1e_9_match_importance_sampling(test, n, rng):
    p_values, log_weights = tilted_sample(test, n, rng, math.log(1e-8))
    sums = test.scores(-np.log(p_values)).sum(axis=1)
    order = np.argsort(-sums)
    log_tails = np.logaddexp.accumulate(log_weights[order]) - math.log(len(sums))
    at = np.searchsorted(log_tails, math.log(1e-9))
    evidence = test.evidence(gumbel_pivots(1 - p_values[order[at]]))
    assert evidence.calibration == "lattice"
    assert evidence.log_p == pytest.approx(log_tails[at], abs=0.3)


@pytest.mark.parametrize("n", [1, 5, 30, 400, 20_000])
@pytest.mark.parametrize("tail", [0.3, 1e-9, 1e-40])
def test_the_lattice_matches_the_gamma_law(n, tail, rng):
    if tail ** (1 / n) < 1e-9:
        pytest.skip("beyond the range of one pivot")
    shares = rng.exponential(size=n)
    deficits = shares / shares.sum() * stats.gamma.ppf(tail, n)
    log_p = LatticeScore(lambda t: np.log1p(-t)).log_p(-np.expm1(-deficits))
    assert log_p == pytest.approx(math.log(tail), rel=0.02, abs=0.1)


@pytest.mark.parametrize(("n", "count"), [(1, 1), (30, 29), (400, 310), (400, 200)])
def test_ind_is_binomial(n, count):
    evidence = sum_test([0.9] * count + [0.1] * (n - count), "ind")
    assert evidence.log_p == pytest.approx(
        stats.binom.logsf(count - 1, n, 1 - 1 / math.e), abs=1e-9
    )


@pytest.mark.parametrize("test", ALL_TESTS, ids=lambda test: test.name)
def test_extreme_pivots_give_finite_evidence(test):
    for values in [], [0.0] * 50, [1.0] * 50, [1 - 1.0001 / 3000] * 3000:
        assert -math.inf < test.evidence(as_pivots(values)).log_p <= 0


def test_the_published_errors_on_cold_text():
    pivots = np.load(shared("data/opt-cold.npz"))["gumbel"]
    for score, missed in ("ars", 259), ("log", 284):
        assert sum(sum_test(row, score).p_value > 0.05 for row in pivots) == missed


@pytest.mark.parametrize("pivots", [[0.5, 1.5], [math.nan], [[[0.5]]], [[0.5], 0.5], ["a"]])
def test_what_is_no_pivot_is_refused(pivots):
    with pytest.raises(spotmark.InputError):
        sum_test(pivots)
