"""From the best profile's evidence and pivots to a result."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from spotmark.profile import Profile
from spotmark.result import Method, Passage, Result, Tokens, Verdict, to_log10
from spotmark.stats.detection.base import Evidence
from spotmark.stats.edit_model.posterior import infer
from spotmark.stats.estimators import FractionEstimator
from spotmark.stats.fraction import Fraction, estimate_fraction
from spotmark.stats.localization.base import Localizer
from spotmark.stats.localization.edit import EditLocalizer
from spotmark.stats.passages import find_passages
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import boundary_odds
from spotmark.text.tokenizer import Tokenized
from spotmark.version import __version__

MIN_SCORED_FOR_NOT_FOUND = 50

_shared_method = lru_cache(maxsize=256)(Method)  # Most results of a batch have the same one.


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    """What there is to localize in: the text if any, and the best profile's tokens and pivots."""

    text: str | None
    reading: Tokenized
    pivots: Pivots


@dataclass(frozen=True, kw_only=True)
class Judge:
    profiles: Sequence[Profile]
    alpha: float
    fdr: float
    localizer: Localizer
    estimator: FractionEstimator | None
    assist: str | None

    @cached_property
    def names(self) -> list[str]:
        """With repeats numbered, so that a result always tells its profile from the others."""
        seen: Counter[str] = Counter()
        names = []
        for profile in self.profiles:
            seen[profile.name] += 1
            count = seen[profile.name]
            names.append(profile.name if count == 1 else f"{profile.name} #{count}")
        return names

    def result(
        self, best: int, test: str, evidence: Evidence, n_tokens: int, source: Source | None
    ) -> Result:
        """`best` numbers the profile with the smallest p-value. With no source, only a verdict."""
        log_p = min(0.0, evidence.log_p + math.log(len(self.profiles)))
        p_value = math.exp(log_p)
        verdict: Verdict = "watermarked"
        if p_value > self.alpha:
            enough = evidence.n_scored >= MIN_SCORED_FOR_NOT_FOUND
            verdict = "not_found" if enough else "inconclusive"

        fraction, passages, tokens = None, None, None
        if source is not None:
            found = verdict == "watermarked"
            fraction, passages, tokens = self._localize(source, self.names[best], found)
        profile = self.profiles[best]
        return Result(
            verdict=verdict,
            p_value=p_value,
            log10_p=to_log10(log_p),
            profile=self.names[best],
            n_tokens=n_tokens,
            n_scored=evidence.n_scored,
            fraction=fraction,
            passages=passages,
            tokens=tokens,
            method=_shared_method(
                spotmark_version=__version__,
                format=profile.format,
                format_version=profile._keyed.version,
                context_width=profile.context_width,
                profiles_tried=len(self.profiles),
                alpha=self.alpha,
                test=test,
                calibration=evidence.calibration,
                reference=profile._calibration.name,
                assist=self.assist,
                localizer=source and self.localizer.name,
                fraction=source and getattr(self.estimator, "name", "edit"),
                fdr=source and self.fdr,
            ),
        )

    def _localize(
        self, source: Source, profile: str, found: bool
    ) -> tuple[Fraction, list[Passage], Tokens]:
        pivots, ends = source.pivots, source.reading.ends
        starts = None if ends is None else np.concatenate([[0], ends])[:-1]
        odds = boundary_odds(len(pivots.scored), source.text, ends)
        posterior = infer(pivots, odds)

        log_tries, stretches = math.log(len(self.profiles)), []
        if found:
            log_level = math.log(self.alpha) - log_tries
            stretches = find_passages(pivots, posterior.inside, odds, log_level=log_level)
        passages = [
            Passage(
                start=None if starts is None else int(starts[stretch.start]),
                end=None if ends is None else int(ends[stretch.end - 1]),
                token_start=stretch.start,
                token_end=stretch.end,
                profile=profile,
                log10_p=to_log10(stretch.log_p + log_tries),
            )
            for stretch in stretches
        ]

        fraction = estimate_fraction(posterior, int(pivots.scored.sum()))
        if self.estimator is not None:
            fraction = fraction.around(self.estimator.estimate(pivots))
        if not found:
            # Noise alone fits some share of weak marks. Only the upper end means anything here.
            fraction = replace(fraction, estimate=0.0, low=0.0)

        if isinstance(self.localizer, EditLocalizer):
            marks = self.localizer.decide(posterior, self.fdr)
        else:
            marks = self.localizer.localize(pivots, fdr=self.fdr, fraction=fraction.estimate)
        tokens = Tokens(
            start=starts,
            end=ends,
            scored=pivots.scored,
            pivot=pivots.law.uniforms(pivots.values),
            score=marks.score,
            marked=marks.marked & found,
        )
        return fraction, passages, tokens
