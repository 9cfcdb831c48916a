"""Measures of how many texts `check` would flag: whole, cut short, edited or rendered."""

import html
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain, zip_longest
from statistics import median
from typing import TypeAlias

import numpy as np
from markdown_it import MarkdownIt

from spotmark._base.arrays import TokenIds
from spotmark._base.batching import batches
from spotmark.assist import NO_ASSIST
from spotmark.audit.answers import Reply
from spotmark.documents import parse_document
from spotmark.documents.document import Document
from spotmark.lab import edits
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.inputs import Content
from spotmark.pipeline.tokens import BATCH_CHARACTERS
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import GroupResult, Result
from spotmark.stats.detection.ratio import RatioTest
from spotmark.stats.pooling.evidence import z_scores
from spotmark.stats.pooling.marked_texts import chances_of_a_mark
from spotmark.stats.proportions import Rate

LENGTHS = 25, 50, 100, 200, 400, 800
RELIABLE = 0.95
MOST_MEASURED = 2000
_JOINED_LENGTHS = 25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200
_MOST_JOINED = 200
FEWEST_FOR_A_LENGTH = 10  # Answers.
_FEWEST_WORDS_A_TOKEN = 0.15
_FEWEST_FOR_A_PACE = 5


Sample: TypeAlias = str | Content


@dataclass(frozen=True, slots=True, kw_only=True)
class Needed:
    """How many tokens a reliable verdict needs."""

    tokens: int
    reached: bool  # If not, `tokens` is the most that was tried.
    words: int | None = None  # About as many. None for a script that has no spaces.


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """The share of some answers that is marked at all, found or not, with a 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Pace:
    """The milliseconds that some answers took a token: the median, the least and the most."""

    answers: int
    median: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Variety:
    """How many prompts were asked again, how many answers they got, and how many differed."""

    prompts: int
    answers: int
    distinct: int


def engine_of(profile: LoadedProfile, alpha: float) -> Engine:
    """Return the engine that checks with this profile's key alone, and with no assist."""
    return Engine.of(Keyring({profile.name: profile}), alpha, assist=NO_ASSIST)


def checked(profile: LoadedProfile, contents: Iterable[Sample], alpha: float) -> list[Result]:
    """Return the verdict on each text, document or list of token ids."""
    samples = (Document(content) if isinstance(content, str) else content for content in contents)
    return list(engine_of(profile, alpha).check_many(samples, localize="never"))


def flags(results: Iterable[Result]) -> list[bool]:
    """Return, for each result, whether it found a mark."""
    return [result.verdict == "watermarked" for result in results]


def share_found(profile: LoadedProfile, contents: Iterable[Sample], alpha: float) -> Rate:
    """Return the share of the contents in which the profile finds a mark, with its interval."""
    return Rate.of(flags(checked(profile, contents, alpha)))


def sample_of_traffic(answers: Sequence[Reply]) -> list[str]:
    """Return a fixed sample of the answers' texts, in which each copy has its own chance."""
    texts = sorted(answer.text for answer in answers)
    return random.Random(0).sample(texts, MOST_MEASURED) if len(texts) > MOST_MEASURED else texts


def marked_share(together: GroupResult, n_answers: int) -> Share:
    """Return the share of some answers that is marked, from the verdict on a sample of them."""
    count, size = together.marked_texts, together.n_texts
    low, high = count.low / size, count.high / size
    if size < n_answers:  # The sample adds an error of its own.
        low = Rate.of(np.arange(size) < count.low).low
        high = Rate.of(np.arange(size) < count.high).high
    return Share(estimate=count.estimate / size, low=low, high=high)


def likely_marked(profile: LoadedProfile, answers: Sequence[TokenIds]) -> list[bool]:
    """Draw the answers that stand for the marked part of traffic that is marked only in part.

    Each is taken with its chance of being marked. To take those that are found would leave out the
    weak marks, and make the rest look stronger than they are.
    """
    engine = engine_of(profile, 0.5).changed(test=RatioTest())
    results = list(engine.check_many(answers, localize="never"))
    z = z_scores(np.array([result.log10_p for result in results]) * math.log(10))
    chances = chances_of_a_mark(z, np.array([result.n_scored for result in results]))
    draws = np.random.default_rng(0).random(len(answers))
    return [bool(is_taken) for is_taken in draws < chances]


def pace(answers: Iterable[Reply]) -> Pace | None:
    """Return how fast some answers came, or None if too few were timed."""
    times = [1000 * answer.seconds_a_token for answer in answers if answer.seconds_a_token]
    if len(times) < _FEWEST_FOR_A_PACE:
        return None
    return Pace(answers=len(times), median=median(times), low=min(times), high=max(times))


def tokenized(profile: LoadedProfile, texts: Iterable[str]) -> list[TokenIds]:
    """Return each text's token ids under the profile's tokenizer."""
    parts = batches(texts, BATCH_CHARACTERS)
    return [one.ids for part in parts for one in profile.tokenizer.tokenize(part, offsets=False)]


def openings(profile: LoadedProfile, text: str) -> dict[int, str]:
    """Return the text's first n tokens, as text, for each n in `LENGTHS` that it reaches."""
    [tokens] = profile.tokenizer.tokenize([text[: 100 * LENGTHS[-1]]], offsets=True)
    assert tokens.ends is not None
    return {n: text[: tokens.ends[n - 1]] for n in LENGTHS if n <= len(tokens.ids)}


