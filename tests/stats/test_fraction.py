import numpy as np
import pytest
from support import gumbel_pivots, simulated_uniforms

from spotmark.stats.fraction.interval import estimate_fraction


@pytest.mark.parametrize("concentration", [0.25, 0.5, 1])
@pytest.mark.parametrize(("rate", "n"), [(0, 400), (0.1, 100), (0.2, 400), (0.1, 4000)])
def test_the_interval_covers_the_truth(concentration, rate, n, rng):
    covered = []
    for edits in rng.random((150, n)) < rate:
        marked = np.convolve(edits, np.ones(5))[:n] == 0
        pivots = gumbel_pivots(simulated_uniforms(marked, rng, concentration), width=4)
        found = estimate_fraction(pivots)
        assert 0 <= found.low <= found.estimate <= found.high <= 1
        covered.append(found.low <= marked[4:].mean() <= found.high)
    assert np.mean(covered) >= 0.9
