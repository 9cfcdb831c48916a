"""The law of a Gumbel-max pivot together with those of its *rivals*, the tokens that it beat.

With E = -ln u, the mark emits the token whose E over its probability is least. Let Q be a model's
law over its likeliest other tokens, and R the least E(v) / Q(v). Without the mark, E and R are
independent and Exp(1), however wrong Q is. With it, a token of probability p has E = p * Exp(1),
and R = rho * E * (1 - p) / p + Exp(1). The *coverage* rho is the share of the true rivals' law
that Q stands for.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32, Indices
from spotmark.stats.laws.base import CellLaw
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.reference import COVERAGES, Reference, plain_reference

# The plane of (E, R) is cut into cells. Their ratio is what matters, so the cuts are even in logs.
_E_CUTS = np.exp(np.arange(-14, 2.6, 0.25))
_R_CUTS = np.exp(np.arange(-5, 2.6, 0.25))
_INFINITY = 700.0  # As good as infinite for an Exp(1), while exp(-700) is still a normal float.


def with_rivals(uniforms: Floats, rival_uniforms: Floats, q: Floats) -> Floats:
    """Return the rows (pivot, R) that `RivalLaw` reads.

    Args:
        uniforms: Each position's pivot. With two keys, they make a last axis.
        rival_uniforms: The keyed uniforms by position and rival, and likewise by key.
        q: The model's law Q by position and rival. A rival with a weight of 0 is left out.
    """
    if rival_uniforms.ndim == 3:
        q = q[:, :, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        r = np.where(q > 0, -np.log(rival_uniforms) / q, _INFINITY).min(axis=1)
    return np.stack([uniforms, r], axis=-1)


@dataclass(frozen=True)
class RivalLaw(CellLaw):
    """The law of rows that hold a pivot and its R. The published methods read only the pivot."""

    def surprisals(self, values: Floats) -> Floats:
        """Return the surprisals of the pivots alone."""
        return GumbelLaw().surprisals(values[:, 0])

    def uniforms(self, values: Floats) -> Floats:
        """Return the pivots alone."""
        return values[:, 0]

    def null_values(self, uniforms: Floats) -> Floats:
        """Return unmarked rows: a uniform pivot, and an Exp(1) value of R."""
        return np.column_stack([uniforms[:, 0], -np.log1p(-uniforms[:, 1])])

    def cells(self, values: Floats) -> Indices:
        """Return the number of each row's cell in the plane of (E, R)."""
        e_bins = _E_CUTS.searchsorted(-np.log(values[:, 0].clip(min=1e-300)))
        return np.asarray(e_bins * (len(_R_CUTS) + 1) + _R_CUTS.searchsorted(values[:, 1]))

    def cell_masses(self) -> Floats:
        """Return the null chance of each cell."""
        return _cell_masses(p=1, rho=0)

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        """Return the likelihood ratios by position and strength, for the cells that occur.

        A table of all the cells would take tens of megabytes for each reference.
        """
        cells = self.cells(values)
        ratios = np.empty((len(values), len(reference.odds)), dtype=np.float32)
        for token_class in np.unique(classes):
            in_class = np.broadcast_to(classes == token_class, len(values))
            distinct, inverse = np.unique(cells[in_class], return_inverse=True)
            weights = _grid_weights(reference, token_class)
            ratios[in_class] = (pure_ratios()[distinct] @ weights.T)[inverse]
        return ratios

    def typical_ratios(self, reference: Reference) -> Floats:
        """Return the likelihood ratios for a typical mark, by cell and class."""
        classes = range(len(reference.weights))
        weights = [reference.typical @ _grid_weights(reference, c) for c in classes]
        return np.asarray(pure_ratios() @ np.transpose(weights))


def _grid_weights(reference: Reference, token_class: int) -> Floats:
    """Return each strength's weights on the grid of pairs (p, rho), for one class of token."""
    coverage = np.eye(1, len(COVERAGES))  # A reference without an assist puts all on rho = 0.
    if reference.coverage is not None:
        coverage = reference.coverage[token_class]
    pairs: Floats = reference.weights[token_class][:, :, None] * coverage[:, None]
    return pairs.reshape(len(reference.odds), -1)


@cache
def pure_ratios() -> Floats:
    """Return the likelihood ratio of each cell (a row) at each pair (p, rho) of the grid."""
    marked = [_cell_masses(p, rho) for p in plain_reference().probabilities for rho in COVERAGES]
    return np.ascontiguousarray(np.transpose(marked / _cell_masses(p=1, rho=0)))


def _cell_masses(p: float, rho: float) -> Floats:
    """Return each cell's chance for a marked token of probability p. p = 1 gives the null law.

    The chances are differences in y of P(a < E < b, R > y), which has a closed form.
    """
    e_edges, y = (np.r_[0, cuts, _INFINITY] for cuts in (_E_CUTS, _R_CUTS))
    a, b = e_edges[:-1, None], e_edges[1:, None]
    slope = rho * (1 - p) / p
    rate = 1 / p - slope
    # R is at least slope * E. So for an E above this split, R > y is certain.
    split = np.clip(y / max(slope, 1e-300), a, b)
    below_split = np.exp(-y - rate * a) * -np.expm1(-rate * (split - a)) / (p * rate)
    tails = below_split + np.exp(-split / p) * -np.expm1((split - b) / p)
    tails[:, -1] = 0
    return np.asarray(np.maximum(-np.diff(tails), 0).ravel())
