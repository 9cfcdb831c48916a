"""From records to rows: a quick verdict for all, and the whole result for those flagged."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from spotmark._base.secrets import NOT_SHOWN, SecretFinder
from spotmark.corpus.cells import as_cell, group_name, origin_of
from spotmark.corpus.plan import ProfileHash, ScanSettings
from spotmark.corpus.pool_files import PoolWriter, cipher_for
from spotmark.corpus.rows import Row, RowContent, content_of, result_fields
from spotmark.corpus.tally import Tally
from spotmark.errors import InputError
from spotmark.formats.contexts import keyed_pivots
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.groups import with_own_results
from spotmark.pipeline.inputs import NO_PROMPT
from spotmark.pipeline.pool import PARTLY_READ, UNREAD, Pool
from spotmark.pipeline.shared_text import PhraseCounts, Review
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.profiles.profile import Profile
from spotmark.records.records import Record
from spotmark.result import Result, p_value_of, round_log10_p
from spotmark.stats.detection.combined import CombinedTest, ScreenedTest
from spotmark.stats.prior.boilerplate import Digests
from spotmark.text.fast_tokenizer import FastTokenizer, fast_tokenizer
from spotmark.text.readings import find_readings
from spotmark.text.tokenizer import Tokenized, Tokenizer

_SECOND_PASS_FACTOR = 3  # A row is checked again if its first p-value is within this of alpha.


class Checker:
    """Checks a scan's records in two passes. Threads may share one.

    The first pass takes short cuts: a faster tokenizer, and a test that stops early on text that
    is plainly unmarked. The second checks in full each row that the first may have flagged.
    """

    def __init__(
        self, profiles: list[Profile], settings: ScanSettings, finder: SecretFinder
    ) -> None:
        self._finder = finder
        self._settings = settings
        keyring = Keyring.of(profiles)
        options = {"test": settings.test, "readings": settings.readings, "assist": settings.assist}
        self._with_assist = Engine.of(keyring, settings.alpha, **options)
        self._with_assist.setup.open_assists()
        self._uses_assist = self._with_assist.setup.uses_assist
        self._engine = self._with_assist.changed(assist=None)
        loaded = keyring.profiles.values()
        tokenizers = [None if settings.token_ids_column else each.tokenizer for each in loaded]
        takes_short_cuts = settings.tokenizer == "auto"
        self._fast = {
            tokenizer: fast_tokenizer(tokenizer) if takes_short_cuts else None
            for tokenizer in set(tokenizers)
            if tokenizer is not None
        }
        near_alpha = settings.alpha * _SECOND_PASS_FACTOR
        self._second_pass_below = near_alpha if any(self._fast.values()) else settings.alpha
        self._first_test = self._engine.setup.test
        if takes_short_cuts and isinstance(self._first_test, CombinedTest):
            assist_below = settings.assist_below if self._uses_assist else 0
            self._first_test = ScreenedTest(min(max(near_alpha, assist_below), 1))
        self._for_phrases = self._first_pass(Tally())  # Kept, so its tokenizer is compared once.
        self.profiles = list(loaded)
        self.marks = tuple(map(self._fingerprint, loaded, tokenizers))

    @cached_property
    def cipher(self) -> AESGCM:
        """The cipher of the scan's pools."""
        return cipher_for(self.profiles)

    def _fingerprint(self, profile: LoadedProfile, tokenizer: Tokenizer | None) -> ProfileHash:
        """Describe a profile without its key, so that a resumed scan can tell if it changed."""
        # 32 bits of a hash of some pivots: enough to notice a change, too few to give a long key.
        probe = np.arange(profile.keyed.context_width + 64, dtype=np.uint32) * 37 % 101
        pivots = keyed_pivots(profile.keyed, probe)
        digest = hashlib.sha256(pivots.scored_surprisals().round(6).tobytes()).hexdigest()[:8]
        first_pass = None
        if tokenizer is not None:
            first_pass = "tokie" if self._fast[tokenizer] else "reference"
        assist = profile.assist_source if self._settings.assist is None else None
        if isinstance(assist, Path):
            assist = assist.name  # Workers may have the folder in another place.
        is_assisted = self._with_assist.setup.has_assist(profile)
        return ProfileHash(
            name=profile.name,
            key=f"{profile.keyed.version}-{digest}",
            calibration=profile.calibration.name,
            tokenizer=tokenizer.fingerprint if tokenizer else None,
            first_pass_tokenizer=first_pass,
            assist=_short_hash(assist),
            system_prompt=_short_hash(profile.system_prompt) if is_assisted else None,
        )

    def warm_up(self) -> None:
        """Load the kernels, so that forked workers need not each do so."""
        sample = np.arange(64, dtype=np.uint32)
        self._engine.check(sample)
        list(self._engine.changed(test=self._first_test).check_many([sample], localize="never"))
        find_readings("Plain prose.", len)

    def rows(
        self, records: list[Record], tally: Tally, pools: PoolWriter | None = None
    ) -> list[Row]:
        """Check some records. Return an output row for each, and count it in `tally`.

        `pools` is given what is needed to judge the rows' groups later.
        """
        start = time.perf_counter()
        contents = [content_of(record, self._settings) for record in records]
        readable = [each for each in contents if not isinstance(each, InputError)]
        # A pass at a time, so that each one's code and tables stay in the processor's cache.
        firsts, pooled = self._first_results(readable, tally)
        checked = list(self._results(readable, firsts, tally))
        results = iter(checked)
        rows = []
        kept = self._settings.kept_columns
        for record, content in zip(records, contents, strict=True):
            row = origin_of(record)
            if isinstance(content, InputError):
                row["error"] = str(content)
                tally.count_error(f"{record.place}: {content}")
            else:
                row |= result_fields(next(results), content)
                tally.count_verdict(row)
            if kept:
                row |= zip_longest(kept, map(as_cell, record.kept))
            rows.append(row)
        self._hide_secrets(rows, ("id", *kept))
        if self._settings.group_by:
            for row in rows:
                tally.count_group(row, self._settings.group_by)
        if pools is not None:
            self._add_to_pools(pools, rows, checked, pooled)
        tally.seconds += time.perf_counter() - start
        return rows

    def _hide_secrets(self, rows: list[Row], columns: Sequence[str]) -> None:
        """Blank the cells that were copied from the input and hold a key."""
        for name in columns:
            if self._finder.finds(repr([row[name] for row in rows])):
                for row in rows:
                    if self._finder.finds(repr(row[name])):
                        row[name] = NOT_SHOWN

    def phrases(self, content: RowContent) -> Digests:
        """Return the sorted digests of a row's phrases, to find the text that it shares."""
        return self._for_phrases.phrases(content.content)

    def review(self, content: RowContent, row: Row, shared: PhraseCounts) -> tuple[Review, Row]:
        """Judge a flagged row again, given the shared phrases. Return its new fields too."""
        prompt = content.prompt() if self._uses_assist else NO_PROMPT
        review = self._with_assist.review(
            content.content, prompt, row["log10_p"], self.phrases(content), shared
        )
        changes: Row = {"shared_with": review.shared_with}
        if review.own_result is not None:
            changes |= result_fields(review.own_result, content)
        elif review.raised_log10_p is not None:
            log10_p = round_log10_p(review.raised_log10_p)
            p_value = min(p_value_of(log10_p), self._settings.alpha)
            changes |= {"log10_p": log10_p, "p_value": p_value}
        else:
            return review, {}
        return review, changes

    def locate(self, content: RowContent) -> Row:
        """Check a flagged row again, and return its new fields, or none if no mark is found now.

        The p-values are left out, since the scan's thresholds rest on those that it has stored.
        """
        prompt = content.prompt() if self._uses_assist else NO_PROMPT
        result = self._with_assist.check(content.content, prompt, localize="if_found")
        if result.verdict != "watermarked":
            return {}
        fields = result_fields(result, content)
        del fields["p_value"], fields["log10_p"]
        return fields

    def _first_pass(self, tally: Tally) -> Engine:
        """Return the engine for a quick verdict, with the fast tokenizer and the screened test."""
        stand_ins = {own: _TimedTokenizer(own, fast, tally) for own, fast in self._fast.items()}
        return self._engine.changed(test=self._first_test, stand_ins=stand_ins)

    def _first_results(
        self, rows: list[RowContent], tally: Tally
    ) -> tuple[list[Result], list[dict[str, Pool]]]:
        """Return each row's quick verdict. If the scan pools, return their pools too, in parts."""
        engine = self._first_pass(tally)
        contents = [row.content for row in rows]
        if self._settings.pool_by is None:
            return list(engine.check_many(contents, localize="never")), []
        parts = list(engine.check_and_pool(contents))
        return [result for results, _ in parts for result in results], [pool for _, pool in parts]

    def _add_to_pools(
        self,
        writer: PoolWriter,
        rows: list[Row],
        results: list[Result],
        parts: list[dict[str, Pool]],
    ) -> None:
        """Add the rows with `results` to their groups, and count those not read in full."""
        column = self._settings.pool_by or ""
        if parts:
            pools = {name: Pool.joined([part[name] for part in parts]) for name in parts[0]}
            names = [group_name(row[column]) for row in rows if "error" not in row]
            writer.add(names, with_own_results(pools, results))
        for digest, field in (UNREAD, "error"), (PARTLY_READ, "not_checked"):
            if names := [group_name(row[column]) for row in rows if field in row]:
                [(_, of_no_text)] = self._engine.check_and_pool([np.empty(0, np.uint32)])
                for_each_row = np.zeros(len(names), np.int64)
                counters = {
                    name: pool.take(for_each_row).labelled(digest=digest)
                    for name, pool in of_no_text.items()
                }
                writer.add(names, counters)

    def _results(
        self, rows: list[RowContent], firsts: list[Result], tally: Tally
    ) -> Iterator[Result]:
        """Yield each row's result. Any that the first pass may have flagged is checked in full."""
        stand_ins = {own: _TimedTokenizer(own, None, tally) for own in self._fast}
        second_pass = self._engine.changed(stand_ins=stand_ins)
        assist_below = max(self._settings.assist_below, self._second_pass_below)
        for row, first in zip(rows, firsts, strict=True):
            result = first
            if self._uses_assist and first.p_value <= assist_below:
                result = self._assisted(row, tally)
            elif first.p_value <= self._second_pass_below:
                result = second_pass.check(row.content, localize="if_found")
                if first.verdict == "watermarked" and result.verdict != "watermarked":
                    tally.overruled += 1
            yield result

    def _assisted(self, content: RowContent, tally: Tally) -> Result:
        """Check a row with the assist model.

        Doing so only for rows whose plain p-value is at most t leaves p-values valid.
        A row ends below a level under t only if its assisted p-value does, and below a level of t
        or more only if its plain one does.
        """
        start = time.perf_counter()
        result = self._with_assist.check(content.content, content.prompt(), localize="if_found")
        tally.assisted += 1
        tally.assist_seconds += time.perf_counter() - start
        return result


def _short_hash(text: str | None) -> str | None:
    """Return 32 bits of a text's hash, which show that it has changed. None stays None."""
    return None if text is None else hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


@dataclass
class _TimedTokenizer:
    """A stand-in for a profile's tokenizer, which adds the time that it takes to a tally."""

    reference: Tokenizer
    fast: FastTokenizer | None
    tally: Tally
    has_agreed: bool = False  # Whether the two gave the same ids on the latest batch's sample.

    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]:
        """Tokenize with the fast tokenizer, or with the reference if that fails or disagrees."""
        start = time.perf_counter()
        tokens = None
        if self.fast is not None:
            tokens = self.fast.ids(texts, compare=not self.has_agreed)
            self.has_agreed = bool(tokens)
            if not tokens:
                self.tally.handed_back += len(texts)
        tokens = tokens or self.reference.tokenize(texts, offsets=offsets)
        self.tally.tokenizing_seconds += time.perf_counter() - start
        return tokens
