"""The hypotheses that the edit model averages over. It never picks one.

The model does not know how strong the mark is, or how the text was edited. So a hypothesis pairs a
strength, from the reference, with an edit scenario, from a fixed list below. Its prior weight is
in proportion to the product of their odds. Each use of the model has a list of its own.

`chain` runs the hypotheses in arrays called *banks*, in which each has a column, or *lane*.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark.stats.edit_model import chain
from spotmark.stats.prior.reference import Reference

_LONGEST_COUNTDOWN = 16  # A wider context is modelled as this one, with more edits.
_NEVER = 1e-9  # Keeps every state's chance within float32's range.


class Layout(NamedTuple):
    """How a model's passages lie in a text of n tokens. Their lengths are geometric."""

    opens_inside: float  # The chance that the text opens inside a passage.
    gap: float | None  # The mean number of tokens between passages. None stands for n.
    passage: float | None  # The mean length of a passage. None stands for sqrt(300 * n).


_WHOLE = Layout(1 - _NEVER, 1 / _NEVER, 1 / _NEVER)  # With no human part.
_ANSWER = Layout(0.1, 40, None)  # Most of the text, perhaps after a prompt or a heading.
_FEW = Layout(0.3, None, None)
_SHORT = Layout(0.1, None, 200)
_MANY = Layout(0.5, 150, 120)
_TURNS = Layout(0.5, 40, 70)


class EditType(NamedTuple):
    """What edits do to a passage."""

    deleting: float  # The share of edits that delete. The others put in a foreign token.
    burst: float  # The chance that a foreign token has another after it.


_WORDS = EditType(0.0, 0.05)
_CUTS = EditType(0.95, 0.1)
_MIXED = EditType(0.3, 0.2)
_PHRASES = EditType(0.2, 0.85)


class EditScenario(NamedTuple):
    """One account of what happened to a text."""

    layout: Layout
    survival_rate: float  # About what share of a passage's marks survive the edits.
    edits: EditType = _MIXED
    odds: float = 1  # Its prior weight, relative to the others in its list.


# In the first two lists, scenarios go in pairs: one takes the even strengths and the next the odd
# ones. That covers about as much in half the lanes. One that is listed twice has every strength.
_FOR_MARKS = (
    *[EditScenario(_ANSWER, 0.995, odds=2.5)] * 2,
    *[EditScenario(_FEW, 0.995, odds=2.5)] * 2,
    *(EditScenario(_ANSWER, percent / 100, _WORDS, 0.6) for percent in range(90, 5, -9)),
    *(EditScenario(_ANSWER, percent / 100, _CUTS) for percent in (85, 76, 67, 58, 49, 39, 28, 16)),
    EditScenario(_ANSWER, 0.6, _PHRASES),
    EditScenario(_FEW, 0.7, _PHRASES),
    *(EditScenario(_FEW, survival_rate) for survival_rate in (0.8, 0.62, 0.45, 0.25)),
    EditScenario(_MANY, 0.98, odds=0.5),
    EditScenario(_MANY, 0.65, odds=0.5),
    *[EditScenario(_ANSWER, 0.03)] * 2,
)
# For passages, a stretch with hardly a mark left is a person's, and not a heavily edited one.
_FOR_PASSAGES = (
    *[EditScenario(_ANSWER, 0.995, odds=1.5)] * 2,
    *[EditScenario(_FEW, 0.995)] * 2,
    *[EditScenario(_TURNS, 0.995, odds=2.5)] * 2,
    *[EditScenario(_SHORT, 0.995, odds=3)] * 2,
    *[EditScenario(_ANSWER, 0.7, odds=0.5)] * 2,
    *[EditScenario(_FEW, 0.7, odds=0.5)] * 2,
    *[EditScenario(_SHORT, 0.45, odds=0.5)] * 2,
    *[EditScenario(_MANY, 0.65, odds=0.5)] * 2,
)
# A verdict must be quick, so it has one bank. The ratio test beside it covers untouched texts.
_FOR_VERDICT = (
    EditScenario(_SHORT, 0.99, odds=6),
    EditScenario(_SHORT, 0.6, odds=2),
    EditScenario(_WHOLE, 0.85, odds=2),
    EditScenario(_WHOLE, 0.35),
)
# For the p-value of one stretch, from its first token.
_FOR_ONE_PASSAGE = (
    EditScenario(_WHOLE, 0.99, odds=3),
    *(EditScenario(_WHOLE, survival_rate) for survival_rate in (0.75, 0.5, 0.25)),
)
Purpose: TypeAlias = Literal["marks", "passages", "verdict", "one_passage"]
_SCENARIOS = {
    "marks": _FOR_MARKS,
    "passages": _FOR_PASSAGES,
    "verdict": _FOR_VERDICT,
    "one_passage": _FOR_ONE_PASSAGE,
}


