"""The pool of worker processes, the keyring that they hold, and the queue of jobs before them.

Checking in processes leaves the event loop free whatever a document does, and keeps the queue, the
rate limits and the metrics in one place however many workers there are.

Two libraries were measured against this pool, with two workers that gave verdicts on 400 token ids.
With 32 callers at once, pebble 5.2 took 1.8 times the CPU time for a job, and loky 3.7 twice as
much. With one caller, they took 1.4 and 1.6 times as much. They also cope worse with faults:

- loky cannot cancel a running job, and when one worker dies, it fails the other jobs too.
- pebble can stop a job, but leaves running any program that the job started. If a worker is killed
  while no job is running, its pool takes no more jobs.
"""

import asyncio
import pickle
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from spotmark.assist import assists_in_use, is_url, require_assist_name
from spotmark.pipeline.engine import Engine
from spotmark.profiles.file import files_named_by, load_profiles
from spotmark.profiles.keyring import Keyring
from spotmark.service.assist_watch import AssistWatch, probe
from spotmark.service.jobs import use_engine
from spotmark.service.refusals import AssistFailed, Refusal, assist_failed, busy, log
from spotmark.service.watching import Watched
from spotmark.service.worker import Worker
from spotmark.text.limits import MAX_READING_SECONDS

REQUEST_TIMEOUT = MAX_READING_SECONDS + 30
_POLL_SECONDS = 0.5
_SECONDS_TO_REPLACE = 3  # Roughly, for a worker. A shorter job is cheaper to finish than to stop.
_BATCH_BYTES = 64_000

_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True, eq=False)
class _WorkerConfig:
    """What a worker is started with. It is kept, to replace workers while the files are broken."""

    names: list[str]  # Of the profiles.
    uses_assist: bool
    assist_urls: list[str]
    pickled: bytes = field(repr=False)  # A worker's first job.


class _Job(NamedTuple):
    """A pickled function call that waits for a worker, and the future that gets its outcome."""

    message: bytes
    size: int  # What it counts for in a batch, in bytes.
    outcome: asyncio.Future[Any]


