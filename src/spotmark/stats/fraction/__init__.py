"""Estimators of the surviving fraction, and the names that select them."""

from spotmark.stats.fraction.estimators import PUBLISHED_ESTIMATORS
from spotmark.stats.fraction.interval import EditEstimator, Estimator

ESTIMATORS: dict[str, Estimator] = {
    "auto": EditEstimator(),
    "edit": EditEstimator(),
    **PUBLISHED_ESTIMATORS,
}