class Hypotheses(NamedTuple):
    """A set of hypotheses, laid out in the banks that `chain` runs. Spare lanes have no weight."""

    strengths: Indices  # Each lane's, which is the same in every bank.
    log_priors: Floats  # By bank and lane.
    templates: Floats32  # The banks, but for the chances that depend on the text's length.
    entry_slots: Indices  # Where those chances of entering a passage go, in the flattened banks.
    exit_slots: Indices  # The same for leaving one.

    def banks(self, length: int) -> Floats32:
        """Return fresh banks, one in each row, for a text of this many tokens."""
        banks = self.templates.copy()
        length = max(length, 100)
        # A longer text is expected to have longer gaps. At a fixed rate of entering, every
        # unmarked token would cost evidence, and a long document would hide a strong passage.
        if len(self.entry_slots):
            banks.put(self.entry_slots, 1 / length)
        if len(self.exit_slots):
            banks.put(self.exit_slots, 1 / math.sqrt(300 * length))
        return banks

    def bank_per_text(self, lengths: Indices) -> Floats32:
        """Return `banks` for many texts at once, one in each row. A text must need only one."""
        banks = self.templates.repeat(len(lengths), axis=0)
        lengths = np.maximum(lengths, 100)[:, None]
        banks[:, self.entry_slots] = 1 / lengths
        banks[:, self.exit_slots] = 1 / np.sqrt(300 * lengths)
        return banks


@lru_cache(maxsize=256)
def hypotheses(purpose: Purpose, reference: Reference, width: int) -> Hypotheses:
    """Pair a purpose's scenarios with the reference's strengths, for a context of this width."""
    scenarios = _SCENARIOS[purpose]
    # Each bank has room for a few groups of lanes. A group has one lane for each strength, and
    # holds one scenario, or one pair of them.
    per_group = 2 if purpose in ("marks", "passages") else 1
    groups_per_bank = chain.LANES // len(reference.odds)
    groups, strengths = np.divmod(np.arange(chain.LANES), len(reference.odds))
    first_in_bank = np.arange(0, len(scenarios), groups_per_bank * per_group)
    chosen = first_in_bank[:, None] + groups * per_group + strengths % per_group  # By bank, lane.
    used = (groups < groups_per_bank) & (chosen < len(scenarios))
    chosen[~used] = 0

    scenario_odds = np.array([scenario.odds for scenario in scenarios])
    priors = np.where(used, scenario_odds[chosen] * reference.odds[strengths], 0)
    priors /= priors.sum()
    with np.errstate(divide="ignore"):
        log_priors = np.log(priors)

    countdown = min(max(width, 1), _LONGEST_COUNTDOWN)
    lanes = np.array([_lane(scenario, countdown) for scenario in scenarios], dtype=np.float32)
    banks = np.ascontiguousarray(lanes[chosen].transpose(0, 2, 1)).reshape(len(chosen), -1)
    banks[:, chain.WEIGHT : chain.WEIGHT + chain.LANES] = priors
    rows = np.arange(banks.shape[1]) // chain.LANES * chain.LANES
    entry_slots = np.flatnonzero((banks == 0) & (rows == chain.ENTER))
    exit_slots = np.flatnonzero((banks == 0) & (rows == chain.LEAVE))
    return Hypotheses(strengths, log_priors, banks, entry_slots, exit_slots)


def _lane(scenario: EditScenario, countdown: int) -> Floats:
    """Return a scenario's parameters and first state, with one entry for each row of a bank.

    An edit erases e marks on average: one for each foreign token, and `countdown` after them. So
    the chance of an edit at each token, r, is set by (1 - r)**e = survival rate. A chance that
    depends on the text's length is left at 0.
    """
    opens_inside, gap, passage = scenario.layout
    deleting, burst = scenario.edits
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
    lane = np.zeros(chain.MARKED // chain.LANES + countdown + 1)
    lane[np.array(list(rows)) // chain.LANES] = list(rows.values())
    return lane
