"""What marked pivots look like, from strong marks to weak ones.

A mark is as strong as its token was improbable: a forced token carries none. So a strength is a
distribution of the emitted token's probability, and each law derives its marked pivots from that.
"""

import json
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.stats.prior.classes import ASSIST_CLASSES, TOKEN_CLASSES
from spotmark.stats.prior.priors import priors

# How much of a token's true rivals an assist model's candidates may stand for.
COVERAGES = 0, 0.2, 0.45, 0.7, 0.9, 1
# The kinds of assist model that a strength may assume: another model, the text's writer, and the
# writer given its prompt. The last sets the evidence of classes aside, for a vocabulary or a model
# that misleads.
OTHER, WRITER, PROMPTED, MISLEADING = range(4)
# The fitted settings that are used for each. An assisted reference has room for 16 in all.
ASSISTED_SETTINGS = {
    OTHER: [0, 2, 4, 7, 9, 5, 10, 11],
    WRITER: [5, 10, 11],
    PROMPTED: [5, 10, 11],
    MISLEADING: [3, 10],
}
_FALLBACKS = [0, 3, 7, 10]  # The settings that are kept for misleading classes, with no assist.
_FALLBACK_ODDS = 0.1
# The odds of the first three kinds, by the one that a text suggests.
_KIND_ODDS = {OTHER: (1, 0.1, 0.03), WRITER: (0.2, 2, 0.5), PROMPTED: (0.05, 0.5, 3)}
# A larger model, or one that copies from its prompt, forces some tokens that the small ones of
# the fit leave free. This is their share where every token was free.
_UNSEEN_FORCED = 0.15


class Decoding(NamedTuple):
    """How a model's tokens were drawn, as far as that is known."""

    temperature: float | None = None
    top_p: float | None = None

    @property
    def free_share(self) -> float:
        """The share of a cold setting's free choices that are left at this temperature.

        Below the coldest fitted setting, a model's free choices dwindle with the temperature.
        """
        return min(1.0, float((self.temperature or np.inf) / _fitted()["decodings"][:, 0].min()))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Reference:
    """A list of strengths. Each gives, by class of token, weights on a grid of probabilities."""

    name: str
    probabilities: Floats
    weights: Floats  # By class, strength and probability. The last axis sums to 1.
    odds: Floats  # Each strength's prior weight,
    means: Floats  # its mean token probability over all classes,
    settings: Indices  # the model and sampling that it was fitted on,
    kinds: Indices  # and the kind of assist model that it assumes.
    coverage: Floats | None = None  # Weights on COVERAGES, by class and strength.
    # Factors on the weights in a single score, by class and probability: see `for_scoring`.
    score_factors: Floats | None = None

    @property
    def typical(self) -> Floats:
        """The strengths' weights in a single score. It favors weak marks: any finds strong ones."""
        return normalized(self.odds * self.means**4)


