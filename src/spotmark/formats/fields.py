"""Reading a config's fields. Errors name a field and never a value, which could be a key."""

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
    """A config with no unknown field in it."""

    def __init__(self, config: Mapping[str, Any], format_name: str, known: Collection[str]) -> None:
        self._config = config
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
        return ConfigError(f"In the {self._format_name} config, {name!r} must be {expected}.")

    def integer(self, name: str, low: int, high: int, default: int | None = None) -> int:
        """A whole number, which may be written as a decimal string."""
        if default is None and name not in self._config:
            raise ConfigError(f"The config has no {name!r}. Is {self._format_name} its format?")
        return self._whole(name, self._config.get(name, default), low, high)

    def integers(self, name: str, low: int, high: int, most: int) -> list[int]:
        values = self._config.get(name)
        values = values.tolist() if isinstance(values, np.ndarray) else values
        if not (isinstance(values, list | tuple) and 1 <= len(values) <= most):
            raise self.invalid(name, f"a list of 1 to {most} whole numbers")
        return [self._whole(name, value, low, high, "a list, each ") for value in values]

    def _whole(self, name: str, value: Any, low: int, high: int, within: str = "") -> int:
        if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,20}\s*", value):
            value = int(value)
        # A larger float has already lost digits, and would be another key.
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        whole = hasattr(value, "__index__") and not isinstance(value, bool)
        if not (whole and low <= int(value) <= high):
            raise self.invalid(name, f"{within}a decimal whole number from {low} to {high}")
        return int(value)

    def number(self, name: str, default: float, expected: str = "a number") -> float:
        try:
            value = float(self._config.get(name, default))
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not math.isfinite(value):
            raise self.invalid(name, expected)
        return value

    def share(self, name: str, default: float) -> float:
        if not 0 <= (value := self.number(name, default, "a number from 0 to 1")) <= 1:
            raise self.invalid(name, "a number from 0 to 1")
        return value

    def choice(self, name: str, *options: str) -> str:
        """One of `options`, of which the first is the default."""
        value = self._config.get(name, options[0])
        if value not in options:
            raise self.invalid(name, " or ".join(map(repr, options)))
        return str(value)


def watermarking_config(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """transformers' own fields, also from a whole `generation_config.json`, and our additions."""
    inner = config.get("watermarking_config")
    if not isinstance(inner, Mapping):
        if not {"watermarking_config", "do_sample", "transformers_version"}.isdisjoint(config):
            raise ConfigError("This generation config has no 'watermarking_config' in it.")
        return config
    ours = "vocab_size", "sampling_table", "device"
    return {**inner, **{name: config[name] for name in ours if name in config}}


def watermark_config(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """vLLM's or SGLang's own fields, also from all of a server's arguments.

    >>> watermark_config({"watermark-config": '{"key": 1}', "watermark_config.alpha": 0})
    {'key': 1, 'alpha': 0}
    """
    found: dict[str, Any] = {}
    for name, value in config.items():
        option, _, field = str(name).lstrip("-").partition(".")
        if option.replace("-", "_") == "watermark_config":
            found |= {field: value} if field else _as_object(value)
    if not found and not _SERVER_ARGUMENTS.isdisjoint(config):
        raise ConfigError("These are a server's arguments, with no 'watermark-config' among them.")
    return found or config


def own_part(config: Mapping[str, Any]) -> dict[str, Any]:
    """A format's own fields, from any valid config that holds them."""
    inner = config.get("watermark")
    config = inner if isinstance(inner, Mapping) else config
    whole = watermarking_config if "watermarking_config" in config else watermark_config
    return {name: value for name, value in whole(config).items() if value is not None}


def _as_object(value: Any) -> Mapping[str, Any]:
    with suppress(TypeError, ValueError, RecursionError):
        value = json.loads(value)
    if not (isinstance(value, Mapping) and value):
        raise ConfigError(
            "The server's 'watermark-config' must have fields, such as `key: ...` with its space, "
            "or be valid JSON. If it names a file, give that file instead."
        )
    return value
