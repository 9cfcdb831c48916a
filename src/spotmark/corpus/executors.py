"""The executors that run a scan's tasks: processes on this machine, or a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType

from spotmark._base.process import collect_garbage_promptly
from spotmark.errors import ConfigError, SpotmarkError, SpotmarkWarning, first_line, needs_extra

_SECONDS_TO_CONNECT = 10
_MOST_WINDOWS_WORKERS = 61  # ProcessPoolExecutor refuses more there.
_STARTING = threading.Lock()


class WorkerLostError(SpotmarkError):
    """A worker was killed, or the cluster went away."""


class _FreshProcess(SpawnProcess):
    """A new interpreter that does not import the user's script, which would start its own scan."""

    def start(self) -> None:
        """Start the process, with the main module hidden from `multiprocessing` meanwhile."""
        with _STARTING:
            main = sys.modules["__main__"]
            stand_in = ModuleType("__main__")
            # Other threads still find the script's names. Only its origin is left out.
            vars(stand_in).update(vars(main), __spec__=None, __file__=None)
            sys.modules["__main__"] = stand_in
            try:
                super().start()
            finally:
                sys.modules["__main__"] = main


class _FreshContext(SpawnContext):
    """The way to start a pool's workers where they cannot be forks."""

    Process = _FreshProcess


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def processes(workers: int, may_fork: bool) -> Iterator[tuple[Executor, int]]:
    """Start a pool of processes, and yield it with its size. An error kills them at once.

    With `may_fork`, on Linux, they are forks, which start with the tokenizer and kernels loaded.
    """
    if sys.platform == "win32":
        workers = min(workers, _MOST_WINDOWS_WORKERS)
    if multiprocessing.current_process().daemon:
        raise ConfigError(
            "A scan starts processes, which a daemonic one, such as a pool's worker, may not do. "
            "Scan from the main process, or give a --scheduler."
        )
    forks = may_fork and sys.platform == "linux"
    context = multiprocessing.get_context("fork") if forks else _FreshContext()
    others = multiprocessing.active_children()
    with ProcessPoolExecutor(workers, context, _become_worker) as pool:
        try:
            yield pool, workers
        except BaseException as error:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in set(multiprocessing.active_children()) - set(others):
                process.kill()
                process.join()
            if isinstance(error, BrokenProcessPool):
                raise WorkerLostError(
                    "A worker was killed, perhaps for lack of memory. Run the same command to go "
                    "on, with fewer --workers."
                ) from None
            raise


def _become_worker() -> None:
    """Set a new process up to use one core, leave Ctrl-C to its parent, and not outlive it."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    collect_garbage_promptly()


def _exit_with_parent() -> None:
    """Wait for the parent process to end, and then end this one."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


@contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Connect to a Dask scheduler, and yield its executor with its number of threads."""
    with needs_extra("cluster"):
        from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot reach the Dask scheduler: {first_line(error)}.") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            warnings.warn("The cluster has no workers yet. Waiting.", SpotmarkWarning, stacklevel=2)
        try:
            yield client.get_executor(pure=False), threads or 1
        except CancelledError:
            raise WorkerLostError(
                "The scheduler went away. Start it, and run the same command to go on."
            ) from None
        except KilledWorker:
            raise WorkerLostError(
                "Several workers died on one task, perhaps for lack of memory. Run the same "
                "command to go on."
            ) from None
