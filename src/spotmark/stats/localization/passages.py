"""Where a mark is: the passages that show it, and the wider stretches that may hold it.

A model of the whole text proposes passages. Each rule after that can only leave words out, or add a
copy of words that were kept. docs/methods.md has the guarantees.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from spotmark._base.arrays import Floats, Indices, Mask, spans_of
from spotmark.stats.detection.ratio import log_tails
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.edit_model.running import log_peak
from spotmark.stats.localization.sentences import chances_by_sentence
from spotmark.stats.pivots import Pivots

PLACER = "own-evidence"
SENTENCE_LEVEL = 0.04  # The most often that any of a person's sentence is in a passage.
# Chances of lying inside marked text.
_SURE_OF_A_SENTENCE = 0.85
_SURE_OF_TOKENS = 0.75
_RULED_OUT = 0.25
_FRESH = 0.6  # A sentence that is less fresh than this is tested at a lower level.
_LONG_RUN = 17  # Fewer unscored or doubtful tokens in a row go with their neighbours.
_NEARBY = 100  # Passages are found together unless more tokens than this divide them.
_WEIGHT_OF_THE_OPENING = 0.25  # Many texts are a model's from their first token.


class Stretch(NamedTuple):
    """A half-open range of tokens, and the natural log of a p-value corrected for the search."""

    start: int
    end: int
    log_p: float


class Outline(Protocol):
    """How a text is laid out, in tokens. It must not depend on the key."""

    def sentences(self) -> Indices:
        """Return where each sentence begins, and where the last ends. No sentence spans lines."""

    def lines(self) -> Indices:
        """Return where each line begins, and where the last ends."""

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """Trim any white space and parts of words from the ends of a range."""


class Placer:
    """Says where the mark is in one text. Token ids have no outline, and so no sentences."""

    def __init__(self, pivots: Pivots, outline: Outline | None = None) -> None:
        self._pivots = pivots
        self._outline = outline
        self._unscored_runs = list(_long_unscored_runs(pivots))

    def passages(self, log_level: float, taken: Mask | None = None) -> list[Stretch]:
        """Return the passages of a text that is known to be marked, clear of `taken` tokens.

        Besides the strongest group of nearby passages, a group needs a p-value within the level.
        """
        search = _Search(self._pivots)
        groups: list[list[Stretch]] = []
        for start, end in self._word_spans(self._propose(taken)):
            if end - start <= self._pivots.context_width:  # Not one of its contexts is its own.
                continue
            if not groups or self._distance(groups[-1][-1].end, start) > _NEARBY:
                groups.append([])
            groups[-1].append(Stretch(start, end, search.log_p(start, end)))
        if len(groups) > 1:
            log_ps = [search.log_p_of_group(group) for group in groups]
            strongest = log_ps.index(min(log_ps))
            groups = [g for i, g in enumerate(groups) if i == strongest or log_ps[i] <= log_level]
        return [stretch for group in groups for stretch in group]

    @cached_property
    def possible(self) -> Mask:
        """The tokens that the evidence does not rule out of the marked text."""
        possible = self._chances > _RULED_OUT
        # A copy has no evidence of its own, so it is ruled out with its original.
        for start, end, copied in self._unscored_runs:
            if 2 * possible[copied].sum() < len(copied):
                possible[start:end] = False
        if self._outline is None:
            return possible
        for start, end in spans_of(possible):
            first, last = self._outline.whole_words(start, end)
            # Nothing is ruled out by trimming the text's own ends.
            if start > 0:
                possible[start:first] = False
            if end < len(possible):
                possible[last:end] = False
        return possible

    def repeats(self, in_passage: Mask) -> list[tuple[int, int]]:
        """Return the ranges of tokens that are in no passage, but copy from one.

        The copy of a weak answer holds its undecided words too, so those count towards it.
        """
        if not self._unscored_runs:
            return []
        repeats = np.zeros_like(in_passage)
        for start, end, copied in self._unscored_runs:
            may_be_marked = self.possible[copied] | in_passage[copied]
            is_copy = in_passage[copied].any() and 2 * may_be_marked.sum() > len(copied)
            if is_copy and not in_passage[start:end].all():
                # A context repeats one step after its tokens do.
                first = max(start - self._pivots.context_width, 0)
                repeats[first : end - 1 if end < len(repeats) else end] = True
        return self._word_spans(repeats & ~in_passage)

    @cached_property
    def _sentences(self) -> Indices:
        """Where each sentence begins, and where the last ends."""
        assert self._outline is not None
        return self._outline.sentences()

    @cached_property
    def _freshness(self) -> Floats:
        """How far each sentence's words stand only once in the text, from 0 to 1.

        A position counts 1 over the number of times that its context occurs, or 0 if that context
        is never scored. This is the mean of those over the sentence.
        """
        origins = _origins(self._pivots)
        copies = np.bincount(origins, minlength=len(origins))
        shares = self._pivots.scored[origins] / copies[origins]
        return np.asarray(self._sum_by_sentence(shares) / np.diff(self._sentences))

    @cached_property
    def _chances(self) -> Floats:
        """Each token's chance of lying inside marked text, however heavily that was edited."""
        if self._outline is None:
            return posterior_of(self._pivots).inside
        lines = self._outline.lines()
        return chances_by_sentence(self._pivots, self._sentences, lines, self._freshness)

    def _propose(self, taken: Mask | None) -> Mask:
        """Return the tokens that may form passages."""
        inside = self._sure_tokens() if self._outline is None else self._sure_sentences()
        if taken is not None:
            inside &= ~taken
        # A long unscored run stays only as a loop: it follows a passage, and copies from one.
        for start, end, copied in self._unscored_runs:
            inside[start:end] = len(copied) > 0 and inside[start - 1] and inside[copied].all()
        return inside if taken is None else inside & ~taken

    def _sure_tokens(self) -> Mask:
        """Return the tokens that the edit model puts in a passage, less any long doubtful run."""
        inside = self._chances > 0.5
        for start, end in spans_of(inside & (self._chances < _SURE_OF_TOKENS), _LONG_RUN):
            inside[start:end] = False
        return inside

    def _sure_sentences(self) -> Mask:
        """Return the likely tokens of the sentences that pass a test on their own positions.

        Sentences are cut without the key, so the test has its level however they were proposed.
        The level is lower where most words recur, since one lucky pivot would stand for many.
        """
        likely = self._chances > 0.5
        n_likely = self._sum_by_sentence(likely.astype(np.float64))
        mean_chances = self._sum_by_sentence(likely * self._chances) / np.maximum(n_likely, 1)
        proposed = mean_chances > _SURE_OF_A_SENTENCE
        lengths = np.diff(self._sentences)
        p_values = np.ones(len(lengths))
        if proposed.any():
            own_pivots = self._pivots.only(proposed.repeat(lengths))
            tails = log_tails(own_pivots, np.cumsum([0, *lengths[proposed]]))
            p_values[proposed] = np.exp([log_p for _, log_p in tails])
        levels = SENTENCE_LEVEL * np.minimum(self._freshness / _FRESH, 1) ** 2
        return np.asarray(likely & (p_values <= levels).repeat(lengths))

    def _sum_by_sentence(self, values: Floats) -> Floats:
        """Add up the values of each sentence's tokens."""
        return np.add.reduceat(values, self._sentences[:-1])

    def _distance(self, start: int, end: int) -> int:
        """Count the tokens that divide two passages. In a text, those not ruled out do not."""
        if self._outline is None:
            return end - start
        return int(np.count_nonzero(~self.possible[start:end]))

    def _word_spans(self, mask: Mask) -> list[tuple[int, int]]:
        """Return the runs of a mask, trimmed to whole words if there is an outline."""
        if self._outline is None:
            return spans_of(mask)
        trimmed = (self._outline.whole_words(start, end) for start, end in spans_of(mask))
        return [(start, end) for start, end in trimmed if start < end]


