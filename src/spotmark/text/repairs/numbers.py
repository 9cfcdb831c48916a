"""These repairs remove the numbers that were put into a text: those of its notes and its lines."""

import re
from collections.abc import Iterator
from itertools import accumulate

from spotmark.text.rewriting import Edit

FEWEST_NOTES = 3
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_NOTE_NUMBER = re.compile(
    # In brackets, where they end a clause. Code has a[1] too, but no sentence around it.
    r"(?<=[\w)”\"])(?: ?\[\^?[1-9]\d{0,2}(?:[,–-] ?\d{1,3})*\])++(?=[.,;:!?](?:\s|$))"
    r"|(?<=[^\W\d][.,;:!?”\"])(?: ?\[\^?[1-9]\d{0,2}(?:[,–-] ?\d{1,3})*\])++(?!\()"
    r"|【[\d:]{1,9}†[^】\n]{0,80}】"
    # Raised or plain, straight after punctuation. Raised ones also after a word that is no unit.
    rf"|(?<=[a-z]{{2}}[.,;:!?”\"])(?:\d{{1,3}}|[{_SUPERSCRIPTS}]{{1,3}})(?= [^\W\d]|\n|$)"
    rf"|(?<=[a-z]{{4}})[{_SUPERSCRIPTS}]{{1,3}}"
)

_FEWEST_LINES = 5
_LINE_NUMBER = re.compile(r"[ \t]{0,6}(\d{1,6})")
_SEPARATOR = re.compile(r"(?: ?[:|│])?[ \t]*")
_LIST_ITEM = re.compile(r"[.)]\s|\.\d")


def remove_note_numbers(text: str) -> Iterator[Edit]:
    """Remove the marks of notes and citations, such as [2] or ², if there are several.

    >>> list(remove_note_numbers("It rose.1 It fell [2, 3]. It stayed.⁴"))
    [(8, 9, ''), (17, 24, ''), (36, 37, '')]
    """
    marks = [match.span() for match in _NOTE_NUMBER.finditer(text)]
    if len(marks) >= FEWEST_NOTES:
        yield from ((start, end, "") for start, end in marks)


def remove_line_numbers(text: str) -> Iterator[Edit]:
    """Remove numbers that count a text's lines, whether they open each or stand between them."""
    if text.count("\n") < _FEWEST_LINES - 1:
        return
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    first = 0
    while first < len(lines):
        widths = _numbers_from(lines, first, 1)
        if len(widths) >= _FEWEST_LINES:
            rests = [lines[i][width:] for i, width in enumerate(widths, first)]
            separator = _common_separator(rests)
            for i, (width, rest) in enumerate(zip(widths, rests, strict=True), first):
                yield starts[i], starts[i] + width + min(separator, len(rest)), ""
            first += len(widths)
        elif len(between := _numbers_from(lines, first, 2)) >= _FEWEST_LINES:
            for i in range(first, first + 2 * len(between), 2):
                yield starts[i], min(starts[i + 1], len(text)), ""
            first += 2 * len(between)
        else:
            first += 1


def _numbers_from(lines: list[str], first: int, step: int) -> list[int]:
    """Return where the number ends in each of a run of lines that count up from the first.

    With a `step` of 2, the numbers must stand alone, on every other line.
    """
    if (opening := _LINE_NUMBER.match(lines[first])) is None:
        return []
    widths = []
    for number, i in enumerate(range(first, len(lines), step), int(opening[1])):
        match = _LINE_NUMBER.match(lines[i])
        # With nothing between them, the line's own digits may follow its number.
        if match is None or not match[1].startswith(str(number)):
            break
        width = match.start(1) + len(str(number))
        if _LIST_ITEM.match(lines[i], width) or (step == 2 and lines[i][width:].strip()):
            break
        widths.append(width)
    return widths


def _common_separator(rests: list[str]) -> int:
    """Return the length of what stands between each line's number and its text."""
    with_text = (rest for rest in rests if not _SEPARATOR.fullmatch(rest))
    return min((len(_SEPARATOR.findall(rest[:20])[0]) for rest in with_text), default=0)
