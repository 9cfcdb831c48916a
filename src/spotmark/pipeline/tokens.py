"""From a text to the tokens that a model may have written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Classes
from spotmark._base.batching import batches
from spotmark.documents.document import Document
from spotmark.pipeline.inputs import Content
from spotmark.pipeline.setup import Setup
from spotmark.stats.prior.classes import TokenClassifier
from spotmark.text.readings import Reading, Readings, as_written, find_readings
from spotmark.text.tokenizer import Tokenized, Tokenizer

BATCH_CHARACTERS = 500_000  # Keeps the tokenizer's threads busy, in bounded memory.


@dataclass(frozen=True, eq=False)
class Candidate:
    """Tokens that a model may have written: a caller's ids, or those of one reading of a text.

    Any offsets in `tokens` are into the reading's text.
    """

    tokens: Tokenized
    reading: Reading | None = None
    all_readings: Readings | None = None  # Of the same document.
    not_checked: tuple[str, ...] = ()  # The parts of its file that could not be read.
    ocr_language: str | None = None  # If some of its file was read by text recognition.

    @cached_property
    def classes(self) -> Classes:
        """The class of each token, which says how freely a model is likely to have chosen it."""
        return TokenClassifier().classes(self.tokens.ids)

    @property
    def log_weight(self) -> float:
        """The log of the share of alpha that its reading gets."""
        return self.reading.log_weight if self.reading else 0.0

    def token_at(self, offset: int) -> int:
        """Return the index of the token that holds a character of the caller's text."""
        assert self.reading is not None
        assert self.tokens.ends is not None
        [in_reading] = self.reading.rewritten.map_offsets(np.array([offset]))
        return int(self.tokens.ends.searchsorted(in_reading, "right"))


Candidates: TypeAlias = dict[str, list[Candidate]]  # One document's, by the name of each profile.


def tokenize(setup: Setup, contents: Sequence[Content], *, offsets: bool) -> list[Candidates]:
    """Return the candidates of each content. Profiles that share a tokenizer share its work."""
    profiles = setup.keyring.profiles
    documents = [content for content in contents if isinstance(content, Document)]
    tokenizers = {profile.tokenizer for profile in profiles.values()} if documents else set()
    streams = {each: _tokenize_readings(setup, each, documents, offsets) for each in tokenizers}
    tokenized = []
    for content in contents:
        if isinstance(content, Document):
            found = {tokenizer: next(stream) for tokenizer, stream in streams.items()}
            tokenized.append({name: found[profiles[name].tokenizer] for name in profiles})
        else:
            tokenized.append(dict.fromkeys(profiles, [Candidate(Tokenized(content))]))  # noqa: RUF024
    return tokenized


def _tokenize_readings(
    setup: Setup, tokenizer: Tokenizer, documents: list[Document], offsets: bool
) -> Iterator[list[Candidate]]:
    """Yield, for each document, a candidate for each of its readings under one tokenizer."""
    if setup.repairs:
        found = [
            find_readings(each.text, tokenizer.count_tokens, each.formatting) for each in documents
        ]
    else:
        found = [as_written(each.text) for each in documents]
    texts = (reading.rewritten.text for readings in found for reading in readings.alternatives)
    encode = setup.stand_ins.get(tokenizer, tokenizer).tokenize
    tokens = chain.from_iterable(
        encode(batch, offsets=offsets) for batch in batches(texts, BATCH_CHARACTERS)
    )
    for document, readings in zip(documents, found, strict=True):
        yield [
            Candidate(next(tokens), each, readings, document.not_checked, document.ocr_language)
            for each in readings.alternatives
        ]
