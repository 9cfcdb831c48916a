import numpy as np
import pytest

from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.reference import builtin_reference

# Steps in -ln(1 - u), fine enough to integrate over, and the null mass of each.
EDGES = np.linspace(0, 6, 300_001) ** 2
UNIFORMS = -np.expm1(-(EDGES[1:] + EDGES[:-1]) / 2)
MASSES = -np.diff(np.exp(-EDGES))


@pytest.mark.parametrize("assisted", [False, True])
def test_ratios_have_mean_one_under_the_null(assisted):
    reference = builtin_reference(assisted)
    for token_class in range(0, len(reference.weights), 1 + 8 * assisted):
        ratios = GumbelLaw().ratios(UNIFORMS, reference, token_class)
        assert MASSES @ ratios == pytest.approx(1, abs=1e-4)


def test_ratios_follow_the_marked_density():
    reference, uniforms = builtin_reference(), np.array([0.05, 0.5, 0.9, 0.999, 0.99999])
    p = reference.probabilities[:, None]
    density = reference.weights[3] @ (uniforms ** (1 / p - 1) / p)
    assert pytest.approx(density, rel=0.03) == GumbelLaw().ratios(uniforms, reference, 3).T


def test_ratios_are_positive_and_finite_at_the_ends():
    ratios = GumbelLaw().ratios(np.array([0.0, 1.0]), builtin_reference())
    assert (ratios > 0).all()
    assert np.isfinite(ratios).all()
