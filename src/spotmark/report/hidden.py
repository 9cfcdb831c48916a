"""What a report says of hidden characters, from a result's counts of them by code point."""

import unicodedata
from collections import Counter
from collections.abc import Mapping

from spotmark.report.formatting import counted, listed
from spotmark.text.repairs.characters import BLANKS

HIDDEN_LEGEND = "look-alike letters and hidden characters"
_LOOK_ALIKE = "look-alike letter"
_MOST_LISTED = 8


def describe_hidden_characters(counts: Mapping[str, int]) -> str:
    """Say how many hidden characters of each category there are.

    >>> describe_hidden_characters({"U+200B": 2, "U+0430": 1200, "U+00A0": 1})
    '1,200 look-alike letters, 2 invisible characters and 1 unusual space'
    """
    totals = _totals_by_category(counts).most_common()
    return listed([counted(count, category) for category, count in totals])


def count_look_alikes(counts: Mapping[str, int]) -> int:
    """Count the letters of another alphabet. Styled ones, which formulas have, are left out.

    >>> count_look_alikes({"U+0430": 3, "U+1D465": 40, "U+200B": 2})
    3
    """
    return _totals_by_category(counts)[_LOOK_ALIKE]


def list_hidden_characters(counts: Mapping[str, int]) -> str:
    """List the commonest hidden characters, each with its code point, name and count."""
    entries = []
    for code, count in Counter(counts).most_common():
        entries.append(f"{code} {unicodedata.name(_character(code), '').lower()} × {count:,}")
    return listed(entries, _MOST_LISTED)


def _totals_by_category(counts: Mapping[str, int]) -> Counter[str]:
    """Add up the counts under the names that a report gives their categories."""
    totals: Counter[str] = Counter()
    for code, count in counts.items():
        character = _character(code)
        if character.isspace() or character in BLANKS:
            totals["unusual space"] += count
        elif unicodedata.category(character)[0] in "CM":
            totals["invisible character"] += count
        elif unicodedata.normalize("NFKC", character) != character:
            totals["wide or styled character"] += count
        else:
            totals[_LOOK_ALIKE] += count
    return totals


def _character(code: str) -> str:
    """Return the character that a code such as "U+200B" stands for."""
    return chr(int(code.removeprefix("U+"), 16))
