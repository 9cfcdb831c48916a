"""What the names of a word processor's styles and fonts say."""

import re

from spotmark.text.formatting import Role

_HEADING = re.compile(r"heading(?: |_20_)?([1-6])|title", re.IGNORECASE)
_CODE = re.compile(r"source.*code|preformatted|^code|macro text", re.IGNORECASE)
_FIXED_WIDTH = re.compile(r"mono|courier|consolas|menlo|monaco|lucida console|cmtt", re.IGNORECASE)
_QUOTE = re.compile(r"quot|block ?text", re.IGNORECASE)
_RULE = re.compile(r"horizontal.*line", re.IGNORECASE)


def role_named(style: str) -> Role | None:
    if heading := _HEADING.fullmatch(style):
        return Role("heading", int(heading[1] or 1))
    if _CODE.search(style):
        return Role("code")
    return (
        Role("quote") if _QUOTE.search(style) else Role(ruled=True) if _RULE.match(style) else None
    )


def is_fixed_width(font: str) -> bool:
    return bool(_FIXED_WIDTH.search(font))
