"""The engine, which is the one way from documents to results.

`Verifier`, the commands and the service all call it. They validate its input first.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

from spotmark._base.arrays import TokenIds
from spotmark._base.batching import batches_by_size
from spotmark.errors import InputError
from spotmark.pipeline import groups, scoring, shared_text
from spotmark.pipeline.inputs import NO_PROMPT, Content, Prompt, length_of
from spotmark.pipeline.locate import locate
from spotmark.pipeline.pivots import PivotReader
from spotmark.pipeline.pool import Pool
from spotmark.pipeline.scoring import ScoredCandidate
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.shared_text import PhraseCounter, PhraseCounts, Review
from spotmark.pipeline.tokens import BATCH_CHARACTERS, Candidates, tokenize
from spotmark.pipeline.verdict import build_result, summarize_assist
from spotmark.profiles.keyring import Keyring
from spotmark.result import GroupResult, Result
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.boilerplate import Digests

Localize: TypeAlias = Literal["always", "if_found", "never"]  # When to work out where the mark is.

_BATCH_DOCUMENTS = 10_000


@dataclass(frozen=True)
class Engine:
    """Checks documents or token ids under one setup. Threads may share one, and it pickles."""

    setup: Setup

    @classmethod
    def of(cls, keyring: Keyring, alpha: float, **options: Any) -> Self:
        """Make an engine from a user's options, which are those of a `Verifier`."""
        return cls(Setup.of(keyring, alpha, **options))

    def changed(self, **changes: Any) -> Self:
        """Return an engine whose setup differs from this one's in the named fields."""
        return type(self)(replace(self.setup, **changes))

    def hinted(self, names: Any, date: Any) -> Self:
        """Return an engine that tries only the named profiles that are in service on a date."""
        if names is None and date is None:
            return self
        return self.changed(keyring=self.setup.keyring.narrowed(names, date))

    def check(
        self, content: Content, prompt: Prompt = NO_PROMPT, *, localize: Localize = "always"
    ) -> Result:
        """Check one document or list of token ids against every profile."""
        [candidates] = tokenize(self.setup, [content], offsets=_needs_offsets(prompt, localize))
        return self._check_alone(candidates, prompt, localize)

    def check_many(
        self, contents: Iterable[Content], prompt: Prompt = NO_PROMPT, *, localize: Localize
    ) -> Iterator[Result]:
        """Check each content by itself, after the same prompt, and yield the results in order."""
        for documents in self._tokenized(contents, offsets=_needs_offsets(prompt, localize)):
            # Localizing needs the pivots again, so they are kept, for a few documents at a time.
            batches = [documents] if localize == "never" else scoring.small_batches(documents)
            for batch in batches:
                yield from self._check_batch(batch, prompt, localize)

    def check_and_pool(
        self, contents: Iterable[Content]
    ) -> Iterator[tuple[list[Result], dict[str, Pool]]]:
        """Yield, for a few contents at a time, each one's verdict and their pool by profile."""
        for documents in self._tokenized(contents, offsets=False):
            collector = groups.PoolCollector(self.setup)
            results = list(self._check_batch(documents, NO_PROMPT, "never", collector.observe))
            yield results, collector.pools(documents, results)

    def check_together(self, contents: Iterable[Content]) -> GroupResult:
        """Give one verdict on all these contents. Raise InputError if there are none."""
        group = groups.Group(self.setup)
        for results, pools in self.check_and_pool(contents):
            group.add(results, pools)
        return group.result()

    def _tokenized(
        self, contents: Iterable[Content], *, offsets: bool
    ) -> Iterator[list[Candidates]]:
        """Yield the tokens of each reading of each text, under each profile, a batch at a time."""
        sized = ((content, length_of(content)) for content in contents)
        for batch, _ in batches_by_size(sized, BATCH_CHARACTERS, _BATCH_DOCUMENTS):
            yield tokenize(self.setup, batch, offsets=offsets)

    def _check_batch(
        self,
        documents: list[Candidates],
        prompt: Prompt,
        localize: Localize,
        observe: scoring.Observer | None = None,
    ) -> Iterator[Result]:
        """Yield the results of some documents, scoring them all in one go where possible."""
        reader = PivotReader(prompt)
        in_bulk = None
        if prompt.ids is None and localize == "never":
            in_bulk = scoring.score_in_bulk(self.setup, documents, observe=observe)
        elif prompt.ids is None and len(documents) > 1:
            in_bulk = scoring.score_in_bulk(self.setup, documents, reader)
        for number, candidates in enumerate(documents):
            if in_bulk:
                yield self._result(candidates, in_bulk[number], reader, localize)
            else:
                yield self._check_alone(candidates, prompt, localize)

    def _check_alone(self, candidates: Candidates, prompt: Prompt, localize: Localize) -> Result:
        """Score one document by itself, and return its result."""
        reader = PivotReader(prompt, self.setup.assist_for)
        ranked = scoring.score_candidates(self.setup, candidates, reader)
        return self._result(candidates, ranked, reader, localize)

    def _result(
        self,
        candidates: Candidates,
        ranked: list[ScoredCandidate],
        reader: PivotReader,
        localize: Localize,
    ) -> Result:
        """Turn one document's evidence into its result, with its passages if they are wanted."""
        setup = self.setup
        best = ranked[0]
        is_found = best.finds_mark(setup)
        localization = None
        if localize == "always" or (localize == "if_found" and is_found):
            localization = locate(setup, ranked, reader)
        assist = summarize_assist(setup, best, reader)
        was_hidden = is_found and scoring.was_hidden(setup, ranked, candidates, reader)
        return build_result(setup, best, localization, assist, was_hidden=was_hidden)

    def verdict_and_sum(self, content: Content) -> tuple[Result, float]:
        """Return the verdict, and the plain sum of scores that vLLM's detector would report."""
        [candidates] = tokenize(self.setup, [content], offsets=False)
        reader = PivotReader(NO_PROMPT, self.setup.assist_for)
        ranked = scoring.score_candidates(self.setup, candidates, reader)
        total = scoring.plain_sum(self.setup, ranked[0], reader)
        return self._result(candidates, ranked, reader, "never"), total

    def check_with_pivots(
        self, content: Content, prompt: Prompt
    ) -> tuple[Result, TokenIds, Pivots]:
        """Return the whole result, and the tokens and pivots of the reading that it rests on."""
        [candidates] = tokenize(self.setup, [content], offsets=True)
        reader = PivotReader(prompt, self.setup.assist_for)
        ranked = scoring.score_candidates(self.setup, candidates, reader)
        name, candidate, _ = ranked[0]
        (_, pivots), *others = reader.by_window(self.setup.keyring.profiles[name], candidate)
        if others:
            raise InputError("A text is so long that it is checked in windows. Use a part of it.")
        return self._result(candidates, ranked, reader, "always"), candidate.tokens.ids, pivots

    def phrases(self, content: Content) -> Digests:
        """Return the sorted digests of a document's phrases, to find the text that it shares."""
        [candidates] = tokenize(self.setup, [content], offsets=False)
        return shared_text.phrases_in(candidates)

    def review(
        self,
        content: Content,
        prompt: Prompt,
        log10_p: float,
        phrases: Digests,
        shared: PhraseCounts,
    ) -> Review:
        """Judge again a flagged document with this p-value, allowing for its shared phrases."""

        def check_without(ignored: Digests) -> Result:
            """Give the verdict with these phrases left unscored."""
            return type(self)(self.setup.ignoring(ignored)).check(content, prompt, localize="never")

        return shared_text.review_finding(check_without, self.setup.alpha, log10_p, phrases, shared)

    def review_together(
        self, found: Mapping[int, tuple[Content, Prompt, Result]], phrases: Sequence[Digests]
    ) -> Iterator[tuple[int, Review, list[int]]]:
        """Review the `found` ones among some documents, which are numbered as their `phrases` are.

        Yield each one's number, its review, and the numbers of the others with its shared text.
        """
        counter = PhraseCounter()
        for document_phrases in phrases:
            counter.add_document(document_phrases)
        shared = counter.shared()
        for number, (content, prompt, result) in found.items():
            review = self.review(content, prompt, result.log10_p, phrases[number], shared)
            others = shared_text.sharers(number, phrases, shared) if review.shared_with else []
            yield number, review, others


def _needs_offsets(prompt: Prompt, localize: Localize) -> bool:
    """Return whether a check must know where in the text each token ends."""
    return localize != "never" or bool(prompt.later_turns)
