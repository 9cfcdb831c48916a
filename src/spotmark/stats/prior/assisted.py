"""What an assist model's view of a text says, by three fitted logistic regressions.

They give each token's chance of being an edit, whether the assist wrote the text, and the chance of
finding a mark. No key is involved, so a test may use the first two and keep its level.
"""

import math

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.stats.prior.priors import priors

_RADIUS = 100  # The tokens this near to one show how well the assist fits there.
_LARGEST_SURPRISAL = 15.0
_OUTLYING = 4.0  # Nats of excess surprisal.
_LIKELY = 0.05


def edit_features(surprisals: Floats, entropies: Floats) -> Floats:
    """Return the row of features from which each token's chance of being an edit is predicted.

    A token's *excess* is its surprisal less the assist's entropy there. Outliers among tokens that
    otherwise fit well suggest edits. Among tokens that fit badly, they suggest a poor assist or a
    high temperature.
    """
    surprisals = np.minimum(surprisals, _LARGEST_SURPRISAL)
    excess = surprisals - entropies
    # Dividing by 5 brings the features to a like size, since the fit shrinks all weights alike.
    own = [np.ones_like(excess), surprisals / 5, np.sqrt(surprisals / 5)]
    outliers = _mean_nearby(np.maximum(excess - _OUTLYING, 0))
    others = _mean_nearby(np.minimum(excess, 1))
    nearby = [np.ones_like(excess), np.sqrt(outliers), others, _mean_nearby(entropies)]
    following = np.append(excess, 0)[1:]
    return np.column_stack([*(a * b for a in own for b in nearby), entropies, following / 5])


def edit_chances(surprisals: Floats, entropies: Floats) -> Floats:
    """Return each token's chance of being an edit, by a logistic regression on its features."""
    return _logistic(edit_features(surprisals, entropies), "edit_weights")


def survival_chances(edits: Floats, width: int) -> Floats:
    """Return each token's chance that neither it nor any token of its context is an edit.

    >>> survival_chances(np.array([0.5, 0, 0.2, 0]), 1).round(2).tolist()
    [0.5, 0.5, 0.8, 0.8]
    """
    totals = np.append(0, np.log1p(-edits).cumsum())
    ends = np.arange(1, len(totals))
    return np.asarray(np.exp(totals[ends] - totals[np.maximum(ends - width - 1, 0)]))


def writer_features(weights: Floats) -> Floats:
    """Return the features that tell whether an assist wrote a text, from its `View.weights`.

    A token's *misfit* is sum_j w_j**2 - w_0, which averages 0 in the assist's own text. Edits raise
    it too. So it is also taken among the likely tokens alone, which an edit seldom is.
    """
    likely = np.where(weights[:, :-1] > _LIKELY, weights[:, :-1], 0)
    likely = likely[likely[:, 0] > 0]
    likely /= likely.sum(axis=1, keepdims=True)
    misfit, likely_misfit = (((w**2).sum(axis=1) - w[:, 0]).sum() for w in (weights, likely))
    unlikely = len(weights) - len(likely)
    concentration = (weights**2).sum()
    # The first becomes the constant term, and the factors bring the others to a like size.
    sums = [len(weights), 10 * misfit, 10 * likely_misfit, 5 * unlikely, concentration]
    return np.asarray(np.divide(sums, max(len(weights), 1)))


def seems_to_be_writer(weights: Floats) -> bool:
    """Return whether the assist with these `View.weights` probably wrote the text."""
    return bool(_logistic(writer_features(weights), "writer_weights") > 0.5)


def power_features(ideal: float, survival: Floats) -> Floats:
    """Return the features of the chance of finding a mark. See `realistic_power`."""
    bounded = min(max(ideal, 0.001), 0.999)
    log_odds = math.log(bounded / (1 - bounded))
    return np.array([1, log_odds, math.log(len(survival) + 1), 1 - survival.mean()])


def realistic_power(ideal: float, survival: Floats) -> float:
    """Lower a chance of finding a mark that supposes the assist to be right about each token.

    Many words that surprise an assist were forced on the writer, by a prompt or by text that an
    excerpt lacks. `survival` has the scored positions' chances, which are low where it fits badly.
    """
    if not len(survival):
        return 0.0
    return min(ideal, round(float(_logistic(power_features(ideal, survival), "power_weights")), 3))


def _logistic(features: Floats, name: str) -> Floats:
    """Return the chances that the fitted weights of this name give to some features."""
    return np.asarray(1 / (1 + np.exp(-np.clip(features @ priors()[name], -20, 20))))


def _mean_nearby(values: Floats) -> Floats:
    """Return the mean of the values within `_RADIUS` of each position."""
    totals = np.append(0, values.cumsum())
    starts = np.maximum(np.arange(len(values)) - _RADIUS, 0)
    ends = np.minimum(np.arange(len(values)) + _RADIUS + 1, len(values))
    return np.asarray((totals[ends] - totals[starts]) / (ends - starts))
