"""Settings for the `spotmark` command's process. A program that imports spotmark is left alone."""

import gc
import sys
from functools import cache
from importlib import import_module

_is_command = False


def prepare_for_a_short_run() -> None:
    """Note that this process is the command's, and make garbage collection rare.

    Numba's import makes some 200,000 objects that live to the end. Searching them for cycles, as
    they arrive and again at exit, is a good part of a short run.
    """
    global _is_command
    _is_command = True
    gc.set_threshold(500_000)


def collect_garbage_promptly() -> None:
    """Collect garbage often again. In a long run, errors that wait for it would hold text."""
    gc.freeze()
    gc.set_threshold(2000, 5, 5)


@cache
def announce_compiling() -> None:
    """Tell the command's user, once, that the wait is for the compiler."""
    if _is_command:
        print("Compiling numerical kernels, which later runs will reuse.", file=sys.stderr)


def import_numba_without_blas() -> None:
    """Keep Numba from importing SciPy's linear algebra, which takes 0.1 s. No kernel needs it."""
    if _is_command and "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]
