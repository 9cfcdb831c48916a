"""The verifier: text to tokens to pivots to a result."""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from spotmark.arrays import TokenIds
from spotmark.errors import ConfigError, InputError
from spotmark.judge import Judge, Trial, best_first
from spotmark.keyring import Keyring
from spotmark.profile import Profile
from spotmark.profile_file import DEFAULT_PATH, load_profiles
from spotmark.result import Result
from spotmark.scoring import Candidate, Scorer, bare_pivots, open_assist
from spotmark.stats import screening
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.detection.edit_test import CombinedTest
from spotmark.stats.estimators import ESTIMATORS, FractionEstimator
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.base import Localizer
from spotmark.stats.options import require_between, select
from spotmark.stream import Stream
from spotmark.text.limits import MAX_CHARACTERS, TOO_LONG
from spotmark.text.readings import AS_WRITTEN, Readings, as_written, find_readings
from spotmark.text.token_ids import as_token_ids
from spotmark.text.tokenizer import Tokenized, Tokenizer

_BATCH_CHARACTERS = 500_000

Names: TypeAlias = str | Iterable[str] | None
Day: TypeAlias = datetime.date | str | None


class Verifier:
    """Checks texts against one profile or several.

    A text is `watermarked` if its p-value, corrected for profiles and readings, is at most
    `alpha`. `fdr` is the target share of false marks among the tokens marked. `test`, `localizer`
    and `fraction` take a method's name or its object from `spotmark.stats`. `assist` names a
    small language model that tells which tokens could carry a strong mark. With
    `readings="as_written"`, nothing that an editor or an evader did to a text is undone.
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
        assist: str | Path | None = None,
        readings: str = "auto",
    ) -> None:
        keyring = Keyring.of(profiles)
        if readings not in ("auto", AS_WRITTEN):
            raise ConfigError(f"readings must be auto or {AS_WRITTEN}.")
        self._repairs = readings == "auto"
        self.profiles = keyring.profiles
        self.alpha = require_between("alpha", alpha, 0, 1)
        self.fdr = require_between("fdr", fdr, 0, 1)
        self._test = select("test", test, TESTS, DocumentTest)
        estimator = None
        if fraction not in ("auto", "edit"):
            estimator = select("fraction", fraction, ESTIMATORS, FractionEstimator)
        self._judge = Judge(
            keyring=keyring,
            alpha=self.alpha,
            fdr=self.fdr,
            test=self._test.name,
            localizer=select("localizer", localizer, LOCALIZERS, Localizer),
            estimator=estimator,
            assist=None if assist is None else str(assist),
        )
        self._assist = open_assist(assist)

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
        profiles: Names = None,
        date: Day = None,
    ) -> Result:
        """Check one text, or one list of token ids.

        `prompt_ids` is never scored. It gives the first tokens their context in formats whose
        context runs into the prompt. `profiles` and `date` are hints: only the profiles with these
        names, and in service on the day the text was generated, are tried and corrected for.
        """
        if (text is None) == (token_ids is None):
            raise InputError("Pass either a text or token_ids.")
        judge = self._hinted(profiles, date)
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        if text is None:
            return self._check_ids(judge, as_token_ids(token_ids), prompt, localize)
        return next(self._check_texts(judge, [_as_text(text, "The text")], prompt, localize))

    def check_many(
        self,
        texts: Iterable[str] | None = None,
        *,
        token_ids: Iterable[Any] | None = None,
        localize: bool = True,
        profiles: Names = None,
        date: Day = None,
    ) -> list[Result]:
        """Check each text or id list by itself. `localize=False` gives only verdicts, faster."""
        judge = self._hinted(profiles, date)
        if texts is None and isinstance(token_ids, Iterable):
            return [
                self._check_ids(judge, as_token_ids(ids, f"token_ids[{i}]"), None, localize)
                for i, ids in enumerate(token_ids)
            ]
        if token_ids is not None or isinstance(texts, str) or not isinstance(texts, Iterable):
            raise InputError("Pass either a list of texts or token_ids, a list of id lists.")
        return [
            result
            for batch in _batches(_as_text(text, f"texts[{i}]") for i, text in enumerate(texts))
            for result in self._check_texts(judge, batch, None, localize)
        ]

    def stream(self, *, prompt_ids: Any = None, profiles: Names = None, date: Day = None) -> Stream:
        """Start checking token ids as they arrive. A stream has its own test, and no assist."""
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        return Stream(self._hinted(profiles, date), prompt)

    def _hinted(self, names: Names, date: Day) -> Judge:
        keyring = self._judge.keyring.narrowed(names, date)
        return (
            self._judge if keyring is self._judge.keyring else replace(self._judge, keyring=keyring)
        )

    def _check_ids(
        self, judge: Judge, ids: TokenIds, prompt: TokenIds | None, localize: bool
    ) -> Result:
        return self._check(
            judge, [[Candidate(Tokenized(ids))]] * len(judge.keyring), prompt, localize
        )

    def _check_texts(
        self, judge: Judge, texts: list[str], prompt: TokenIds | None, localize: bool
    ) -> Iterator[Result]:
        offsets = localize or self._assist is not None
        tokenizers = [profile._loaded_tokenizer for profile in judge.keyring.profiles]
        found = {each: self._candidates(each, texts, offsets) for each in set(tokenizers)}
        for i in range(len(texts)):
            yield self._check(judge, [found[each][i] for each in tokenizers], prompt, localize)

    def _read(self, text: str, tokenizer: Tokenizer) -> Readings:
        return find_readings(text, tokenizer.count) if self._repairs else as_written(text)

    def _candidates(
        self, tokenizer: Tokenizer, texts: list[str], offsets: bool
    ) -> list[list[Candidate]]:
        read = [self._read(text, tokenizer) for text in texts]
        words = (reading.rewritten.text for readings in read for reading in readings.each)
        tokens = (
            t for batch in _batches(words) for t in tokenizer.tokenize(batch, offsets=offsets)
        )
        return [[Candidate(next(tokens), each, among) for each in among.each] for among in read]

    def _check(
        self,
        judge: Judge,
        candidates: list[list[Candidate]],
        prompt: TokenIds | None,
        localize: bool,
    ) -> Result:
        """`candidates` has each profile's. A trial that is left out can only raise the p-value."""
        profiles, scorer = judge.keyring.profiles, Scorer(prompt)
        pairs = [(number, each) for number, own in enumerate(candidates) for each in own]

        def tried(pairs: Iterable[tuple[int, Candidate]]) -> list[Trial]:
            return best_first(
                Trial(number, each, self._test.evidence(scorer.pivots(profiles[number], each)))
                for number, each in pairs
            )

        if len(profiles) > 2 * screening.ALWAYS_TESTED and isinstance(self._test, CombinedTest):
            quick = (bare_pivots(profiles[number], c.tokens.ids, prompt) for number, c in pairs)
            pairs = [pairs[i] for i in screening.worth_testing(list(map(screening.promise, quick)))]
        if self._assist is not None:
            if any(len(own) > 1 for own in candidates):  # The model is too slow to read them all.
                pairs = [(trial.number, trial.candidate) for trial in tried(pairs)]
            scorer = Scorer(prompt, self._assist)
        trials = tried(pairs)
        n_tokens = len(trials[0].candidate.tokens.ids)
        return judge.result(trials, n_tokens, scorer if localize else None)

    def __repr__(self) -> str:
        names = list(self._judge.keyring.names)
        return f"Verifier(profiles={names}, alpha={self.alpha}, fdr={self.fdr})"


def _as_text(text: object, label: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{label} must be a str, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{label} is {TOO_LONG}")
    return text


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Enough text at a time to keep the tokenizer's threads busy, in bounded memory."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
