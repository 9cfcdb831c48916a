"""The methods as plain functions on an array of pivots.

`law` says what the pivots are: Gumbel-max uniforms by default, or with `InverseLaw(vocab_size)`
inverse-transform distances. Every guarantee assumes that the text does not depend on the key, and
that positions with a repeated context are left out.
"""

import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spotmark.errors import ConfigError, InputError, require_between, require_whole
from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.combined import CombinedTest
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.detection.trgof import TrGoF
from spotmark.stats.detection.user_scores import ArrayFunction, UserScore
from spotmark.stats.fraction.estimators import FractionEstimator
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.localization.aol import Aol
from spotmark.stats.localization.base import Marks
from spotmark.stats.localization.edit import EditLocalizer
from spotmark.stats.localization.passages import Placer, Stretch
from spotmark.stats.localization.spot import Spot, SpotMarks, fraction_lower_bound
from spotmark.stats.localization.windows import WinMax, Wiser
from spotmark.stats.pivots import Pivots

_GUMBEL = GumbelLaw()
# Many texts give a list. `Any` stands for it, so that callers with one text need no type check.
_EvidenceOrList: TypeAlias = Evidence | Any


def as_pivots(pivots: ArrayLike, law: Law = _GUMBEL) -> Pivots:
    """Validate a caller's array of pivots, and wrap it as `Pivots` with every position scored."""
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
    valid = (values >= 0) & (values <= 1)
    if not valid.all():
        raise InputError(f"The pivot at position {valid.argmin()} is not a number from 0 to 1.")
    return Pivots(values=values, scored=np.ones_like(valid), context_width=0, law=law)


def _marked_sample(marked: ArrayLike, law: Law) -> Pivots:
    """Validate and wrap a sample of marked pivots. A mask would pass for one, and is refused."""
    sample = as_pivots(np.ravel(marked), law)
    if sample.values.size and np.isin(sample.values, (0, 1)).all():
        raise InputError(
            "marked takes a sample of pivots from fully marked text, and not a mask. "
            "If you have a mask of the marked pivots, pass pivots[mask]."
        )
    return sample


def _rows(pivots: Any) -> list[Any] | None:
    """Return the texts in a 2-D array or in a list of arrays, or None for anything else."""
    if getattr(pivots, "ndim", None) == 2:
        return list(np.asarray(pivots))
    if isinstance(pivots, list | tuple) and pivots:
        first = pivots[0]
        if isinstance(first, list | tuple) or getattr(first, "ndim", None) == 1:
            return list(pivots)
    return None


def _test_each(test: SumTest | TrGoF | UserScore, pivots: ArrayLike, law: Law) -> _EvidenceOrList:
    """Run a test on one text, or on each of many."""
    rows = _rows(pivots)
    if rows is None:
        return test.evidence(as_pivots(pivots, law))
    return [test.evidence(as_pivots(row, law)) for row in rows]


def sum_test(
    pivots: ArrayLike,
    score: str | ArrayFunction = "sum",
    *,
    delta: float | None = None,
    clip: float | None = None,
    law: Law = _GUMBEL,
) -> _EvidenceOrList:
    """Test whether the sum of a score over the pivots is larger than chance allows.

    For n Gumbel-max pivots u, the default score gives the test that the engines use:

        S = -ln(1 - u_1) - ... - ln(1 - u_n),    p = P(Gamma(n, 1) >= S)

    With any score, unmarked text has P(p <= alpha) <= alpha at every n >= 1. That covers one test
    chosen in advance, and not the best of several keys, scores or spans.

    Args:
        pivots: One text's scored pivots, each from 0 to 1. For many texts, a 2-D array with a row
            for each, or a list of arrays of any lengths.
        score: "sum" (also called "ars"), "log", "ind", "optimal", "neg" or "optimal-inverse".
            `SumTest` defines them. Or your own function of the pivots, as they were passed, which
            is larger where a mark is likelier. It may have any shape, and must be finite between 0
            and 1. Its p-value is that of the function tabulated and rounded to a fine lattice.
        delta: The parameter of "ind", "optimal" and "optimal-inverse".
        clip: The bound on the size of an "optimal-inverse" score.
        law: The law of the pivots.

    Returns:
        The `Evidence`, whose statistic is the sum. For many texts, a list with one for each.

    Raises:
        InputError: A text's pivots are not a flat array of numbers from 0 to 1.
        ConfigError: The score is unknown or not finite, or a parameter is out of range or not the
            score's.

    Example:
        >>> round(sum_test([0.9, 0.99]).p_value, 5)  # (1 + ln 1000) / 1000
        0.00791
        >>> [round(each.p_value, 2) for each in sum_test([[0.9, 0.9], [0.5, 0.5]], lambda u: u)]
        [0.02, 0.5]
    """
    if not callable(score):
        return _test_each(SumTest(score, delta=delta, clip=clip), pivots, law)
    if delta is not None or clip is not None:
        raise ConfigError("A score function takes no delta and no clip.")
    return _test_each(UserScore(score, law), pivots, law)


