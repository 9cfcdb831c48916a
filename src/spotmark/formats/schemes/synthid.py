"""This module has the base class of SynthID's tournament watermark, for either engine.

A context and a token hash to a *state*. Each key is one *layer* of the tournament, and gives the
state one bit. Sampling favours tokens whose bits are 1.
"""

import math
from abc import abstractmethod
from functools import cached_property, partial

import numpy as np

from spotmark._base.arrays import Floats, Indices, TokenIds
from spotmark._base.secrets import Secret
from spotmark.formats.base import Draws, Format
from spotmark.formats.contexts import context_digests
from spotmark.formats.fields import Fields
from spotmark.formats.prf import tournament
from spotmark.formats.prf.ties import salt_from, tie_breakers
from spotmark.stats.laws.count import CountLaw

SYNTHID_FIELDS = "keys", "ngram_len", "context_history_size", "skip_first_ngram_calls"
# How the example keys of synthid-text and of transformers' documentation begin.
_PUBLISHED_KEYS = [654, 400, 836, 123, 340, 443, 597, 160, 57]
_SAMPLED_STATES = 2**19
_MARGIN = 3  # In standard errors of the mean score.
_LOG_ODDS_PER_LAYER = 0.27  # What a layer adds to the log odds of the token that will win.

_DECOYS = 63
_REPLAYED_RIVALS = 7
_REPLAYED_LAYERS = 32


class SynthIdFormat(Format):
    """In a SynthID format, a token's pivot is its *score*: a weighted count of its bits.

    Early layers hold the most evidence, so they weigh most.
    """

    _first_state: Secret[int]
    # If not None, only a state's remainder by this power of two matters.
    _period: int | None = None

    def _read_keys(self, fields: Fields, max_layers: int) -> list[int]:
        """Read, store and return the layers' keys, and set each layer's weight."""
        keys = fields.integers("keys", -(2**63), 2**63 - 1, max_layers)
        self._keys = Secret(np.array(keys, dtype=np.int64))
        self._salt = salt_from(keys)
        decay = np.exp(-np.arange(len(keys)) / 8)
        self._weights = np.ceil(8 * decay - 0.3).astype(np.int64).clip(1)  # From 8 down to 1.
        self.key_is_published = keys[: len(_PUBLISHED_KEYS)] == _PUBLISHED_KEYS
        return keys

    @abstractmethod
    def scores(self, states: Indices, weights: Indices) -> Indices:
        """Return for each state the sum, over the layers, of its bit times the layer's weight."""

    def states(self, tokens: TokenIds) -> Indices:
        """Return each position's state, less any high bits that have no effect."""
        states = tournament.text_states(self._first_state.reveal(), tokens, self.context_width)
        return states if self._period is None else states & (self._period - 1)

    def draw(self, tokens: TokenIds) -> Draws:
        """Return a row for each token: its score, and a uniform that breaks ties."""
        states = self.states(tokens)
        table = self._score_table
        scores = self.scores(states, self._weights) if table is None else table.reveal()[states]
        # The engines leave a repeated context unmarked, and unrelated ones can share a state.
        inputs = context_digests(tokens, self.context_width), states
        return Draws(tie_breakers(scores, states, self._salt.reveal()), inputs)

    def replay(self, contexts: TokenIds, candidates: TokenIds, weights: Floats) -> Floats:
        """Return the share of tournaments that favour each row's token more than the real one.

        The other tournaments are decoys, which play the same candidates after random contexts, so
        nothing is assumed of the bits. A decoy's context is an offset to the real one's state. See
        `Replayable` for the arguments.
        """
        rivals = np.argsort(-weights[:, 1:-1], axis=1, kind="stable")[:, :_REPLAYED_RIVALS] + 1
        columns = np.insert(rivals, 0, 0, axis=1)  # The token itself, and its likeliest rivals.
        players = np.take_along_axis(candidates, columns, axis=1)
        masses = np.take_along_axis(weights, columns, axis=1)
        masses = np.column_stack([masses, np.maximum(1 - masses.sum(axis=1), 0)])
        rng = np.random.PCG64([int(self._salt.reveal()), *contexts[0].tolist()])
        offsets = rng.random_raw((len(contexts), _DECOYS + 1)).view(np.int64)
        tie_breaks = offsets[:, 0] / 2**64 + 0.5
        offsets[:, 0] = 0  # The real tournament comes first.
        states = tournament.candidate_states(self._first_state.reveal(), contexts, players, offsets)
        layers = min(len(self._weights), _REPLAYED_LAYERS)
        # With powers of two for weights, a score holds each layer's bit in a place of its own.
        powers = np.pad(1 << np.arange(layers), (0, len(self._weights) - layers))
        bits = self.scores(states.ravel(), powers).reshape(states.shape)
        odds = tournament.final_odds(bits, masses, layers)
        above, tied = (odds > odds[:, :1]).sum(axis=1), (odds == odds[:, :1]).sum(axis=1)
        return np.asarray((above + tie_breaks * tied) / (_DECOYS + 1))

    @cached_property
    def _score_table(self) -> Secret[Indices] | None:
        """Return the score of every state, or None if there are too many states."""
        if self._period is None or self._period > _SAMPLED_STATES:
            return None
        return Secret(self.scores(np.arange(self._period), self._weights))

    @cached_property
    def law(self) -> CountLaw:  # type: ignore[override]
        """Return the law of an unmarked score, counted over all states or over a sample.

        The bits are neither fair nor independent, so the law has to be found for these very keys.
        """
        table = self._score_table
        scores = self.scores(_sampled_states(), self._weights) if table is None else table.reveal()
        possible = np.arange(self._weights.sum() + 1)
        counts = np.bincount(scores, minlength=len(possible)).astype(float)
        mean = np.average(possible, weights=counts)
        variance = max(np.average((possible - mean) ** 2, weights=counts), 1)
        if table is None:
            # A score too rare to be sampled stays possible, and the mean errs on the high side.
            counts[possible >= possible[-1] / 2] += 1
            counts *= np.exp(possible * _MARGIN / math.sqrt(variance * len(scores)))
        tilt = partial(_tilt, self._weights, variance)
        return CountLaw(counts / counts.sum(), tilt, exact=table is not None)


def _sampled_states() -> Indices:
    """Return random states that are the same in every release: NumPy fixes PCG64's raw stream."""
    return np.random.PCG64(0).random_raw(_SAMPLED_STATES).view(np.int64)


def _tilt(weights: Indices, variance: float, probabilities: Floats) -> Floats:
    """Return how much the mark raises the log odds of each unit of score, by token probability.

    That is the mean gain in score over its variance. The winner's bit is 1 with chance 1/2 + (1 -
    p) / 4, where its probability p grows with every layer.
    """
    decay = np.exp(-_LOG_ODDS_PER_LAYER * np.arange(len(weights)))
    odds_against = np.outer(1 / probabilities - 1, decay)
    return np.asarray(odds_against / (1 + odds_against) @ weights / 4 / variance)
