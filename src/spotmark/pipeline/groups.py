"""From a pool of texts to the evidence in each of its groups, and a verdict on one of them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, Indices, TokenIds
from spotmark.errors import InputError
from spotmark.formats.contexts import first_uses
from spotmark.pipeline.pivots import joined_pivots
from spotmark.pipeline.pool import EMPTY, PARTLY_READ, UNREAD, UNSAMPLED, Pool, PoolBuilder
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate, Candidates
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import GroupResult, Result, to_log10, verdict_for
from spotmark.stats.detection.ratio import null_of_deficits, tally
from spotmark.stats.pivots import Pivots
from spotmark.stats.pooling import evidence
from spotmark.stats.pooling.evidence import TextSums
from spotmark.stats.pooling.marked_texts import TextCount, count_marked
from spotmark.text.readings import undoes_hiding

# A pool takes one reading of each text, by their weights. The text as written nearly always has the
# most, so these factors favor the readings that undo what models hardly ever write.
_FAVOR_FOR_UNHIDING = 25
_FAVOR_FOR_RESTORING = 2.5
_RESTORING = {"wrapping", "mojibake", "string_escapes", "backslashes", "entities", "line_numbers"}
_FOUND_ALONE = math.log(1e-4)  # A text whose own check is below this counts by that check.


class GroupEvidence(NamedTuple):
    """What one profile found in some groups. Each field has an entry for each, in order."""

    n_texts: Indices
    n_unread: Indices
    n_partly_read: Indices
    n_scored: Indices
    log_p: Floats  # Before any correction for other profiles or groups.
    marked_texts: list[TextCount | None]


class PoolCollector:
    """Makes the pools of one batch of documents, from the pivots of their own checks if it can."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._observed = defaultdict[LoadedProfile, list[Pool]](list)

    def observe(self, profile: LoadedProfile, texts: list[TokenIds], pivots: Pivots) -> None:
        """Keep what a pool needs of some candidates. All of them must come, in their order."""
        self._observed[profile].append(Pool.of(texts, pivots))

    def pools(self, documents: Sequence[Candidates], results: Sequence[Result]) -> dict[str, Pool]:
        """Return, by profile, the pool of the documents, which gave these results by themselves."""
        pools = {}
        for name, profile in self._setup.keyring.profiles.items():
            candidates = [document[name] for document in documents]
            chosen = list(map(_pooled_reading, candidates))
            if parts := self._observed.get(profile):
                pools[name] = Pool.joined(parts)
                if len(pools[name].entries) > len(documents):
                    firsts = np.cumsum([0, *map(len, candidates[:-1])])
                    pools[name] = pools[name].take(firsts + chosen)
            else:
                texts = [own[i].tokens.ids for own, i in zip(candidates, chosen, strict=True)]
                bounds = np.cumsum([0, *map(len, texts)], dtype=np.int64)
                pools[name] = Pool.of(texts, joined_pivots(profile, np.concatenate(texts), bounds))
        return with_own_results(pools, results)


def with_own_results(pools: Mapping[str, Pool], results: Sequence[Result]) -> dict[str, Pool]:
    """Give each text its own check's p-value, in the pool of the profile that had the most."""
    # A group's p-value is corrected for the profiles, so its texts' corrections are taken back.
    log_p = np.array([result.log10_p for result in results]) * math.log(10)
    log_p[log_p < 0] -= math.log(len(pools))
    best = np.array([result.profile for result in results])
    return {n: pool.labelled(own_log_p=np.where(best == n, log_p, 0)) for n, pool in pools.items()}


def _pooled_reading(candidates: list[Candidate]) -> int:
    """Return the number of a text's likeliest reading. The key has no say in that choice."""

    def log_odds(candidate: Candidate) -> float:
        """Return the log of a reading's weight, with any favor that it has."""
        assert candidate.reading is not None
        odds = candidate.log_weight
        if undoes_hiding(candidate.reading.name):
            odds += math.log(_FAVOR_FOR_UNHIDING)
        if not _RESTORING.isdisjoint(candidate.reading.repairs):
            odds += math.log(_FAVOR_FOR_RESTORING)
        return odds

    return 0 if len(candidates) == 1 else candidates.index(max(candidates, key=log_odds))