def trgof_test(pivots: ArrayLike, s: float = 2.0, *, law: Law = _GUMBEL) -> _EvidenceOrList:
    """Test whether some share of the pivots is marked, by the truncated goodness-of-fit test.

    The statistic is the largest divergence of the sorted null p-values from uniform ones, and
    `TrGoF` has its formula. Unmarked text has P(p <= alpha) <= alpha at every length. Null p-values
    below 1 / n are passed over, so the test is weak on a short text with strong marks.

    Args:
        pivots: One text's scored pivots, each from 0 to 1. For many texts, a 2-D array with a row
            for each, or a list of arrays of any lengths.
        s: The index of the divergence, from -1 to 2. The default gives higher criticism.
        law: The law of the pivots.

    Returns:
        The `Evidence`, or for many texts a list. With fewer than three pivots, the p-value is 1.

    Raises:
        InputError: A text's pivots are not a flat array of numbers from 0 to 1.
        ConfigError: `s` is out of range.

    Example:
        >>> trgof_test([0.95] * 30 + [0.5] * 70).p_value < 0.001
        True
    """
    return _test_each(TrGoF(s=s), pivots, law)


def surviving_fraction(
    pivots: ArrayLike,
    estimator: str = "optimal",
    *,
    marked: ArrayLike | None = None,
    law: Law = _GUMBEL,
    **parameters: Any,
) -> float:
    """Estimate the share of the pivots that are marked.

    The pivots are taken for a mixture, (1 - e) * null + e * marked, and the result estimates e.
    It has no guarantee, and is only as good as the marked law that it assumes.

    Args:
        pivots: One text's scored pivots, each from 0 to 1.
        estimator: "optimal", "refined" or "initial". `FractionEstimator` has their formulas.
        marked: A sample of pivots from fully marked text. Without one, marked pivots are taken to
            be like a real model's, so pass one for simulated pivots.
        law: The law of the pivots and of the sample.
        **parameters: `delta` and `bins`, as for `FractionEstimator`.

    Returns:
        A share from 0 to 1, which is 0 if there are no pivots.

    Raises:
        InputError: A pivot is not a number from 0 to 1, or the sample is empty or a mask, or
            "refined" finds that the sample does not look marked.
        ConfigError: The estimator is unknown, or a parameter is out of range.

    Example:
        >>> pivots = np.append(np.linspace(0.005, 0.995, 100), np.full(100, 0.99))
        >>> round(surviving_fraction(pivots, "initial"), 3)
        0.5
    """
    sample = None if marked is None else _marked_sample(marked, law)
    return FractionEstimator(estimator, **parameters).estimate(as_pivots(pivots, law), sample)


def spot(
    pivots: ArrayLike,
    fdr: float = 0.05,
    *,
    marked: ArrayLike | None = None,
    law: Law = _GUMBEL,
    **parameters: Any,
) -> SpotMarks:
    """Mark the positions whose null p-value is below a cut-off that SPOT fits to the text.

    The cut-off is the loosest at which the estimated false discovery rate is at most `fdr`, and
    `Spot` has the formula. The rate is exceeded where the surviving fraction is overestimated. So
    by default the fraction is a 95% lower bound, which holds for any next-token probabilities.

    Args:
        pivots: One text's scored pivots, each from 0 to 1.
        fdr: The target false discovery rate, above 0 and below 1.
        marked: A sample of pivots from fully marked text. With one, the "optimal" estimate of
            `surviving_fraction` is plugged in, as in the paper.
        law: The law of the pivots.
        **parameters: Those of `Spot`. `fraction` gives the true surviving fraction, for the oracle
            form.

    Returns:
        Each position's surprisal as its score and whether it is marked, with the chosen
        `threshold`, the `estimated_fdr` there, and the `fraction` that was used.

    Raises:
        InputError: A pivot is not a number from 0 to 1, or the sample is empty or a mask.
        ConfigError: `fdr` or a parameter is out of range.

    Example:
        >>> spot([0.5] * 50 + [0.999] * 50, fraction=0.5).marked[48:52].tolist()
        [False, False, True, True]
    """
    require_between("fdr", fdr, 0, 1)
    localizer = Spot(**parameters)
    wrapped = as_pivots(pivots, law)
    if localizer.fraction is not None:
        fraction = localizer.fraction
    elif marked is not None:
        fraction = surviving_fraction(pivots, marked=marked, law=law)
    else:
        fraction = fraction_lower_bound(wrapped)
    return localizer.localize(wrapped, fdr=fdr, fraction=fraction)


