"""What an audit finds, and whether that passes its gate. docs/audit.md describes the JSON."""

import math
from dataclasses import dataclass, field
from typing import Any

from spotmark.audit.faults import Fault
from spotmark.audit.measuring import (
    Needed,
    Pace,
    Share,
    Variety,
)
from spotmark.stats.proportions import Rate
from spotmark.version import __version__

SCHEMA_VERSION = 1
ALL_KINDS, OTHER_KINDS = "all", "other"
_ENOUGH_TO_SHOW = 1000  # Scored tokens, in which even the mark of code or sums shows.
# A gate needs this many different answers. Below the second, their interval must clear it too.
_FEWEST_FOR_A_GATE, _ENOUGH_FOR_A_GATE = 10, 30
_MOST_OF_A_PART = 0.9  # If the marked share may be higher than this, all may be marked.


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    """The share of answers that is found: whole, cut to each length in tokens, and by category."""

    whole: Rate
    by_length: dict[int, Rate]
    by_kind: dict[str, Rate]


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """What is known of the different answers to some of the requests."""

    marked: bool  # In the test of them all together.
    log10_p: float
    scored_tokens: int
    found: Rate

    @property
    def shows_no_mark(self) -> bool:
        """Whether there is so much text, and so little evidence, that it seems unmarked."""
        return self.scored_tokens >= _ENOUGH_TO_SHOW and self.log10_p > math.log10(0.05)


@dataclass(kw_only=True)
class Findings:
    """All that an audit reports. It holds no key, no prompt and no answer."""

    schema_version: int = SCHEMA_VERSION
    spotmark_version: str = __version__
    date: str
    profile: dict[str, Any]
    source: dict[str, Any]
    alpha: float
    answers: dict[str, int]
    marked: bool
    log10_p: float
    tokenizer_agreement: float | None
    settings_tried: int = 0
    causes: list[Fault] = field(default_factory=list)
    found: dict[str, Found]
    found_in_traffic: float  # With the key alone, and each copy of an answer counted.
    marked_share: Share  # Likewise.
    by_settings: dict[str, Part] = field(default_factory=dict)
    with_defaults: Part | None = None  # The requests that had no sampling settings.
    server_counts: dict[str, int] | None = None  # Its own, from its start until the audit's.
    assist: str | None = None
    tokens_needed: dict[str, Needed] = field(default_factory=dict)
    after_changes: dict[str, Rate] = field(default_factory=dict)
    false_alarms: dict[str, Rate] = field(default_factory=dict)
    variety: dict[str, Variety] = field(default_factory=dict)
    milliseconds_a_token: dict[str, Pace] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fail_under: float | None = None
    passed: bool | None = None  # None if no gate was asked for.

    @property
    def is_partly_marked(self) -> bool:
        """Whether some of the traffic is marked, and some plainly is not."""
        return self.marked and self.marked_share.high < _MOST_OF_A_PART

    @property
    def has_unmarked_defaults(self) -> bool:
        """Whether the output is marked, but not where a request has no sampling settings."""
        return self.marked and self.with_defaults is not None and not self.with_defaults.marked

    def gate_fault(self) -> str | None:
        """Return why the audit fails the gate that `--fail-under` sets, or None if it passes."""
        counts = self.answers
        if not self.marked:
            return "the output is not marked"
        if self.has_unmarked_defaults:
            return "requests with no sampling settings are not marked"
        if 2 * (counts["failed"] + counts["empty"]) > counts["given"] + counts["failed"]:
            return "most of the answers are missing"
        least = self.fail_under or 0
        if self.found_in_traffic < least:
            return "too few are found"
        different = self.found["key_alone"].whole
        is_doubtful = different.texts < _ENOUGH_FOR_A_GATE and different.low < least
        if different.texts < _FEWEST_FOR_A_GATE or is_doubtful:
            return f"there are too few different answers to tell ({different.texts})"
        return None
