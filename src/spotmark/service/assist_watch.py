"""Watching the assists' servers, which may start later than the service, fail, and come back."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

from spotmark.assist.client import ASSIST
from spotmark.assist.server import ServerAssist
from spotmark.errors import SpotmarkError
from spotmark.service.refusals import log

_SECONDS_WHILE_UP = 5  # Between probes. A check that succeeds counts as one.
_SECONDS_WHILE_DOWN = 1
_POLL_SECONDS = 0.25
_PROBING = ASSIST._replace(timeout=10, pauses=(0.5,))
_PROBE_TEXT = "Is the model ready to read?"


def probe(urls: Iterable[str]) -> list[str]:
    """Have each server read a few words, and return its model's name. Raise if one cannot.

    A gateway lists its models even while they are down, so nothing less would tell.
    """
    names = []
    for url in urls:
        assist = ServerAssist(url, _PROBING)
        assist.predict([0, *assist.encode(_PROBE_TEXT)], 1)
        names.append(assist.name)
    return names


class AssistWatch:
    """Whether every assist server of the keyring in use is answering.

    Attributes:
        down: An event that is set while one is not, and until the first probe has passed.
        generation: A number that changes whenever workers must open the servers again.
    """

    def __init__(self, urls: Callable[[], Sequence[str]]) -> None:
        """Take a function that lists the servers, which change with the keyring."""
        self._urls = urls
        self.down = asyncio.Event()
        if urls():
            self.down.set()
        self.generation = 0
        self._models: list[str] = []
        self._fault = ""
        self._last_news = -float("inf")
        self._probing: asyncio.Task[None] | None = None

    @property
    def is_up(self) -> bool:
        """Whether they all answered when last asked. With no server, that is so."""
        return not self.down.is_set()

    def note_success(self) -> None:
        """Put off the next probe, since a check has just been answered."""
        if self.is_up:
            self._last_news = time.monotonic()

    async def watch(self) -> None:
        """Probe the servers whenever there has been no news of them, until cancelled."""
        while True:
            interval = _SECONDS_WHILE_UP if self.is_up else _SECONDS_WHILE_DOWN
            if time.monotonic() > self._last_news + interval:
                await self.refresh()
            await asyncio.sleep(_POLL_SECONDS)

    async def refresh(self) -> None:
        """Probe the servers now, or wait for the probe that is under way."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        await asyncio.shield(self._probing)

    async def _probe(self) -> None:
        """Probe the servers, record the outcome, and log it if it is new."""
        try:
            models = await asyncio.to_thread(probe, self._urls())
        except Exception as error:  # Whatever a server does, the watch must go on.
            fault = str(error) if isinstance(error, SpotmarkError) else type(error).__name__
            if fault != self._fault:
                log.error("Waiting for the assist. %s", fault)
            self._fault = fault
            self._models = []
            self.down.set()
        else:
            if models != self._models:  # A server may come back with another model or window.
                self.generation += 1
                log.info("The assist answers: %s.", ", ".join(models) or "no server is named")
            self._fault = ""
            self._models = models
            self.down.clear()
        self._last_news = time.monotonic()
