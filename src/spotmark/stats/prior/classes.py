"""Classes of tokens, by how predictable they probably were.

A mark is as strong as its token was improbable, so a class says how strong a mark to expect. It
depends on the tokens up to its own and never on a pivot, so using it leaves every p-value valid.
"""

import numpy as np

from spotmark._base.arrays import Classes, Floats, Indices, TokenIds
from spotmark._base.kernels import filling_kernel, kernel

# A token's rank is which of these ranges its id is in. Vocabularies list common tokens first.
_RANK_CUTS = 400, 1500, 6000, 18_000
_RANKS = len(_RANK_CUTS) + 1
_LONGEST_REPEAT = 4
_MEMORY_BITS = 13  # A repeat is remembered for some thousands of tokens, like a model's window.
TOKEN_CLASSES = 2 * _RANKS + _LONGEST_REPEAT - 1

# An assist model's surprisal, in nats.
_ASSIST_CUTS = np.array([0.05, 0.15, 0.35, 0.7, 1.1, 1.6, 2.2, 3, 4, 5.2, 6.6, 8.5, 11])
ASSIST_CLASSES = len(_ASSIST_CUTS) + 1


class TokenClassifier:
    """Gives classes to the tokens of one text, which may arrive in parts.

    The classes are: each rank of a new token; each rank of one seen before; and the last token of
    a pair, a triple or a quadruple seen before.
    """

    def __init__(self) -> None:
        self._recent = np.zeros(_LONGEST_REPEAT, dtype=np.uint64)
        self._seen = np.zeros((_LONGEST_REPEAT, 2**_MEMORY_BITS), dtype=np.uint16)

    def classes(self, ids: TokenIds) -> Classes:
        """Return the classes of the text's next tokens."""
        classes = np.empty(len(ids), dtype=np.uint8)
        _classify(ids, self._recent, self._seen, classes)
        return classes


@kernel
def classes_of_each(ids: TokenIds, bounds: Indices) -> Classes:
    """Return the classes of texts that are joined end to end, each classed by itself."""
    classes = np.empty(len(ids), dtype=np.uint8)
    for text in range(len(bounds) - 1):
        start, end = bounds[text], bounds[text + 1]
        recent = np.zeros(_LONGEST_REPEAT, dtype=np.uint64)
        seen = np.zeros((_LONGEST_REPEAT, 2**_MEMORY_BITS), dtype=np.uint16)
        _classify(ids[start:end], recent, seen, classes[start:end])
    return classes


def with_assist(classes: Classes, surprisals: Floats) -> Classes:
    """Refine each token's class by how surprised the assist model was."""
    return (classes * ASSIST_CLASSES + np.searchsorted(_ASSIST_CUTS, surprisals)).astype(np.uint8)


@filling_kernel
def _classify(ids: TokenIds, recent: np.ndarray, seen: np.ndarray, classes: Classes) -> None:
    """Write each token's class, and bring the classifier's memory up to date.

    `recent` has the hashes of the last 1, 2, 3 and 4 tokens. `seen` is a table for each of those
    lengths, in which the top bits of a hash choose a slot, and 16 other bits are kept there.
    """
    for t in range(len(ids)):
        shorter = np.uint64(0)  # The hash of one token fewer, as it was a step ago.
        length = 0  # Of the longest repeat that ends here.
        for size in range(_LONGEST_REPEAT):
            mixed = shorter ^ (shorter >> np.uint64(31)) ^ np.uint64(ids[t] + 1)
            digest = mixed * np.uint64(0x9E3779B97F4A7C15)
            shorter, recent[size] = recent[size], digest
            slot = digest >> np.uint64(64 - _MEMORY_BITS)
            tag = np.uint16(digest >> np.uint64(32)) | 1
            length = size + 1 if seen[size, slot] == tag else length
            seen[size, slot] = tag
        rank = 0
        for cut in _RANK_CUTS:
            rank += ids[t] >= cut
        classes[t] = length * _RANKS + rank if length < 2 else 2 * _RANKS + length - 2
