"""Settings that follow their files. A change that cannot be loaded leaves the old value."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from spotmark.errors import SpotmarkError
from spotmark.service.refusals import log
from spotmark.text.files import stamp_of

_SECONDS_TO_RETRY = 10  # The cause may lie in a file that is not watched, or in the network.

_Value = TypeVar("_Value")


class Watched(Generic[_Value]):
    def __init__(
        self, name: str, files: Callable[[], Iterable[Path]], load: Callable[[], _Value]
    ) -> None:
        self.name, self._files, self._load = name, files, load
        self._stamps, self._retry_at = self._take_stamps(), 0.0
        self.value = load()
        self.fault: str | None = None

    def current(self) -> _Value:
        stamps = self._take_stamps()
        if stamps != self._stamps or (self.fault and time.monotonic() > self._retry_at):
            self._stamps = stamps
            self._reload()
        return self.value

    def _reload(self) -> None:
        try:
            self.value, self.fault = self._load(), None
            log.info("Reloaded the %s.", self.name)
        except Exception as error:
            known = isinstance(error, SpotmarkError | OSError)  # Others might quote a key.
            fault = str(error) if known else type(error).__name__
            if fault != self.fault:
                log.error("Kept the old %s. %s", self.name, fault)
            self.fault, self._retry_at = fault, time.monotonic() + _SECONDS_TO_RETRY

    def _take_stamps(self) -> list[tuple[int, ...] | None]:
        return list(map(stamp_of, self._files()))
