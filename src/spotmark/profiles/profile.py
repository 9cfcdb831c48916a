"""A profile: everything needed to read one watermark."""

import datetime
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from spotmark._base.checks import require_between
from spotmark.errors import ConfigError, SpotmarkError, SpotmarkWarning
from spotmark.formats.base import Format
from spotmark.formats.registry import format_named
from spotmark.profiles.calibration import Calibration, load_calibration
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.prior.reference import Decoding
from spotmark.text.hub import on_hub


class _HasPeriod(Protocol):
    @property
    def active_from(self) -> datetime.date | None: ...

    @property
    def active_until(self) -> datetime.date | None: ...


_Dated = TypeVar("_Dated", bound=_HasPeriod)


class Profile:
    """A format, its secret config, and the tokenizer of the model that wrote the text.

    `config` is the engine's own config; it cannot be read back. `tokenizer` is a hub name, which
    may end in `@revision`, a folder or a `tokenizer.json`. It is loaded at the first text, and
    token ids need none. If `tokenizer_fingerprint` is given, a tokenizer with any other is refused.
    Paths in `config` are relative to `config_folder`. `calibration` is a file that
    `spotmark calibrate` wrote.
    `active_from` and `active_until` are the first and last days on which the key marked text.
    `temperature` and `top_p` are those that the model usually samples with, if they are known.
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
        temperature: float | None = None,
        top_p: float | None = None,
    ) -> None:
        if not isinstance(config, Mapping):
            raise ConfigError("config must be a dict of the format's fields, such as 'key'.")
        if not isinstance(tokenizer, str | Path | None):
            raise ConfigError("tokenizer must be a hub name, a folder or a tokenizer.json's path.")
        if name is not None and not (isinstance(name, str) and name):
            raise ConfigError("A profile's name must be a string that is not empty.")
        keyed = _keyed(format, config, Path(config_folder))
        self.name = name or format
        self.active_from = as_date("active_from", active_from)
        self.active_until = as_date("active_until", active_until)
        if self.active_from and self.active_until and self.active_from > self.active_until:
            raise ConfigError("active_from must not be after active_until.")
        self._loaded = LoadedProfile(
            name=self.name,
            keyed=keyed,
            calibration=Calibration()
            if calibration is None
            else load_calibration(calibration, keyed.context_width),
            tokenizer_source=tokenizer,
            tokenizer_fingerprint=tokenizer_fingerprint,
            decoding=_decoding(temperature, top_p),
        )
        if keyed.key_is_published:
            warnings.warn(
                f"Profile {self.name!r} uses a published key: anyone can forge or remove its mark.",
                SpotmarkWarning,
                stacklevel=2,
            )

    @property
    def format(self) -> str:
        return self._loaded.keyed.name

    @property
    def tokenizer(self) -> str | Path | None:
        """Without any revision, so that it can name the model too."""
        source = self._loaded.tokenizer_source
        return (on_hub(source) or [source])[0] if source else source

    @property
    def context_width(self) -> int:
        return self._loaded.keyed.context_width

    def __repr__(self) -> str:
        return f"Profile(name={self.name!r}, format={self.format!r}, tokenizer={self.tokenizer!r})"


def loaded(profile: Profile) -> LoadedProfile:
    """The one way from the public class to its key."""
    return profile._loaded  # noqa: SLF001


def _keyed(name: str, config: Mapping[str, Any], folder: Path) -> Format:
    try:
        return format_named(str(name))(config, folder)
    except SpotmarkError:
        raise
    except Exception as error:  # Another package's message might quote the key.
        cause = type(error).__name__
        raise ConfigError(f"The {name} format cannot use this config ({cause}).") from None


def _decoding(temperature: object, top_p: object) -> Decoding:
    stated = {"temperature": (temperature, 5), "top_p": (top_p, 1)}
    return Decoding(
        *(
            None if value is None else require_between(name, value, 0.01, most, ends=True)
            for name, (value, most) in stated.items()
        )
    )


def in_service(day: datetime.date, first: datetime.date | None, last: datetime.date | None) -> bool:
    return (first or day) <= day <= (last or day)


def newest(profiles: Sequence[_Dated], day: datetime.date) -> list[_Dated]:
    """Those in service. On the day of a rotation, not the one whose successor has begun."""
    serving = [each for each in profiles if in_service(day, each.active_from, each.active_until)]
    if any(each.active_from == day for each in serving):
        return [each for each in serving if each.active_until != day] or serving
    return serving


def as_date(name: str, value: object) -> datetime.date | None:
    """From a date, a time or either's ISO 8601 form. A time's own calendar day is taken."""
    try:
        day = datetime.datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        day = value
    if not isinstance(day, datetime.date | None):
        raise ConfigError(f"{name} must be a real date, written like 2026-03-31.")
    return day.date() if isinstance(day, datetime.datetime) else day
