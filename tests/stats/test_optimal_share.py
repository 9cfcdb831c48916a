import numpy as np
import pytest
from scipy import optimize
from support import gumbel_pivots, simulated_uniforms

from spotmark.stats.fraction.estimators import _likelihood_grids, _maximize_likelihood


def ratios_of(uniforms):
    return gumbel_pivots(uniforms).ratios.T.copy()


def test_the_estimate_solves_the_published_equation(rng):
    ratios = ratios_of(simulated_uniforms(rng.random(2000) < 0.4, rng))[0]
    share, _ = _maximize_likelihood(ratios)
    g = ratios_of((np.arange(2_000_000) + 0.5) / 2_000_000)[0].astype(float)

    def weight(ratio):
        return (1 - ratio) / (1 - share + share * ratio)

    null, marked, seen = weight(g).mean(), (g * weight(g)).mean(), weight(ratios).mean()
    assert share == pytest.approx((null - seen) / (null - marked), abs=0.003)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("n", [1, 7, 500])
def test_the_kernels_match_a_plain_search(share, n, rng):
    ratios = ratios_of(simulated_uniforms(rng.random(n) < share, rng))
    for row, estimate, shares, log_masses in zip(ratios, *_likelihood_grids(ratios), strict=True):

        def log_likelihood(e, row=row):
            return np.log(1 - e + e * row.astype(float)).sum()

        best = optimize.minimize_scalar(lambda e: -log_likelihood(e), bounds=(0, 1))
        assert estimate == pytest.approx(best.x, abs=1e-4)
        expected = [log_likelihood(e) + np.log(shares[1] - shares[0]) for e in shares]
        assert log_masses == pytest.approx(expected)
