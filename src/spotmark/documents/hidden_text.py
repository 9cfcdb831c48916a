"""Letters that are on the page but cannot be seen: white on white, or too small."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from spotmark.documents.extract import Run

Ink: TypeAlias = Literal["plain", "white", "tiny"]

_WHITE = re.compile(
    r"white|transparent|#?(f[\da-f]){3}|#?fff|rgba?\((25\d\W+){3}.*|rgba\(.*[ ,]0\)", re.IGNORECASE
)
_LARGEST_TINY = 2.0  # Points.


class Inked(NamedTuple):
    run: Run
    ink: Ink = "plain"


def is_white(colour: str) -> bool:
    return bool(_WHITE.fullmatch(colour.strip()))


def ink_of(colour: str, background: str, points: float | None) -> Ink:
    if points is not None and points <= _LARGEST_TINY:
        return "tiny"
    on_paper = background.lower() in ("", "auto", "none") or is_white(background)
    return "white" if on_paper and is_white(colour) else "plain"


def seen(paragraph: Sequence[Inked]) -> tuple[list[Run], int]:
    """The runs as they look, and how many characters that hides.

    White letters leave a gap, and tiny ones none. A paragraph that is all white or all tiny is
    kept: it may lie on a dark shape, or be magnified.
    """
    if not any(ink == "plain" and run.text.strip() for run, ink in paragraph):
        return [run for run, _ in paragraph], 0
    runs, hidden, gap = list[Run](), 0, False
    for run, ink in paragraph:
        if ink != "plain" and run.text.strip():
            hidden += len(run.text)
            gap |= ink == "white"
        elif run.text:
            if gap and runs and not (runs[-1].text[-1].isspace() or run.text[0].isspace()):
                runs.append(Run(" "))
            runs.append(run)
            gap = False
    return runs, hidden
