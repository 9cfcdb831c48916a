"""Measures of how well marks and fractions were found. Counts are pooled over all tokens given."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spotmark._base.arrays import Floats, Mask
from spotmark.errors import InputError, require_between


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenMetrics:
    """The error rates of a localizer's marks, as `token_metrics` and `best_at_fpr` return them.

    A rate with nothing to count is NaN, except that `mfdr` is 0 where nothing was marked.

    Attributes:
        tpr: Of the true marks, the share that was found.
        fpr: Of the positions with no true mark, the share that was marked.
        iou: The true marks that were found, over the positions that are true or were marked.
        mfdr: Of the positions that were marked, the share that is false.
        missed: Of the true marks, the share that was not found.
    """

    tpr: float
    fpr: float
    iou: float
    mfdr: float
    missed: float


def token_metrics(marked: ArrayLike, truth: ArrayLike) -> TokenMetrics:
    """Compare a localizer's marks with the truth.

    Args:
        marked: Whether each position was marked. To pool texts, concatenate their scored positions.
        truth: Whether each truly carries the mark.

    Returns:
        The error rates.

    Raises:
        InputError: The arrays differ in shape, or hold more than true and false, or 1 and 0.

    Example:
        >>> token_metrics([1, 1, 0, 0], [1, 0, 1, 0])
        TokenMetrics(tpr=0.5, fpr=0.5, iou=0.3333333333333333, mfdr=0.5, missed=0.5)
    """
    found, true = map(_as_mask, _as_arrays(marked, truth), ("marked", "truth"))
    n_true = int(true.sum())
    n_hits = int((found & true).sum())
    n_false = int((found & ~true).sum())
    return TokenMetrics(
        tpr=_divide(n_hits, n_true),
        fpr=_divide(n_false, true.size - n_true),
        iou=_divide(n_hits, n_true + n_false),
        mfdr=n_false / max(n_hits + n_false, 1),
        missed=_divide(n_true - n_hits, n_true),
    )


def best_at_fpr(scores: ArrayLike, truth: ArrayLike, fpr: float = 0.05) -> TokenMetrics:
    """Tune a threshold on a localizer's scores to a false-positive rate, and measure it there.

    Args:
        scores: Each position's score, which is higher where a mark is likelier.
        truth: Whether each position truly carries the mark.
        fpr: The highest false-positive rate to allow, above 0 and below 1.

    Returns:
        The error rates of marking the scores above the lowest threshold that keeps within `fpr`.

    Raises:
        InputError: The arrays differ in shape, or `truth` holds more than true and false.
        ConfigError: `fpr` is out of range.

    Example:
        >>> best_at_fpr([0.9, 0.4, 0.5, 0.1], [1, 1, 0, 0], fpr=0.1).tpr
        0.5
    """
    values, labels = _as_arrays(scores, truth)
    true = _as_mask(labels, "truth")
    return token_metrics(values > threshold_at_fpr(values, true, fpr), true)


def threshold_at_fpr(scores: Floats, truth: Mask, fpr: float) -> float:
    """Return the lowest score above which at most a share `fpr` of the unmarked positions lie."""
    unmarked = np.sort(scores[~truth])
    n_allowed = math.floor(require_between("fpr", fpr, 0, 1) * len(unmarked) + 1e-9)
    return float(unmarked[-n_allowed - 1]) if n_allowed < len(unmarked) else -math.inf


def relative_rmse(estimates: ArrayLike, truths: ArrayLike) -> float:
    """Return the root mean square of (estimate - truth) / truth.

    Args:
        estimates: An estimate for each text, such as of its surviving fraction.
        truths: The true values. Those that are not above 0 are left out.

    Returns:
        The error, which is NaN if no truth is above 0.

    Raises:
        InputError: The arrays are not of numbers, or differ in shape.

    Example:
        >>> relative_rmse([0.75, 0.25], [0.5, 0.5])
        0.5
    """
    estimated, true = _as_arrays(estimates, truths)
    errors = estimated[true > 0] / true[true > 0] - 1
    return math.sqrt(_divide(float(errors @ errors), len(errors)))


def _as_arrays(values: ArrayLike, truth: ArrayLike) -> tuple[Floats, Floats]:
    """Convert a caller's values and their truth to arrays of numbers of one shape."""
    try:
        first, second = (np.asarray(array, dtype=np.float64) for array in (values, truth))
    except (TypeError, ValueError):
        raise InputError("Pass arrays of numbers. To pool texts, concatenate them.") from None
    if first.shape != second.shape:
        raise InputError(f"The values have shape {first.shape}, but the truth {second.shape}.")
    return first, second


def _as_mask(values: Floats, name: str) -> Mask:
    """Convert the argument of this name to flags. It must hold only 0 and 1."""
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return values.astype(np.bool_)


def _divide(part: float, whole: int) -> float:
    """Return part / whole, or NaN if the whole is 0."""
    return part / whole if whole else math.nan