def aol(pivots: ArrayLike, *, law: Law = _GUMBEL, **parameters: Any) -> Marks:
    """Mark the positions whose surprisal, smoothed by the method AOL, is above a threshold.

    No error rate is controlled. With the defaults, a text of under 63 pivots gets no marks.

    Args:
        pivots: One text's scored pivots, in order, each from 0 to 1.
        law: The law of the pivots.
        **parameters: `threshold`, `shifts` and `min_level`, as for `Aol`.

    Returns:
        Each position's smoothed surprisal as its score, and whether it is marked.

    Raises:
        InputError: The pivots are not a flat array of numbers from 0 to 1.
        ConfigError: A parameter is out of range.

    Example:
        >>> aol([0.5] * 200 + [0.95] * 200).marked[[100, 300]].tolist()
        [False, True]
    """
    return Aol(**parameters).localize(as_pivots(pivots, law), fdr=0.0, fraction=0.0)


def wiser(pivots: ArrayLike, *, law: Law = _GUMBEL, **parameters: Any) -> Marks:
    """Mark the windows that the method WISER finds, which suits pastes that were not edited.

    It keeps runs of blocks whose sums of surprisals are too high for chance, and then refines each
    run's ends. An unmarked text gets a mark with probability at most the parameter `alpha`.

    Args:
        pivots: One text's scored pivots, in order, each from 0 to 1.
        law: The law of the pivots.
        **parameters: `block`, `run`, `alpha` and `rho`, as for `Wiser`.

    Returns:
        The marks. A position's score is its window's mean surprisal, or 0 outside any window.

    Raises:
        InputError: The pivots are not a flat array of numbers from 0 to 1.
        ConfigError: A parameter is out of range.

    Example:
        >>> marks = wiser([0.5] * 100 + [0.99] * 60 + [0.5] * 100)
        >>> np.flatnonzero(marks.marked)[[0, -1]].tolist()
        [100, 159]
    """
    return Wiser(**parameters).localize(as_pivots(pivots, law), fdr=0.0, fraction=0.0)


def winmax(pivots: ArrayLike, *, law: Law = _GUMBEL, **parameters: Any) -> Marks:
    """Mark the one window whose sum of surprisals is least likely by chance, if it is rare enough.

    The window's Gamma tail must be at most `alpha` over the number of windows, n * (n + 1) / 2.
    So an unmarked text gets a mark with probability at most `alpha`.

    Args:
        pivots: One text's scored pivots, in order, each from 0 to 1.
        law: The law of the pivots.
        **parameters: `alpha` or `threshold`, as for `WinMax`.

    Returns:
        The marks. A position's score is the window's mean surprisal, or 0 outside the window.

    Raises:
        InputError: The pivots are not a flat array of numbers from 0 to 1.
        ConfigError: A parameter is out of range.

    Example:
        >>> marks = winmax([0.5] * 100 + [0.99] * 20 + [0.5] * 100)
        >>> np.flatnonzero(marks.marked)[[0, -1]].tolist()
        [100, 119]
    """
    return WinMax(**parameters).localize(as_pivots(pivots, law), fdr=0.0, fraction=0.0)


def _masked_pivots(
    pivots: ArrayLike, context_width: int, scored: ArrayLike | None, law: Law
) -> Pivots:
    """Validate and wrap all of a text's pivots, with the mask of those that are scored.

    The edit model needs the unscored ones in their places, since an edit erases its neighbours.
    """
    wrapped = as_pivots(pivots, law)
    mask = wrapped.scored if scored is None else np.asarray(scored)
    if mask.shape != wrapped.scored.shape or not np.isin(mask, (0, 1)).all():
        raise InputError("scored must have one entry for each pivot: true or false.")
    width = require_whole("context_width", context_width, 1, 1024)
    return replace(wrapped, scored=mask.astype(np.bool_), context_width=width)


