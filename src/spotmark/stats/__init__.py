"""Statistics on pivots. Nothing here knows of keys, text or engines."""

from spotmark.stats.detection.sum_test import SumTest
from spotmark.stats.localization.spot import Spot

__all__ = ["Spot", "SumTest"]
