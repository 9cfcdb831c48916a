"""Settings that follow their files. A change that cannot be loaded leaves the old value."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from spotmark.errors import SpotmarkError
from spotmark.service.refusals import log
from spotmark.text.files import file_stamp

_SECONDS_TO_RETRY = 10  # The cause may lie in a file that is not watched, or in the network.

_Value = TypeVar("_Value")


class Watched(Generic[_Value]):
    """A value that is loaded from files, and loaded again when one of them changes."""

    def __init__(
        self, name: str, files: Callable[[], Iterable[Path]], load: Callable[[], _Value]
    ) -> None:
        """Call `load` for the first value. `files` lists what to watch, and logs use `name`."""
        self.name, self._files, self._load = name, files, load
        self._stamps = self._file_stamps()
        self._retry_at = 0.0
        self.value = load()
        self.fault: str | None = None  # Why the last reload failed, if it did.

    def current(self) -> _Value:
        """Return the value, reloaded first if a file changed or a failed reload is due a retry."""
        stamps = self._file_stamps()
        if stamps != self._stamps or (self.fault and time.monotonic() > self._retry_at):
            self._stamps = stamps
            self._reload()
        return self.value

    def _reload(self) -> None:
        """Load the value again. If that fails, keep the old one and log the cause once."""
        try:
            self.value = self._load()
            self.fault = None
            log.info("Reloaded the %s.", self.name)
        except Exception as error:
            known = isinstance(error, SpotmarkError | OSError)  # Others might quote a key.
            fault = str(error) if known else type(error).__name__
            if fault != self.fault:
                log.error("Kept the old %s. %s", self.name, fault)
            self.fault = fault
            self._retry_at = time.monotonic() + _SECONDS_TO_RETRY

    def _file_stamps(self) -> list[tuple[int, ...] | None]:
        """Return a stamp for each watched file, which changes when the file does."""
        return list(map(file_stamp, self._files()))
