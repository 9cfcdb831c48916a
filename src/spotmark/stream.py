"""Checking a text while it is being written."""

from array import array
from collections.abc import Hashable
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from spotmark.arrays import Classes, TokenIds
from spotmark.errors import InputError
from spotmark.judge import Judge, Source
from spotmark.profile import Profile
from spotmark.reading import read_pivots
from spotmark.result import Result
from spotmark.stats.boilerplate import in_boilerplate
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
        self._judge, self._prompt = replace(judge, assist=None), prompt
        self._ids, self._classifier = array("I"), TokenClassifier()
        self._followers = [_Follower(profile, prompt) for profile in judge.profiles]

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
        peaks = [follower.ratio.log_peak for follower in self._followers]
        best = peaks.index(max(peaks))
        evidence = Evidence(
            statistic=peaks[best],
            log_p=-peaks[best],
            n_scored=self._followers[best].n_scored,
            calibration="conservative",
        )
        source = None
        if localize:
            ids = np.array(self._ids, dtype=np.uint32)
            pivots = read_pivots(self._judge.profiles[best], ids, self._prompt)
            source = Source(None, Tokenized(ids), pivots)
        return self._judge.result(best, "stream", evidence, len(self._ids), source)

    def __repr__(self) -> str:
        return f"Stream(profiles={self._judge.names}, n_tokens={len(self._ids)})"


class _Follower:
    """One profile's view of a stream."""

    def __init__(self, profile: Profile, prompt: TokenIds | None) -> None:
        self._profile, self._width = profile, profile.context_width
        self._prompt = np.empty(0, dtype=np.uint32) if prompt is None else prompt[-self._width :]
        self._recent = np.empty(0, dtype=np.uint32)
        self._seen: set[Hashable] = set()
        self.ratio = RunningRatio(
            hypotheses("whether", profile._calibration.reference, self._width)
        )
        self.n_scored = 0

    def feed(self, ids: TokenIds, classes: Classes) -> None:
        keyed, calibration, width = self._profile._keyed, self._profile._calibration, self._width
        window, first = np.concatenate([self._recent, ids]), len(self._recent)
        pivots = keyed.pivots(window, self._prompt)
        known = np.concatenate([self._prompt, window])
        # The format has left out repeats within the window. These are repeats of earlier ones.
        for t in np.flatnonzero(pivots.scored).tolist():
            end = len(self._prompt) + t
            source = keyed.pivot_input(known[end - width : end], int(known[end]))
            pivots.scored[t] = source not in self._seen
            self._seen.add(source)
        if len(calibration.boilerplate):
            pivots.scored &= ~in_boilerplate(window, width, calibration.boilerplate)
        new = replace(
            pivots,
            values=pivots.values[first:],
            scored=pivots.scored[first:],
            reference=calibration.reference,
            classes=classes,
        )
        self.ratio.extend(new.ratios)
        self.n_scored += int(new.scored.sum())
        self._recent = window[-width:].copy()
        self._prompt = known[: len(known) - len(self._recent)][-width:].copy()
