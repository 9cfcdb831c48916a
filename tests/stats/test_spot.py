import numpy as np
import pytest
from support import gumbel_pivots, simulated_uniforms

from spotmark.stats import Spot


def plain_spot(uniforms, fdr, fraction):
    n = len(uniforms)
    for u in np.linspace(0.05, 0.95, 100):
        below = [1 - value < n**-u for value in uniforms]
        if (1 - fraction) * n**-u / max(sum(below) / n, 1 / n) <= fdr:
            return below
    return [False] * n


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
@pytest.mark.parametrize("fdr", [0.05, 0.3])
def test_marks_follow_the_published_rule(share, fdr, rng):
    uniforms = simulated_uniforms(rng.random(300) < share, rng)
    marks = Spot().localize(gumbel_pivots(uniforms, width=4), fdr=fdr, fraction=share)
    assert marks.marked.tolist() == [False] * 4 + plain_spot(uniforms[4:], fdr, share)


def test_the_false_discovery_rate_is_held_given_the_true_fraction(rng):
    truth = rng.random((300, 500)) < 0.5
    pivots = (gumbel_pivots(simulated_uniforms(row, rng)) for row in truth)
    marked = np.array([Spot().localize(each, fdr=0.1, fraction=0.5).marked for each in pivots])
    assert (marked & ~truth).sum() / marked.sum() < 0.11
    assert (marked & truth).sum() / truth.sum() > 0.2
