"""The hypotheses that the edit model averages over. It never picks one.

The model does not know how strong the mark is, or how the text was edited. So a hypothesis pairs a
strength, from the reference, with an edit scenario, from a fitted list. Its prior weight is in
proportion to the product of their odds. The verdict has one list, and the token marks another.

`chain` runs the hypotheses in arrays called *banks*, in which each has a column, or *lane*.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark.stats.edit_model import chain
from spotmark.stats.prior.priors import priors
from spotmark.stats.prior.reference import Reference

_LONGEST_COUNTDOWN = 16  # A wider context is modelled as this one, with more edits.
_NEVER = 1e-9  # Stands for a chance of 0, and keeps every state's within float32's range.

# A verdict must be quick, so its list is short enough for one bank.
Purpose: TypeAlias = Literal["marks", "verdict", "one_passage"]


class EditScenario(NamedTuple):
    """One account of what happened to a text of n tokens. Stretches have geometric lengths."""

    opens_inside: float  # The chance that the text opens inside a passage.
    enter: float | None  # The chance that a passage starts at a token. None stands for 1 / n.
    leave: float | None  # The chance that it ends at one. None stands for 1 / sqrt(300 * n).
    survival_rate: float  # About what share of a passage's marks survive the edits.
    deleting: float  # The share of edits that delete. The others put in a foreign token.
    burst: float  # The chance that a foreign token has another after it.
    odds: float = 1  # Its prior weight, relative to the others in its list.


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
    if purpose == "one_passage":
        # The verdict's edits, for a stretch that is a passage from its first token to its last.
        whole = {"opens_inside": 1, "enter": 0, "leave": 0}
        listed = [fields | whole for fields in priors()["verdict"]]
    else:
        listed = priors()[purpose]
    return pair_up([EditScenario(**fields) for fields in listed], reference, width)


def pair_up(scenarios: Sequence[EditScenario], reference: Reference, width: int) -> Hypotheses:
    """Make a hypothesis of each scenario with each strength, and lay them out in banks."""
    # Each bank has room for a few scenarios, and each of those has one lane for each strength.
    per_bank = chain.LANES // len(reference.odds)
    in_bank, strengths = np.divmod(np.arange(chain.LANES), len(reference.odds))
    chosen = np.arange(0, len(scenarios), per_bank)[:, None] + in_bank  # By bank and lane.
    used = (in_bank < per_bank) & (chosen < len(scenarios))
    chosen[~used] = 0

    scenario_odds = np.array([scenario.odds for scenario in scenarios])
    weights = np.where(used, scenario_odds[chosen] * reference.odds[strengths], 0)
    weights /= weights.sum()
    with np.errstate(divide="ignore"):
        log_priors = np.log(weights)

    countdown = min(max(width, 1), _LONGEST_COUNTDOWN)
    lanes = np.array([_lane(scenario, countdown) for scenario in scenarios], dtype=np.float32)
    banks = np.ascontiguousarray(lanes[chosen].transpose(0, 2, 1)).reshape(len(chosen), -1)
    banks[:, chain.WEIGHT : chain.WEIGHT + chain.LANES] = weights
    rows = np.arange(banks.shape[1]) // chain.LANES * chain.LANES
    entry_slots = np.flatnonzero((banks == 0) & (rows == chain.ENTER))
    exit_slots = np.flatnonzero((banks == 0) & (rows == chain.LEAVE))
    return Hypotheses(strengths, log_priors, banks, entry_slots, exit_slots)


def _lane(scenario: EditScenario, countdown: int) -> Floats:
    """Return a scenario's parameters and first state, with one entry for each row of a bank.

    An edit erases e marks on average: one for each foreign token, and `countdown` after them. So
    the chance of an edit at each token, r, is set by (1 - r)**e = survival rate. A chance that
    depends on the text's length is left at 0 for `Hypotheses.banks` to fill in, so a real 0 becomes
    `_NEVER`.
    """
    opens_inside, enter, leave, survival_rate, deleting, burst, _ = scenario
    opens_inside = min(opens_inside, 1 - _NEVER)
    erased = countdown + (1 - deleting) / (1 - burst)
    rate = 1 - survival_rate ** (1 / erased)
    rows = {
        chain.FOREIGN: rate * (1 - deleting),
        chain.BURST: burst,
        chain.DELETION: rate * deleting,
        chain.ENTER: 0 if enter is None else max(enter, _NEVER),
        chain.LEAVE: 0 if leave is None else max(leave, _NEVER),
        chain.SCALE: 1,
        chain.INSIDE: opens_inside,
        chain.OUTSIDE: 1 - opens_inside,
        chain.MARKED: opens_inside,
    }
    lane = np.zeros(chain.MARKED // chain.LANES + countdown + 1)
    lane[np.array(list(rows)) // chain.LANES] = list(rows.values())
    return lane
