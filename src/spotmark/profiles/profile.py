"""This module defines `Profile`, which holds everything that is needed to read one watermark."""

import datetime
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from spotmark.assist import NO_ASSIST, require_assist_name
from spotmark.errors import ConfigError, SpotmarkError, SpotmarkWarning, require_between
from spotmark.formats.base import Format
from spotmark.formats.registry import format_named
from spotmark.profiles.calibration import Calibration, load_calibration
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.prior.reference import Decoding
from spotmark.text.hub import parse_hub_name
from spotmark.text.rewriting import clean


class Dated:
    """This base class has a key's first and last day of service. None means no limit."""

    active_from: datetime.date | None
    active_until: datetime.date | None

    def in_service(self, day: datetime.date) -> bool:
        """Return whether the key marked text on this day."""
        return (self.active_from or day) <= day <= (self.active_until or day)


_Dated = TypeVar("_Dated", bound=Dated)


class Profile(Dated):
    """A profile is a format, its secret config, and the tokenizer of the model that wrote the text.

    Args:
        format: The name of a format, such as "vllm". docs/formats.md lists them.
        config: The engine's own config, which holds the key. It cannot be read back.
        tokenizer: A hub name, which may end in `@revision`, a folder or a `tokenizer.json`. It is
            loaded at the first text. Token ids need none.
        name: The profile's name in results. By default it is the format's.
        tokenizer_fingerprint: If given, a tokenizer with any other fingerprint is refused.
        config_folder: The folder that paths in `config` are relative to.
        calibration: A file that `spotmark calibrate` wrote.
        active_from: The first day on which the key marked text.
        active_until: The last such day.
        temperature: The temperature that the model usually samples with, if it is known.
        top_p: The same for top-p.
        assist: The language model that helps to find this profile's mark: a hub name, a folder, or
            the URL of a server, to which texts are sent. It is opened at the first check.
        system_prompt: The system prompt that the model usually has, which an assist reads first.

    Raises:
        ConfigError: If the format is unknown, or the config or another argument is invalid.

    >>> Profile("vllm", {"key": 5434520104406372683}, name="chat")
    Profile(name='chat', format='vllm', tokenizer=None)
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
        assist: str | Path | None = None,
        system_prompt: str | None = None,
    ) -> None:
        if not isinstance(config, Mapping):
            raise ConfigError("config must be a dict of the format's fields, such as 'key'.")
        if not isinstance(tokenizer, str | Path | None):
            raise ConfigError("tokenizer must be a hub name, a folder or a tokenizer.json's path.")
        if name is not None and not (isinstance(name, str) and name):
            raise ConfigError("A profile's name must be a string that is not empty.")
        if assist is not None:
            require_assist_name(assist)
        if not isinstance(system_prompt, str | None):
            raise ConfigError("system_prompt must be a string.")
        fmt = build_format(format, config, Path(config_folder))
        self.name = name or format
        self.active_from = as_date("active_from", active_from)
        self.active_until = as_date("active_until", active_until)
        if self.active_from and self.active_until and self.active_from > self.active_until:
            raise ConfigError("active_from must not be after active_until.")
        fitted = Calibration()
        if calibration is not None:
            fitted = load_calibration(calibration, fmt.context_width)
        if temperature is not None:
            temperature = require_between("temperature", temperature, 0.01, 5, ends=True)
        if top_p is not None:
            top_p = require_between("top_p", top_p, 0.01, 1, ends=True)
        self._loaded = LoadedProfile(
            name=self.name,
            keyed=fmt,
            calibration=fitted,
            tokenizer_source=tokenizer,
            tokenizer_fingerprint=tokenizer_fingerprint,
            decoding=Decoding(temperature, top_p),
            assist_source=None if assist == NO_ASSIST else assist,
            system_prompt=clean(system_prompt or "").text.strip() or None,
        )
        if fmt.key_is_published:
            self._warn("uses a published key: anyone can forge or remove its mark.")
        if fmt.assumes_cpu:
            self._warn('names no device, so it reads only text from a CPU. Give it a "device".')

    def _warn(self, problem: str) -> None:
        """Warn the code that is making this profile of a problem with it."""
        warnings.warn(f"Profile {self.name!r} {problem}", SpotmarkWarning, stacklevel=3)

    @property
    def format(self) -> str:
        """Return the name of the profile's format."""
        return self._loaded.keyed.name

    @property
    def tokenizer(self) -> str | Path | None:
        """Return the tokenizer's name or path, less any revision, so it can name the model too."""
        source = self._loaded.tokenizer_source
        place = parse_hub_name(source) if source else None
        return place.name if place else source

    @property
    def assist(self) -> str | Path | None:
        """Return the name, folder or URL of the profile's assist, or None if it has none."""
        return self._loaded.assist_source

    @property
    def context_width(self) -> int:
        """Return how many earlier tokens the key reads for each choice."""
        return self._loaded.keyed.context_width

    def __repr__(self) -> str:
        return f"Profile(name={self.name!r}, format={self.format!r}, tokenizer={self.tokenizer!r})"


def loaded(profile: Profile) -> LoadedProfile:
    """Return a profile's internal form. This is the only way from the public class to its key."""
    return profile._loaded  # noqa: SLF001


def build_format(name: str, config: Mapping[str, Any], folder: Path) -> Format:
    """Build the named format from a config, with errors that never quote the key."""
    try:
        return format_named(str(name))(config, folder)
    except SpotmarkError:
        raise
    except Exception as error:  # Another package's message might quote the key.
        cause = type(error).__name__
        raise ConfigError(f"The {name} format cannot use this config ({cause}).") from None


def newest(profiles: Sequence[_Dated], day: datetime.date) -> list[_Dated]:
    """Return the profiles in service on a day. On the day of a rotation, drop the outgoing one."""
    serving = [profile for profile in profiles if profile.in_service(day)]
    if any(profile.active_from == day for profile in serving):
        return [profile for profile in serving if profile.active_until != day] or serving
    return serving


def as_date(name: str, value: object) -> datetime.date | None:
    """Convert a date, a time or either's ISO 8601 string to a date, and pass None through.

    A time gives its own calendar day. `name` is what an error calls the value.
    """
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.datetime.fromisoformat(value.strip())
    if not isinstance(value, datetime.date | None):
        raise ConfigError(f"{name} must be a real date, written like 2026-03-31.")
    return value.date() if isinstance(value, datetime.datetime) else value
