"""Conversion between a method and its name in an option, such as "optimal:delta=0.1".

A method that has a name is a dataclass, and its parameters are its keyword-only fields.
"""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar, cast

from spotmark.errors import ConfigError

_Method = TypeVar("_Method")


def select(option: str, choice: Any, methods: Mapping[str, _Method], protocol: type) -> _Method:
    """Return the method that a user chose for an option, by name or as an object.

    Args:
        option: The option's name, for error messages.
        choice: A key of `methods`, perhaps followed by ":NAME=NUMBER,..." to set parameters. Or an
            instance of `protocol`, which is returned as it is.
        methods: The built-in methods by name, with their default parameters.
        protocol: What a user's own method must implement.

    Raises:
        ConfigError: The choice is neither of those, or has a parameter that the method refuses.
    """
    if isinstance(choice, protocol) and not isinstance(choice, type):
        return cast(_Method, choice)
    if not isinstance(choice, str):
        raise ConfigError(
            f"{option} must be one of {', '.join(methods)}, or an instance of a class that has "
            f"the members of stats.{protocol.__name__}."
        )
    name, _, settings = choice.partition(":")
    if name not in methods:
        raise ConfigError(f"{option} must be one of {', '.join(methods)}.")
    method: Any = methods[name]
    allowed = [field.name for field in dataclasses.fields(method) if field.kw_only]
    if settings and not allowed:
        raise ConfigError(f"The {option} {name} takes no parameters.")
    changes = {}
    for setting in filter(None, settings.split(",")):
        parameter, _, number = (part.strip() for part in setting.partition("="))
        try:
            if parameter not in allowed:
                raise ValueError(parameter)
            changes[parameter] = int(number) if number.isdigit() else float(number)
        except ValueError:
            raise ConfigError(
                f"Write {option} parameters as {name}:NAME=NUMBER,... with names from: "
                f"{', '.join(allowed)}."
            ) from None
    return cast(_Method, dataclasses.replace(method, **changes))


def spell(name: str, method: Any) -> str:
    """Return the text that selects a method: its name, and any parameters that are not defaults."""
    settings = ",".join(
        f"{field.name}={getattr(method, field.name)}"
        for field in dataclasses.fields(method)
        if field.kw_only and getattr(method, field.name) != field.default
    )
    return f"{name}:{settings}" if settings else name


def name_property(name: str) -> cached_property[str]:
    """Return the `name` property for a class of methods that is called `name` in an option."""

    def spelled(method: Any) -> str:
        """Return the method's name, with any parameters that are not the defaults."""
        return spell(name, method)

    return cached_property(spelled)
