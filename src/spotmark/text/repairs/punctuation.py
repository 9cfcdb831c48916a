"""What a word processor makes of quotes and dashes as they are typed or pasted."""

import re
from collections.abc import Iterator

from spotmark.text.rewriting import Edit, replacing

_QUOTES = dict.fromkeys("‘’‚‛ʼ", "'") | dict.fromkeys("“”„‟", '"')
_QUOTE = re.compile(f"[{''.join(_QUOTES)}]")
_DASHES = dict.fromkeys("‐‑‒–−•", "-") | {"—": "--", " — ": " - ", "…": "..."}
_DASH = re.compile("|".join(_DASHES))


def quotes(text: str) -> Iterator[Edit]:
    if any(map(text.__contains__, _QUOTES)):
        yield from replacing(_QUOTE, text, _QUOTES)


def dashes(text: str) -> Iterator[Edit]:
    """Also bullets and ellipses."""
    if any(dash.strip() in text for dash in _DASHES):  # One character is far quicker to find.
        yield from replacing(_DASH, text, _DASHES)
