"""Boilerplate: phrases that many documents share.

A *phrase* is a token with the `width` tokens before it, and a *digest* is an unkeyed hash of one.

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

_MIN_DOCUMENT_SHARE = 0.005
_MAX_PHRASES = 200_000
DIGEST_BITS = 40
# The `width` of a phrase where documents that are checked together are compared.
PHRASE_CONTEXT = 4


def frequent_phrases(documents: Sequence[TokenIds], width: int) -> Digests:
    """Return the sorted digests of the phrases that at least 0.5% of the documents have.

    A phrase must also be in two documents. Past 200,000 phrases, only the commonest are kept.
    """
    by_document = [np.unique(phrase_digests(ids, width)) for ids in documents]
    digests, counts = np.unique(np.concatenate(by_document), return_counts=True)
    frequent = np.flatnonzero(counts >= max(2, math.ceil(_MIN_DOCUMENT_SHARE * len(documents))))
    commonest = frequent[np.argsort(-counts[frequent], kind="stable")[:_MAX_PHRASES]]
    return np.sort(digests[commonest])


def in_boilerplate(ids: TokenIds, width: int, phrases: Digests) -> Mask:
    """Return whether each token ends one of `phrases`, which must be sorted and not empty."""
    digests = phrase_digests(ids, width)
    found = np.zeros(len(ids), dtype=np.bool_)
    found[width:] = phrases.take(phrases.searchsorted(digests), mode="clip") == digests
    return found


@kernel
def phrase_digests(ids: TokenIds, width: int) -> Digests:
    """Return the digest of every run of `width` + 1 tokens, in order.

    Calibration files store these digests, so the hash must never change.
    """
    digests = np.empty(max(0, len(ids) - width), dtype=np.uint64)
    for start in range(len(digests)):
        digest = np.uint64(0)
        for token in ids[start : start + width + 1]:
            mixed = digest ^ (digest >> np.uint64(32))
            digest = (mixed + np.uint64(token) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        digests[start] = digest >> np.uint64(64 - DIGEST_BITS)
    return digests
