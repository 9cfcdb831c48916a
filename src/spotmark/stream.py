"""Checking a text while it is being written."""

from array import array
from collections.abc import Hashable
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from spotmark.arrays import Classes, TokenIds
from spotmark.errors import InputError
from spotmark.judge import Judge, Trial, best_first
from spotmark.profile import Profile
from spotmark.result import Result
from spotmark.scoring import Candidate, Scorer, bare_pivots
from spotmark.stats.detection.base import Evidence
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.running import RunningRatio
from spotmark.stats.predictability import TokenClassifier
from spotmark.text.limits import MAX_TOKEN_IDS
from spotmark.text.token_ids import as_token_ids
from spotmark.text.tokenizer import Tokenized


class Stream:
    """Token ids checked as they arrive. Get one from `Verifier.stream`.

    Over unmarked text, the chance that the p-value ever falls to alpha is at most alpha. So one
    may look after every token, and stop at any time.
    """

    def __init__(self, judge: Judge, prompt: TokenIds | None) -> None:
        self._judge, self._prompt = replace(judge, test="stream", assist=None), prompt
        self._ids, self._classifier = array("I"), TokenClassifier()
        self._followers = [_Follower(profile, prompt) for profile in judge.keyring.profiles]

    def feed(self, token_ids: Any) -> Result:
        """Add one id or several, and return the verdict so far, in time that only they take."""
        single = isinstance(token_ids, Number) or getattr(token_ids, "ndim", None) == 0
        ids = as_token_ids([token_ids] if single else token_ids)
        if len(self._ids) + len(ids) > MAX_TOKEN_IDS:
            raise InputError(f"A stream takes up to {MAX_TOKEN_IDS:,} token ids. Start another.")
        classes = self._classifier.classes(ids)
        for follower in self._followers:
            follower.feed(ids, classes)
        self._ids.frombytes(ids.tobytes())
        return self.result(localize=False)

    def result(self, *, localize: bool = True) -> Result:
        """The result so far. Localizing reads every token again, as later ones revise marks."""
        ids = Candidate(Tokenized(np.array(self._ids if localize else (), dtype=np.uint32)))
        trials = (Trial(i, ids, each.evidence()) for i, each in enumerate(self._followers))
        scorer = Scorer(self._prompt) if localize else None
        return self._judge.result(best_first(trials), len(self._ids), scorer)

    def __repr__(self) -> str:
        return f"Stream(profiles={list(self._judge.keyring.names)}, n_tokens={len(self._ids)})"


class _Follower:
    """One profile's view of a stream."""

    def __init__(self, profile: Profile, prompt: TokenIds | None) -> None:
        self._profile, self._width = profile, profile.context_width
        self._recent = self._prompt = np.empty(0, dtype=np.uint32)
        if prompt is not None and profile._keyed.reads_prompt:
            self._prompt = prompt[-self._width :]
        self._seen: set[Hashable] = set()
        self._ratio = RunningRatio(
            hypotheses("whether", profile._calibration.reference, self._width)
        )
        self._n_scored = 0

    def feed(self, ids: TokenIds, classes: Classes) -> None:
        window, first, width = np.concatenate([self._recent, ids]), len(self._recent), self._width
        pivots = bare_pivots(self._profile, window, self._prompt)
        known, scored = np.concatenate([self._prompt, window]), pivots.scored[first:]
        # The format has left out repeats within the window. These are repeats of earlier ones.
        for t, end in enumerate(range(len(known) - len(ids), len(known))):
            if end >= width or scored[t]:
                context = known[max(0, end - width) : end]
                inputs = self._profile._keyed.pivot_inputs(context, int(known[end]))
                scored[t] &= self._seen.isdisjoint(inputs)
                self._seen.update(inputs)
        new = replace(
            pivots,
            values=pivots.values[first:],
            scored=scored,
            reference=self._profile._calibration.reference,
            classes=classes,
        )
        self._ratio.extend(new.ratios)
        self._n_scored += int(np.count_nonzero(scored))
        self._recent = window[-width:].copy()
        if len(self._recent) == width:
            self._prompt = self._prompt[:0]

    def evidence(self) -> Evidence:
        peak = self._ratio.log_peak
        return Evidence(
            statistic=peak, log_p=-peak, n_scored=self._n_scored, calibration="conservative"
        )
