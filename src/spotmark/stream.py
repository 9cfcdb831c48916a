"""Checking a text while it is being written."""

from array import array
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from spotmark._base.arrays import Classes, TokenIds
from spotmark.errors import InputError
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.locate import locate
from spotmark.pipeline.pivots import PivotReader, unclassified_pivots
from spotmark.pipeline.scoring import ScoredCandidate, best_first
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate
from spotmark.pipeline.verdict import build_result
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
    """Checks token ids as they arrive. Get one from `Verifier.stream`.

    Over unmarked text, the chance that the p-value ever falls to alpha is at most alpha. So one
    may look after every token, and stop at any time.
    """

    def __init__(self, setup: Setup, prompt: TokenIds | None) -> None:
        self._setup = replace(setup, test=EditTest("stream"), assist=None)
        self._prompt = prompt
        self._ids = array("I")
        self._classifier = TokenClassifier()
        profiles = setup.keyring.profiles
        self._tests = {name: _RunningTest(profiles[name], prompt) for name in profiles}

    def feed(self, token_ids: Any) -> Result:
        """Add tokens, and return the verdict so far. The time does not grow with earlier tokens.

        Args:
            token_ids: One id, or a list, array or tensor of them.

        Returns:
            The verdict on all the tokens so far, with no fraction, passages or token values.

        Raises:
            InputError: They are not token ids, or the stream would exceed its limit.
        """
        is_single = isinstance(token_ids, Number) or getattr(token_ids, "ndim", None) == 0
        ids = as_token_ids([token_ids] if is_single else token_ids)
        if len(self._ids) + len(ids) > MAX_TOKEN_IDS:
            raise InputError(f"A stream takes up to {MAX_TOKEN_IDS:,} token ids. Start another.")
        classes = self._classifier.classes(ids)
        for test in self._tests.values():
            test.feed(ids, classes)
        self._ids.frombytes(ids.tobytes())
        return self.result(localize=False)

    def result(self, *, localize: bool = True) -> Result:
        """Return the result for the tokens so far.

        Args:
            localize: Whether to add the fraction, passages and token values. That reads every
                token again, since later tokens revise the marks of earlier ones.
        """
        candidate = Candidate(Tokenized(np.array(self._ids if localize else (), dtype=np.uint32)))
        ranked = best_first(
            ScoredCandidate(name, candidate, test.evidence()) for name, test in self._tests.items()
        )
        reader = PivotReader(Prompt(self._prompt))
        localization = locate(self._setup, ranked, reader) if localize else None
        return replace(build_result(self._setup, ranked[0], localization), n_tokens=len(self._ids))

    def __repr__(self) -> str:
        return f"Stream(profiles={list(self._tests)}, n_tokens={len(self._ids)})"


class _RunningTest:
    """One profile's test of a stream, which is brought up to date with each new token."""

    def __init__(self, profile: LoadedProfile, prompt: TokenIds | None) -> None:
        self._profile = profile
        self._prompt = prompt
        self._width = profile.keyed.context_width
        self._context = np.empty(0, dtype=np.uint32)  # The last `_width` tokens.
        self._seen = set[tuple[int, int]]()  # The inputs that the keyed function has had.
        self._ratio = RunningRatio(hypotheses("verdict", profile.reference, self._width))
        self._n_scored = 0

    def feed(self, ids: TokenIds, classes: Classes) -> None:
        """Extend the likelihood ratio by the pivots of some new tokens."""
        first = len(self._context)
        window = np.concatenate([self._context, ids])
        prompt = self._prompt if first < self._width else None
        pivots = unclassified_pivots(self._profile, window, prompt, seen=self._seen)
        new = replace(pivots.part(first, len(window)), classes=classes)
        self._ratio.extend(new.ratios)
        self._n_scored += int(np.count_nonzero(new.scored))
        self._context = window[-self._width :].copy()

    def evidence(self) -> Evidence:
        """Return the p-value so far: by Ville's inequality, 1 over the ratio's highest value."""
        peak = self._ratio.log_peak
        return Evidence(
            statistic=peak, log_p=-peak, n_scored=self._n_scored, calibration="conservative"
        )
