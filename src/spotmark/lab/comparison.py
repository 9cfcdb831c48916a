"""Every method on the same texts, against the truth. Only scored positions are counted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats, Mask
from spotmark.lab.metrics import best_at_fpr, relative_rmse, token_metrics
from spotmark.lab.study import Table
from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.fraction.estimators import PUBLISHED_ESTIMATORS
from spotmark.stats.fraction.interval import EditEstimator, Estimator
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.spot import Spot
from spotmark.stats.pivots import Pivots
from spotmark.stats.proportions import Rate

TARGET_FDR = 0.05
_LOCALIZERS = {"edit-model": LOCALIZERS["edit"]} | {
    name: LOCALIZERS[name] for name in ("aol", "wiser", "winmax")
}


@dataclass
class Case:
    """One edited text: its pivots, and the tokens at which the mark truly survives."""

    pivots: Pivots
    truth: Mask

    @cached_property
    def share(self) -> float:
        return float(self.truth[self.pivots.scored].sum() / max(self.pivots.scored.sum(), 1))

    @cached_property
    def estimates(self) -> dict[str, float]:
        estimators: dict[str, Estimator] = {"edit-model": EditEstimator(), **PUBLISHED_ESTIMATORS}
        return {name: each.estimate(self.pivots) for name, each in estimators.items()}

    def rankings(self) -> dict[str, tuple[Floats, Mask]]:
        """Each localizer's order of marking as its setting is relaxed, and its untuned marks."""
        surprisals, scored = self.pivots.scored_surprisals(), self.pivots.scored
        found = {
            name: each.localize(self.pivots, fdr=TARGET_FDR, fraction=0)
            for name, each in _LOCALIZERS.items()
        }
        rankings = {name: (each.score[scored], each.marked[scored]) for name, each in found.items()}
        for name, share in ("spot", self.estimates["optimal"]), ("spot-oracle", self.share):
            targets = Spot().smallest_targets(surprisals, share)
            rankings[name] = -targets, targets <= TARGET_FDR
        return rankings


def rejection_rates(
    tests: Sequence[DocumentTest], texts: Sequence[Pivots], levels: Sequence[float]
) -> Table:
    table = []
    for test in tests:
        log_p = np.array([test.evidence(pivots).log_p for pivots in texts])
        for level in levels:
            rate = Rate.of(log_p <= math.log(level))
            table.append(
                {"test": test.name, "level": level, "flagged": rate.rate, "trials": rate.texts}
                | {"low": rate.low, "high": rate.high}
            )
    return table


def compare_localizers(cases: Sequence[Case], levels: Sequence[float]) -> Table:
    """TPR and IoU with each method tuned to a token FPR, and its errors with no tuning."""
    truth = np.concatenate([case.truth[case.pivots.scored] for case in cases])
    rankings, table = [case.rankings() for case in cases], []
    for name in rankings[0]:
        scores, marked = (np.concatenate([each[name][i] for each in rankings]) for i in (0, 1))
        untuned = token_metrics(marked, truth)
        for level in levels:
            tuned = best_at_fpr(scores, truth, level)
            table.append(
                {"localizer": name, "level": level, "tpr": tuned.tpr, "iou": tuned.iou}
                | {"fpr": tuned.fpr, "untuned_mfdr": untuned.mfdr, "untuned_missed": untuned.missed}
            )
    return table


def compare_estimators(cases: Sequence[Case]) -> Table:
    shares, table = np.array([case.share for case in cases]), []
    for name in cases[0].estimates:
        estimates = np.array([case.estimates[name] for case in cases])
        table.append(
            {
                "estimator": name,
                "true_share": float(shares.mean()),
                "mean_error": float(np.abs(estimates - shares).mean()),
                "relative_rmse": relative_rmse(estimates, shares),
            }
        )
    return table
