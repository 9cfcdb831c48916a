"""The decorators of kernels, which are loops that Numba compiles, and the cache that keeps them.

A user's first run waits for the compiler. Numba compiles each NumPy function that a kernel calls,
once for each type, so the kernels of a plain check leave most allocation to their callers.
"""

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
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

from spotmark._base.process import announce_compiling, import_numba_without_blas
from spotmark._base.writing import write_file
from spotmark.errors import SpotmarkWarning

import_numba_without_blas()

_Function = TypeVar("_Function", bound=Callable[..., Any])
_COMPILER_SETTINGS = "OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT"
_compile = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile a function on first use, keep the result on disk, and let it release the GIL."""
    compiled: Any = _compile(nogil=True, **options)(function)
    compiled._cache = _Cache(compiled)  # noqa: SLF001 - Numba has no public way to set one.
    return cast(_Function, compiled)


def filling_kernel(function: _Function) -> _Function:
    """Compile a kernel that neither makes nor returns an array. It compiles and starts faster."""
    return kernel(function, _nrt=False)


def summing_kernel(function: _Function) -> _Function:
    """Compile a kernel whose sums may be taken in any order, so that they can be vectorized."""
    return kernel(function, fastmath={"reassoc"})


def inlined(function: _Function) -> _Function:
    """Compile a step of a kernel, to be expanded in place so that its loop can be vectorized.

    It cannot allocate arrays, and only a kernel can call it.
    """
    compile_step = _compile(forceinline=True, no_cpython_wrapper=True, _nrt=False)
    return cast(_Function, compile_step(function))


def summing_step(function: _Function) -> _Function:
    """Compile a step that only a kernel can call, and whose sums may be taken in any order."""
    compile_step = _compile(fastmath={"reassoc"}, no_cpython_wrapper=True, _nrt=False)
    return cast(_Function, compile_step(function))


def cache_folders() -> list[Path]:
    """List the folders that may hold kernels. All are read, and the first writable one written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "spotmark")]
    folders = Path(__file__).with_name("__pycache__"), Path(user_cache_dir("spotmark"))
    return [folder for folder in folders if folder.is_absolute()]  # With no home, ~ stays.


class _Cache(caching.NullCache):
    """One kernel's machine code on disk, in files that open with their SHA-256.

    Numba's own cache cannot be read where it cannot be written, and runs a damaged file.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kernel for these argument types, or None to have Numba compile it."""
        context.refresh()
        name = self._name(signature, context.codegen())
        for folder in cache_folders():
            with suppress(OSError):
                content = (folder / name).read_bytes()
                if hashlib.sha256(content[32:]).digest() == content[:32]:
                    parts = pickle.loads(content[32:])
                    return compiler.CompileResult._rebuild(context, *parts)  # noqa: SLF001
        announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write a newly compiled kernel to disk, or warn that no folder can keep it."""
        content = serialize.dumps(compiled._reduce())  # noqa: SLF001
        if folder := writable_cache_folder():
            with suppress(OSError):
                path = folder / self._name(signature, compiled.codegen)
                write_file(path, hashlib.sha256(content).digest() + content)
                return
        _warn_once()

    def _name(self, signature: Any, codegen: Any) -> str:
        """Name the file after everything that decides the machine code."""
        tools = numba.__version__, llvmlite.__version__, np.__version__, sys.version_info[:2]
        settings = [getattr(numba.config, name, None) for name in _COMPILER_SETTINGS]
        identity = fingerprint(self._dispatcher), signature, codegen.magic_tuple(), tools, settings
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        return f"{self._dispatcher.__name__}-{digest[:24]}.kernel"


@cache
def fingerprint(dispatcher: Any) -> str:
    """Hash a kernel's code and options, and every constant and kernel that it uses.

    Numba copies those into the machine code, whichever file they come from.
    """
    function = dispatcher.py_func
    constants = [None if each is function.__doc__ else each for each in function.__code__.co_consts]
    code = _describe_code(function.__code__.replace(co_consts=tuple(constants)))  # No docstring.
    names = sorted(_names_in(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    values = [_describe_value(value, names) for value in used if value is not dispatcher]
    options = sorted((name, repr(value)) for name, value in dispatcher.targetoptions.items())
    place = function.__module__, function.__qualname__
    identity = place, code, function.__defaults__, values, options
    return hashlib.sha256(repr(identity).encode()).hexdigest()


def _describe_code(code: CodeType) -> tuple[Any, ...]:
    """Describe some code, and the code nested within it, without its line numbers."""
    constants = [
        _describe_code(each) if isinstance(each, CodeType) else each for each in code.co_consts
    ]
    return code.co_code, constants, code.co_names, code.co_argcount


def _names_in(code: CodeType) -> set[str]:
    """Collect the global and attribute names in some code, and in the code nested within it."""
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(_names_in, nested))


def _describe_value(value: Any, names: list[str]) -> Any:
    """Describe a global by what is compiled in. Of a module, that is the attributes in `names`."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        return fingerprint(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return [_describe_value(each, names) for each in value]
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in ("math", "numba", "numpy"):
            return value.__name__
        members = (vars(value)[name] for name in names if name in vars(value))
        return [_describe_value(each, names) for each in members if each is not value]
    if isinstance(value, numba.core.extending._Intrinsic):  # noqa: SLF001
        # It writes machine code by calling other functions of its file, so all of that counts.
        return hashlib.sha256(Path(inspect.getfile(inspect.unwrap(value))).read_bytes()).hexdigest()
    if callable(value):
        return getattr(value, "__qualname__", repr(value))
    return repr(value)


def writable_cache_folder() -> Path | None:
    """Return the first cache folder that can be written, making it if need be."""
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=folder):
                return folder
    return None


@cache
def _warn_once() -> None:
    """Warn that compiled kernels cannot be kept."""
    warnings.warn(
        "No folder can keep the compiled kernels, so each run compiles them again. Set "
        "NUMBA_CACHE_DIR to a writable one, or run `spotmark compile` when installing.",
        SpotmarkWarning,
        stacklevel=1,
    )
