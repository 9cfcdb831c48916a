"""The verifier: text to tokens to pivots to a result."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from spotmark.arrays import TokenIds
from spotmark.errors import ConfigError, InputError
from spotmark.profile import Profile
from spotmark.profile_file import DEFAULT_PATH, load_profiles
from spotmark.result import Method, Passage, Result, Tokens, Verdict, to_log10
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.estimators import ESTIMATORS, FractionEstimator
from spotmark.stats.fraction import Fraction, estimate_fraction
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.base import Localizer
from spotmark.stats.options import require_between, select
from spotmark.stats.passages import find_passages
from spotmark.stats.pivots import Pivots
from spotmark.stats.reference import builtin_reference
from spotmark.text.boundaries import boundary_odds
from spotmark.text.limits import MAX_CHARACTERS, TOO_LONG
from spotmark.text.token_ids import as_token_ids
from spotmark.text.tokenizer import Tokenized
from spotmark.version import __version__

MIN_SCORED_FOR_NOT_FOUND = 50
_BATCH_CHARACTERS = 500_000

_shared_method = lru_cache(maxsize=256)(Method)  # Most results of a batch have the same one.


class Verifier:
    """Checks texts against one profile or several.

    A text is `watermarked` if its p-value, corrected for the number of profiles, is at most
    `alpha`. `fdr` is the target share of false marks among the tokens marked. `test`, `localizer`
    and `fraction` take a method's name or its object from `spotmark.stats`.
    """

    def __init__(
        self,
        profiles: Profile | Iterable[Profile],
        alpha: float = 0.001,
        fdr: float = 0.05,
        *,
        test: str | DocumentTest = "auto",
        localizer: str | Localizer = "auto",
        fraction: str | FractionEstimator = "auto",
    ) -> None:
        self.profiles = tuple(profiles) if isinstance(profiles, Iterable) else (profiles,)
        if not self.profiles or not all(isinstance(each, Profile) for each in self.profiles):
            raise ConfigError("A Verifier takes a Profile or a list of them. See also from_file.")
        self._names = _distinct_names(self.profiles)
        self.alpha = require_between("alpha", alpha, 0, 1)
        self.fdr = require_between("fdr", fdr, 0, 1)
        self._test = select("test", test, TESTS, DocumentTest)
        self._localizer = select("localizer", localizer, LOCALIZERS, Localizer)
        self._estimator = None
        if fraction != "auto":
            self._estimator = select("fraction", fraction, ESTIMATORS, FractionEstimator)

    @classmethod
    def from_file(cls, path: str | Path = DEFAULT_PATH, **options: Any) -> Self:
        """A verifier for every profile in a `spotmark.toml`. Options are the constructor's."""
        return cls(load_profiles(Path(path)), **options)

    def check(
        self,
        text: str | None = None,
        *,
        token_ids: Any = None,
        prompt_ids: Any = None,
        localize: bool = True,
    ) -> Result:
        """Check one text, or one list of token ids.

        `prompt_ids` is never scored. It gives the first tokens their context in formats whose
        context runs into the prompt.
        """
        if (text is None) == (token_ids is None):
            raise InputError("Pass either a text or token_ids.")
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        if text is None:
            return self._check_ids(as_token_ids(token_ids), prompt, localize)
        return next(self._check_texts([_as_text(text, "The text")], prompt, localize))

    def check_many(
        self,
        texts: Iterable[str] | None = None,
        *,
        token_ids: Iterable[Any] | None = None,
        localize: bool = True,
    ) -> list[Result]:
        """Check each text or id list by itself. `localize=False` gives only verdicts, faster."""
        if texts is None and isinstance(token_ids, Iterable):
            return [
                self._check_ids(as_token_ids(ids, f"token_ids[{i}]"), None, localize)
                for i, ids in enumerate(token_ids)
            ]
        if token_ids is not None or isinstance(texts, str) or not isinstance(texts, Iterable):
            raise InputError("Pass either a list of texts or token_ids, a list of id lists.")
        return [
            result
            for batch in _batches(texts)
            for result in self._check_texts(batch, None, localize)
        ]

    def _check_ids(self, ids: TokenIds, prompt: TokenIds | None, localize: bool) -> Result:
        return self._judge(None, [Tokenized(ids)] * len(self.profiles), prompt, localize)

    def _check_texts(
        self, texts: list[str], prompt: TokenIds | None, localize: bool
    ) -> Iterator[Result]:
        tokenizers = [profile._loaded_tokenizer for profile in self.profiles]
        tokenized = {each: each.tokenize(texts, offsets=localize) for each in set(tokenizers)}
        for i, text in enumerate(texts):
            yield self._judge(text, [tokenized[each][i] for each in tokenizers], prompt, localize)

    def _judge(
        self, text: str | None, readings: list[Tokenized], prompt: TokenIds | None, localize: bool
    ) -> Result:
        """Judge one text, given as each profile's tokenizer reads it."""
        all_pivots = (
            profile._keyed.pivots(reading.ids, prompt)
            for profile, reading in zip(self.profiles, readings, strict=True)
        )
        evidence, pivots, best = min(
            ((self._test.evidence(pivots), pivots, i) for i, pivots in enumerate(all_pivots)),
            key=lambda candidate: candidate[0].log_p,
        )
        log_p = min(0.0, evidence.log_p + math.log(len(self.profiles)))
        p_value = math.exp(log_p)
        verdict: Verdict = "watermarked"
        if p_value > self.alpha:
            enough = evidence.n_scored >= MIN_SCORED_FOR_NOT_FOUND
            verdict = "not_found" if enough else "inconclusive"

        fraction, passages, tokens = None, None, None
        if localize:
            fraction, passages, tokens = self._localize(
                text, readings[best], pivots, self._names[best], verdict == "watermarked"
            )
        keyed = self.profiles[best]._keyed
        return Result(
            verdict=verdict,
            p_value=p_value,
            log10_p=to_log10(log_p),
            profile=self._names[best],
            n_tokens=len(pivots.scored),
            n_scored=evidence.n_scored,
            fraction=fraction,
            passages=passages,
            tokens=tokens,
            method=_shared_method(
                spotmark_version=__version__,
                format=keyed.name,
                format_version=keyed.version,
                context_width=keyed.context_width,
                profiles_tried=len(self.profiles),
                alpha=self.alpha,
                test=self._test.name,
                calibration=evidence.calibration,
                localizer=self._localizer.name if localize else None,
                fraction=getattr(self._estimator, "name", "auto") if localize else None,
                fdr=self.fdr if localize else None,
                reference=builtin_reference().name if localize else None,
            ),
        )

    def _localize(
        self, text: str | None, reading: Tokenized, pivots: Pivots, profile: str, found: bool
    ) -> tuple[Fraction, list[Passage], Tokens]:
        ends = reading.ends
        starts = None if ends is None else np.concatenate([[0], ends])[:-1]
        ratios = pivots.scored_ratios(builtin_reference())
        log_tries = math.log(len(self.profiles))
        stretches = []
        if found:
            odds = boundary_odds(len(reading.ids), text, ends)
            log_level = math.log(self.alpha) - log_tries
            stretches = find_passages(pivots, ratios, *odds, log_level=log_level)

        passages = []
        in_passage = np.zeros_like(pivots.scored)
        for stretch in stretches:
            in_passage[stretch.start : stretch.end] = True
            passage = Passage(
                start=None if starts is None else int(starts[stretch.start]),
                end=None if ends is None else int(ends[stretch.end - 1]),
                token_start=stretch.start,
                token_end=stretch.end,
                profile=profile,
                log10_p=to_log10(stretch.log_p + log_tries),
            )
            passages.append(passage)

        fraction = estimate_fraction(ratios, in_passage[pivots.scored])
        if self._estimator is not None:
            fraction = fraction.around(self._estimator.estimate(pivots))
        if not found:
            # Noise alone fits some share of weak marks. Only the upper end means anything here.
            fraction = replace(fraction, estimate=0.0, low=0.0)
        marks = self._localizer.localize(pivots, fdr=self.fdr, fraction=fraction.estimate)
        tokens = Tokens(
            start=starts,
            end=ends,
            scored=pivots.scored,
            pivot=pivots.law.uniforms(pivots.values),
            score=marks.score,
            marked=marks.marked & found,
        )
        return fraction, passages, tokens

    def __repr__(self) -> str:
        return f"Verifier(profiles={self._names}, alpha={self.alpha}, fdr={self.fdr})"


def _distinct_names(profiles: Iterable[Profile]) -> list[str]:
    """Number the repeats, so that a result always tells its profile from the others."""
    seen: Counter[str] = Counter()
    names = []
    for profile in profiles:
        seen[profile.name] += 1
        count = seen[profile.name]
        names.append(profile.name if count == 1 else f"{profile.name} #{count}")
    return names


def _as_text(text: object, label: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{label} must be a str, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{label} is {TOO_LONG}")
    return text


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Enough text at a time to keep the tokenizer's threads busy, in bounded memory."""
    batch, size = [], 0
    for i, text in enumerate(texts):
        batch.append(_as_text(text, f"texts[{i}]"))
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
