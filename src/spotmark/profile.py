"""A profile: everything needed to read one watermark."""

import datetime
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from spotmark.calibration import Calibration, load_calibration
from spotmark.errors import ConfigError, SpotmarkWarning, TokenizerMismatchError
from spotmark.formats import format_named
from spotmark.formats.base import GeneratingFormat
from spotmark.text.tokenizer import Tokenizer, load_tokenizer


class Profile:
    """A format, its secret config, and the tokenizer of the model that wrote the text.

    `config` is the engine's own config; it cannot be read back. `tokenizer` is a hub name, a
    folder or a `tokenizer.json`. It is loaded at the first text, and token ids need none. If
    `tokenizer_fingerprint` is given, a tokenizer with any other is refused. Paths in `config`
    are relative to `config_folder`. `calibration` is a file that `spotmark calibrate` wrote.
    `active_from` and `active_until` are the first and last days on which the key marked text.
    """

    def __init__(
        self,
        format: str,
        config: Mapping[str, Any],
        tokenizer: str | Path | None = None,
        name: str | None = None,
        *,
        tokenizer_fingerprint: str | None = None,
        config_folder: str | Path = ".",
        calibration: str | Path | None = None,
        active_from: datetime.date | str | None = None,
        active_until: datetime.date | str | None = None,
    ) -> None:
        if not isinstance(config, Mapping):
            raise ConfigError("config must be a dict of the format's fields, such as 'key'.")
        if not isinstance(tokenizer, str | Path | None):
            raise ConfigError("tokenizer must be a hub name, a folder or a tokenizer.json's path.")
        if name is not None and not (isinstance(name, str) and name):
            raise ConfigError("A profile's name must be a string that is not empty.")
        self._keyed = format_named(format)(config, Path(config_folder))
        self._expected_fingerprint = tokenizer_fingerprint
        self._tokenizer_source = tokenizer
        self.name = name or format
        self.active_from = as_date("active_from", active_from)
        self.active_until = as_date("active_until", active_until)
        if self.active_from and self.active_until and self.active_from > self.active_until:
            raise ConfigError("active_from must not be after active_until.")
        self._calibration = Calibration()
        if calibration is not None:
            self._calibration = load_calibration(calibration, self.context_width)
        if self._keyed.key_is_published:
            warnings.warn(
                f"Profile {self.name!r} uses a published key: anyone can forge or remove its mark.",
                SpotmarkWarning,
                stacklevel=2,
            )

    @property
    def format(self) -> str:
        return self._keyed.name

    @property
    def tokenizer(self) -> str | Path | None:
        return self._tokenizer_source

    @property
    def context_width(self) -> int:
        return self._keyed.context_width

    def _in_service(self, day: datetime.date) -> bool:
        return in_service(day, self.active_from, self.active_until)

    @property
    def _generating(self) -> GeneratingFormat:
        if not isinstance(self._keyed, GeneratingFormat):
            raise ConfigError(
                f"spotmark reads the {self.format} format of profile {self.name!r}, but does not "
                "embed it. Generate with the engine itself: see docs/engines.md."
            )
        return self._keyed

    @cached_property
    def _loaded_tokenizer(self) -> Tokenizer:
        if self.tokenizer is None:
            raise ConfigError(
                f"Profile {self.name!r} has no tokenizer, so it cannot read text. "
                "Give it one, or pass token ids."
            )
        tokenizer = load_tokenizer(self.tokenizer)
        expected = self._expected_fingerprint
        if expected is not None and tokenizer.fingerprint != expected:
            raise TokenizerMismatchError(
                f"Profile {self.name!r} was made with tokenizer {expected}, but {self.tokenizer} "
                f"is now {tokenizer.fingerprint}. Other token ids would hide a real watermark. "
                "Point the profile at the tokenizer that the text was generated with."
            )
        calibrated_with = self._calibration.tokenizer_fingerprint
        if calibrated_with is not None and tokenizer.fingerprint != calibrated_with:
            raise TokenizerMismatchError(
                f"Profile {self.name!r} was calibrated with tokenizer {calibrated_with}, but "
                f"{self.tokenizer} is {tokenizer.fingerprint}. "
                "Delete its calibration file, and calibrate again."
            )
        return tokenizer

    def __repr__(self) -> str:
        return f"Profile(name={self.name!r}, format={self.format!r}, tokenizer={self.tokenizer!r})"


def in_service(day: datetime.date, first: datetime.date | None, last: datetime.date | None) -> bool:
    return (first or day) <= day <= (last or day)


def as_date(name: str, value: object) -> datetime.date | None:
    """From a date, a time or either's ISO 8601 form. A time's own calendar day is taken."""
    try:
        day = datetime.datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        day = value
    if not isinstance(day, datetime.date | None):
        raise ConfigError(f"{name} must be a real date, written like 2026-03-31.")
    return day.date() if isinstance(day, datetime.datetime) else day
