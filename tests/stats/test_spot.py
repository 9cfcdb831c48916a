import numpy as np
import pytest
from support import gumbel_pivots, simulated_uniforms

from spotmark.stats import Spot, spot, surviving_fraction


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


def dirichlet_pivots(truth, concentration, vocabulary, rng):
    """A token drawn from a symmetric Dirichlet law has a probability with this Beta law."""
    probabilities = rng.beta(concentration + 1, concentration * (vocabulary - 1), truth.shape)
    return rng.random(truth.shape) ** np.where(truth, probabilities, 1)


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("share", [0.1, 0.3, 0.9])
@pytest.mark.parametrize(("concentration", "vocabulary"), [(1, 1000), (0.1, 100), (0.02, 50)])
def test_the_default_holds_the_rate_for_any_probabilities(n, share, concentration, vocabulary, rng):
    truth = rng.random((100_000 // n, n)) < share
    found = [spot(row, 0.05) for row in dirichlet_pivots(truth, concentration, vocabulary, rng)]
    marked = np.array([marks.marked for marks in found])
    false_shares = (marked & ~truth).sum(axis=1) / np.maximum(marked.sum(axis=1), 1)
    assert false_shares.mean() < 0.05 + 2 * false_shares.std() / np.sqrt(len(truth))
    assert np.mean([marks.fraction for marks in found] > truth.mean(axis=1)) <= 0.05


@pytest.mark.parametrize("share", [0.1, 0.3, 0.9])
def test_on_strong_marks_the_default_finds_nearly_as_many_as_the_oracle(share, rng):
    truth = rng.random((30, 1000)) < share
    pivots = dirichlet_pivots(truth, 1, 1000, rng)
    default = np.array([spot(row).marked for row in pivots])
    oracle = np.array([spot(row, fraction=share).marked for row in pivots])
    assert default[truth].mean() > 0.95 * oracle[truth].mean() > 0.8


def test_the_threshold_and_the_estimated_rate_are_those_of_the_marks(rng):
    pivots = simulated_uniforms(rng.random(500) < 0.5, rng)
    marks = spot(pivots, 0.1, slack=0.02)
    assert marks.marked.tolist() == (1 - pivots < marks.threshold).tolist()
    expected = (1 - marks.fraction) * 500 * marks.threshold / marks.marked.sum()
    assert 0.07 < marks.estimated_fdr == pytest.approx(expected)
    assert marks.estimated_fdr <= 0.08
    for unmarked in [], [0.5] * 100:
        nothing = spot(unmarked)
        assert (nothing.threshold, nothing.estimated_fdr, nothing.marked.sum()) == (None, None, 0)


def test_a_marked_sample_gives_the_papers_plug_in(rng):
    pivots = simulated_uniforms(rng.random(500) < 0.5, rng)
    sample = simulated_uniforms(np.ones(5000), rng)
    assert spot(pivots, marked=sample).fraction == surviving_fraction(pivots, marked=sample)
