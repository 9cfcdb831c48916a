"""Document tests, and the names that select them."""

from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.detection.edit_test import CombinedTest, EditTest
from spotmark.stats.detection.sum_test import SCORES, SumTest
from spotmark.stats.detection.trgof import TrGoF

TESTS: dict[str, DocumentTest] = {
    "auto": CombinedTest(),
    "combined": CombinedTest(),
    "edit": EditTest(),
    "sum": SumTest(),
    **{score: SumTest(score) for score in SCORES},
    "trgof": TrGoF(),
}
