"""What may have happened to a text. The edit model averages over these, and never picks one."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark.stats.edit_model import chain
from spotmark.stats.prior.reference import Reference

_LONGEST_COUNTDOWN = 16  # A wider context is modelled as this one, with more edits.
_NEVER = 1e-9  # Keeps every state's chance within float32's range.


class Layout(NamedTuple):
    """The chance that a text opens inside a passage, and the mean lengths of gaps and passages.

    A length of None grows with the text's.
    """

    opens_inside: float
    gap: float | None
    passage: float | None


_WHOLE = Layout(1 - _NEVER, 1 / _NEVER, 1 / _NEVER)  # With no human part.
_ANSWER = Layout(0.1, 40, None)  # Most of the text, perhaps after a prompt or a heading.
_FEW = Layout(0.3, None, None)
_SHORT = Layout(0.1, None, 200)
_MANY = Layout(0.5, 150, 120)
_TURNS = Layout(0.5, 40, 70)

# Of the edits, the share that delete; and the chance that a foreign token has another after it.
_EDIT_TYPES = {
    "words": (0.0, 0.05),
    "cuts": (0.95, 0.1),
    "both": (0.3, 0.2),
    "phrases": (0.2, 0.85),
}


class EditScenario(NamedTuple):
    """A layout, the share of marks that survive edits, and the edits' type."""

    layout: Layout
    survival_rate: float
    kind: Literal["words", "cuts", "both", "phrases"]
    odds: float = 1


# Each pair shares out the strengths alternately, which covers as much in half the lanes.
_LOCALIZING = (
    *(EditScenario(_ANSWER, 0.995, "both", 2.5),) * 2,
    *(EditScenario(_FEW, 0.995, "both", 2.5),) * 2,
    *(EditScenario(_ANSWER, percent / 100, "words", 0.6) for percent in range(90, 5, -9)),
    *(EditScenario(_ANSWER, percent / 100, "cuts") for percent in (85, 76, 67, 58, 49, 39, 28, 16)),
    EditScenario(_ANSWER, 0.6, "phrases"),
    EditScenario(_FEW, 0.7, "phrases"),
    *(EditScenario(_FEW, survival_rate, "both") for survival_rate in (0.8, 0.62, 0.45, 0.25)),
    EditScenario(_MANY, 0.98, "both", 0.5),
    EditScenario(_MANY, 0.65, "both", 0.5),
    *(EditScenario(_ANSWER, 0.03, "both"),) * 2,
)
# For passages, a stretch with hardly a mark left is a person's, and not a heavily edited one.
_PLACING = tuple(
    scenario
    for scenario in (
        EditScenario(_ANSWER, 0.995, "both", 1.5),
        EditScenario(_FEW, 0.995, "both"),
        EditScenario(_TURNS, 0.995, "both", 2.5),
        EditScenario(_SHORT, 0.995, "both", 3),
        *(EditScenario(layout, 0.7, "both", 0.5) for layout in (_ANSWER, _FEW)),
        EditScenario(_SHORT, 0.45, "both", 0.5),
        EditScenario(_MANY, 0.65, "both", 0.5),
    )
    for _ in range(2)
)
# A verdict must be quick, so it has one bank. The ratio test beside it covers untouched texts.
_DETECTING = (
    EditScenario(_SHORT, 0.99, "both", 6),
    EditScenario(_SHORT, 0.6, "both", 2),
    EditScenario(_WHOLE, 0.85, "both", 2),
    EditScenario(_WHOLE, 0.35, "both"),
)
# Of one stretch, from its first token.
_PASSAGE = (
    EditScenario(_WHOLE, 0.99, "both", 3),
    *(EditScenario(_WHOLE, survival_rate, "both") for survival_rate in (0.75, 0.5, 0.25)),
)
Purpose: TypeAlias = Literal["marks", "passages", "verdict", "one_passage"]
_SCENARIOS = {
    "marks": _LOCALIZING,
    "passages": _PLACING,
    "verdict": _DETECTING,
    "one_passage": _PASSAGE,
}


