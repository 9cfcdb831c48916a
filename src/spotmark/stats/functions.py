"""The methods as plain functions on an array of pivots.

`law` says what the pivots are: Gumbel-max uniforms by default, or with `InverseLaw(vocab_size)`
inverse-transform distances. Leave out repeated contexts first, or no p-value is valid.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spotmark._base.checks import require_between, require_whole
from spotmark.errors import InputError
from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.combined import CombinedTest
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.detection.trgof import TrGoF
from spotmark.stats.fraction.estimators import FractionEstimator
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.localization.aol import Aol
from spotmark.stats.localization.base import Marks
from spotmark.stats.localization.edit import EditLocalizer
from spotmark.stats.localization.passages import Stretch, passages_in
from spotmark.stats.localization.spot import Spot
from spotmark.stats.localization.windows import WinMax, Wiser
from spotmark.stats.pivots import Pivots

_GUMBEL = GumbelLaw()


def as_pivots(pivots: ArrayLike, law: Law = _GUMBEL) -> Pivots:
    if pivots is None or not getattr(law, "continuous", True):
        raise InputError(
            "Pivots must be one continuous number each. In any format, "
            "-numpy.expm1(-tokens.surprisal) gives such uniforms, which need no law."
        )
    try:
        values = np.asarray(pivots, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Pivots must be numbers.") from None
    if isinstance(law, type):
        raise InputError(f"law must be an instance, such as {law.__name__}().")
    if values.ndim != 1:
        raise InputError(f"Pass one text's pivots as a flat array, not of shape {values.shape}.")
    if not (valid := (values >= 0) & (values <= 1)).all():
        raise InputError(f"The pivot at position {valid.argmin()} is not a number from 0 to 1.")
    return Pivots(values=values, scored=valid, context_width=0, law=law)


def sum_test(
    pivots: ArrayLike,
    score: str = "ars",
    *,
    delta: float | None = None,
    clip: float | None = None,
    law: Law = _GUMBEL,
) -> Evidence:
    """See `SumTest`.

    >>> round(sum_test([0.9, 0.99]).p_value, 5)
    0.00791
    """
    score = "ars" if score == "sum" else score
    return SumTest(score, delta=delta, clip=clip).evidence(as_pivots(pivots, law))


def trgof_test(pivots: ArrayLike, s: float = 2.0, *, law: Law = _GUMBEL) -> Evidence:
    """See `TrGoF`."""
    return TrGoF(s=s).evidence(as_pivots(pivots, law))


def surviving_fraction(
    pivots: ArrayLike,
    estimator: str = "optimal",
    *,
    marked: ArrayLike | None = None,
    law: Law = _GUMBEL,
    **parameters: Any,
) -> float:
    """See `FractionEstimator`. `marked` is a sample of pivots from fully marked text."""
    sample = None if marked is None else as_pivots(np.ravel(marked), law)
    return FractionEstimator(estimator, **parameters).estimate(as_pivots(pivots, law), sample)


def spot(
    pivots: ArrayLike,
    fdr: float = 0.05,
    *,
    marked: ArrayLike | None = None,
    law: Law = _GUMBEL,
    **parameters: Any,
) -> Marks:
    """See `Spot`. With `fraction=`, the oracle form; otherwise see `surviving_fraction`."""
    require_between("fdr", fdr, 0, 1)
    localizer, wrapped = Spot(**parameters), as_pivots(pivots, law)
    fraction = localizer.fraction
    if fraction is None:
        fraction = surviving_fraction(pivots, marked=marked, law=law)
    return localizer.localize(wrapped, fdr=fdr, fraction=fraction)


def aol(pivots: ArrayLike, *, law: Law = _GUMBEL, **parameters: Any) -> Marks:
    """See `Aol`."""
    return Aol(**parameters).localize(as_pivots(pivots, law), fdr=0.0, fraction=0.0)


def wiser(pivots: ArrayLike, *, law: Law = _GUMBEL, **parameters: Any) -> Marks:
    """See `Wiser`."""
    return Wiser(**parameters).localize(as_pivots(pivots, law), fdr=0.0, fraction=0.0)


def winmax(pivots: ArrayLike, *, law: Law = _GUMBEL, **parameters: Any) -> Marks:
    """See `WinMax`."""
    return WinMax(**parameters).localize(as_pivots(pivots, law), fdr=0.0, fraction=0.0)


def _in_place(pivots: ArrayLike, context_width: int, scored: ArrayLike | None, law: Law) -> Pivots:
    """The edit model needs every position in its place, so `scored` says which count."""
    wrapped = as_pivots(pivots, law)
    mask = wrapped.scored if scored is None else np.asarray(scored)
    if mask.shape != wrapped.scored.shape or not np.isin(mask, (0, 1)).all():
        raise InputError("scored must have one entry for each pivot: true or false.")
    width = require_whole("context_width", context_width, 1, 1024)
    return replace(wrapped, scored=mask.astype(np.bool_), context_width=width)


def combined_test(
    pivots: ArrayLike, context_width: int, *, scored: ArrayLike | None = None, law: Law = _GUMBEL
) -> Evidence:
    """The default test. A `Verifier` does better, because it also knows the tokens."""
    return CombinedTest().evidence(_in_place(pivots, context_width, scored, law))


def edit_marks(
    pivots: ArrayLike,
    context_width: int,
    fdr: float = 0.05,
    *,
    scored: ArrayLike | None = None,
    law: Law = _GUMBEL,
) -> Marks:
    """The default token marks."""
    whole = _in_place(pivots, context_width, scored, law)
    return EditLocalizer().localize(whole, fdr=require_between("fdr", fdr, 0, 1), fraction=0.0)


def find_passages(
    pivots: ArrayLike,
    context_width: int,
    alpha: float = 0.001,
    *,
    scored: ArrayLike | None = None,
    law: Law = _GUMBEL,
) -> list[Stretch]:
    """The default passages, if the default test finds a mark at level `alpha`."""
    whole = _in_place(pivots, context_width, scored, law)
    log_level = math.log(require_between("alpha", alpha, 0, 1))
    return (
        passages_in(whole, log_level) if CombinedTest().evidence(whole).log_p <= log_level else []
    )
