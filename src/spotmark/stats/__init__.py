"""Tests, localizers and estimators that work on the pivots of one text.

A *pivot* is the number that a key gives the token at one position. Its *law* says how it is
distributed without the watermark (the *null*) and with it. A position's *null p-value* is the
null chance of a pivot as extreme as its own, and its *surprisal* is minus the log of that.

Each method is a function on an array of pivots, such as `sum_test`. The published ones are also
objects that a `Verifier` accepts, such as `SumTest`. Nothing here knows of keys, text or engines.
docs/research.md shows how to use the methods, and docs/methods.md derives the default ones.
"""

from spotmark.stats.detection.base import DocumentTest, Evidence
from spotmark.stats.detection.sums import SumTest, least_favourable
from spotmark.stats.detection.trgof import TrGoF
from spotmark.stats.fraction.estimators import FractionEstimator
from spotmark.stats.fraction.interval import Estimator
from spotmark.stats.functions import (
    aol,
    combined_test,
    edit_marks,
    find_passages,
    spot,
    sum_test,
    surviving_fraction,
    trgof_test,
    winmax,
    wiser,
)
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw
from spotmark.stats.laws.count import CountLaw
from spotmark.stats.localization.aol import Aol
from spotmark.stats.localization.base import Localizer, Marks
from spotmark.stats.localization.passages import Stretch
from spotmark.stats.localization.spot import Spot, SpotMarks
from spotmark.stats.localization.windows import WinMax, Wiser
from spotmark.stats.pivots import Pivots
from spotmark.stats.simulation import marked_cdf, marked_density, simulate_pivots
from spotmark.stats.theory import efficiency, phase_region, tokens_needed

__all__ = [
    "Aol",
    "CountLaw",
    "DocumentTest",
    "Estimator",
    "Evidence",
    "FractionEstimator",
    "GumbelLaw",
    "InverseLaw",
    "Law",
    "Localizer",
    "Marks",
    "Pivots",
    "Spot",
    "SpotMarks",
    "Stretch",
    "SumTest",
    "TrGoF",
    "WinMax",
    "Wiser",
    "aol",
    "combined_test",
    "edit_marks",
    "efficiency",
    "find_passages",
    "least_favourable",
    "marked_cdf",
    "marked_density",
    "phase_region",
    "simulate_pivots",
    "spot",
    "sum_test",
    "surviving_fraction",
    "tokens_needed",
    "trgof_test",
    "winmax",
    "wiser",
]
