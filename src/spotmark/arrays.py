"""Array types, and the decorator that every compiled kernel uses."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
TokenIds: TypeAlias = NDArray[np.uint32]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk and release the GIL.

    Numba's cache notices changes to a kernel's own file only, so a kernel calls no kernel
    from another file.
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """A step of a kernel, expanded in place so that the loop around it can be vectorized."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))


def runs_of(mask: Mask) -> Indices:
    """The half-open ranges over which `mask` is true, one a row.

    >>> runs_of(np.array([True, False, True, True])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
