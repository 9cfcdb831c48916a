"""SynthID's tournament watermark, for either engine's keyed function."""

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

# How the example keys of synthid-text and of transformers' documentation begin.
_PUBLISHED = [654, 400, 836, 123, 340, 443, 597, 160, 57]
_SAMPLED_STATES, _MARGIN = 2**19, 3  # The margin is in standard errors of the mean score.
_SETTLING = 0.27  # What a layer adds to the log odds of the token that will win.

_DECOYS, _REPLAYED_RIVALS, _REPLAYED_LAYERS = 63, 7, 32


class SynthIdFormat(Format):
    """The pivot is a weighted count of the token's bits. Early layers tell most, and weigh most."""

    _first_state: Secret[int]
    # If not None, only a state's remainder by this power of two matters.
    _period: int | None = None

    def _read_keys(self, fields: Fields, most: int) -> list[int]:
        keys = fields.integers("keys", -(2**63), 2**63 - 1, most)
        self._keys, self._salt = Secret(np.array(keys, dtype=np.int64)), salt_from(keys)
        self._weights = (
            np.ceil(8 * np.exp(-np.arange(len(keys)) / 8) - 0.3).astype(np.int64).clip(1)
        )
        self.key_is_published = keys[: len(_PUBLISHED)] == _PUBLISHED
        return keys

    @abstractmethod
    def scores(self, states: Indices, weights: Indices) -> Indices:
        """The sum over the layers of each state's bit, times the layer's weight."""

    def states(self, tokens: TokenIds) -> Indices:
        states = tournament.states_of(self._first_state.reveal(), tokens, self.context_width)
        return states if self._period is None else states & (self._period - 1)

    def draw(self, tokens: TokenIds) -> Draws:
        states, rows = self.states(tokens), self._row_scores
        scores = self.scores(states, self._weights) if rows is None else rows.reveal()[states]
        # The engines leave a repeated context unmarked, and unrelated ones can share a state.
        inputs = context_digests(tokens, self.context_width), states
        return Draws(tie_breakers(scores, states, self._salt.reveal()), inputs)

    def replay(self, contexts: TokenIds, candidates: TokenIds, weights: Floats) -> Floats:
        """The tournament's rank among decoys, which play the same candidates after random contexts.

        So nothing is assumed of the bits. A decoy's context is an offset to the real one's state.
        """
        kept = np.argsort(-weights[:, 1:-1], axis=1, kind="stable")[:, :_REPLAYED_RIVALS] + 1
        kept, rows = np.insert(kept, 0, 0, axis=1), np.arange(len(kept))[:, None]
        players, masses = candidates[rows, kept], weights[rows, kept]
        masses = np.column_stack([masses, np.maximum(1 - masses.sum(axis=1), 0)])
        rng = np.random.PCG64([int(self._salt.reveal()), *contexts[0].tolist()])
        offsets = rng.random_raw((len(kept), _DECOYS + 1)).view(np.int64)
        ties, offsets[:, 0] = offsets[:, 0] / 2**64 + 0.5, 0
        states = tournament.candidate_states(self._first_state.reveal(), contexts, players, offsets)
        layers = min(len(self._weights), _REPLAYED_LAYERS)
        places = np.pad(1 << np.arange(layers), (0, len(self._weights) - layers))
        bits = self.scores(states.ravel(), places).reshape(states.shape)
        odds = tournament.final_odds(bits, masses, layers)
        above, level = (odds > odds[:, :1]).sum(axis=1), (odds == odds[:, :1]).sum(axis=1)
        return np.asarray((above + ties * level) / (_DECOYS + 1))

    @cached_property
    def _row_scores(self) -> Secret[Indices] | None:
        """The score of every state, if there are few enough."""
        if self._period is None or self._period > _SAMPLED_STATES:
            return None
        return Secret(self.scores(np.arange(self._period), self._weights))

    @cached_property
    def law(self) -> CountLaw:  # type: ignore[override]
        """The bits are neither fair nor independent, so the score's law is found for these keys."""
        rows = self._row_scores
        scores = self.scores(_spread_states(), self._weights) if rows is None else rows.reveal()
        cells = np.arange(self._weights.sum() + 1)
        counts = np.bincount(scores, minlength=len(cells)).astype(float)
        variance = max(
            np.average((cells - np.average(cells, weights=counts)) ** 2, weights=counts), 1
        )
        if rows is None:
            # A score too rare to be sampled stays possible, and the mean errs on the high side.
            counts += cells >= cells[-1] / 2
            counts *= np.exp(cells * _MARGIN / math.sqrt(variance * len(scores)))
        return CountLaw(
            counts / counts.sum(), partial(_tilt, self._weights, variance), rows is not None
        )


def _spread_states() -> Indices:
    """The same in every run and release: PCG64's raw stream is fixed by NumPy."""
    return np.random.PCG64(0).random_raw(_SAMPLED_STATES).view(np.int64)


def _tilt(weights: Indices, variance: float, probabilities: Floats) -> Floats:
    """The winner's bit is 1 with chance 1/2 + (1 - p) / 4, and its p grows with every layer."""
    odds_against = np.outer(1 / probabilities - 1, np.exp(-_SETTLING * np.arange(len(weights))))
    return np.asarray(odds_against / (1 + odds_against) @ weights / 4 / variance)
