"""Array types, and the decorator that every compiled kernel uses."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Classes: TypeAlias = NDArray[np.uint8]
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


def summing_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be taken in any order, so that they can be vectorized."""
    compile = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
    return cast(_Function, compile(function))


def inlined(function: _Function) -> _Function:
    """A step of a kernel, expanded in place so that the loop around it can be vectorized."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))


def loop_body(function: _Function) -> _Function:
    """The whole body of a short loop. Written in place, its first turn would be split off, and a
    loop of 64 would end in seven slow turns that fill no vector."""
    return cast(_Function, numba.njit(forceinline=True, error_model="numpy")(function))


def runs_of(mask: Mask) -> Indices:
    """The half-open ranges over which `mask` is true, one a row.

    >>> runs_of(np.array([True, False, True, True])).tolist()
    [[0, 1], [2, 4]]
    """
    padded = np.zeros(len(mask) + 2, dtype=np.bool_)
    padded[1:-1] = mask
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
