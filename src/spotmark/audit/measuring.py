"""How many texts `check` would flag: whole, cut short, edited or rendered."""

import html
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import compress, zip_longest
from typing import TypeAlias

import numpy as np
from markdown_it import MarkdownIt

from spotmark._base.arrays import TokenIds
from spotmark._base.batching import batches
from spotmark.audit.answers import Reply
from spotmark.documents import parse_document
from spotmark.documents.document import Document
from spotmark.lab import edits
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.inputs import Content
from spotmark.pipeline.tokens import BATCH_CHARACTERS
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import Result
from spotmark.stats.proportions import Rate

LENGTHS = 25, 50, 100, 200, 400, 800
RELIABLE = 0.95
MOST_MEASURED = 2000
_JOINED_LENGTHS = 25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200
_MOST_JOINED = 200


Sample: TypeAlias = str | Content


def engine_of(profile: LoadedProfile, alpha: float) -> Engine:
    """Return the engine that `check --profile` would use for this profile."""
    return Engine.of(Keyring({profile.name: profile}), alpha)


def checked(profile: LoadedProfile, contents: Iterable[Sample], alpha: float) -> list[Result]:
    """Return the verdict on each text, document or list of token ids."""
    samples = (Document(each) if isinstance(each, str) else each for each in contents)
    return list(engine_of(profile, alpha).check_many(samples, localize="never"))


def flags(results: Iterable[Result]) -> list[bool]:
    return [each.verdict == "watermarked" for each in results]


def share_found(profile: LoadedProfile, contents: Iterable[Sample], alpha: float) -> Rate:
    return Rate.of(flags(checked(profile, contents, alpha)))


def share_of_traffic(profile: LoadedProfile, answers: Sequence[Reply], alpha: float) -> float:
    """Measure the share of answers that is found, with each copy counted, on a fixed sample."""
    texts = sorted(answer.text for answer in answers)
    if len(texts) > MOST_MEASURED:
        texts = random.Random(0).sample(texts, MOST_MEASURED)
    copies = Counter(texts)
    hits = flags(checked(profile, copies, alpha))
    return sum(compress(copies.values(), hits)) / len(texts)


def tokenized(profile: LoadedProfile, texts: Iterable[str]) -> list[TokenIds]:
    parts = batches(texts, BATCH_CHARACTERS)
    return [each.ids for part in parts for each in profile.tokenizer.tokenize(part, offsets=False)]


def openings(profile: LoadedProfile, text: str) -> dict[int, str]:
    """By their lengths in tokens, those that the text is long enough for."""
    [tokens] = profile.tokenizer.tokenize([text[: 100 * LENGTHS[-1]]], offsets=True)
    assert tokens.ends is not None
    return {n: text[: tokens.ends[n - 1]] for n in LENGTHS if n <= len(tokens.ids)}


def found_by_length(profile: LoadedProfile, texts: Sequence[str], alpha: float) -> dict[int, Rate]:
    cut = [openings(profile, text) for text in texts]
    long_enough = {n: [each[n] for each in cut if n in each] for n in LENGTHS}
    return {n: share_found(profile, own, alpha) for n, own in long_enough.items() if own}


def pooled(groups: Iterable[Sequence[TokenIds]], most: int) -> TokenIds:
    """As one document, taken from each group in turn. A phrase that recurs then counts once."""
    parts = [ids for row in zip_longest(*groups) for ids in row if ids is not None]
    whole: TokenIds = np.concatenate([np.empty(0, np.uint32), *(ids[:most] for ids in parts)])
    return whole[:most]


def tokens_needed(
    profile: LoadedProfile, kinds: Sequence[Sequence[TokenIds]], alpha: float
) -> tuple[int, bool]:
    """The least length at which 95% are found, and True; or the longest tried, and False.

    An answer that is too short is continued with the next answers of its kind.
    """
    total, longest = sum(map(len, kinds)), _JOINED_LENGTHS[-1]
    joined = [
        np.concatenate([ids[:longest] for ids in [*own[start:], *own[:start]][:100]])[:longest]
        for own in kinds
        for start in range(-(-len(own) * min(total, _MOST_JOINED) // total))
    ]
    # At any more, the texts would be nearly one and the same.
    most = min(max(map(len, joined)), sum(len(ids) for own in kinds for ids in own) // 2)
    lengths = [n for n in _JOINED_LENGTHS if n <= most] or [max(most, 1)]
    for length in lengths:
        if share_found(profile, (ids[:length] for ids in joined), alpha).rate >= RELIABLE:
            return length, True
    return lengths[-1], False


def found_after_changes(
    profile: LoadedProfile, texts: Sequence[str], alpha: float
) -> dict[str, Rate]:
    rng, size = np.random.default_rng(0), len(profile.tokenizer.vocabulary())

    def by_token(edit: Callable[[TokenIds], TokenIds]) -> Iterator[str]:
        return (profile.tokenizer.spell(edit(ids))[0] for ids in tokenized(profile, texts))

    def replaced(rate: float) -> Iterator[str]:
        return by_token(lambda ids: edits.substitute(ids, rate, vocab_size=size, rng=rng))

    pages = list(map(MarkdownIt("js-default").render, texts))
    versions: dict[str, Iterable[Sample]] = {
        "unchanged": texts,
        "copied_as_text": map(_as_copied, pages),
        **({"saved_as_page": map(_as_saved, pages)} if find_spec("lxml") else {}),
        "replaced_5": replaced(0.05),
        "replaced_10": replaced(0.1),
        "deleted_10": by_token(lambda ids: edits.delete(ids, 0.1, rng=rng)),
    }
    return {name: share_found(profile, own, alpha) for name, own in versions.items()}


def _as_copied(page: str) -> str:
    r"""As a browser hands it to a plain form.

    >>> _as_copied("<p>A &lt;b&gt;</p>\n<ul>\n<li><strong>C</strong>: d</li>\n<li>E</li>\n</ul>")
    'A <b>\n\nC: d\nE'
    """
    page = re.sub(r"</(p|h\d|[ou]l|pre|table)>", "\n", re.sub(r"</t[dh]>\n(?=<t)", "\t", page))
    words = re.sub(r"<[^>]*>", "", re.sub(r"<([ou]l|table|/?thead|/?tbody|/?tr)[^>]*>\n", "", page))
    return html.unescape(re.sub(r"\n{3,}", "\n\n", words)).strip()


def _as_saved(page: str) -> Document:
    content = f'<!doctype html><meta charset="utf-8">{page}'.encode(errors="replace")
    return parse_document(content, "answer.html")


def variety(answers: Iterable[Reply]) -> tuple[int, int, int] | None:
    """Of the prompts that were asked again: how many, their answers, and the different ones."""
    by_prompt: dict[object, Counter[str]] = {}
    for answer in answers:
        if answer.prompt:
            by_prompt.setdefault(answer.prompt, Counter())[answer.text.strip()] += 1
    again = [own for own in by_prompt.values() if own.total() > 1]
    return (len(again), sum(map(Counter.total, again)), sum(map(len, again))) if again else None


@lru_cache
def texts_at_hand() -> list[str]:
    """Python's language reference, in pieces. People wrote it, and every installation has it."""
    from pydoc_data.topics import topics

    paragraphs = (" ".join(each.split()) for t in topics.values() for each in t.split("\n\n"))
    prose = (each for each in dict.fromkeys(paragraphs) if re.match(r"[A-Z]\w* .{80}", each))
    return ["\n\n".join(some) for some in batches(prose, 500)]
