"""From a group of trials to the rows of an evaluation's tables, each figure with its 95% interval.

A share of texts has Clopper and Pearson's interval. Any other figure is a median, or a ratio of two
sums over the texts, and has a bootstrap interval for which whole texts are resampled.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from spotmark._base.arrays import Floats, Mask
from spotmark.lab.metrics import relative_rmse, threshold_at_fpr, token_metrics
from spotmark.lab.study import Row
from spotmark.lab.trials import BASELINE, PASSAGES, Trial
from spotmark.stats.proportions import Rate

_RESAMPLES = 1000
_NORMAL_QUANTILE = 1.96
# Unedited text has only a stray few unmarked positions, which are too few to tune a threshold on.
_LEAST_UNMARKED = 0.01
_LEAST_P = 1e-300  # A smaller p-value may have underflowed to 0.
_NEARLY_ALL = 0.95

# The names of all the tables' columns, less any ending in "_low" or "_high".
COLUMNS = frozenset(
    {"edit", "amount", "text", "texts", "test", "localizer", "method", "estimator", "level"}
    | {"flagged", "trials", "low", "high", "gain", "mean_log10_p"}
    | {"tpr", "iou", "fpr", "untuned_mfdr", "untuned_missed"}
    | {"persons", "models", "whole", "error", "persons_ruled_out", "models_ruled_out"}
    | {"true_share", "mean_error", "relative_rmse", "coverage"}
)


def flagged_rows(p_values: Mapping[str, ArrayLike], levels: Sequence[float]) -> Iterator[Row]:
    """Yield the share of texts that each test flags at each level, and its gain on the baseline."""
    for name in p_values:
        for level in levels:
            flags = np.less_equal(p_values[name], level)
            rate = Rate.of(flags)
            gain = dict.fromkeys(interval_columns("gain"), 0.0)
            if name != BASELINE:
                gain = _paired_gain(flags, np.less_equal(p_values[BASELINE], level))
            yield {
                "test": name,
                "level": level,
                "flagged": rate.rate,
                "trials": rate.texts,
                "low": rate.low,
                "high": rate.high,
                **gain,
                "mean_log10_p": float(np.log10(np.maximum(p_values[name], _LEAST_P)).mean()),
            }


def _paired_gain(flags: Mask, baseline: Mask) -> Row:
    """Return by how much one share of the same texts exceeds another, with an interval.

    It is Wald's interval after one text is added to each kind of disagreement. Without those two,
    tests that never disagree on a few texts would seem certain to be equal.
    """
    n = len(flags) + 2
    won = (int((flags & ~baseline).sum()) + 1) / n
    lost = (int((baseline & ~flags).sum()) + 1) / n
    margin = _NORMAL_QUANTILE * math.sqrt((won + lost - (won - lost) ** 2) / n)
    return {
        "gain": float(flags.mean() - baseline.mean()),
        "gain_low": max(won - lost - margin, -1.0),
        "gain_high": min(won - lost + margin, 1.0),
    }


def localizer_rows(trials: Sequence[Trial], fprs: Sequence[float]) -> Iterator[Row]:
    """Yield each localizer's rates: tuned to each token FPR, and untuned at its target FDR."""
    truth = np.concatenate([trial.truth for trial in trials])
    n_true = [trial.truth.sum() for trial in trials]
    for name in trials[0].rankings:
        pairs = [(trial.rankings[name], trial.truth) for trial in trials]
        n_marked = [ranking.marked.sum() for ranking, _ in pairs]
        n_false = [(ranking.marked & ~true).sum() for ranking, true in pairs]
        n_missed = [(~ranking.marked & true).sum() for ranking, true in pairs]
        untuned = _ratio("untuned_mfdr", n_false, n_marked, if_empty=0.0)
        untuned |= _ratio("untuned_missed", n_missed, n_true)
        scores = np.concatenate([ranking.scores for ranking, _ in pairs])
        for fpr in fprs:
            threshold = threshold_at_fpr(scores, truth, fpr)
            tuned = token_metrics(scores > threshold, truth)
            n_hits = [(ranking.scores[true] > threshold).sum() for ranking, true in pairs]
            rates = _ratio("tpr", n_hits, n_true) | {"iou": tuned.iou, "fpr": tuned.fpr}
            if (~truth).sum() <= _LEAST_UNMARKED * len(truth):
                rates = dict.fromkeys(rates, math.nan)
            yield {"localizer": name, "level": fpr, "texts": len(trials)} | rates | untuned


