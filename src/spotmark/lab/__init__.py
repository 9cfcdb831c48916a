"""Edits with true labels, and metrics. The experiments that use them are `spotmark lab`."""

from spotmark.lab.edits import delete, insert, paste, replace_largest, substitute, true_marks
from spotmark.lab.metrics import TokenMetrics, best_at_fpr, relative_rmse, token_metrics
from spotmark.lab.translation import RoundTrip

__all__ = [
    "RoundTrip",
    "TokenMetrics",
    "best_at_fpr",
    "delete",
    "insert",
    "paste",
    "relative_rmse",
    "replace_largest",
    "substitute",
    "token_metrics",
    "true_marks",
]