@dataclass(frozen=True, slots=True, eq=False)
class Hypotheses:
    """Stories at strengths, dealt into banks. Spare lanes have no weight."""

    strengths: Indices  # Each lane's, in every bank.
    log_priors: Floats  # By bank and lane.
    _banks: Floats32
    _open_entries: Indices  # Places in the banks of the rates that depend on the text's length.
    _open_exits: Indices

    def banks(self, length: int) -> Floats32:
        """Fresh banks, one a row, for a text of this many tokens."""
        banks, length = self._banks.copy(), max(length, 100)
        # A longer text is expected to have longer gaps. At a fixed rate of entering, every
        # unmarked token would cost evidence, and a long document would hide a strong passage.
        banks.put(self._open_entries, 1 / length)
        banks.put(self._open_exits, 1 / math.sqrt(300 * length))
        return banks

    def bank_per_text(self, lengths: Indices) -> Floats32:
        """The same for many texts, one a row, where a text has one bank."""
        banks, lengths = self._banks.repeat(len(lengths), axis=0), np.maximum(lengths, 100)[:, None]
        banks[:, self._open_entries] = 1 / lengths
        banks[:, self._open_exits] = 1 / np.sqrt(300 * lengths)
        return banks


@lru_cache(maxsize=256)
def hypotheses(purpose: Purpose, reference: Reference, width: int) -> Hypotheses:
    scenarios, countdown = _SCENARIOS[purpose], min(max(width, 1), _LONGEST_COUNTDOWN)
    slots, strengths = np.divmod(np.arange(chain.LANES), len(reference.odds))
    a_bank = chain.LANES // len(reference.odds)
    sharing = 2 if purpose in ("marks", "passages") else 1
    told = np.arange(0, len(scenarios), a_bank * sharing)[:, None]
    told = told + slots * sharing + strengths % sharing
    used = (slots < a_bank) & (told < len(scenarios))
    told[~used] = 0
    priors = (
        used * np.array([scenario.odds for scenario in scenarios])[told] * reference.odds[strengths]
    )
    with np.errstate(divide="ignore"):
        log_priors = np.log(priors / priors.sum())
    columns = np.array([_column(scenario, countdown) for scenario in scenarios], dtype=np.float32)
    banks = np.ascontiguousarray(columns[told].transpose(0, 2, 1)).reshape(len(told), -1)
    banks[:, chain.WEIGHT : chain.WEIGHT + chain.LANES] = priors / priors.sum()
    rows = np.arange(banks.shape[1]) // chain.LANES * chain.LANES
    entries, exits = (
        np.flatnonzero((banks == 0) & (rows == r)) for r in (chain.ENTER, chain.LEAVE)
    )
    return Hypotheses(strengths, log_priors, banks, entries, exits)


def _column(scenario: EditScenario, countdown: int) -> Floats:
    """One lane's parameters and first state."""
    (opens_inside, gap, passage), (deleting, burst) = scenario.layout, _EDIT_TYPES[scenario.kind]
    erased = countdown + (1 - deleting) / (1 - burst)
    rate = 1 - scenario.survival_rate ** (1 / erased)
    rows = {
        chain.FOREIGN: rate * (1 - deleting),
        chain.BURST: burst,
        chain.DELETION: rate * deleting,
        chain.ENTER: 1 / gap if gap else 0,
        chain.LEAVE: 1 / passage if passage else 0,
        chain.SCALE: 1,
        chain.INSIDE: opens_inside,
        chain.OUTSIDE: 1 - opens_inside,
        chain.MARKED: opens_inside,
    }
    column = np.zeros(chain.MARKED // chain.LANES + countdown + 1)
    column[np.array(list(rows)) // chain.LANES] = list(rows.values())
    return column
