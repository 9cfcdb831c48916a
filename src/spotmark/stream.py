"""Checking a text while it is being written."""

from array import array
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from spotmark._base.arrays import Classes, TokenIds
from spotmark.errors import InputError
from spotmark.pipeline.locate import locate
from spotmark.pipeline.pivots import PivotReader, Prompt, bare_pivots
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate
from spotmark.pipeline.verdict import Trial, best_first, conclude
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import Result
from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.combined import EditTest
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.running import RunningRatio
from spotmark.stats.prior.classes import TokenClassifier
from spotmark.text.limits import MAX_TOKEN_IDS
from spotmark.text.token_ids import as_token_ids
from spotmark.text.tokenizer import Tokenized


class Stream:
    """Token ids checked as they arrive. Get one from `Verifier.stream`.

    Over unmarked text, the chance that the p-value ever falls to alpha is at most alpha. So one
    may look after every token, and stop at any time.
    """

    def __init__(self, setup: Setup, prompt: TokenIds | None) -> None:
        self._setup, self._prompt = replace(setup, test=EditTest("stream"), assist=None), prompt
        self._ids, self._classifier = array("I"), TokenClassifier()
        self._followers = {n: _Follower(p, prompt) for n, p in setup.keyring.profiles.items()}

    def feed(self, token_ids: Any) -> Result:
        """Add one id or several, and return the verdict so far, in time that only they take."""
        single = isinstance(token_ids, Number) or getattr(token_ids, "ndim", None) == 0
        ids = as_token_ids([token_ids] if single else token_ids)
        if len(self._ids) + len(ids) > MAX_TOKEN_IDS:
            raise InputError(f"A stream takes up to {MAX_TOKEN_IDS:,} token ids. Start another.")
        classes = self._classifier.classes(ids)
        for follower in self._followers.values():
            follower.feed(ids, classes)
        self._ids.frombytes(ids.tobytes())
        return self.result(localize=False)

    def result(self, *, localize: bool = True) -> Result:
        """The result so far. Localizing reads every token again, as later ones revise marks."""
        ids = Candidate(Tokenized(np.array(self._ids if localize else (), dtype=np.uint32)))
        trials = best_first(Trial(n, ids, each.evidence()) for n, each in self._followers.items())
        reader = PivotReader(Prompt(self._prompt))
        places = locate(self._setup, trials, reader) if localize else None
        return replace(conclude(self._setup, trials[0], places), n_tokens=len(self._ids))

    def __repr__(self) -> str:
        return f"Stream(profiles={list(self._followers)}, n_tokens={len(self._ids)})"


class _Follower:
    """One profile's view of a stream."""

    def __init__(self, profile: LoadedProfile, prompt: TokenIds | None) -> None:
        self._profile, self._prompt, self._width = profile, prompt, profile.keyed.context_width
        self._recent, self._seen = np.empty(0, dtype=np.uint32), set[tuple[int, int]]()
        model = hypotheses("whether", profile.reference, self._width)
        self._ratio, self._n_scored = RunningRatio(model), 0

    def feed(self, ids: TokenIds, classes: Classes) -> None:
        window, first = np.concatenate([self._recent, ids]), len(self._recent)
        prompt = self._prompt if first < self._width else None
        pivots = bare_pivots(self._profile, window, prompt, seen=self._seen)
        values, scored = pivots.values[first:], pivots.scored[first:]
        self._ratio.extend(replace(pivots, values=values, scored=scored, classes=classes).ratios)
        self._n_scored += int(np.count_nonzero(scored))
        self._recent = window[-self._width :].copy()

    def evidence(self) -> Evidence:
        peak = self._ratio.log_peak
        return Evidence(
            statistic=peak, log_p=-peak, n_scored=self._n_scored, calibration="conservative"
        )
