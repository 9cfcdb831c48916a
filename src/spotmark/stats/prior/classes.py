"""Classes of tokens by how predictable they probably were, since a mark is as strong as its token
was improbable. A class depends on the tokens up to its own and never on a pivot, so using it
leaves every p-value valid.
"""

import numpy as np

from spotmark._base.arrays import Classes, Floats, Indices, TokenIds
from spotmark._base.kernels import kernel

# Vocabularies list common tokens first.
_RANK_EDGES = 400, 1500, 6000, 18_000
_RANKS = len(_RANK_EDGES) + 1
_LONGEST_REPEAT = 4
_MEMORY_BITS = 13  # A repeat is remembered for some thousands of tokens, like a model's window.
TOKEN_CLASSES = 2 * _RANKS + _LONGEST_REPEAT - 1

# An assist model's surprisal, in nats.
_ASSIST_EDGES = np.array([0.05, 0.15, 0.35, 0.7, 1.1, 1.6, 2.2, 3, 4, 5.2, 6.6, 8.5, 11])
ASSIST_CLASSES = len(_ASSIST_EDGES) + 1


class TokenClassifier:
    """Classes a text's tokens, in one go or in parts.

    The classes are: each rank of a new token; each rank of one seen before; and the last token of
    a pair, a triple or a quadruple seen before.
    """

    def __init__(self) -> None:
        self._recent = np.zeros(_LONGEST_REPEAT, dtype=np.uint64)
        self._seen = np.zeros((_LONGEST_REPEAT, 2**_MEMORY_BITS), dtype=np.uint16)

    def classes(self, ids: TokenIds) -> Classes:
        return _classify(ids, self._recent, self._seen)


@kernel
def classes_of_each(ids: TokenIds, bounds: Indices) -> Classes:
    """For texts joined end to end, each classed by itself."""
    classes = np.empty(len(ids), dtype=np.uint8)
    for text in range(len(bounds) - 1):
        recent = np.zeros(_LONGEST_REPEAT, dtype=np.uint64)
        seen = np.zeros((_LONGEST_REPEAT, 2**_MEMORY_BITS), dtype=np.uint16)
        for t, found in enumerate(_classify(ids[bounds[text] : bounds[text + 1]], recent, seen)):
            classes[bounds[text] + t] = found
    return classes


def with_assist(classes: Classes, surprisals: Floats) -> Classes:
    """Refine each token's class by how surprised the assist model was."""
    return (classes * ASSIST_CLASSES + np.searchsorted(_ASSIST_EDGES, surprisals)).astype(np.uint8)


@kernel
def _classify(ids: TokenIds, recent: np.ndarray, seen: np.ndarray) -> Classes:
    """`recent` has the hashes of the last 1 to 4 tokens, and `seen` a part of earlier ones."""
    classes = np.empty(len(ids), dtype=np.uint8)
    for t, token in enumerate(ids):
        shorter, length = np.uint64(0), 0
        for size in range(_LONGEST_REPEAT):
            digest = (shorter ^ (shorter >> np.uint64(31)) ^ np.uint64(token + 1)) * np.uint64(
                0x9E3779B97F4A7C15
            )
            shorter, recent[size] = recent[size], digest
            slot, tag = (
                digest >> np.uint64(64 - _MEMORY_BITS),
                np.uint16(digest >> np.uint64(32)) | 1,
            )
            length = size + 1 if seen[size, slot] == tag else length
            seen[size, slot] = tag
        rank = 0
        for edge in _RANK_EDGES:
            rank += token >= edge
        classes[t] = length * _RANKS + rank if length < 2 else 2 * _RANKS + length - 2
    return classes
