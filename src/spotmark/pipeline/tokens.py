"""From a text to the tokens that a model may have written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from spotmark._base.arrays import Classes, TokenIds
from spotmark._base.batching import batches
from spotmark.pipeline.setup import Setup
from spotmark.stats.prior.classes import TokenClassifier
from spotmark.text.readings import Reading, Readings, as_written, find_readings
from spotmark.text.tokenizer import Tokenized, Tokenizer

BATCH_CHARACTERS = 500_000  # Keeps the tokenizer's threads busy, in bounded memory.

TextOrIds: TypeAlias = str | TokenIds


@dataclass(frozen=True, eq=False)
class Candidate:
    """Tokens that a model may have written: a caller's ids, or those of one reading of a text.

    Any offsets in `tokens` are into the reading's text.
    """

    tokens: Tokenized
    reading: Reading | None = None
    among: Readings | None = None

    @cached_property
    def classes(self) -> Classes:
        return TokenClassifier().classes(self.tokens.ids)

    @property
    def log_weight(self) -> float:
        return self.reading.log_weight if self.reading else 0.0


Candidates: TypeAlias = dict[str, list[Candidate]]  # Of one document, by profile.


def tokenize(setup: Setup, contents: Sequence[TextOrIds], *, offsets: bool) -> list[Candidates]:
    """The contents are all texts, or all ids. Profiles that share a tokenizer share its work."""
    profiles, texts = setup.keyring.profiles, [each for each in contents if isinstance(each, str)]
    if not texts:
        lists = (each for each in contents if not isinstance(each, str))
        return [dict.fromkeys(profiles, [Candidate(Tokenized(ids))]) for ids in lists]  # noqa: RUF024
    tokenizers = {profile.tokenizer for profile in profiles.values()}
    found = {each: _readings(setup, each, texts, offsets) for each in tokenizers}
    return [
        {name: found[profile.tokenizer][i] for name, profile in profiles.items()}
        for i in range(len(texts))
    ]


def _readings(
    setup: Setup, tokenizer: Tokenizer, texts: list[str], offsets: bool
) -> list[list[Candidate]]:
    read = [find_readings(t, tokenizer.count) if setup.repairs else as_written(t) for t in texts]
    words = (reading.rewritten.text for readings in read for reading in readings.each)
    encode = setup.stand_ins.get(tokenizer, tokenizer).tokenize
    tokens = (t for some in batches(words, BATCH_CHARACTERS) for t in encode(some, offsets=offsets))
    return [[Candidate(next(tokens), each, among) for each in among.each] for among in read]
