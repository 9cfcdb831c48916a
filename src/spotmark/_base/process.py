"""Setting up a process that is ours. A program that imports spotmark is left as it is."""

import gc
import sys
from importlib import import_module

_is_ours = False


def prepare_for_a_short_run() -> None:
    """Numba's import makes some 200,000 objects that live to the end. Searching them for cycles,
    as they arrive and again at exit, is a good part of a short run."""
    global _is_ours
    _is_ours = True
    gc.set_threshold(500_000)


def collect_garbage_promptly() -> None:
    """For a long run, in which errors that wait to be collected would hold text."""
    gc.freeze()
    gc.set_threshold(2000, 5, 5)


def spare_numba_from_blas() -> None:
    """Where SciPy is installed, Numba spends a tenth of a second on it. No kernel needs it."""
    if _is_ours and "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]
