"""Many documents: what `way.check` gives for each, with one call of each kernel where it can."""

from collections.abc import Iterable, Iterator

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark._base.batching import batches
from spotmark.pipeline.pivots import PivotReader, joined_pivots, read_pivots
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import BATCH_CHARACTERS, TextOrIds, tokenize
from spotmark.pipeline.verdict import Trial, best_first, conclude, screens, weigh
from spotmark.pipeline.way import check
from spotmark.result import Result
from spotmark.stats.detection.base import Evidence

_BATCH_TOKENS = 16_000  # Their likelihood ratios stay in the processor's cache.


def check_many(setup: Setup, contents: Iterable[TextOrIds], *, localize: bool) -> Iterator[Result]:
    if localize or setup.assist is not None or screens(setup):
        yield from (check(setup, each, localize=localize) for each in contents)
        return
    for batch in batches(contents, BATCH_CHARACTERS):
        documents = tokenize(setup, batch, offsets=False)
        # A batch with a text that may need windows goes the ordinary way.
        longest = max(len(c.tokens.ids) for each in documents for own in each.values() for c in own)
        if longest > min(profile.keyed.horizon for profile in setup.keyring.profiles.values()):
            yield from (conclude(setup, weigh(setup, d, PivotReader())[0]) for d in documents)
            continue
        evidence = {
            name: _evidence(setup, name, [c.tokens.ids for each in documents for c in each[name]])
            for name in setup.keyring.profiles
        }
        for each in documents:
            trials = (Trial(n, c, next(evidence[n])) for n, own in each.items() for c in own)
            yield conclude(setup, best_first(trials)[0])


def _evidence(setup: Setup, name: str, texts: list[TokenIds]) -> Iterator[Evidence]:
    profile = setup.keyring.profiles[name]
    for some in batches(texts, _BATCH_TOKENS):
        if setup.bulk_test is None:
            yield from (setup.test.evidence(read_pivots(profile, ids)) for ids in some)
        else:
            bounds = np.cumsum([0, *map(len, some)], dtype=np.int64)
            # Nothing may hold the pivots while this waits, or memory would grow with the keyring.
            yield from setup.bulk_test.evidence_of_each(
                joined_pivots(profile, np.concatenate(some), bounds), bounds
            )
