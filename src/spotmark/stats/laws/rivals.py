"""The law of a Gumbel-max pivot together with those of the tokens that it beat.

With E = -ln u, the mark emits the token whose E over its probability is least. Let Q be a model's
law over its likeliest other tokens, and R the least E(v) / Q(v). Without the mark, E and R are
independent and Exp(1), however wrong Q is. With it, a token of probability p has E = p * Exp(1),
and R = rho * E * (1 - p) / p + Exp(1), where rho is how much of the true rivals' law is in Q.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32, Indices
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.laws.tabulated import CellLaw
from spotmark.stats.prior.reference import COVERAGES, Reference, plain_reference

# What matters is the ratio of the two, so cells are even in their logarithms.
_OWN_EDGES, _RIVAL_EDGES = (np.exp(np.arange(low, 2.6, 0.25)) for low in (-14, -5))
_FAR = 700.0  # Stands for infinity.
_PIVOT = GumbelLaw()


def with_rivals(uniforms: Floats, rivals: Floats, shares: Floats) -> Floats:
    """Values of this law, from each token's uniform, its rivals', and Q. Keys make a last axis."""
    shares = shares.reshape(shares.shape + (1,) * (rivals.ndim - 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        nearest = np.where(shares > 0, -np.log(rivals) / shares, _FAR).min(axis=1)
    return np.stack([uniforms, nearest], axis=-1)


@dataclass(frozen=True)
class RivalLaw(CellLaw):
    """A row has the pivot and R. Methods that were made for the pivot alone see just that."""

    def surprisals(self, values: Floats) -> Floats:
        return _PIVOT.surprisals(values[:, 0])

    def uniforms(self, values: Floats) -> Floats:
        return values[:, 0]

    def null_values(self, uniforms: Floats) -> Floats:
        return np.column_stack([uniforms[:, 0], -np.log1p(-uniforms[:, 1])])

    def cells(self, values: Floats) -> Indices:
        own = _OWN_EDGES.searchsorted(-np.log(values[:, 0].clip(min=1e-300)))
        return np.asarray(own * (len(_RIVAL_EDGES) + 1) + _RIVAL_EDGES.searchsorted(values[:, 1]))

    def cell_masses(self) -> Floats:
        return _masses(1, 0)

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        """A table of them would take tens of megabytes for each reference."""
        cells, each = self.cells(values), np.broadcast_to(classes, len(values))
        ratios = np.empty((len(values), len(reference.odds)), dtype=np.float32)
        for kind in np.unique(each):
            used, places = np.unique(cells[each == kind], return_inverse=True)
            ratios[each == kind] = (pure_ratios()[used] @ _mixtures(reference, kind).T)[places]
        return ratios

    def typical_ratios(self, reference: Reference) -> Floats:
        typical = [
            reference.typical @ _mixtures(reference, c) for c in range(len(reference.weights))
        ]
        return np.asarray(pure_ratios() @ np.transpose(typical))


def _mixtures(reference: Reference, kind: int) -> Floats:
    """For one class, each strength's weights on the pairs of p and rho."""
    coverage = np.eye(1, len(COVERAGES)) if reference.coverage is None else reference.coverage[kind]
    pairs: Floats = reference.weights[kind][:, :, None] * coverage[:, None]
    return pairs.reshape(len(reference.odds), -1)


@lru_cache(maxsize=1)
def pure_ratios() -> Floats:
    """Marked mass over null mass: a row a cell, and a column for each p and rho."""
    marked = [_masses(p, rho) for p in plain_reference().probabilities for rho in COVERAGES]
    return np.ascontiguousarray(np.transpose(marked / _masses(1, 0)))


def _masses(p: float, rho: float) -> Floats:
    """Of each cell, from P(a < E < b, R > y) in closed form."""
    own, y = (np.r_[0, edges, _FAR] for edges in (_OWN_EDGES, _RIVAL_EDGES))
    a, b, slope = own[:-1, None], own[1:, None], rho * (1 - p) / p
    # Beyond this E, R is above y for sure.
    sure = np.clip(y / max(slope, 1e-300), a, b)
    rate = 1 / p - slope
    doubtful = np.exp(-y - rate * a) * -np.expm1(-rate * (sure - a)) / (p * rate)
    beyond = doubtful + np.exp(-sure / p) * -np.expm1((sure - b) / p)
    beyond[:, -1] = 0
    return np.asarray(np.maximum(-np.diff(beyond), 0).ravel())
