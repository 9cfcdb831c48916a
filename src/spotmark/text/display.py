"""Users' text, made safe to show."""

import re

# Characters that would drive a terminal, reorder what follows them, or not encode.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, start: int = 0, end: int | None = None) -> str:
    """Text, or a part of it, with its control characters spelled out, and its line ends as LF.

    >>> print(visible("\\x1b[31mred"))
    \\x1b[31mred
    """
    start += start > 0 and text[start - 1 : start + 1] == "\r\n"
    text = text[start:end].replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def visible_line(text: str) -> str:
    """The same for a name or a message, which must not start a line of its own."""
    return visible(text).replace("\n", "\\n")
