"""Counting a scan's rows, and finding the threshold that controls its false discovery rate."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field

from spotmark.corpus.cells import as_string, value_of
from spotmark.corpus.rows import Row

BINS_A_DECADE = 20
_LAST_BIN = 40 * BINS_A_DECADE
_EULER_GAMMA = 0.5772156649015329
_MOST_EXAMPLES = 5
_MOST_GROUPS = 1000
OTHER_GROUPS = "(other values)"
_LONGEST_GROUP_NAME = 200


@dataclass(kw_only=True)
class Tally:
    """The counts for some rows. Tallies add up, and do not grow with the corpus."""

    rows: int = 0
    verdicts: dict[str, int] = field(default_factory=dict)
    errors: int = 0
    partly_checked: int = 0
    tokens: int = 0
    # Flagged rows, by how many twentieths of a decade their p-value lies below alpha.
    histogram: dict[int, int] = field(default_factory=dict)
    set_aside: int = 0  # Rows that only shared text would have flagged.
    # By the value of the column that the summary is broken down by.
    group_rows: dict[str, int] = field(default_factory=dict)
    group_flagged: dict[str, int] = field(default_factory=dict)
    group_errors: dict[str, int] = field(default_factory=dict)
    error_examples: list[str] = field(default_factory=list)
    unread_files: list[str] = field(default_factory=list)  # Each with its cause.
    overruled: int = 0  # Flagged in the first pass, and not by the reference tokenizer.
    handed_back: int = 0  # Texts that the fast tokenizer left to the reference.
    seconds: float = 0.0
    tokenizing_seconds: float = 0.0
    assisted: int = 0
    assist_seconds: float = 0.0

    @property
    def flagged(self) -> int:
        """The number of rows whose verdict is "watermarked"."""
        return self.verdicts.get("watermarked", 0)

    def count_verdict(self, row: Row, times: int = 1) -> None:
        """Count a row that has a result. With `times` of -1, take one back."""
        self.rows += times
        self.tokens += times * row["n_tokens"]
        if row.get("not_checked"):
            self.partly_checked += times
        self.verdicts[row["verdict"]] = self.verdicts.get(row["verdict"], 0) + times
        if row["verdict"] == "watermarked":
            number = bin_of(row["p_value"], row["method"]["alpha"])
            self.histogram[number] = self.histogram.get(number, 0) + times

    def count_error(self, message: str) -> None:
        """Count a row that could not be checked, and keep the first few messages."""
        self.rows += 1
        self.errors += 1
        if len(self.error_examples) < _MOST_EXAMPLES:
            self.error_examples.append(message)

    def count_group(self, row: Row, column: str, times: int = 1) -> None:
        """Count a row under its value in the column that the summary is broken down by."""
        value = "(no value)" if value_of(row[column]) is None else as_string(row[column])
        value = value[:_LONGEST_GROUP_NAME]
        if value not in self.group_rows and len(self.group_rows) >= _MOST_GROUPS:
            value = OTHER_GROUPS
        by_verdict = {"watermarked": self.group_flagged, None: self.group_errors}
        for counts in self.group_rows, by_verdict.get(row.get("verdict"), {}):
            counts[value] = counts.get(value, 0) + times

    def add(self, other: "Tally") -> None:
        """Add another tally to this one. Groups beyond the limit are merged into OTHER_GROUPS."""
        for name in vars(self):
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, dict):
                mine.update({key: mine.get(key, 0) + count for key, count in theirs.items()})
            else:
                setattr(self, name, mine + theirs)
        del self.error_examples[_MOST_EXAMPLES:]
        for value in [name for name in self.group_rows if name != OTHER_GROUPS][_MOST_GROUPS:]:
            for counts in self.group_rows, self.group_flagged, self.group_errors:
                counts[OTHER_GROUPS] = counts.get(OTHER_GROUPS, 0) + counts.pop(value, 0)


def bin_of(p_value: float, alpha: float) -> int:
    """Return the number of the last histogram bin whose upper edge is at or above a p-value."""
    n_above = bisect_right(range(_LAST_BIN + 1), -p_value, key=lambda n: -_upper_edge(n, alpha))
    return max(n_above - 1, 0)


def _upper_edge(number: int, alpha: float) -> float:
    """Return a bin's largest p-value, alpha * 10 ** (-number / BINS_A_DECADE).

    It is rounded to three digits, so that the threshold as printed selects exactly the rows
    counted.
    """
    return float(f"{alpha * 10 ** (-number / BINS_A_DECADE):.3g}") if number else alpha


def discovery_threshold(
    histogram: dict[int, int], checked: int, alpha: float, rate: float
) -> tuple[float | None, int]:
    """Return a p-value threshold that holds the false discovery rate to `rate`, and its rows.

    It is the highest bin edge t with

        t <= rate * R(t) / (m * H(m)),    H(m) = 1 + 1/2 + ... + 1/m

    where R(t) of the m rows checked have p <= t. This is Benjamini and Yekutieli's rule on a grid.
    Any t that meets the inequality controls the rate under any dependence between rows. If no edge
    does, the threshold is None.

    >>> discovery_threshold({0: 900, 60: 100}, 1_000_000, 0.001, 0.05)
    (None, 0)
    >>> discovery_threshold({0: 900, 200: 100}, 1_000_000, 0.001, 0.05)
    (3.16e-07, 100)
    """
    below = sum(histogram.values())
    for number in range(_LAST_BIN + 1):
        if not below:
            break
        threshold = _upper_edge(number, alpha)
        harmonic = math.log(checked) + _EULER_GAMMA + 1 / (2 * checked)  # A bound above.
        if threshold * checked * harmonic <= rate * below:
            return threshold, below
        below -= histogram.get(number, 0)
    return None, 0
