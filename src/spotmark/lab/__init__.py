"""Edits of token ids whose true marks are known, and metrics for methods that look for them.

The command `spotmark lab` runs the experiments that use them. docs/lab.md describes both.
"""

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
