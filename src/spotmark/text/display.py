"""This module makes users' text safe to show in a terminal or a report."""

import re

# Characters that would drive a terminal, or not encode.
_UNSAFE = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff"
_OVERRIDES = "\u202d\u202e"  # These reverse letters.
_DIRECTIONS = "\u202a-\u202c\u2066-\u2069"  # These only say in which direction some words run.


def visible(
    text: str, start: int = 0, end: int | None = None, *, keep_direction: bool = False
) -> str:
    """Return `text[start:end]` with its control characters escaped, and its line ends as LF.

    Direction controls are dropped, as the Latin letters of an escape would turn Arabic around.
    A browser confines them to their paragraph, so there `keep_direction` keeps the harmless ones.

    >>> print(visible("\\x1b[31m\\u202ered"))
    \\x1b[31mred
    """
    if start > 0 and text[start - 1 : start + 1] == "\r\n":
        start += 1  # This line end belongs to the part before.
    opens_a_line = not start or text[start - 1] in "\r\n"
    text = text[start:end].replace("\r\n", "\n").replace("\r", "\n")
    if keep_direction:  # A paragraph takes its direction from a letter or a mark, never a control.
        line_start = r"(?<![^\n])" if opens_a_line else r"(?<=\n)"
        text = re.sub(f"{line_start}(?=[\u202b\u202e\u2067])", "\u200f", text)
    dropped = _OVERRIDES if keep_direction else _OVERRIDES + _DIRECTIONS
    return _escape(_UNSAFE, re.sub(f"[{dropped}]", "", text))


def visible_line(text: str) -> str:
    """Escape a name or a message, so that it cannot start a new line or pass for another."""
    return visible(_escape(_OVERRIDES, text)).replace("\n", "\\n")


def _escape(characters: str, text: str) -> str:
    """Replace the characters in a regex's character class with Python's escapes for them."""
    return re.sub(f"[{characters}]", lambda match: match[0].encode("unicode_escape").decode(), text)
