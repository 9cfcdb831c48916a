"""Numbers, dates and lists, written out as the reports and the commands show them."""

import datetime
import math
from collections.abc import Sequence

from spotmark.text.display import visible_line


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, which takes an "s" unless the number is 1."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Sequence[str], most: int = 99) -> str:
    """Join items as a sentence does. Those after the first `most` are only counted, if several.

    >>> listed(["a", "b", "c"]), listed(["a", "b", "c"], most=1), listed([])
    ('a, b and c', 'a and 2 more', '')
    >>> listed(["a", "b", "c"], most=2)
    'a, b and c'
    """
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def quoted(name: str) -> str:
    """Return a name in quotation marks, made safe to show."""
    return f"“{visible_line(name)}”"


def format_p(log10_p: float) -> str:
    """Write a p-value to two digits, however small it is.

    >>> format_p(-0.5), format_p(-472.3), format_p(-5.0001)
    ('0.32', '5.0e-473', '1.0e-5')
    """
    if log10_p >= -3:
        return f"{10**log10_p:.2g}"
    exponent = math.floor(log10_p)
    digits, carry = f"{10 ** (log10_p - exponent):.1e}".split("e")
    return f"{digits}e{exponent + int(carry)}"


def percent(share: float) -> str:
    """Write a share as a whole percentage, or to one significant digit if it is below 1%."""
    return f"{100 * share:.0f}%" if share >= 0.01 or share == 0 else f"{100 * share:.1g}%"


def format_interval(low: float, high: float) -> str:
    """Write an interval in percentages, with one more digit if its ends would look the same.

    >>> format_interval(0.18, 0.5), format_interval(0.0171, 0.0234)
    ('18% to 50%', '1.7% to 2.3%')
    """
    if low >= 0.01 and percent(low) == percent(high):
        return f"{low:.1%} to {high:.1%}"
    return f"{percent(low)} to {percent(high)}"


def dateline(reference: str) -> str:
    """Return today's date, followed by the user's reference if there is one."""
    today = datetime.date.today()
    date = f"{today.day} {today:%B %Y}"
    return f"{date} · Reference: {reference}" if reference else date
