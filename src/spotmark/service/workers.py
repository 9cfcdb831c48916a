"""The processes that check, and the keyring that they hold.

Checking in processes leaves the event loop free whatever a document does, and keeps the queue,
the rate limits and the metrics in one place however many workers there are.
"""

import asyncio
import multiprocessing
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from spotmark.profile_file import files_named_by
from spotmark.service import checking
from spotmark.service.refusals import busy, log
from spotmark.service.watching import Watched
from spotmark.verifier import Verifier

_SECONDS_BETWEEN_LOOKS = 0.5
_SPAWNING = multiprocessing.get_context("spawn")

_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True, eq=False)
class _Keyring:
    """Kept whole, so that a worker can be replaced while the files are broken."""

    names: list[str]
    pickled: bytes = field(repr=False)


class Workers:
    def __init__(self, config: Path, options: dict[str, Any], count: int, queue: int) -> None:
        self._config, self._options, self._count = config, options, count
        self.places, self.taken = count + queue, 0
        self.keyring = Watched("keyring", lambda: files_named_by(config), self._load)
        self.serving = self.keyring.value
        self._pool: ProcessPoolExecutor | None = None
        self._ready = asyncio.Event()

    def _load(self) -> _Keyring:
        verifier = Verifier.from_file(self._config, **self._options)
        for profile in verifier.profiles:
            if profile.tokenizer is not None:
                profile._loaded_tokenizer  # noqa: B018 - A wrong one must fail here.
        return _Keyring([profile.name for profile in verifier.profiles], pickle.dumps(verifier))

    @property
    def ready(self) -> bool:
        return self._ready.is_set()

    @contextmanager
    def place(self) -> Iterator[None]:
        """Held from before a body is read until its answer, so it bounds memory too."""
        if self.taken >= self.places:
            raise busy("The service is busy. Try again in a moment.")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

    async def run(self, job: Callable[..., _Outcome], *arguments: Any) -> _Outcome:
        await self._ready.wait()
        pool = self._pool
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(pool, checking.guarded, job, *arguments)
        except BrokenProcessPool:
            if pool is self._pool:
                self._ready.clear()
            raise busy("A worker was lost, and is being replaced. Try again.") from None

    async def keep_up(self) -> None:
        """Until cancelled. New workers take over once they are warm, and old ones finish first."""
        try:
            while True:
                keyring = await asyncio.to_thread(self.keyring.current)
                if self._pool is not None and self._is_broken(self._pool):
                    self._ready.clear()
                if keyring is not self.serving or not self.ready:
                    await self._replace(keyring)
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            for process in multiprocessing.active_children():  # No one waits for them any more.
                process.kill()
            if self._pool is not None:
                self._pool.shutdown(cancel_futures=True)
                self._pool = None

    def _is_broken(self, pool: ProcessPoolExecutor) -> bool:
        try:
            if not self.taken:  # Otherwise a request will find out.
                pool.submit(int)
        except BrokenProcessPool:
            return True
        return False

    async def _replace(self, keyring: _Keyring) -> None:
        # Not as an argument: passing that much would block for ever if the worker died first.
        delivery = _SPAWNING.Queue()
        delivery.cancel_join_thread()
        new = ProcessPoolExecutor(self._count, _SPAWNING, checking.start_worker, (delivery,))
        retiring: ProcessPoolExecutor | None = new
        try:
            with _interrupts_held():  # Each task that finds no idle worker starts one.
                started = [new.submit(int) for _ in range(self._count)]
            for _ in started:
                delivery.put(keyring.pickled)
            await asyncio.gather(*map(asyncio.wrap_future, started))
            retiring, self._pool, self.serving = self._pool, new, keyring
            self._ready.set()
            log.info("Ready, with the profiles: %s.", ", ".join(keyring.names))
        except (BrokenProcessPool, OSError) as error:
            log.error("Workers could not be started (%s). Trying again.", type(error).__name__)
        finally:
            if retiring is not None:
                retiring.shutdown(wait=False)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process started meanwhile inherits this, so Ctrl-C cannot break off its imports."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
