"""Statistics on pivots. Nothing here knows of keys, text or engines. See docs/research.md."""

from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.sum_test import SumTest
from spotmark.stats.detection.trgof import TrGoF
from spotmark.stats.estimators import FractionEstimator
from spotmark.stats.functions import aol, edit_marks, spot, sum_test, surviving_fraction, trgof_test
from spotmark.stats.laws import GumbelLaw, InverseLaw
from spotmark.stats.localization.aol import Aol
from spotmark.stats.localization.base import Marks
from spotmark.stats.localization.spot import Spot
from spotmark.stats.planning import phase_region, tokens_needed
from spotmark.stats.rates import efficiency
from spotmark.stats.worst_case import least_favourable

__all__ = [
    "Aol",
    "Evidence",
    "FractionEstimator",
    "GumbelLaw",
    "InverseLaw",
    "Marks",
    "Spot",
    "SumTest",
    "TrGoF",
    "aol",
    "edit_marks",
    "efficiency",
    "least_favourable",
    "phase_region",
    "spot",
    "sum_test",
    "surviving_fraction",
    "tokens_needed",
    "trgof_test",
]
