"""Fit what says where the mark is: the token marks' budget, and the sentence model's layouts."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np

from prior_stages.samples import EDITS_WITHIN, samples
from spotmark.stats.detection import TESTS
from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.localization.edit import marks_within, share_to_spend
from spotmark.stats.localization.sentences import cut_into_pieces
from spotmark.text.boundaries import TextOutline

_FDR = 0.05
# Each layout is fitted on some edits, and its odds are their number.
_LAYOUTS = (
    ["none"] * 3,
    ["between:500", "between:1500"],
    ["between:6000"],
    ["inline"],
    ["run-on"],
    ["dialogue"],
    ["interleave:2"],
    ["interleave:8"],
)
_MOST_SURE = 0.8  # An edit does the same thing at every chance. People are less regular.


def fit_budget() -> dict[str, float]:
    """Return the rule that finds the most marks, within the target rate at every temperature.

    The rate must hold for ready edits and for random ones apart, in the texts that are found.
    """
    groups = defaultdict(list)
    for sample in samples([edit for edit in EDITS_WITHIN if edit != "none"]):
        if TESTS["auto"].evidence(sample.pivots).p_value <= 0.001:
            group = sample.answer.labels["temperature"], sample.edit in sample.answer.edited
            groups[group].append((posterior_of(sample.pivots), sample.truth))

    def marks_found(rule: dict[str, float]) -> int:
        """Count the true marks that a rule finds, or return 0 if it makes too many false ones."""
        found = 0
        for group in groups.values():
            budgets = (_FDR * share_to_spend(posterior, **rule) for posterior, _ in group)
            pairs = zip(group, budgets, strict=True)
            is_true = np.concatenate(
                [truth[marks_within(p, budget)] for (p, truth), budget in pairs]
            )
            # A few stray marks give no rate to speak of.
            if (~is_true).sum() > _FDR * len(is_true) + 10:
                return 0
            found += is_true.sum()
        return found

    grid = product((0.2, 0.25, 0.3, 0.35, 0.4, 0.5), (0.85,), (0.1, 0.2, 0.3), (0.6, 0.8, 1.0))
    rules = [dict(zip(("least", "most", "weak", "strong"), row, strict=True)) for row in grid]
    return max(rules, key=marks_found)


def fit_layouts() -> list[dict[str, Any]]:
    """Count how often each kind of mixture goes from one author to the other, by kind of gap."""
    layouts = []
    for edits in _LAYOUTS:
        switches, gaps_seen = np.zeros((2, 2, 3))  # By the state before, and the kind of gap.
        openings = []
        for sample in samples(edits):
            text = sample.edited.document.text
            outline = TextOutline(text, sample.ends)
            bounds, gaps, _ = cut_into_pieces(outline.sentences(), outline.lines())
            is_models = np.ones(len(text), dtype=np.int64)
            for start, end in sample.edited.persons:
                is_models[start:end] = 0
            inside = is_models[sample.ends[bounds[:-1]] - 1]
            openings.append(inside[0])
            np.add.at(gaps_seen, (inside[:-1], gaps[1:]), 1)
            np.add.at(switches, (inside[:-1], gaps[1:]), inside[:-1] != inside[1:])
        # Half a switch in five more gaps, so that nothing is impossible.
        rates = np.minimum((switches + 0.5) / (gaps_seen + 5), _MOST_SURE)
        # Whatever can happen between sentences can happen between lines.
        enter, leave = np.maximum.accumulate(rates, axis=1).tolist()
        opens_inside = (sum(openings) + 1) / (len(openings) + 2)
        if switches.any():  # Either author can come first, whichever the edit puts there.
            opens_inside = np.clip(opens_inside, 1 - _MOST_SURE, _MOST_SURE)
        layouts.append(
            {"odds": len(edits), "opens_inside": opens_inside, "enter": enter, "leave": leave}
        )
    return layouts
