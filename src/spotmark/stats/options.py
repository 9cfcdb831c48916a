"""Methods by name, as in "optimal:delta=0.1", and checks of their parameters."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from spotmark.errors import ConfigError

_Method = TypeVar("_Method")


def require_between(name: str, value: Any, low: float, high: float, *, ends: bool = False) -> float:
    """A number in an open interval, or with `ends` in a closed one."""
    number = float(value) if isinstance(value, Real) else float("nan")
    if not (low < number < high or (ends and number in (low, high))):
        span = f"from {low:g} to {high:g}" if ends else f"above {low:g} and below {high:g}"
        raise ConfigError(f"{name} must be a number {span}.")
    return number


def require_whole(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ConfigError(f"{name} must be a whole number from {low:,} to {high:,}.")
    return int(value)


def select(option: str, choice: Any, named: Mapping[str, _Method], kind: type) -> _Method:
    """The method that `choice` names, with any parameters it sets, or `choice` if it is one."""
    if isinstance(choice, kind) and not isinstance(choice, type):
        return choice  # type: ignore[return-value]
    name, _, settings = choice.partition(":") if isinstance(choice, str) else ("", "", "")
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
