"""Testing a document's candidates, to find the evidence of each profile's mark.

A candidate is one sequence of tokens that the model may have written: the caller's ids, or the
tokens of one reading of the text. The text as written comes first.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark._base.batching import batches
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.pivots import PivotReader, joined_pivots, unclassified_pivots
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate, Candidates
from spotmark.pipeline.windows import windows_of
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.detection import screening
from spotmark.stats.detection.base import BulkTest, Evidence
from spotmark.stats.pivots import Pivots
from spotmark.text.readings import undoes_hiding

_BATCH_TOKENS = 16_000  # Their likelihood ratios stay in the processor's cache.
# A function that is shown a profile, the next candidates' ids, and their pivots end to end.
Observer: TypeAlias = Callable[[LoadedProfile, list[TokenIds], Pivots], None]


class ScoredCandidate(NamedTuple):
    """The evidence that one profile found in one candidate."""

    name: str  # The profile's.
    candidate: Candidate
    evidence: Evidence

    def log_correction(self, setup: Setup) -> float:
        """Return what is added to the log p-value for the profiles and readings that were tried.

        It is the log of the number of profiles times the number of tests offered, minus the log of
        this reading's share of alpha.
        """
        tests = len(setup.keyring.profiles) * setup.tests_offered
        return math.log(tests) - self.candidate.log_weight

    def log_p(self, setup: Setup) -> float:
        """Return the natural log of the p-value, after that correction."""
        return min(0.0, self.evidence.log_p + self.log_correction(setup))

    def finds_mark(self, setup: Setup) -> bool:
        """Return whether the corrected p-value is at most alpha."""
        return math.exp(self.log_p(setup)) <= setup.alpha


def score_candidates(
    setup: Setup, candidates: Candidates, reader: PivotReader
) -> list[ScoredCandidate]:
    """Score one document, and return each profile's best candidate, the strongest first.

    To save time, a large keyring has only its promising candidates tested, so a profile may be
    missing. An assist sees only the text as written, and the reading that does best without it.
    Skipping candidates can only raise the p-value.
    """
    pairs = [(name, candidate) for name in candidates for candidate in candidates[name]]
    if _should_screen(setup) and (test := setup.bulk_test):
        profiles = setup.keyring.profiles
        scores = [
            _screening_score(test, profiles[name], candidate, reader.prompt)
            for name, candidate in pairs
        ]
        pairs = [pairs[i] for i in screening.worth_testing(scores)]
    if setup.uses_assist and len(pairs) > len(candidates):
        # The model is too slow for every reading. It gets the first, and the best without it.
        unassisted = PivotReader(reader.prompt)
        ranked = best_first(_score(setup, *pair, unassisted) for pair in pairs)
        best = {scored.name: scored.candidate for scored in ranked}
        pairs = [(name, each) for name, each in pairs if each in (candidates[name][0], best[name])]
    return best_first(_score(setup, *pair, reader) for pair in pairs)


def _score(setup: Setup, name: str, candidate: Candidate, reader: PivotReader) -> ScoredCandidate:
    """Test one candidate. A long one has its best window's evidence, corrected for their number."""
    by_window = []
    n_scored = 0
    for window, pivots in reader.by_window(setup.keyring.profiles[name], candidate):
        by_window.append(setup.test.evidence(pivots))
        n_scored += int(np.count_nonzero(pivots.scored[window.own]))
    if len(by_window) == 1:
        return ScoredCandidate(name, candidate, by_window[0])
    best = min(by_window, key=lambda evidence: evidence.log_p)
    log_p = min(0.0, best.log_p + math.log(len(by_window)))
    calibration = "conservative" if best.calibration == "exact" else best.calibration
    evidence = replace(best, log_p=log_p, n_scored=n_scored, calibration=calibration)
    return ScoredCandidate(name, candidate, evidence)


def _should_screen(setup: Setup) -> bool:
    """Return whether there are so many profiles that a quick score should choose among them.

    A mark that only an assist can find would not show in that score.
    """
    return not setup.uses_assist and len(setup.keyring.profiles) > 2 * screening.ALWAYS_TESTED


def _screening_score(
    test: BulkTest, profile: LoadedProfile, candidate: Candidate, prompt: Prompt
) -> float:
    """Return a quick guess at -ln p for a candidate: the highest of any of its windows."""
    ids = candidate.tokens.ids
    return max(
        test.screening_score(
            unclassified_pivots(profile, ids[start:end], None if start else prompt.ids)
        )
        for start, end, _, _ in windows_of(len(ids), profile.keyed)
    )


