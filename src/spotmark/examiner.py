"""The work behind a verifier: readings to tokens to trials, for one document or many at once."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from spotmark.arrays import TokenIds
from spotmark.judge import Judge, Trial, best_first
from spotmark.result import Result
from spotmark.scoring import Candidate, Scorer, bare_pivots, joined_pivots, read_pivots
from spotmark.stats import screening
from spotmark.stats.detection.base import DocumentTest, Evidence
from spotmark.stats.detection.edit_test import CombinedTest
from spotmark.text.readings import as_written, find_readings
from spotmark.text.tokenizer import Tokenized, Tokenizer, Tokenizes

if TYPE_CHECKING:
    from spotmark.text.assist import AssistModel

_BATCH_CHARACTERS = 500_000  # Keeps the tokenizer's threads busy, in bounded memory.
_BATCH_TOKENS = 16_000  # Their likelihood ratios stay in the processor's cache.

_Document: TypeAlias = list[list[Candidate]]  # Each profile's candidates.
_Item = TypeVar("_Item", bound=Sized)


@dataclass(frozen=True, kw_only=True)
class Examiner:
    """Takes input that is known to be valid."""

    judge: Judge
    test: DocumentTest
    assist: "AssistModel | None"
    repairs: bool
    stand_ins: Mapping[Tokenizer, Tokenizes] = field(default_factory=dict)

    def check_ids(
        self, documents: Iterable[TokenIds], localize: bool, prompt: TokenIds | None = None
    ) -> Iterator[Result]:
        for batch in _batches(documents, _BATCH_TOKENS):
            candidates = [[[Candidate(Tokenized(ids))]] * len(self.judge.keyring) for ids in batch]
            yield from self._results(candidates, localize, prompt)

    def check_texts(
        self, texts: Iterable[str], localize: bool, prompt: TokenIds | None = None
    ) -> Iterator[Result]:
        offsets = localize or self.assist is not None
        for batch in _batches(texts, _BATCH_CHARACTERS):
            tokenizers = [profile._loaded_tokenizer for profile in self.judge.keyring.profiles]
            found = {each: self._candidates(each, batch, offsets) for each in set(tokenizers)}
            candidates = [[found[each][i] for each in tokenizers] for i in range(len(batch))]
            yield from self._results(candidates, localize, prompt)

    def _candidates(
        self, tokenizer: Tokenizer, texts: list[str], offsets: bool
    ) -> list[list[Candidate]]:
        read = [find_readings(t, tokenizer.count) if self.repairs else as_written(t) for t in texts]
        words = (reading.rewritten.text for readings in read for reading in readings.each)
        tokenize = self.stand_ins.get(tokenizer, tokenizer).tokenize
        batches = _batches(words, _BATCH_CHARACTERS)
        tokens = (each for batch in batches for each in tokenize(batch, offsets=offsets))
        return [[Candidate(next(tokens), each, among) for each in among.each] for among in read]

    def _results(
        self, documents: list[_Document], localize: bool, prompt: TokenIds | None
    ) -> Iterable[Result]:
        plain = not localize and prompt is None and self.assist is None and not self._screens
        if plain and len(documents) > 1:
            return self._verdicts(documents)
        return (self._result(each, localize, prompt) for each in documents)

    @property
    def _screens(self) -> bool:
        many = len(self.judge.keyring) > 2 * screening.ALWAYS_TESTED
        return many and isinstance(self.test, CombinedTest)

    def _verdicts(self, documents: list[_Document]) -> Iterator[Result]:
        """The same as `_result` gives, with one call of each kernel for many documents."""
        evidence = [
            self._evidence(number, (c.tokens.ids for each in documents for c in each[number]))
            for number in range(len(self.judge.keyring))
        ]
        for each in documents:
            trials = [Trial(n, c, next(evidence[n])) for n, own in enumerate(each) for c in own]
            yield self._judged(best_first(trials), None)

    def _evidence(self, number: int, documents: Iterable[TokenIds]) -> Iterator[Evidence]:
        profile = self.judge.keyring.profiles[number]
        if isinstance(self.test, CombinedTest) and profile._keyed.joinable:
            for batch in _batches(documents, _BATCH_TOKENS):
                yield from self.test.evidence_of_each(*joined_pivots(profile, batch))
        else:
            yield from (self.test.evidence(read_pivots(profile, ids)) for ids in documents)

    def _result(self, document: _Document, localize: bool, prompt: TokenIds | None) -> Result:
        """A trial that is left out can only raise the p-value."""
        profiles, scorer = self.judge.keyring.profiles, Scorer(prompt)
        pairs = [(number, each) for number, own in enumerate(document) for each in own]

        def tried(pairs: Iterable[tuple[int, Candidate]]) -> list[Trial]:
            return best_first(
                Trial(number, each, self.test.evidence(scorer.pivots(profiles[number], each)))
                for number, each in pairs
            )

        if self._screens:
            quick = (bare_pivots(profiles[number], c.tokens.ids, prompt) for number, c in pairs)
            pairs = [pairs[i] for i in screening.worth_testing(list(map(screening.promise, quick)))]
        if self.assist is not None:
            if any(len(own) > 1 for own in document):  # The model is too slow to read them all.
                pairs = [(trial.number, trial.candidate) for trial in tried(pairs)]
            scorer = Scorer(prompt, self.assist)
        return self._judged(tried(pairs), scorer if localize else None)

    def _judged(self, trials: list[Trial], scorer: Scorer | None) -> Result:
        return self.judge.result(trials, len(trials[0].candidate.tokens.ids), scorer)


def _batches(items: Iterable[_Item], length: int) -> Iterator[list[_Item]]:
    """Each but the last is as few items as reach this length in all."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item) + 16  # An empty item has its cost too.
        if size >= length:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
