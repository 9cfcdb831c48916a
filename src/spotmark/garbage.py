"""Garbage collection in a process that runs for long."""

import gc


def collect_garbage_promptly() -> None:
    """The command puts that off, which suits a short run. In a long one, errors would hold text."""
    gc.freeze()
    gc.set_threshold(2000, 5, 5)
