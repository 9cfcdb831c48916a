"""Tests of whether a text is marked. `TESTS` has them by the names that options use."""

from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.detection.combined import CombinedTest, EditTest
from spotmark.stats.detection.ratio import RatioTest
from spotmark.stats.detection.sums import SUM_TESTS
from spotmark.stats.detection.trgof import TrGoF

TESTS: dict[str, DocumentTest] = {
    "auto": CombinedTest(),
    "combined": CombinedTest(),
    "edit": EditTest(),
    "ratio": RatioTest(),
    **SUM_TESTS,
    "trgof": TrGoF(),
}
