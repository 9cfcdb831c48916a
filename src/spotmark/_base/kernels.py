"""The decorators of compiled kernels, and the cache that keeps them between runs."""

import hashlib
import inspect
import os
import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast
from uuid import uuid4

import numba
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

from spotmark._base.process import spare_numba_from_blas
from spotmark.errors import SpotmarkWarning

spare_numba_from_blas()

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compile = partial(numba.njit, error_model="numpy")


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile on first use, cache on disk and release the GIL.

    The cache notices changes to a kernel's own file only, so a kernel calls none from another.
    """
    compiled: Any = _compile(nogil=True, **options)(function)
    compiled._cache = _Cache(function)  # noqa: SLF001 - Numba has no public way to set one.
    return cast(_Function, compiled)


def summing_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be taken in any order, so that they can be vectorized."""
    return kernel(function, fastmath={"reassoc"})


def inlined(function: _Function) -> _Function:
    """A step of a kernel, expanded in place so that the loop around it can be vectorized."""
    return cast(_Function, _compile(inline="always")(function))


def loop_body(function: _Function) -> _Function:
    """The whole body of a short loop. Written in place, its first turn would be split off, and a
    loop of 64 would end in seven slow turns that fill no vector."""
    return cast(_Function, _compile(forceinline=True)(function))


def cache_folders() -> list[Path]:
    """All are read, and the first that can be is written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "spotmark")]
    folders = Path(__file__).with_name("__pycache__"), Path(user_cache_dir("spotmark"))
    return [folder for folder in folders if folder.is_absolute()]  # With no home, ~ stays.


class _Cache(caching.NullCache):
    """Numba's own cannot be read where it cannot be written, and runs a damaged file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._name(signature, context.codegen())
        for folder in cache_folders():
            with suppress(OSError):
                content = (folder / name).read_bytes()
                if hashlib.sha256(content[32:]).digest() == content[:32]:
                    parts = pickle.loads(content[32:])
                    return compiler.CompileResult._rebuild(context, *parts)  # noqa: SLF001
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        content = serialize.dumps(compiled._reduce())  # noqa: SLF001
        if folder := writable_cache_folder():
            with suppress(OSError):
                (draft := folder / uuid4().hex).write_bytes(
                    hashlib.sha256(content).digest() + content
                )
                draft.replace(folder / self._name(signature, compiled.codegen))
                return
        _warn_once()

    def _name(self, signature: Any, codegen: Any) -> str:
        source = Path(inspect.getfile(self._function)).read_bytes()
        target = signature, codegen.magic_tuple(), numba.__version__, sys.version_info[:2]
        digest = hashlib.sha256(source + repr(target).encode()).hexdigest()
        return f"{self._function.__name__}-{digest[:24]}.kernel"


def writable_cache_folder() -> Path | None:
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=folder):
                return folder
    return None


@cache
def _warn_once() -> None:
    warnings.warn(
        "No folder can keep the compiled kernels, so each run compiles them again. Set "
        "NUMBA_CACHE_DIR to a writable one, or run `spotmark compile` when installing.",
        SpotmarkWarning,
        stacklevel=1,
    )
