"""From records to rows: a quick verdict for all, and the whole result for those flagged."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from spotmark.assist import open_assist
from spotmark.corpus.contents import RowContent, content_of
from spotmark.corpus.plan import ProfileMark
from spotmark.corpus.readers.records import Record
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.tally import Tally
from spotmark.errors import InputError
from spotmark.formats.contexts import keyed_pivots
from spotmark.pipeline import way
from spotmark.pipeline.batch import check_many
from spotmark.pipeline.pivots import Prompt
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import TextOrIds
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.profiles.profile import Profile
from spotmark.result import Result
from spotmark.text.fast_tokenizer import FastTokenizer, fast_tokenizer
from spotmark.text.tokenizer import Tokenized, Tokenizer

Row: TypeAlias = dict[str, Any]

_SECOND_LOOK = 3  # A first pass's p-value within this factor of alpha goes to the reference.
_TELLING_PHRASES = 5


class Checker:
    """Threads may share one."""

    def __init__(self, profiles: list[Profile], settings: ScanSettings) -> None:
        keyring, self._settings = Keyring.of(profiles), settings
        self._setup = Setup.of(
            keyring, settings.alpha, test=settings.test, readings=settings.readings
        )
        self._assist = None if settings.assist is None else open_assist(settings.assist)
        loaded = keyring.profiles.values()
        by_profile = [None if settings.token_ids_column else each.tokenizer for each in loaded]
        self._fast = {
            tokenizer: fast_tokenizer(tokenizer) if settings.tokenizer == "auto" else None
            for tokenizer in set(by_profile)
            if tokenizer is not None
        }
        self.marks = tuple(map(self._mark, loaded, by_profile))

    def _mark(self, profile: LoadedProfile, tokenizer: Tokenizer | None) -> ProfileMark:
        # 32 bits of a hash of some pivots: enough to notice a change, too few to give a long key.
        probe = np.arange(profile.keyed.context_width + 64, dtype=np.uint32) * 37 % 101
        pivots = keyed_pivots(profile.keyed, probe)
        digest = hashlib.sha256(pivots.scored_surprisals().round(6).tobytes()).hexdigest()[:8]
        first_pass = getattr(self._fast[tokenizer], "name", "reference") if tokenizer else None
        return ProfileMark(
            name=profile.name,
            key=f"{profile.keyed.version}-{digest}",
            calibration=profile.calibration.name,
            tokenizer=tokenizer.fingerprint if tokenizer else None,
            first_pass_tokenizer=first_pass,
        )

    def warm_up(self) -> None:
        """Load the kernels, so that forked workers need not each do so."""
        sample = np.arange(64, dtype=np.uint32)
        for localize in False, True:
            list(check_many(self._setup, [sample], localize=localize))

    def rows(self, records: list[Record], tally: Tally) -> list[Row]:
        """A row for each record, counted in `tally`."""
        start = time.perf_counter()
        contents = [content_of(record, self._settings) for record in records]
        results = self._results(
            [each for each in contents if not isinstance(each, InputError)], tally
        )
        rows = []
        for record, content in zip(records, contents, strict=True):
            row = _origin(record)
            if isinstance(content, InputError):
                row["error"] = str(content)
                tally.count_error(f"{_place(record)}: {content}")
            else:
                row |= (result := next(results)).to_dict()
                tally.count_verdict(result)
                if result.verdict == "watermarked":
                    tally.count_phrases(_telling_phrases(content.words, result), _place(record))
            rows.append(row)
        tally.seconds += time.perf_counter() - start
        return rows

    def _results(self, contents: list[RowContent], tally: Tally) -> Iterator[Result]:
        def check(
            some: list[Any], *, fast: bool = False, localize: bool = False
        ) -> Iterator[Result]:
            metered = {t: _Metered(t, f if fast else None, tally) for t, f in self._fast.items()}
            return check_many(replace(self._setup, stand_ins=metered), some, localize=localize)

        doubtful = self._settings.alpha * (_SECOND_LOOK if any(self._fast.values()) else 1)
        firsts = check([each.words for each in contents], fast=True)
        for content, first in zip(contents, firsts, strict=True):
            result = first
            if self._assist and first.p_value <= max(self._settings.assist_below, doubtful):
                result = self._assisted(content, tally)
            elif first.p_value <= doubtful:
                result = next(check([content.words], localize=True))
                if result.verdict != "watermarked":
                    result = next(check([content.words]))
                    tally.overruled += first.verdict == "watermarked"
            yield result

    def _assisted(self, content: RowContent, tally: Tally) -> Result:
        """Giving this only to rows whose plain p-value is at most t leaves p-values valid.

        A row ends below a level under t only if its assisted p-value does, and below a level of t
        or more only if its plain one does.
        """
        start, setup = time.perf_counter(), replace(self._setup, assist=self._assist)
        check = partial(way.check, setup, content.words, Prompt(messages=content.prompt))
        if (result := check(localize=False)).verdict == "watermarked":
            result = check(localize=True)
        tally.assisted += 1
        tally.assist_seconds += time.perf_counter() - start
        return result


@dataclass
class _Metered:
    """Tokenizes the fast way if it can, and adds what that took to a tally."""

    reference: Tokenizer
    fast: FastTokenizer | None
    tally: Tally

    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]:
        start = time.perf_counter()
        if not (tokens := self.fast and self.fast.ids(texts)):
            tokens = self.reference.tokenize(texts, offsets=offsets)
            self.tally.handed_back += len(texts) if self.fast else 0
        self.tally.tokenizing_seconds += time.perf_counter() - start
        return tokens


def _place(record: Record) -> str:
    return record.file if record.position is None else f"{record.file}:{record.position}"


def _origin(record: Record) -> Row:
    identifier = record.id
    if identifier is None or identifier == "" or identifier != identifier:  # The last is NaN.
        identifier = _place(record)
    elif isinstance(identifier, list | dict):
        identifier = json.dumps(identifier, default=str)
    elif isinstance(identifier, bytes):
        identifier = identifier.decode(errors="backslashreplace")
    elif not isinstance(identifier, int | float):
        identifier = str(identifier).encode(errors="backslashreplace").decode()
    return {"id": identifier, "file": record.file, "position": record.position}


def _telling_phrases(content: TextOrIds, result: Result) -> set[str]:
    """Digests of the few tokens that gave the most evidence, each with its context."""
    tokens, phrases = result.tokens, set()
    assert tokens is not None
    assert tokens.surprisal is not None
    for last in np.argsort(tokens.surprisal)[-_TELLING_PHRASES:]:
        first, end = max(last - result.method.context_width, 0), last + 1
        if tokens.start is not None and tokens.end is not None:
            first, end = tokens.start[first], tokens.end[last]
        if tokens.scored[last]:
            phrases.add(hashlib.sha256(ascii(list(content[first:end])).encode()).hexdigest()[:12])
    return phrases
