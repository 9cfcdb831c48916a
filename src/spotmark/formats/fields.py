"""This module reads a config's fields. Errors name a field, but no value, which may be a key."""

import difflib
import json
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import ConfigError

_SERVER_ARGUMENTS = frozenset({"model", "model-path", "model_path", "host", "port"})


class Fields:
    """A `Fields` reads and validates the fields of one config.

    Args:
        config: The config.
        format_name: The format's name, for error messages.
        known: The names of all the fields that the config may have.

    Raises:
        ConfigError: If the config has any other field.

    >>> fields = Fields({"width": "3"}, "toy", ["width", "alpha", "mode"])
    >>> fields.integer("width", 1, 8), fields.share("alpha", 0.1), fields.choice("mode", "a", "b")
    (3, 0.1, 'a')
    """

    def __init__(self, config: Mapping[str, Any], format_name: str, known: Collection[str]) -> None:
        self.config = config
        self._format_name = format_name
        for name in config:
            if name not in known:
                near = difflib.get_close_matches(str(name), known, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"It takes {', '.join(known)}."
                raise ConfigError(
                    f"The {format_name} config has an unknown field "
                    f"{quote_unless_secret(name)}. {hint}"
                )

    def invalid(self, name: str, expected: str) -> ConfigError:
        """Make the error that says what the field `name` must be, for the caller to raise."""
        return ConfigError(f"In the {self._format_name} config, {name!r} must be {expected}.")

    def integer(self, name: str, low: int, high: int, default: int | None = None) -> int:
        """Read a whole number, which may be written as a decimal string.

        Args:
            name: The field's name.
            low: The least value allowed.
            high: The greatest value allowed.
            default: The value of an absent field. Without it, the field is required.

        Returns:
            The number.

        Raises:
            ConfigError: If a required field is absent, or the value is no such number.
        """
        if default is None and name not in self.config:
            raise ConfigError(f"The config has no {name!r}. Is {self._format_name} its format?")
        return self._to_integer(name, self.config.get(name, default), low, high)

    def integers(self, name: str, low: int, high: int, max_count: int) -> list[int]:
        """Read a required list of 1 to `max_count` whole numbers, each from `low` to `high`."""
        values = self.config.get(name)
        values = values.tolist() if isinstance(values, np.ndarray) else values
        if not (isinstance(values, list | tuple) and 1 <= len(values) <= max_count):
            raise self.invalid(name, f"a list of 1 to {max_count} whole numbers")
        return [self._to_integer(name, value, low, high, "a list, each ") for value in values]

    def _to_integer(self, name: str, value: Any, low: int, high: int, prefix: str = "") -> int:
        """Convert a value to a whole number in range. An error has `prefix` before that range."""
        if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,20}\s*", value):
            value = int(value)
        # A larger float has already lost digits, and would be another key.
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
        if not (is_integer and low <= int(value) <= high):
            raise self.invalid(name, f"{prefix}a decimal whole number from {low} to {high}")
        return int(value)

    def number(self, name: str, default: float, expected: str = "a number") -> float:
        """Read a finite number. An error says that the field must be `expected`."""
        try:
            value = float(self.config.get(name, default))
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not math.isfinite(value):
            raise self.invalid(name, expected)
        return value

    def share(self, name: str, default: float) -> float:
        """Read a number from 0 to 1.

        Args:
            name: The field's name.
            default: The value of an absent field.

        Returns:
            The number.

        Raises:
            ConfigError: If the value is no such number.
        """
        value = self.number(name, default, "a number from 0 to 1")
        if not 0 <= value <= 1:
            raise self.invalid(name, "a number from 0 to 1")
        return value

    def choice(self, name: str, *options: str) -> str:
        """Read a string that must be one of a few.

        Args:
            name: The field's name.
            *options: The strings allowed. The first is the value of an absent field.

        Returns:
            The string.

        Raises:
            ConfigError: If the value is not among the options.
        """
        value = self.config.get(name, options[0])
        if value not in options:
            raise self.invalid(name, " or ".join(map(repr, options)))
        return str(value)


def transformers_fields(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return transformers' watermark fields, unwrapped if this is a whole generation config.

    The fields that spotmark adds beside them, such as `device`, are kept.
    """
    inner = config.get("watermarking_config")
    if not isinstance(inner, Mapping):
        if not {"watermarking_config", "do_sample", "transformers_version"}.isdisjoint(config):
            raise ConfigError("This generation config has no 'watermarking_config' in it.")
        return config
    additions = "vocab_size", "sampling_table", "device"
    return {**inner, **{name: config[name] for name in additions if name in config}}


def server_fields(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return vLLM's or SGLang's watermark fields, unwrapped if these are a server's arguments.

    >>> server_fields({"watermark-config": '{"key": 1}', "watermark_config.alpha": 0})
    {'key': 1, 'alpha': 0}
    """
    found: dict[str, Any] = {}
    for name, value in config.items():
        option, _, field = str(name).lstrip("-").partition(".")
        if option.replace("-", "_") == "watermark_config":
            found |= {field: value} if field else _parse_server_argument(value)
    if not found and not _SERVER_ARGUMENTS.isdisjoint(config):
        raise ConfigError("These are a server's arguments, with no 'watermark-config' among them.")
    return found or config


def own_part(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the watermark's fields that are not null, however any engine's config wraps them."""
    inner = config.get("watermark")
    config = inner if isinstance(inner, Mapping) else config
    extract = transformers_fields if "watermarking_config" in config else server_fields
    return {name: value for name, value in extract(config).items() if value is not None}


def _parse_server_argument(value: Any) -> Mapping[str, Any]:
    """Return the fields of a `watermark-config` argument, which is a mapping or its JSON."""
    with suppress(TypeError, ValueError, RecursionError):
        value = json.loads(value)
    if not (isinstance(value, Mapping) and value):
        raise ConfigError(
            "The server's 'watermark-config' must have fields, such as `key: ...` with its space, "
            "or be valid JSON. If it names a file, give that file instead."
        )
    return value
