"""Worker processes, for a scan and for the service."""

import gc
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import wait


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def become_worker() -> None:
    """One that uses one core, leaves Ctrl-C to its parent, and does not outlive it."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    collect_garbage_promptly()


def collect_garbage_promptly() -> None:
    """The command puts that off, which suits a short run. In a long one, errors would hold text."""
    gc.freeze()
    gc.set_threshold(2000, 5, 5)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)
