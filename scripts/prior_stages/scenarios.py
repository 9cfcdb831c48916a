"""Choose the edit model's scenarios from a grid, and fit their odds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

from prior_stages.samples import (
    EDITS_WITHIN,
    MIXTURES,
    Sample,
    answers,
    as_by_a_base_model,
    samples,
)
from spotmark._base.arrays import Floats
from spotmark.stats.detection import TESTS
from spotmark.stats.edit_model import chain
from spotmark.stats.edit_model.hypotheses import EditScenario, pair_up
from spotmark.stats.prior.reference import builtin_reference

_EDITS = *EDITS_WITHIN, *MIXTURES
_FOR_MARKS = 24
_FOR_VERDICT = 4  # As many as fit in one bank.
_LOG_RATIO_OF_A_FINDING = 8.0


def _grid() -> Iterator[EditScenario]:
    """Yield every scenario that may be chosen."""
    layouts = [(1, 0, 0), *product((0.1, 0.5), (None, 0.025, 0.007), (None, 0.014, 0.005))]
    kinds = (0, 0.05), (0.95, 0.05), (0.3, 0.2), (0.2, 0.5), (0.2, 0.85)
    for layout in layouts:
        yield EditScenario(*layout, 0.995, 0.3, 0.2)
        for tenths, kind in product(range(1, 10), kinds):
            yield EditScenario(*layout, tenths / 10, *kind)


def _log_ratios(chosen: Iterable[Sample]) -> Floats:
    """Return each sample's log-likelihood ratio under each scenario, averaged over strengths."""
    scenarios = list(_grid())
    reference = builtin_reference()
    model = pair_up(scenarios, reference, width=4)
    table = []
    for sample in chosen:
        logs = model.log_priors + np.log(len(scenarios))
        odds = np.ones((len(sample.ids), 3), dtype=np.float32)
        chain.advance(model.banks(len(odds)), chain.tile_columns(sample.pivots.ratios), odds, logs)
        table.append(logsumexp(logs.reshape(-1, len(reference.odds)), axis=1)[: len(scenarios)])
    return np.array(table)


def _select(logs: Floats, count: int, merit: Callable[[Floats], Floats]) -> list[int]:
    """Choose scenarios so that their even mixture's log ratios have the highest mean merit.

    It adds the best one at a time, and then twice tries to swap each for a better.
    """
    chosen: list[int] = []
    for step in range(3 * count):
        if step >= count:
            chosen.pop(0)
        so_far = logsumexp(logs[:, chosen], axis=1, keepdims=True) if chosen else -np.inf
        merits = merit(np.logaddexp(so_far, logs) - np.log(len(chosen) + 1)).mean(axis=0)
        merits[chosen] = -np.inf
        chosen.append(int(merits.argmax()))
    return sorted(chosen)


def _with_odds(logs: Floats, chosen: list[int], counts: Floats) -> list[dict[str, Any]]:
    """Fit the chosen scenarios' odds by expectation-maximization. `counts` weighs the samples."""
    logs = logs[:, chosen]
    ratios = np.exp(logs - logs.max(axis=1, keepdims=True))
    odds = np.ones(len(chosen))
    for _ in range(200):
        shares = ratios * odds / (ratios @ odds)[:, None]
        odds = counts @ shares + 0.1 * counts.sum() / len(chosen)  # No scenario is ruled out.
    scenarios = list(_grid())
    pairs = zip(chosen, odds / odds.sum(), strict=True)
    return [scenarios[index]._replace(odds=share)._asdict() for index, share in pairs]


def fit_marks() -> list[dict[str, Any]]:
    """Return the scenarios that best explain the samples' pivots."""
    rng = np.random.default_rng(0)
    deletions = [edit for edit in EDITS_WITHIN if edit.startswith("delete")]
    redrawn = [*samples(EDITS_WITHIN, answers()[::2]), *samples(deletions)]
    strong = [as_by_a_base_model(sample, rng) for sample in redrawn]
    logs = _log_ratios([*samples(_EDITS), *strong])
    return _with_odds(logs, _select(logs, _FOR_MARKS, lambda mixed: mixed), np.ones(len(logs)))


def fit_verdict() -> list[dict[str, Any]]:
    """Return the scenarios that find the most samples, with odds fitted to the barely found.

    A sample that the ratio test finds anyway counts for little. It still counts, because a stream
    has only the edit test.
    """
    log_ps = [TESTS["ratio"].evidence(sample.pivots).log_p for sample in samples(_EDITS)]
    worth = np.where(np.less(log_ps, -_LOG_RATIO_OF_A_FINDING), 0.1, 1)

    def merit(logs: Floats) -> Floats:
        """Count a sample as found, with a soft edge."""
        return worth[:, None] * expit(logs - _LOG_RATIO_OF_A_FINDING)

    logs = _log_ratios(samples(_EDITS))
    chosen = _select(logs, _FOR_VERDICT, merit)
    found = expit(logsumexp(logs[:, chosen], axis=1) - _LOG_RATIO_OF_A_FINDING)
    return _with_odds(logs, chosen, worth * found * (1 - found))
