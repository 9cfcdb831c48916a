"""A row with an assist model. In a chat, each turn has the earlier ones for its prompt."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from spotmark.assist.prompts import Messages, as_messages
from spotmark.corpus.contents import RowContent
from spotmark.pipeline import way
from spotmark.pipeline.pivots import Prompt
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import TextOrIds
from spotmark.records.chats import BETWEEN_STRINGS, as_prompt
from spotmark.result import MIN_SCORED_FOR_NOT_FOUND, Passage, Repeat, Result

_Placed = TypeVar("_Placed", Passage, Repeat)


def check_by_turns(setup: Setup, content: RowContent) -> Result:
    """The best turn's result, corrected for their number, with the passages of them all."""
    turns = list(_turns(content)) or [(0, content.words, content.prompt)]
    each = replace(setup, alpha=setup.alpha / len(turns))
    results = [_check(each, words, prompt) for _, words, prompt in turns]
    if len(results) == 1:
        return results[0]
    best, more = min(results, key=lambda result: result.log10_p), math.log10(len(turns))
    passages, repeats = list[Passage](), list[Repeat]()
    for (start, _, _), result in zip(turns, results, strict=True):
        own = (_moved(passage, start) for passage in result.passages or ())
        passages += (replace(one, log10_p=min(0.0, one.log10_p + more)) for one in own)
        repeats += (_moved(repeat, start) for repeat in result.repeats or ())
    n_scored, found = sum(result.n_scored for result in results), best.verdict == "watermarked"
    return replace(
        best,
        verdict="not_found" if n_scored >= MIN_SCORED_FOR_NOT_FOUND and not found else best.verdict,
        p_value=min(1.0, best.p_value * len(turns)),
        log10_p=min(0.0, best.log10_p + more),
        n_tokens=sum(result.n_tokens for result in results),
        n_scored=n_scored,
        passages=passages if found else None,
        repeats=repeats if found else None,
        tokens=None,
        method=replace(best.method, alpha=setup.alpha),
    )


def _turns(content: RowContent) -> Iterator[tuple[int, TextOrIds, Messages]]:
    """Where each starts in the joined text, its words, and its prompt."""
    start = 0
    for _, alike in groupby(content.strings, lambda each: (each[0], each[1].turn)):
        strings = [string for _, string in alike]
        words = BETWEEN_STRINGS.join(string.text for string in strings)
        yield start, words, as_messages(as_prompt(strings[0].earlier)) or content.prompt
        start += len(words) + len(BETWEEN_STRINGS)


def _check(setup: Setup, words: TextOrIds, messages: Messages) -> Result:
    prompt = Prompt(messages=messages)
    result = way.check(setup, words, prompt, localize=False)
    return way.check(setup, words, prompt) if result.verdict == "watermarked" else result


def _moved(place: _Placed, by: int) -> _Placed:
    return replace(place, start=(place.start or 0) + by, end=(place.end or 0) + by)
