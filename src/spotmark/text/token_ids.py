"""This module validates the token ids that a caller passes, and converts them to an array."""

from array import array
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.errors import InputError
from spotmark.text.limits import MAX_TOKEN_IDS


def as_token_ids(ids: Any, name: str = "token_ids") -> TokenIds:
    """Convert a flat list, array or tensor of whole numbers in [0, 2**32) to an array of ids.

    Anything else raises `InputError`, which calls the value `name`.
    """
    if type(ids) is not list and not _is_flat_sequence(ids):
        raise InputError(f"{name} must be a flat list of token ids, not {_describe(ids)}.")
    if len(ids) > MAX_TOKEN_IDS:
        raise InputError(f"{name} is over the limit of {MAX_TOKEN_IDS:,} ids. Split it.")
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            converted = ids.astype(np.uint32)
        if (exact := converted == ids).all():
            return converted
        position = int(exact.argmin())
    else:
        values = ids.tolist() if hasattr(ids, "tolist") else ids
        try:
            return np.frombuffer(array("I", values), dtype=np.uint32)
        except (TypeError, OverflowError):
            position = next(i for i, value in enumerate(values) if not _is_token_id(value))
    raise InputError(
        f"{name} has no token id at position {position}: ids are integers from 0 to 2^32 - 1."
    )


def _is_flat_sequence(ids: Any) -> bool:
    """Return whether a value is an ordered collection of one dimension, other than a string."""
    if isinstance(ids, str | bytes | bytearray | Mapping | Set):
        return False
    return hasattr(ids, "__len__") and getattr(ids, "ndim", 1) == 1


def _describe(ids: Any) -> str:
    """Describe a value for an error by its shape or its type, never by its content."""
    if hasattr(ids, "ndim"):
        return f"an array of shape {tuple(ids.shape)}"
    return f"a value of type {type(ids).__name__}"


def _is_token_id(value: Any) -> bool:
    """Return whether a value is an integer in [0, 2**32)."""
    try:
        return bool(0 <= value.__index__() < 2**32)
    except (AttributeError, TypeError):
        return False