def _origins(pivots: Pivots) -> Indices:
    """Return where each position's context first stood. If unknown, none is taken to repeat."""
    return np.arange(len(pivots.scored)) if pivots.origins is None else pivots.origins


def _long_unscored_runs(pivots: Pivots) -> Iterator[tuple[int, int, Indices]]:
    """Yield the start and end of each long unscored run, and the earlier positions it copies."""
    for start, end in spans_of(~pivots.scored, _LONG_RUN):
        origins = _origins(pivots)[start:end]
        yield start, end, origins[origins < start]


class _Search:
    """Gives p-values for "nothing here is marked" that hold however the stretch was looked for.

    Each is 1 / (w * R), where R is the peak of the stretch's likelihood ratio, and w is the prior
    weight of its start. From a fixed start, the ratio is a martingale of mean 1 over unmarked
    positions, so it ever exceeds x with probability at most 1 / x (Ville's inequality). The weights
    sum to 1. So the chance that any wholly unmarked stretch has p <= alpha is at most alpha.
    """

    def __init__(self, pivots: Pivots) -> None:
        self._pivots = pivots
        self._model = hypotheses("one_passage", pivots.reference, pivots.context_width)
        odds = pivots.boundary_odds
        self._odds = np.ones(len(pivots.scored)) if odds is None else odds[:, 0].astype(np.float64)
        self._total_odds = float(self._odds.sum())

    def log_p(self, start: int, end: int) -> float:
        """Return the log p-value of one stretch."""
        weight = (1 - _WEIGHT_OF_THE_OPENING) * float(self._odds[start]) / self._total_odds
        if start == 0:
            weight += _WEIGHT_OF_THE_OPENING
        markable = self._pivots.ratios[start + self._pivots.context_width : end]
        return min(0.0, -math.log(weight) - log_peak(self._model, markable))

    def log_p_of_group(self, group: list[Stretch]) -> float:
        """Return the smallest log p-value of a group's stretches, and of the range they span."""
        whole = self.log_p(group[0].start, group[-1].end) if len(group) > 1 else 0.0
        return min(whole, *(stretch.log_p for stretch in group))
