"""The workers, the keyring that they hold, and the queue before them.

Checking in processes leaves the event loop free whatever a document does, and keeps the queue,
the rate limits and the metrics in one place however many workers there are.
"""

import asyncio
import pickle
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from spotmark.pipeline.engine import Engine
from spotmark.profiles.file import files_named_by, load_profiles
from spotmark.profiles.keyring import Keyring
from spotmark.service.jobs import use_engine
from spotmark.service.refusals import Refusal, busy, log
from spotmark.service.watching import Watched
from spotmark.service.worker import Worker
from spotmark.text.limits import MAX_READING_SECONDS

SECONDS_A_REQUEST = MAX_READING_SECONDS + 30
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_REPLACE = 3  # Roughly, for a worker. A shorter job is cheaper to finish than to stop.
_BYTES_TOGETHER = 64_000

_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True, eq=False)
class _Briefing:
    """What workers are given. Kept whole, so that one can be replaced while files are broken."""

    names: list[str]
    pickled: bytes = field(repr=False)  # A worker's first job.


class _Errand(NamedTuple):
    message: bytes
    size: int
    outcome: asyncio.Future[Any]


class Pool:
    def __init__(self, config: Path, options: dict[str, Any], size: int, queue: int) -> None:
        self._config, self._options, self._size = config, options, size
        self.places, self.taken = size + queue, 0
        self.keyring = Watched("keyring", lambda: files_named_by(config), self._load)
        self.serving = self.keyring.value
        self._crew: set[Worker] = set()  # Those that hold `serving`. Others only finish their jobs.
        self._waiting, self._change = deque[_Errand](), asyncio.Event()

    def _load(self) -> _Briefing:
        engine = Engine.of(Keyring.of(load_profiles(self._config)), **self._options)
        for profile in engine.setup.keyring.profiles.values():
            if profile.tokenizer_source is not None:
                profile.tokenizer  # noqa: B018 - A wrong one must fail here.
        return _Briefing(list(engine.setup.keyring.profiles), pickle.dumps((use_engine, engine)))

    @property
    def ready(self) -> bool:
        return any(worker.alive for worker in self._crew)

    def require_room(self) -> None:
        if self.taken >= self.places:
            raise busy("The service is busy. Try again in a moment.")

    async def run(
        self,
        job: Callable[..., _Outcome],
        *arguments: Any,
        slow: bool = False,
        gone: Callable[[], Awaitable[object]] = asyncio.Future,
    ) -> _Outcome:
        """A `slow` job may take far longer than its size suggests. `gone` ends with its caller."""
        self.require_room()
        message, outcome = pickle.dumps((job, *arguments)), asyncio.Future[_Outcome]()
        self._waiting.append(
            errand := _Errand(message, _BYTES_TOGETHER if slow else len(message), outcome)
        )
        self._change.set()

        def give_up(_: object) -> None:
            if not outcome.done():
                outcome.set_exception(Refusal(408, "The caller has gone."))
                self._waiting = deque(each for each in self._waiting if each is not errand)

        (watch := asyncio.ensure_future(gone())).add_done_callback(give_up)
        self.taken += 1
        try:
            return await outcome
        finally:
            self.taken -= 1
            watch.cancel()

    async def keep_up(self) -> None:
        """Until cancelled. New workers take over once they are warm, and old ones finish first."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                keyring = await asyncio.to_thread(self.keyring.current)
                self._crew = {worker for worker in self._crew if worker.alive}
                new = [] if keyring is self.serving else await _warm_workers(keyring, self._size)
                if new:
                    self._crew, self.serving = set(), keyring
                else:
                    new = await _warm_workers(self.serving, self._size - len(self._crew))
                for worker in new:
                    self._crew.add(worker)
                    tasks.create_task(self._feed(worker))
                if new:
                    self._change.set()
                    log.info("Ready, with the profiles: %s.", ", ".join(self.serving.names))
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def _feed(self, worker: Worker) -> None:
        try:
            while worker in self._crew and worker.alive:
                if self._waiting:
                    await self._have_done(worker, self._next_jobs())
                else:
                    self._change.clear()
                    await self._change.wait()
        finally:
            await worker.stop()

    def _next_jobs(self) -> list[_Errand]:
        """One worker's share of the small ones. Under load, that saves most of the hand-overs."""
        share, jobs = len(self._waiting) / len(self._crew), [self._waiting.popleft()]
        size = jobs[0].size
        while len(jobs) < share and (size := size + self._waiting[0].size) < _BYTES_TOGETHER:
            jobs.append(self._waiting.popleft())
        return jobs

    async def _have_done(self, worker: Worker, jobs: list[_Errand]) -> None:
        async def stop_once_unwanted() -> None:
            await asyncio.sleep(_SECONDS_TO_REPLACE)
            await asyncio.wait([job.outcome for job in jobs])
            self._crew.discard(worker)
            worker.kill()

        watch = asyncio.create_task(stop_once_unwanted())
        try:
            async with asyncio.timeout(SECONDS_A_REQUEST):
                outcomes = await worker.ask([job.message for job in jobs])
        except (EOFError, OSError) as error:
            self._crew.discard(worker)
            refusal = busy("A worker was lost, and is being replaced. Try again.")
            if isinstance(error, TimeoutError):
                refusal = Refusal(413, f"It took over {SECONDS_A_REQUEST} seconds. Split it.")
            outcomes = [refusal] * len(jobs)
        finally:
            watch.cancel()
        for job, outcome in zip(jobs, outcomes, strict=True):
            if not job.outcome.done():
                failed = isinstance(outcome, Refusal)
                (job.outcome.set_exception if failed else job.outcome.set_result)(outcome)


async def _warm_workers(keyring: _Briefing, count: int) -> list[Worker]:
    return list(filter(None, await asyncio.gather(*(_warm_worker(keyring) for _ in range(count)))))


async def _warm_worker(keyring: _Briefing) -> Worker | None:
    worker, warm = None, False
    try:
        worker = await Worker.start()
        warm = await worker.ask([keyring.pickled]) == [None]
    except (EOFError, OSError) as error:
        log.error("A worker did not start (%s). Trying again.", type(error).__name__)
    finally:
        if worker and not warm:
            await worker.stop()
    return worker if warm else None
