"""Methods by name, as in "optimal:delta=0.1"."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from spotmark.errors import ConfigError

_Method = TypeVar("_Method")


def select(option: str, choice: Any, named: Mapping[str, _Method], kind: type) -> _Method:
    """The method that `choice` names, with any parameters it sets, or `choice` if it is one."""
    if isinstance(choice, kind) and not isinstance(choice, type):
        return choice  # type: ignore[return-value]
    if not isinstance(choice, str):
        raise ConfigError(
            f"{option} must be one of {', '.join(named)}, or an instance of a class that has "
            f"the members of stats.{kind.__name__}."
        )
    name, _, settings = choice.partition(":")
    if name not in named:
        raise ConfigError(f"{option} must be one of {', '.join(named)}.")
    method: Any = named[name]
    allowed = [field.name for field in dataclasses.fields(method) if field.kw_only]
    if settings and not allowed:
        raise ConfigError(f"The {option} {name} takes no parameters.")
    changes = {}
    for setting in filter(None, settings.split(",")):
        parameter, _, number = (part.strip() for part in setting.partition("="))
        try:
            changes[allowed[allowed.index(parameter)]] = (int if number.isdigit() else float)(
                number
            )
        except ValueError:
            raise ConfigError(
                f"Write {option} parameters as {name}:NAME=NUMBER,... with names from: "
                f"{', '.join(allowed)}."
            ) from None
    changed: _Method = dataclasses.replace(method, **changes)
    return changed


def spell(name: str, method: Any) -> str:
    """What `select` would take to give `method`."""
    settings = ",".join(
        f"{field.name}={getattr(method, field.name)}"
        for field in dataclasses.fields(method)
        if field.kw_only and getattr(method, field.name) != field.default
    )
    return f"{name}:{settings}" if settings else name
