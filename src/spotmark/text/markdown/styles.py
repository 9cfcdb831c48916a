"""The ways in which models differ when they write the same thing in Markdown."""

from typing import Any, Literal, NamedTuple


class Style(NamedTuple):
    bullet: str = "- "
    indent: str | None = None  # Of a list in a list. None lines it up with its parent's words.
    spacing: Literal["usual", "tight", "loose"] = (
        "usual"  # Whether blank lines part a list's items.
    )
    gap: Literal["always", "not under headings", "not above lists"] = "always"
    # For what had to be guessed:
    title: tuple[str, str] = "**", "**:"
    heading: tuple[str, str] = "### ", ""
    titled_lists: Literal["numbers", "bullets", "none"] = "numbers"


# For each field, the chances of its other values. They weigh readings, and so only affect power.
CHANCES: dict[str, dict[Any, float]] = {
    "bullet": {"* ": 0.35, "*   ": 0.1},
    "indent": {"    ": 0.2, "": 0.1, "\t": 0.05},
    "spacing": {"tight": 0.15, "loose": 0.1},
    "gap": {"not under headings": 0.15, "not above lists": 0.1},
    "title": {("**", ":**"): 0.3, ("", ":"): 0.2},
    "heading": {("**", "**"): 0.3, ("## ", ""): 0.1},
    "titled_lists": {"bullets": 0.3, "none": 0.05},
}
