"""Document tests, and the names that select them."""

from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.detection.sum_test import SumTest

TESTS: dict[str, DocumentTest] = {"auto": SumTest(), "sum": SumTest()}
