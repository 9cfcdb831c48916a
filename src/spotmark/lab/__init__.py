"""An evaluation of tests, localizers and estimators on edited text, and the parts it is made of.

The command `spotmark lab` runs it, and the simulations. docs/lab.md describes both.
"""

from spotmark.lab.edits import delete, insert, paste, replace_largest, substitute, true_marks
from spotmark.lab.evaluation import Evaluation, evaluate
from spotmark.lab.metrics import TokenMetrics, best_at_fpr, relative_rmse, token_metrics
from spotmark.lab.text_edits import Mixture
from spotmark.lab.texts import MarkedText, read_texts, write_texts
from spotmark.lab.translation import RoundTrip

__all__ = [
    "Evaluation",
    "MarkedText",
    "Mixture",
    "RoundTrip",
    "TokenMetrics",
    "best_at_fpr",
    "delete",
    "evaluate",
    "insert",
    "paste",
    "read_texts",
    "relative_rmse",
    "replace_largest",
    "substitute",
    "token_metrics",
    "true_marks",
    "write_texts",
]
