import numpy as np
import pytest
from scipy import optimize
from support import gumbel_pivots, shared, simulated_uniforms

from spotmark.stats.fraction import _posteriors, estimate_fraction, optimal_share
from spotmark.stats.reference import builtin_reference


def ratios_of(uniforms):
    return gumbel_pivots(uniforms).scored_ratios(builtin_reference())


def test_the_estimate_solves_the_published_equation(rng):
    ratios = ratios_of(simulated_uniforms(rng.random(2000) < 0.4, rng))[0]
    share, _ = optimal_share(ratios)
    g = ratios_of((np.arange(2_000_000) + 0.5) / 2_000_000)[0].astype(float)

    def weight(ratio):
        return (1 - ratio) / (1 - share + share * ratio)

    null, marked, seen = weight(g).mean(), (g * weight(g)).mean(), weight(ratios).mean()
    assert share == pytest.approx((null - seen) / (null - marked), abs=0.003)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("n", [1, 7, 500])
def test_the_kernels_match_a_plain_search(share, n, rng):
    ratios = ratios_of(simulated_uniforms(rng.random(n) < share, rng))
    for row, estimate, shares, log_masses in zip(ratios, *_posteriors(ratios), strict=True):

        def log_likelihood(e, row=row):
            return np.log(1 - e + e * row.astype(float)).sum()

        best = optimize.minimize_scalar(lambda e: -log_likelihood(e), bounds=(0, 1))
        assert estimate == pytest.approx(best.x, abs=1e-4)
        expected = [log_likelihood(e) + np.log(shares[1] - shares[0]) for e in shares[:-1]]
        assert log_masses[:-1] == pytest.approx(expected)


@pytest.mark.parametrize("concentration", [0.25, 0.5, 1])
@pytest.mark.parametrize(("share", "n"), [(1, 400), (0.6, 100), (0.3, 400), (0.1, 5000)])
def test_the_interval_covers_the_truth(concentration, share, n, rng):
    covered = []
    for marked in rng.random((200, n)) < share:
        found = estimate_fraction(ratios_of(simulated_uniforms(marked, rng, concentration)))
        assert 0 <= found.low <= found.estimate <= found.high <= 1
        covered.append(found.low <= marked.mean() <= found.high)
    assert np.mean(covered) >= 0.9


def test_on_another_models_edited_text():
    data = np.load(shared("data/opt-edited.npz"))
    errors, covered = [], []
    columns = (data[f"sub55_{part}"] for part in ("pivots", "scored", "marked"))
    for pivots, scored, marked in zip(*columns, strict=True):
        found = estimate_fraction(ratios_of(pivots[scored].astype(float)))
        errors.append(abs(found.estimate - marked[scored].mean()))
        covered.append(found.low <= marked[scored].mean() <= found.high)
    assert np.mean(errors) < 0.08
    assert np.mean(covered) >= 0.93
