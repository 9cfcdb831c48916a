"""Users' text, made safe to show."""

import re

# Characters that would drive a terminal, or not encode.
_UNSAFE = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff"
# These reverse letters. The others only say in which direction some words run.
_OVERRIDES, _DIRECTIONS = "\u202d\u202e", "\u202a-\u202c\u2066-\u2069"


def visible(
    text: str, start: int = 0, end: int | None = None, *, keep_direction: bool = False
) -> str:
    """Text, or a part of it, with its control characters spelled out, and its line ends as LF.

    Direction controls are dropped, as the Latin letters of an escape would turn Arabic around.
    A browser confines them to their paragraph, so there the harmless ones can be kept.

    >>> print(visible("\\x1b[31m\\u202ered"))
    \\x1b[31mred
    """
    start += start > 0 and text[start - 1 : start + 1] == "\r\n"
    opens_a_line = not start or text[start - 1] in "\r\n"
    text = text[start:end].replace("\r\n", "\n").replace("\r", "\n")
    if keep_direction:  # A paragraph takes its direction from a letter or a mark, never a control.
        line_start = r"(?<![^\n])" if opens_a_line else r"(?<=\n)"
        text = re.sub(f"{line_start}(?=[\u202b\u202e\u2067])", "\u200f", text)
    dropped = _OVERRIDES if keep_direction else _OVERRIDES + _DIRECTIONS
    return _escaped(_UNSAFE, re.sub(f"[{dropped}]", "", text))


def visible_line(text: str) -> str:
    """For a name or a message, which must not start a line of its own or pass for another."""
    return visible(_escaped(_OVERRIDES, text)).replace("\n", "\\n")


def _escaped(characters: str, text: str) -> str:
    return re.sub(f"[{characters}]", lambda match: match[0].encode("unicode_escape").decode(), text)
