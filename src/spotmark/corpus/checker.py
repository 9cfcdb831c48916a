"""From records to rows: a quick verdict for all, and the whole result for those flagged."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from spotmark.assist import open_assist
from spotmark.corpus.assisting import check_by_turns
from spotmark.corpus.contents import RowContent, content_of
from spotmark.corpus.plan import ProfileMark
from spotmark.corpus.readers.records import Record
from spotmark.corpus.rows import Row, as_json, as_string, origin_of, place_of, placed_in_strings
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.tally import Tally
from spotmark.errors import InputError
from spotmark.formats.contexts import keyed_pivots
from spotmark.pipeline.batch import check_many
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import TextOrIds
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.profiles.profile import Profile
from spotmark.result import Result
from spotmark.stats.detection.combined import CombinedTest, ScreenedTest
from spotmark.text.fast_tokenizer import FastTokenizer, fast_tokenizer
from spotmark.text.readings import find_readings
from spotmark.text.tokenizer import Tokenized, Tokenizer

_SECOND_LOOK = 3  # A first pass's p-value within this factor of alpha goes to the reference.
_TELLING_PHRASES, _LONGEST_GROUP = 5, 200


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
        self._doubtful = settings.alpha * (_SECOND_LOOK if any(self._fast.values()) else 1)
        self._first_test = self._setup.test
        if settings.tokenizer == "auto" and isinstance(self._first_test, CombinedTest):
            assisted = settings.assist_below if self._assist else 0
            self._first_test = ScreenedTest(min(max(settings.alpha * _SECOND_LOOK, assisted), 1))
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
        list(check_many(replace(self._setup, test=self._first_test), [sample], localize=False))
        find_readings("Plain prose.", len)

    def rows(self, records: list[Record], tally: Tally) -> list[Row]:
        """A row for each record, counted in `tally`."""
        start = time.perf_counter()
        contents = [content_of(record, self._settings) for record in records]
        readable = [each for each in contents if not isinstance(each, InputError)]
        results = iter(list(self._results(readable, tally)))
        rows, kept, group = [], self._settings.kept_columns, self._settings.group_by
        for record, content in zip(records, contents, strict=True):
            row = origin_of(record)
            if isinstance(content, InputError):
                row["error"] = str(content)
                tally.count_error(f"{place_of(record)}: {content}")
            else:
                row |= (result := next(results)).to_dict()
                tally.count_verdict(result)
                if result.verdict == "watermarked":
                    tally.count_phrases(_telling_phrases(content.words, result), place_of(record))
                    for name in ("passages", "repeats") if content.strings else ():
                        row[name] = list(placed_in_strings(row[name], content))
            if kept:
                row |= zip_longest(kept, map(as_json, record.kept))
            if group:
                value = "(no value)" if row[group] is None else as_string(row[group])
                tally.count_group(value[:_LONGEST_GROUP], row.get("verdict"))
            rows.append(row)
        tally.seconds += time.perf_counter() - start
        return rows

    def _results(self, contents: list[RowContent], tally: Tally) -> Iterator[Result]:
        def check(
            some: list[Any], *, fast: bool = False, localize: bool = False
        ) -> Iterator[Result]:
            metered = {t: _Metered(t, f if fast else None, tally) for t, f in self._fast.items()}
            test = self._first_test if fast else self._setup.test
            setup = replace(self._setup, test=test, stand_ins=metered)
            return check_many(setup, some, localize=localize)

        # A stage at a time, so that each one's code and tables stay in the processor's cache.
        firsts = list(check([each.words for each in contents], fast=True))
        for content, first in zip(contents, firsts, strict=True):
            result = first
            if self._assist and first.p_value <= max(self._settings.assist_below, self._doubtful):
                result = self._assisted(content, tally)
            elif first.p_value <= self._doubtful:
                is_flagged = first.verdict == "watermarked"
                result = next(check([content.words], localize=is_flagged))
                if (result.verdict == "watermarked") != is_flagged:
                    result = next(check([content.words], localize=not is_flagged))
                    tally.overruled += is_flagged
            yield result

    def _assisted(self, content: RowContent, tally: Tally) -> Result:
        """Giving this only to rows whose plain p-value is at most t leaves p-values valid.

        A row ends below a level under t only if its assisted p-value does, and below a level of t
        or more only if its plain one does.
        """
        start = time.perf_counter()
        result = check_by_turns(replace(self._setup, assist=self._assist), content)
        tally.assisted += 1
        tally.assist_seconds += time.perf_counter() - start
        return result


@dataclass
class _Metered:
    """Tokenizes the fast way if it can, and adds what that took to a tally."""

    reference: Tokenizer
    fast: FastTokenizer | None
    tally: Tally
    compared: bool = False

    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]:
        start = time.perf_counter()
        tokens = self.fast and self.fast.ids(texts, compare=not self.compared)
        self.compared = bool(tokens)
        if not tokens:
            tokens = self.reference.tokenize(texts, offsets=offsets)
            self.tally.handed_back += len(texts) if self.fast else 0
        self.tally.tokenizing_seconds += time.perf_counter() - start
        return tokens


def _telling_phrases(content: TextOrIds, result: Result) -> set[str]:
    """Digests of the few tokens that gave the most evidence, each with its context."""
    tokens, phrases = result.tokens, set[str]()
    if tokens is None or tokens.surprisal is None:  # As when each turn was checked by itself.
        return phrases
    for last in np.argsort(tokens.surprisal)[-_TELLING_PHRASES:]:
        first, end = max(last - result.method.context_width, 0), last + 1
        if tokens.start is not None and tokens.end is not None:
            first, end = tokens.start[first], tokens.end[last]
        if tokens.scored[last]:
            phrases.add(hashlib.sha256(ascii(list(content[first:end])).encode()).hexdigest()[:12])
    return phrases