def passage_rows(trials: Sequence[Trial]) -> Iterator[Row]:
    """Yield the share of a person's characters, and of the model's, that each method shows."""
    persons, models = np.transpose([trial.characters for trial in trials])
    for name in trials[0].shown:
        persons_shown, models_shown = np.transpose([trial.shown[name] for trial in trials])
        yield (
            {"method": name, "texts": len(trials)}
            | _ratio("persons", persons_shown, persons)
            | _ratio("models", models_shown, models)
        )


def extent_rows(trials: Sequence[Trial]) -> Iterator[Row]:
    """Yield how well the default result bounds the mark from above, in the texts that it finds."""
    found = [trial for trial in trials if trial.extent is not None]
    if not found:
        return
    highs = np.array([trial.extent.high for trial in found if trial.extent])
    persons, models = np.transpose([trial.characters for trial in found])
    persons_out, models_out = np.transpose([trial.ruled_out for trial in found if trial.ruled_out])
    whole = Rate.of(highs >= _NEARLY_ALL)
    yield (
        {"method": PASSAGES, "texts": len(found)}
        | dict(zip(interval_columns("whole"), (whole.rate, whole.low, whole.high), strict=True))
        | _median("error", np.abs(highs - models / (persons + models)))
        | _ratio("persons_ruled_out", persons_out, persons)
        | _ratio("models_ruled_out", models_out, models)
    )


def fraction_rows(trials: Sequence[Trial], default: str) -> Iterator[Row]:
    """Yield each estimator's errors. The one named `default` also has its interval's coverage."""
    shares = np.array([trial.share for trial in trials])
    lows, highs = np.transpose([trial.share_interval for trial in trials])
    coverage = Rate.of((lows <= shares) & (shares <= highs))
    for name in trials[0].estimates:
        estimates = np.array([trial.estimates[name] for trial in trials])
        row: Row = {"estimator": name, "texts": len(trials), "true_share": float(shares.mean())}
        row |= _ratio("mean_error", np.abs(estimates - shares), np.ones(len(trials)))
        row["relative_rmse"] = relative_rmse(estimates, shares)
        values = coverage.rate, coverage.low, coverage.high
        for column, value in zip(interval_columns("coverage"), values, strict=True):
            row[column] = value if name == default else math.nan
        yield row


def interval_columns(name: str) -> tuple[str, str, str]:
    """Return the columns that hold a figure, and the two ends of its interval."""
    if name == "flagged":
        return name, "low", "high"
    return name, f"{name}_low", f"{name}_high"


def _ratio(name: str, parts: ArrayLike, wholes: ArrayLike, if_empty: float = math.nan) -> Row:
    """Return sum(parts) / sum(wholes) and its interval, from one part and one whole a text."""
    counts = np.column_stack([parts, wholes]).astype(np.float64)
    part, whole = counts.sum(axis=0).tolist()
    if not whole:
        return dict.fromkeys(interval_columns(name), if_empty)
    if not part:  # Every resample would give 0 too. At most this share of texts has any at all.
        most = Rate.of([False] * np.count_nonzero(counts[:, 1])).high
        return dict(zip(interval_columns(name), (0.0, 0.0, most), strict=True))
    resampled = _resamples(len(counts)) @ counts
    resampled = resampled[resampled[:, 1] > 0]
    low, high = np.quantile(resampled[:, 0] / resampled[:, 1], [0.025, 0.975]).tolist()
    return dict(zip(interval_columns(name), (part / whole, low, high), strict=True))


def _median(name: str, values: Floats) -> Row:
    """Return the median of one value a text, and its interval."""
    resampled = [np.median(values.repeat(row.astype(np.int64))) for row in _resamples(len(values))]
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return dict(zip(interval_columns(name), (float(np.median(values)), low, high), strict=True))


@lru_cache(maxsize=1)
def _resamples(n: int) -> Floats:
    """Return how often each of n texts is drawn, in a row for each resample. The seed is fixed."""
    draws = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), size=_RESAMPLES)
    return draws.astype(np.float64)