def group_evidence(
    profile: LoadedProfile, pool: Pool, *, counted_below: float | None = None
) -> GroupEvidence:
    """Test each group of a sampled pool, and estimate how many of its texts are marked.

    For speed, `counted_below` leaves groups with no promise untested, which can only raise their
    p-values. There is then an estimate only where the log p-value is at most that.
    """
    entries = pool.entries
    bounds = pool.group_bounds
    starts = bounds[:-1]
    sums = _text_sums(profile, pool, starts)
    n_scored = sums.counts.sum(axis=1)
    copies, digests = entries["copies"], entries["digest"]
    n_unread = np.add.reduceat(copies * (digests == UNREAD), starts)
    n_partly_read = np.add.reduceat(copies * (digests == PARTLY_READ), starts)
    n_texts = np.add.reduceat(copies, starts) - n_unread - n_partly_read
    smallest_log_p = np.minimum.reduceat(entries["own_log_p"], starts)
    log_p = evidence.best_text_log_p(smallest_log_p, n_texts.clip(min=1))
    marked_texts: list[TextCount | None] = [None] * len(starts)

    tested = np.ones(len(starts), np.bool_)
    if counted_below is not None:
        tested = evidence.worth_pooling(sums, starts) | (log_p <= counted_below)
    for group in np.flatnonzero(tested).tolist():
        texts = slice(bounds[group], bounds[group + 1])
        by_text = sums.only(texts).log_p_values()
        pooled = evidence.pooled_log_p(sums.only(texts), evidence.z_scores(by_text))
        log_p[group] = min(log_p[group], pooled)
        if counted_below is None or log_p[group] <= counted_below:
            marked_texts[group] = _count(entries[texts], by_text, n_scored[texts])
    scored = np.add.reduceat(n_scored, starts)
    return GroupEvidence(n_texts, n_unread, n_partly_read, scored, log_p, marked_texts)


def _text_sums(profile: LoadedProfile, pool: Pool, starts: Indices) -> TextSums:
    """Add up each text's scores. An input of the keyed function counts once in its group."""
    law, reference = profile.keyed.law, profile.reference
    bounds = pool.bounds
    positions = pool.positions
    scored = first_uses(positions["inputs"], bounds[starts])
    _, best = null_of_deficits(law, reference)
    counts, sums = tally(positions["score"].copy(), positions["class"].copy(), scored, bounds, best)
    return TextSums(law, reference, counts, sums[:, 1])


def _count(entries: np.ndarray, log_p: Floats, n_scored: Indices) -> TextCount:
    """Estimate how many of one group's texts are marked, from each entry's log p-value."""
    # A text's own check also sees a mark on a part of it, or in words that another text has too.
    is_found_alone = entries["own_log_p"] < np.minimum(log_p, _FOUND_ALONE)
    z = evidence.z_scores(np.where(is_found_alone, entries["own_log_p"], log_p))
    lengths = np.where(is_found_alone, entries["length"], n_scored)
    seen = ~np.isin(entries["digest"], [EMPTY, PARTLY_READ, UNREAD, UNSAMPLED])
    if not seen.any():
        return TextCount(estimate=0, low=0, high=0)
    unseen = int(entries["copies"][entries["digest"] == UNSAMPLED].sum())
    return count_marked(z[seen], lengths[seen], entries["copies"][seen], unseen)


def count_for_verdict(count: TextCount, *, is_found: bool) -> TextCount:
    """Make a count agree with its verdict: with a finding some text is marked, and else none is."""
    if not is_found:
        return replace(count, estimate=0, low=0)
    return TextCount(
        estimate=max(count.estimate, 1), low=max(count.low, 1), high=max(count.high, 1)
    )


class Group:
    """Gathers the texts of one group as they are checked, and then gives its verdict."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._builders = {name: PoolBuilder() for name in setup.keyring.profiles}
        self._not_checked: dict[str, None] = {}  # Each once, in order.
        self._is_empty = True

    def add(self, results: Sequence[Result], pools: Mapping[str, Pool]) -> None:
        """Add some texts, as `Engine.check_and_pool` yields them."""
        self._is_empty = False
        for name, pool in pools.items():
            self._builders[name].add(pool)
        for result in results:
            self._not_checked |= dict.fromkeys(result.not_checked)

    def result(self) -> GroupResult:
        """Return the verdict on all the texts. Raise InputError if there are none."""
        if self._is_empty:
            raise InputError("There is no text to check.")
        profiles = self._setup.keyring.profiles
        found = {n: group_evidence(profiles[n], self._builders[n].total()) for n in profiles}
        name = min(found, key=lambda n: (found[n].log_p[0], -found[n].n_scored[0]))
        [n_texts], _, _, [n_scored], [uncorrected], [count] = found[name]
        assert count is not None
        log_p = min(0.0, float(uncorrected) + math.log(len(profiles)))
        verdict = verdict_for(math.exp(log_p), self._setup.alpha, n_scored)
        return GroupResult(
            verdict=verdict,
            p_value=math.exp(log_p),
            log10_p=to_log10(log_p),
            profile=name,
            n_texts=int(n_texts),
            n_scored=int(n_scored),
            marked_texts=count_for_verdict(count, is_found=verdict == "watermarked"),
            alpha=self._setup.alpha,
            not_checked=tuple(self._not_checked),
        )
