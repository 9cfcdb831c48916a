"""Undo what saving a file does to every text: line ends and the byte order mark."""

import re

from spotmark.text.rewriting import Rewritten

_FROM_SAVING = re.compile("\r\n?|^\ufeff+")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def clean(text: str) -> Rewritten:
    """No key has a say in this, so it needs no correction.

    >>> clean("\\ufeffa\\r\\nb\\r").text
    'a\\nb\\n'
    """
    try:
        text.encode()
    except UnicodeEncodeError:  # It holds half of a surrogate pair, which no tokenizer accepts.
        text = _LONE_SURROGATE.sub("\ufffd", text)
    if "\r" not in text and text[:1] != "\ufeff":
        return Rewritten(text)
    found = _FROM_SAVING.finditer(text)
    return Rewritten(text).edited((*each.span(), "\n" * (each[0][0] == "\r")) for each in found)
