"""Estimators of the share of marked positions. `ESTIMATORS` has them by their option names."""

from spotmark.stats.fraction.estimators import PUBLISHED_ESTIMATORS
from spotmark.stats.fraction.interval import EditEstimator, Estimator

ESTIMATORS: dict[str, Estimator] = {
    "auto": EditEstimator(),
    "edit": EditEstimator(),
    **PUBLISHED_ESTIMATORS,
}
