"""How well marks and fractions were found. Counts are pooled over all the tokens given."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spotmark._base.checks import require_between
from spotmark.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenMetrics:
    """A rate with nothing to count is NaN, except that no marks make no false discoveries."""

    tpr: float  # Of the true marks, the share found.
    fpr: float  # Of the unmarked positions, the share marked.
    iou: float  # True marks found, over positions that are true or found.
    mfdr: float  # Of the positions marked, the share that is false.
    missed: float  # Of the true marks, the share not found.


def token_metrics(marked: ArrayLike, truth: ArrayLike) -> TokenMetrics:
    """Compare decisions with the truth. To pool texts, concatenate their scored positions.

    >>> token_metrics([1, 1, 0, 0], [1, 0, 1, 0])
    TokenMetrics(tpr=0.5, fpr=0.5, iou=0.3333333333333333, mfdr=0.5, missed=0.5)
    """
    found, true = map(_flags, _paired(marked, truth), ("marked", "truth"))
    return _from_counts(int((found & true).sum()), int((found & ~true).sum()), true)


def best_at_fpr(scores: ArrayLike, truth: ArrayLike, fpr: float = 0.05) -> TokenMetrics:
    """The metrics of the lowest threshold on `scores` whose false-positive rate is within `fpr`."""
    values, labels = _paired(scores, truth)
    true = _flags(labels, "truth")
    unmarked = np.sort(values[~true])
    allowed = math.floor(require_between("fpr", fpr, 0, 1) * len(unmarked) + 1e-9)
    threshold = unmarked[-allowed - 1] if allowed < len(unmarked) else -math.inf
    return token_metrics(values > threshold, true)


def relative_rmse(estimates: ArrayLike, truths: ArrayLike) -> float:
    """The root mean square of (estimate - truth) / truth, over the truths above 0."""
    estimated, true = _paired(estimates, truths)
    errors = estimated[true > 0] / true[true > 0] - 1
    return math.sqrt(_share(errors @ errors, len(errors)))


def _paired(values: ArrayLike, truth: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    try:
        first, second = np.asarray(values, dtype=np.float64), np.asarray(truth, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Pass arrays of numbers. To pool texts, concatenate them.") from None
    if first.shape != second.shape:
        raise InputError(f"The values have shape {first.shape}, but the truth {second.shape}.")
    return first, second


def _flags(values: NDArray[Any], name: str) -> NDArray[np.bool_]:
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return values.astype(np.bool_)


def _from_counts(hits: int, false: int, truth: NDArray[np.bool_]) -> TokenMetrics:
    true = int(truth.sum())
    return TokenMetrics(
        tpr=_share(hits, true),
        fpr=_share(false, truth.size - true),
        iou=_share(hits, true + false),
        mfdr=false / max(hits + false, 1),
        missed=_share(true - hits, true),
    )


def _share(part: float, whole: int) -> float:
    return part / whole if whole else math.nan