class Pool:
    """Worker processes that hold the keyring, behind a queue of limited length."""

    def __init__(
        self,
        config: Path,
        options: dict[str, Any],
        size: int,
        queue: int,
        *,
        assist: str | None = None,
        key_alone: bool = False,
    ) -> None:
        """Load the profiles in `config` for `size` workers, which `supervise` will start.

        `assist` takes the place of each profile's own. With `key_alone`, checks go on without any
        while one is down.
        """
        self._config, self._options, self._size = config, options, size
        self._assist = assist
        self.offers_key_alone = key_alone
        self._urls_so_far: list[str] | None = None  # Of the last keyring that was loaded.
        self.places = size + queue  # The most jobs that may be running or waiting.
        self.taken = 0
        self.keyring = Watched("keyring", lambda: files_named_by(config), self._load)
        self.serving = self.keyring.value
        self.assists = AssistWatch(lambda: self.serving.assist_urls)
        # Those that hold `serving`. Others only finish their jobs.
        self._workers: set[Worker] = set()
        self._waiting = deque[_Job]()
        self._wake_up = asyncio.Event()

    def _load(self) -> _WorkerConfig:
        """Build an engine from the profiles, and return it pickled as a worker's first job.

        Tokenizers and local assists are loaded too, so that a wrong one fails here, not in a
        worker. A server may start later, so it is opened only once it answers.
        """
        keyring = Keyring.of(load_profiles(self._config))
        if self._assist is not None:
            require_assist_name(self._assist)
            chosen = next(iter(assists_in_use(self._assist, ())), None)
            profiles = {n: replace(p, assist_source=chosen) for n, p in keyring.profiles.items()}
            keyring = replace(keyring, profiles=profiles)
        engine = Engine.of(keyring, **self._options)
        if self.offers_key_alone and engine.setup.uses_assist:
            # By asking again, a caller can get both tests, so every answer allows for two.
            engine = engine.changed(tests_offered=2)
        urls = []
        for profile in keyring.profiles.values():
            if profile.tokenizer_source is not None:
                profile.tokenizer  # noqa: B018 - A wrong one must fail here.
            if not is_url(profile.assist_source):
                engine.setup.assist_for(profile)
            elif (url := str(profile.assist_source).strip()) not in urls:
                urls.append(url)
        if self._urls_so_far is not None:  # A mistyped URL must not stop a service that works.
            probe(url for url in urls if url not in self._urls_so_far)
        self._urls_so_far = urls
        pickled = pickle.dumps((use_engine, engine))
        return _WorkerConfig(list(keyring.profiles), engine.setup.uses_assist, urls, pickled)

    @property
    def has_workers(self) -> bool:
        """Whether a worker is alive and has loaded the keyring."""
        return any(worker.alive for worker in self._workers)

    @property
    def ready(self) -> bool:
        """Whether a check would be answered."""
        return self.has_workers and (self.assists.is_up or self.offers_key_alone)

    def require_room(self) -> None:
        """Raise a 503 `Refusal` if the queue is full."""
        if self.taken >= self.places:
            raise busy("The service is busy. Try again in a moment.")

    async def run(
        self,
        function: Callable[..., _Outcome],
        *arguments: Any,
        slow: bool = False,
        gone: Callable[[], Awaitable[object]] = asyncio.Future,
    ) -> _Outcome:
        """Call `function(*arguments)` in a worker and return its result, or raise a `Refusal`.

        A `slow` job may take far longer than its size suggests, so it is never batched with others.
        `gone()` finishes when the caller disconnects, and the job is then given up.
        """
        self.require_room()
        message = pickle.dumps((function, *arguments))
        outcome = asyncio.Future[_Outcome]()
        job = _Job(message, _BATCH_BYTES if slow else len(message), outcome)
        self._waiting.append(job)
        self._wake_up.set()

        def give_up(_: object) -> None:
            """Refuse the job and take it out of the queue, unless it has finished."""
            if not outcome.done():
                outcome.set_exception(Refusal(408, "The caller has gone."))
                self._waiting = deque(other for other in self._waiting if other is not job)

        watch = asyncio.ensure_future(gone())
        watch.add_done_callback(give_up)
        self.taken += 1
        try:
            return await outcome
        finally:
            self.taken -= 1
            watch.cancel()

    async def run_check(
        self,
        function: Callable[..., _Outcome],
        *arguments: Any,
        slow: bool = False,
        gone: Callable[[], Awaitable[object]],
    ) -> _Outcome:
        """Run a job as `run` does, with the assists if they answer, or as the operator chose.

        The job's first argument is the assists' generation, or None for the key alone.
        """
        assists = self.assists
        if not self.serving.uses_assist:
            return await self.run(function, assists.generation, *arguments, slow=slow, gone=gone)
        if assists.is_up:
            try:
                # A server that hangs would hold the job for minutes.
                unwanted = partial(_first_of, gone, assists.down.wait)
                generation = assists.generation
                outcome = await self.run(function, generation, *arguments, slow=True, gone=unwanted)
                assists.note_success()
                return outcome
            except AssistFailed:
                # One text may be at fault, so a probe decides, and before the caller is told.
                await assists.refresh()
            except Refusal as refusal:
                if assists.is_up or refusal.status != 408:
                    raise
        if not self.offers_key_alone:
            raise assist_failed()
        return await self.run(function, None, *arguments, slow=slow, gone=gone)

    async def supervise(self) -> None:
        """Start the workers, and replace lost ones and those with an old keyring, until cancelled.

        New workers take over only once they are ready, and old ones finish their jobs first.
        """
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.assists.watch())
            while True:
                keyring = await asyncio.to_thread(self.keyring.current)
                self._workers = {worker for worker in self._workers if worker.alive}
                new = [] if keyring is self.serving else await _start_workers(keyring, self._size)
                if new:
                    self._workers = set()
                    self.serving = keyring
                else:
                    new = await _start_workers(self.serving, self._size - len(self._workers))
                for worker in new:
                    self._workers.add(worker)
                    tasks.create_task(self._feed(worker))
                if new:
                    self._wake_up.set()
                    state = "Ready" if self.assists.is_up else "Ready but for the assist"
                    log.info("%s, with the profiles: %s.", state, ", ".join(self.serving.names))
                await asyncio.sleep(_POLL_SECONDS)

    async def _feed(self, worker: Worker) -> None:
        """Give waiting jobs to one worker until it dies or is replaced, and then stop it."""
        try:
            while worker in self._workers and worker.alive:
                if self._waiting:
                    await self._run_batch(worker, self._next_batch())
                else:
                    self._wake_up.clear()
                    await self._wake_up.wait()
        finally:
            await worker.stop()

    def _next_batch(self) -> list[_Job]:
        """Take the next job from the queue, and more small ones up to one worker's fair share.

        Under load, sending them together saves most of the round trips.
        """
        share = len(self._waiting) / len(self._workers)
        jobs = [self._waiting.popleft()]
        size = jobs[0].size
        while len(jobs) < share and size + self._waiting[0].size < _BATCH_BYTES:
            jobs.append(self._waiting.popleft())
            size += jobs[-1].size
        return jobs

    async def _run_batch(self, worker: Worker, jobs: list[_Job]) -> None:
        """Run jobs in a worker, and give each its result or its refusal.

        The worker is dropped from the pool if it dies, takes too long, or if all callers have left.
        """

        async def stop_once_unwanted() -> None:
            """Kill the worker once the batch has run for a while and its callers have all left."""
            await asyncio.sleep(_SECONDS_TO_REPLACE)
            await asyncio.wait([job.outcome for job in jobs])
            self._workers.discard(worker)
            worker.kill()

        watch = asyncio.create_task(stop_once_unwanted())
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT):
                outcomes = await worker.ask([job.message for job in jobs])
        except (EOFError, OSError) as error:
            self._workers.discard(worker)
            refusal = busy("A worker was lost, and is being replaced. Try again.")
            if isinstance(error, TimeoutError):
                refusal = Refusal(413, f"It took over {REQUEST_TIMEOUT} seconds. Split it.")
            outcomes = [refusal] * len(jobs)
        finally:
            watch.cancel()
        for job, outcome in zip(jobs, outcomes, strict=True):
            if not job.outcome.done():
                if isinstance(outcome, Refusal):
                    job.outcome.set_exception(outcome)
                else:
                    job.outcome.set_result(outcome)


async def _first_of(*events: Callable[[], Awaitable[object]]) -> None:
    """Wait until any one of these has happened."""
    waits = [asyncio.ensure_future(event()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


async def _start_workers(config: _WorkerConfig, count: int) -> list[Worker]:
    """Start `count` workers at once, and return those that became ready."""
    return list(filter(None, await asyncio.gather(*(_start_worker(config) for _ in range(count)))))


async def _start_worker(config: _WorkerConfig) -> Worker | None:
    """Start a worker and wait until it has loaded the keyring. Return None if it fails to."""
    worker = None
    warm = False
    try:
        worker = await Worker.start()
        warm = await worker.ask([config.pickled]) == [None]
    except (EOFError, OSError) as error:
        log.error("A worker did not start (%s). Trying again.", type(error).__name__)
    finally:
        if worker and not warm:
            await worker.stop()
    return worker if warm else None