def combined_test(
    pivots: ArrayLike, context_width: int, *, scored: ArrayLike | None = None, law: Law = _GUMBEL
) -> _EvidenceOrList:
    """Test whether any part of a text is marked, by the default test.

        p = min(1, p_ratio / s, p_edit / (1 - s))

    p_ratio is from a sum of log likelihood ratios over the whole text, and p_edit from the edit
    model's search for marked stretches. The share s depends only on the number of scored
    positions. Unmarked text has P(p <= alpha) <= alpha at every length. A `Verifier` has a little
    more power, because it also knows the tokens.

    Args:
        pivots: The pivots of all the text's positions, in order, each from 0 to 1. For many texts,
            a 2-D array with a row for each, or a list of arrays of any lengths.
        context_width: The number of tokens that the keyed function reads, from 1 to 1,024.
        scored: Whether each position counts, in the pivots' shape. By default all do, so no context
            may repeat.
        law: The law of the pivots.

    Returns:
        The `Evidence`, whose statistic is -ln p. For many texts, a list with one for each.

    Raises:
        InputError: A pivot is not a number from 0 to 1, or `scored` is not one flag a pivot.
        ConfigError: `context_width` is out of range.

    Example:
        >>> combined_test([0.5] * 500 + [0.999] * 20, 4).p_value < 1e-6
        True
    """
    test = CombinedTest()
    rows = _rows(pivots)
    if rows is None:
        return test.evidence(_masked_pivots(pivots, context_width, scored, law))
    masks = [None] * len(rows) if scored is None else _rows(scored)
    if masks is None or len(masks) != len(rows):
        raise InputError("scored must have one row for each text.")
    return [
        test.evidence(_masked_pivots(row, context_width, mask, law))
        for row, mask in zip(rows, masks, strict=True)
    ]


def edit_marks(
    pivots: ArrayLike,
    context_width: int,
    fdr: float = 0.05,
    *,
    scored: ArrayLike | None = None,
    law: Law = _GUMBEL,
) -> Marks:
    """Mark the positions that still carry the watermark, by the default localizer.

    The edit model gives each position a probability of being marked. The marks are the largest set
    whose mean probability of being unmarked is at most 0.85 * fdr, or less where their number is
    in doubt. The rate is a target that is measured, and not proved.

    Args:
        pivots: The pivots of all the text's positions, in order, each from 0 to 1.
        context_width: The number of tokens that the keyed function reads, from 1 to 1,024.
        fdr: The target false discovery rate, above 0 and below 1.
        scored: Whether each position counts. By default all do, so no context may repeat.
        law: The law of the pivots.

    Returns:
        Each position's probability of being marked as its score, and whether it is marked.

    Raises:
        InputError: A pivot is not a number from 0 to 1, or `scored` is not one flag a pivot.
        ConfigError: `context_width` or `fdr` is out of range.

    Example:
        >>> edit_marks([0.5] * 100 + [0.999] * 100, 4).marked[[50, 150]].tolist()
        [False, True]
    """
    wrapped = _masked_pivots(pivots, context_width, scored, law)
    return EditLocalizer().localize(wrapped, fdr=require_between("fdr", fdr, 0, 1), fraction=0.0)


def find_passages(
    pivots: ArrayLike,
    context_width: int,
    alpha: float = 0.001,
    *,
    scored: ArrayLike | None = None,
    law: Law = _GUMBEL,
) -> list[Stretch]:
    """Find the stretches of a text that carry the watermark, as a `Verifier` does in token ids.

    A passage's p-value allows for the search: the chance that any wholly unmarked stretch gets
    p <= alpha is at most alpha. That shows that something in the passage is marked. Its ends are
    estimates.

    Args:
        pivots: The pivots of all the text's positions, in order, each from 0 to 1.
        context_width: The number of tokens that the keyed function reads, from 1 to 1,024.
        alpha: The significance level, above 0 and below 1.
        scored: Whether each position counts. By default all do, so no context may repeat.
        law: The law of the pivots.

    Returns:
        The passages in order. There are none unless `combined_test` gives p <= alpha.

    Raises:
        InputError: A pivot is not a number from 0 to 1, or `scored` is not one flag a pivot.
        ConfigError: `context_width` or `alpha` is out of range.

    Example:
        >>> [passage] = find_passages([0.2] * 100 + [0.999] * 50 + [0.2] * 100, 4)
        >>> passage.start, passage.end
        (96, 150)
    """
    wrapped = _masked_pivots(pivots, context_width, scored, law)
    log_level = math.log(require_between("alpha", alpha, 0, 1))
    if CombinedTest().evidence(wrapped).log_p > log_level:
        return []
    return Placer(wrapped).passages(log_level)