def normalized(weights: Floats) -> Floats:
    """Scale weights so that they sum to 1 along the last axis."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def for_scoring(reference: Reference) -> Reference:
    """Return the reference from which a single score is made.

    The strengths span base models and chat models. The texts that are hard to find are chat
    answers, so the built-in reference has factors that bring its typical mark closer to those.
    """
    if reference.score_factors is None:
        return reference
    weights = normalized(reference.weights * reference.score_factors[:, None])
    return replace(reference, weights=weights, score_factors=None)


@cache
def plain_reference() -> Reference:
    """Return the reference for pivots without classes: a strength for each model and setting."""
    weights = _with_unseen_forced(_fitted()["plain"])
    return _reference({OTHER: (list(range(len(weights))), weights[None])})


@cache
def builtin_reference(assisted: bool = False) -> Reference:
    """Return the reference for `TokenClassifier`'s classes, or if `assisted`, `with_assist`'s."""
    fitted = _fitted()
    if not assisted:
        plain = plain_reference()
        weights = _with_unseen_forced(fitted["token_classes"][:, None] * fitted["strengths"])
        coarser = plain.weights[:, _FALLBACKS].repeat(TOKEN_CLASSES, axis=0)
        parts = {OTHER: (plain.settings.tolist(), weights), MISLEADING: (_FALLBACKS, coarser)}
        return replace(_reference(parts), score_factors=np.array(priors()["score_factors"]))
    classes = fitted["assisted_token_classes"][:, None] * fitted["assist_classes"]
    other = classes.reshape(-1, 1, classes.shape[-1]) * fitted["assisted_strengths"]
    writer, prompted = (normalized(_by_class(fitted[name])) for name in ("writer", "prompted"))
    coarser = builtin_reference().weights.repeat(ASSIST_CLASSES, axis=0)
    # The samples behind those tables are mostly a base model's. These factors are for chat answers.
    by_token, by_assist = np.split(np.array(priors()["assisted_factors"]), [TOKEN_CLASSES])
    factors = (by_token[:, None] * by_assist).reshape(len(other), 1, -1)
    tables = {
        OTHER: normalized(factors * _with_unseen_forced(other))[:, ASSISTED_SETTINGS[OTHER]],
        WRITER: writer,
        PROMPTED: prompted,
        MISLEADING: coarser[:, ASSISTED_SETTINGS[MISLEADING]],
    }
    reference = _reference({kind: (ASSISTED_SETTINGS[kind], t) for kind, t in tables.items()})
    return replace(reference, coverage=normalized(_by_class(fitted["coverage"])))


def fitted_reference(name: str, weights: Floats, odds: Floats, *, assisted: bool) -> Reference:
    """Return the built-in reference, adjusted by weights and odds that were fitted to a model.

    `weights` are for the classes of `TokenClassifier`, whether or not the result is `assisted`.
    """
    builtin = builtin_reference(assisted)
    factors = (weights / builtin_reference().weights[:, : len(odds)])[:, builtin.settings]
    factors[:, builtin.kinds != OTHER] = 1
    refitted = builtin.weights * factors.repeat(len(builtin.weights) // len(factors), axis=0)
    adjusted = replace(builtin, name=name, weights=normalized(refitted), score_factors=None)
    return _reweighed(adjusted, odds)


@lru_cache(maxsize=256)
def suited(reference: Reference, decoding: Decoding, kind: int | None = None) -> Reference:
    """Put more weight on the strengths of this sampling, and of this kind of assist model."""
    if decoding != Decoding():
        temperatures, top_ps = _fitted()["decodings"].T
        warmer = np.log(temperatures / (decoding.temperature or temperatures)) / 0.25
        wider = (top_ps - (decoding.top_p or top_ps)) / 0.15
        reference = _reweighed(reference, 0.05 + np.exp(-(warmer**2) - wider**2))
    if kind is not None:
        factors = np.array([*_KIND_ODDS[kind], 1])[reference.kinds]
        reference = replace(reference, odds=reference.odds * factors)
    return reference


@lru_cache(maxsize=256)
def weakest(reference: Reference) -> Reference:
    """Put all of a reference's weight on the weakest of its likely strengths."""
    likely = reference.odds >= reference.odds.max() / 3
    return replace(reference, odds=np.eye(len(likely))[np.argmax(reference.means * likely)])


def _reweighed(reference: Reference, odds: Floats) -> Reference:
    """Multiply each strength's odds by its setting's `odds`.

    Each kind of assist keeps its total, and the strengths for a misleading one stay as they are.
    """
    kinds = reference.kinds
    changed = reference.odds * np.where(kinds == MISLEADING, 1, odds[reference.settings])
    before, after = (np.bincount(kinds, side)[kinds] for side in (reference.odds, changed))
    return replace(reference, odds=changed * before / after)


def _reference(parts: dict[int, tuple[list[int], Floats]]) -> Reference:
    """Build a reference from the settings, and their weights by class, of each kind of assist."""
    fitted = _fitted()
    settings = np.concatenate([numbers for numbers, _ in parts.values()])
    kinds = np.repeat(list(parts), [len(numbers) for numbers, _ in parts.values()])
    return Reference(
        name=f"builtin-{fitted['version']}.{priors()['version']}",
        probabilities=fitted["probabilities"][0],
        weights=np.concatenate([weights for _, weights in parts.values()], axis=1),
        odds=np.where(kinds == MISLEADING, _FALLBACK_ODDS, 1.0),
        means=normalized(fitted["plain"])[settings] @ fitted["probabilities"][0],
        settings=settings,
        kinds=kinds,
    )


def _by_class(rows: Floats) -> Floats:
    """Rearrange a row for each strength and assist class into a table by class and strength."""
    by_assist_class = rows.reshape(-1, ASSIST_CLASSES, rows.shape[-1]).swapaxes(0, 1)
    return np.tile(by_assist_class, (TOKEN_CLASSES, 1, 1))


def _with_unseen_forced(weights: Floats) -> Floats:
    """Move some weight to a probability of 1, for tokens that only a larger model would force.

    The last two axes of `weights` are strength and probability.
    """
    fitted = _fitted()
    grid = fitted["probabilities"][0]
    shares = _UNSEEN_FORCED * (normalized(fitted["plain"]) @ (1 - grid))[:, None] ** 2
    return np.asarray((1 - shares) * normalized(weights) + shares * (grid == 1))


@cache
def _fitted() -> dict[str, Floats]:
    """Load the tables that `scripts/fit_reference.py` wrote."""
    stored = json.loads(files("spotmark.stats.prior").joinpath("reference.json").read_bytes())
    return {key: np.array(rows) for key, rows in stored.items() if key != "models"}
