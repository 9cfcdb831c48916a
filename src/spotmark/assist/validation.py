"""Refusing a model's numbers when they cannot be log-probabilities.

Such numbers would cause no error later, but would hide the mark.
"""

import math

import numpy as np

from spotmark.assist.view import View

_ROUNDING = 0.05  # What half precision may add to a probability, or to a sum of them.
# The likeliest token has at least one over the vocabulary's size, and none has two million tokens.
_LEAST_LOG_OF_LIKELIEST = -math.log(2_000_000)


def has_nan(view: View) -> bool:
    """Return whether any value is not a number, as when a model overflows."""
    return bool(np.isnan(view.log_probabilities).any())


def sign_of_logits(view: View) -> str | None:
    """Say what shows that the values are not normalized, or return None if nothing does.

    A model's logits may be of any sign and size, so each way of failing is tested.
    """
    logs = view.log_probabilities
    if (logs > _ROUNDING).any():
        return "some are positive"
    is_own_token_again = view.ids[:, 1:] == view.ids[:, :1]
    others = np.where(is_own_token_again, 0, np.exp(logs[:, 1:]))
    if (np.exp(logs[:, 0]) + others.sum(axis=1) > 1 + _ROUNDING).any():
        return "their probabilities sum to more than 1"
    if (logs.max(axis=1) < _LEAST_LOG_OF_LIKELIEST).any():
        return "even the likeliest token has almost no probability"
    return None