def small_batches(documents: list[Candidates]) -> list[list[Candidates]]:
    """Split documents into batches whose pivots are small enough to keep. A long one is alone."""
    parts: list[list[Candidates]] = []
    room = -1
    for document in documents:
        size = sum(len(each.tokens.ids) for candidates in document.values() for each in candidates)
        if size > room:
            parts.append([])
            room = _BATCH_TOKENS
        parts[-1].append(document)
        room -= size
    return parts


def score_in_bulk(
    setup: Setup,
    documents: Sequence[Candidates],
    reader: PivotReader | None = None,
    observe: Observer | None = None,
) -> list[list[ScoredCandidate]] | None:
    """Return what `score_candidates` gives for each document, with few calls of the kernels.

    Return None if they must be scored singly: for an assist, a large keyring or a long text.
    A `reader` is given their pivots to keep, and `observe` is shown them.
    """
    test = setup.bulk_test
    if test is None or setup.uses_assist or _should_screen(setup):
        return None
    evidence = {}
    for name, profile in setup.keyring.profiles.items():
        candidates = [candidate for document in documents for candidate in document[name]]
        if max(len(candidate.tokens.ids) for candidate in candidates) > profile.keyed.horizon:
            return None
        evidence[name] = _bulk_evidence(test, profile, candidates, reader, observe)
    return [
        best_first(
            ScoredCandidate(name, candidate, next(evidence[name]))
            for name in document
            for candidate in document[name]
        )
        for document in documents
    ]


def _bulk_evidence(
    test: BulkTest,
    profile: LoadedProfile,
    candidates: list[Candidate],
    reader: PivotReader | None,
    observe: Observer | None,
) -> Iterator[Evidence]:
    """Yield the evidence in each candidate, testing a batch of them at a time."""
    waiting = iter(candidates)
    for batch in batches((candidate.tokens.ids for candidate in candidates), _BATCH_TOKENS):
        bounds = np.cumsum([0, *map(len, batch)], dtype=np.int64)
        pivots = joined_pivots(profile, np.concatenate(batch), bounds)
        if reader is not None:
            pivots = replace(pivots, values=pivots.values.copy())  # A format's may be read-only.
            for ids, start in zip(batch, bounds.tolist(), strict=False):
                # A text's first contexts ran into the text before. They are not scored, but a
                # result shows their pivots.
                opening = profile.keyed.draw(ids[: pivots.context_width]).values
                pivots.values[start : start + len(opening)] = opening
                reader.keep(profile, next(waiting), pivots, start)
        evidence = test.evidence_of_each(pivots, bounds)
        if observe is not None:
            observe(profile, batch, pivots)
        del pivots  # Held while this waits, they would make memory grow with the keyring.
        yield from evidence


def best_first(scored: Iterable[ScoredCandidate]) -> list[ScoredCandidate]:
    """Return each profile's best candidate, the smallest p-value first.

    Each p-value is first divided by its reading's share of alpha. Of two profiles that tie, the
    one with more scored positions comes first.
    """
    if len(scored := list(scored)) == 1:
        return scored

    def weighted_log_p(each: ScoredCandidate) -> float:
        """Correct a log p-value for its reading's share of alpha."""
        return min(0.0, each.evidence.log_p - each.candidate.log_weight)

    best: dict[str, ScoredCandidate] = {}
    for each in scored:
        best[each.name] = min(best.get(each.name, each), each, key=weighted_log_p)
    return sorted(best.values(), key=lambda each: (weighted_log_p(each), -each.evidence.n_scored))


def was_hidden(
    setup: Setup, ranked: list[ScoredCandidate], candidates: Candidates, reader: PivotReader
) -> bool:
    """Return whether a text that was flagged shows no profile's mark until a disguise is undone."""
    reading = ranked[0].candidate.reading
    if reading is None or not undoes_hiding(reading.name):
        return False
    level = setup.alpha / (len(setup.keyring.profiles) * setup.tests_offered)
    as_written = (_score(setup, name, candidates[name][0], reader) for name, _, _ in ranked)
    return all(math.exp(scored.evidence.log_p) > level for scored in as_written)


def plain_sum(setup: Setup, scored: ScoredCandidate, reader: PivotReader) -> float:
    """Return the sum test's statistic for a candidate, whichever test gave the verdict.

    It adds up one term for each scored position. The law chooses the term, which is usually the
    pivot's surprisal, or its count for a green list or SynthID.
    """
    total = 0.0
    for window, pivots in reader.by_window(setup.keyring.profiles[scored.name], scored.candidate):
        total += pivots.law.terms(pivots.values[window.own][pivots.scored[window.own]]).sum()
    return float(total)
