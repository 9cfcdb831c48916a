"""Boilerplate: phrases that many documents share.

One key gives a phrase the same pivots everywhere, so an unlucky key flags all those documents
together. Phrases are chosen by their frequency alone, so leaving them out biases no p-value.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Mask, TokenIds
from spotmark._base.kernels import kernel

Digests: TypeAlias = NDArray[np.uint64]

_SHARE_OF_DOCUMENTS = 0.005
_MOST_PHRASES = 200_000
DIGEST_BITS = 40
PHRASE_CONTEXT = 4  # Where documents are compared, a phrase is a token and so many before it.


def frequent_phrases(documents: Sequence[TokenIds], width: int) -> Digests:
    """The sorted digests of the (context, token) pairs in at least 0.5% of documents, and two."""
    each = [np.unique(phrase_digests(ids, width)) for ids in documents]
    digests, counts = np.unique(np.concatenate(each), return_counts=True)
    frequent = np.flatnonzero(counts >= max(2, math.ceil(_SHARE_OF_DOCUMENTS * len(documents))))
    commonest = frequent[np.argsort(-counts[frequent], kind="stable")[:_MOST_PHRASES]]
    return np.sort(digests[commonest])


def in_boilerplate(ids: TokenIds, width: int, phrases: Digests) -> Mask:
    """Which positions end one of these phrases, of which there must be at least one."""
    digests, found = phrase_digests(ids, width), np.zeros(len(ids), dtype=np.bool_)
    found[width:] = phrases.take(phrases.searchsorted(digests), mode="clip") == digests
    return found


@kernel
def phrase_digests(ids: TokenIds, width: int) -> Digests:
    """One for each `width` + 1 tokens in a row. Calibrations store these, so it never changes."""
    digests = np.empty(max(0, len(ids) - width), dtype=np.uint64)
    for start in range(len(digests)):
        digest = np.uint64(0)
        for token in ids[start : start + width + 1]:
            mixed = digest ^ (digest >> np.uint64(32))
            digest = (mixed + np.uint64(token) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        digests[start] = digest >> np.uint64(64 - DIGEST_BITS)
    return digests
