"""The entry point of the `spotmark` command."""

import gc
import importlib
import sys


def main() -> None:
    # Numba's import makes some 200,000 objects that live to the end. Searching them for cycles,
    # as they arrive and again at exit, is a good part of a short run.
    gc.set_threshold(500_000)
    _import_numba_without_blas()
    from spotmark.cli.main import run

    try:
        run()
    finally:
        gc.freeze()


def _import_numba_without_blas() -> None:
    """Where SciPy is installed, Numba spends a tenth of a second on it. No kernel needs it."""
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]


if __name__ == "__main__":
    main()
