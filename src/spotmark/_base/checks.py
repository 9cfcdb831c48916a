"""This module validates numeric arguments. An error is a ConfigError that names the argument."""

from numbers import Integral, Real
from typing import Any

from spotmark.errors import ConfigError


def require_between(name: str, value: Any, low: float, high: float, *, ends: bool = False) -> float:
    """Return the value as a float if it is between `low` and `high`, or with `ends` at either."""
    number = float(value) if isinstance(value, Real) else float("nan")
    if not (low < number < high or (ends and number in (low, high))):
        span = f"from {low:g} to {high:g}" if ends else f"above {low:g} and below {high:g}"
        raise ConfigError(f"{name} must be a number {span}.")
    return number


def require_whole(name: str, value: Any, low: int, high: int) -> int:
    """Return the value as an int if it is a whole number from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ConfigError(f"{name} must be a whole number from {low:,} to {high:,}.")
    return int(value)