def found_by_length(profile: LoadedProfile, texts: Sequence[str], alpha: float) -> dict[int, Rate]:
    """Return, for each of `LENGTHS`, the share found of the texts when they are cut to it.

    Only texts of at least that length count.
    """
    rows = [openings(profile, text) for text in texts]
    by_length = {n: [row[n] for row in rows if n in row] for n in LENGTHS}
    return {n: share_found(profile, cut, alpha) for n, cut in by_length.items() if cut}


def checked_together(
    profile: LoadedProfile, contents: Iterable[Sample], alpha: float
) -> GroupResult:
    """Return the one verdict on some texts or lists of token ids, even if there are none."""
    samples = [Document(content) if isinstance(content, str) else content for content in contents]
    return engine_of(profile, alpha).check_together(samples or [Document("")])


def some_of_each(groups: Iterable[Sequence[TokenIds]], most: int) -> list[TokenIds]:
    """Take one text from each group in turn, up to `most` token ids in all."""
    taken = []
    for ids in chain.from_iterable(zip_longest(*groups)):
        if ids is not None and most > 0:
            taken.append(ids[:most])
            most -= len(ids)
    return taken


def tokens_needed(profile: LoadedProfile, texts: Sequence[str], alpha: float) -> Needed:
    """Estimate the least length, in tokens and in words, at which 95% of texts are found.

    Up to 200 of the answers are measured, evenly spaced. One that is too short is continued with
    the next ones.
    """
    answers = tokenized(profile, texts)
    n_joined = min(len(answers), _MOST_JOINED)
    longest = _JOINED_LENGTHS[-1]
    joined = []
    for number in range(n_joined):
        start = number * len(answers) // n_joined
        following = [*answers[start:], *answers[:start]][:100]
        joined.append(np.concatenate([ids[:longest] for ids in following])[:longest])
    # At more than half of all the tokens, the texts would be nearly one and the same.
    all_tokens = sum(map(len, answers))
    most = min(max(map(len, joined)), all_tokens // 2)
    lengths = [n for n in _JOINED_LENGTHS if n <= most] or [max(most, 1)]
    shares = (share_found(profile, (ids[:n] for ids in joined), alpha).rate for n in lengths)
    enough = next((n for n, share in zip(lengths, shares, strict=True) if share >= RELIABLE), None)
    tokens = enough or lengths[-1]
    words_a_token = sum(len(text.split()) for text in texts) / all_tokens
    words = int(float(f"{tokens * words_a_token:.2g}"))
    has_words = words_a_token >= _FEWEST_WORDS_A_TOKEN
    return Needed(tokens=tokens, reached=enough is not None, words=words if has_words else None)


def found_after_changes(
    profile: LoadedProfile, texts: Sequence[str], alpha: float
) -> dict[str, Rate]:
    """Return the share of the texts that is found after each of some edits and renderings."""
    rng = np.random.default_rng(0)
    size = len(profile.tokenizer.vocabulary())

    def by_token(edit: Callable[[TokenIds], TokenIds]) -> Iterator[str]:
        """Yield each text after an edit to its token ids."""
        return (profile.tokenizer.decode(edit(ids))[0] for ids in tokenized(profile, texts))

    def replaced(rate: float) -> Iterator[str]:
        """Yield each text with this share of its tokens replaced at random."""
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
    return {name: share_found(profile, changed, alpha) for name, changed in versions.items()}


def _as_copied(page: str) -> str:
    r"""Return the plain text that a browser gives when rendered HTML is copied and pasted.

    >>> _as_copied("<p>A &lt;b&gt;</p>\n<ul>\n<li><strong>C</strong>: d</li>\n<li>E</li>\n</ul>")
    'A <b>\n\nC: d\nE'
    """
    page = re.sub(r"</t[dh]>\n(?=<t)", "\t", page)  # Between the cells of a row.
    page = re.sub(r"</(p|h\d|[ou]l|pre|table)>", "\n", page)  # A blank line after a block.
    page = re.sub(r"<([ou]l|table|/?thead|/?tbody|/?tr)[^>]*>\n", "", page)  # These take no line.
    words = re.sub(r"<[^>]*>", "", page)
    return html.unescape(re.sub(r"\n{3,}", "\n\n", words)).strip()


def _as_saved(page: str) -> Document:
    """Return rendered HTML as `check` reads it from a saved web page."""
    content = f'<!doctype html><meta charset="utf-8">{page}'.encode(errors="replace")
    return parse_document(content, "answer.html")


def variety(answers: Iterable[Reply]) -> Variety | None:
    """Count how much the answers to repeated prompts differ. Return None if none was repeated."""
    by_prompt: dict[object, Counter[str]] = {}
    for answer in answers:
        if answer.prompt:
            by_prompt.setdefault(answer.prompt, Counter())[answer.text.strip()] += 1
    repeated = [wordings for wordings in by_prompt.values() if wordings.total() > 1]
    if not repeated:
        return None
    total = sum(wordings.total() for wordings in repeated)
    return Variety(prompts=len(repeated), answers=total, distinct=sum(map(len, repeated)))


@lru_cache
def python_reference_texts() -> list[str]:
    """Return Python's language reference in pieces, as unmarked text that is always at hand.

    People wrote it, and every installation has it.
    """
    from pydoc_data.topics import topics

    paragraphs = (" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n"))
    prose = (text for text in dict.fromkeys(paragraphs) if re.match(r"[A-Z]\w* .{80}", text))
    return ["\n\n".join(some) for some in batches(prose, 500)]
