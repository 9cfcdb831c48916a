"""This module draws keyed uniforms that break ties between counts, and are independent of them."""

import hashlib

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark._base.kernels import kernel
from spotmark._base.secrets import Secret


def salt_from(key: object) -> Secret[np.uint64]:
    """Derive the secret salt of the tie-breakers from a format's key."""
    digest = hashlib.sha256(f"spotmark-ties-v1 {key}".encode()).digest()
    return Secret(np.uint64(int.from_bytes(digest[:8])))


@kernel
def tie_breakers(counts: Indices, inputs: Indices, salt: np.uint64) -> Floats:
    """Return a `CountLaw`'s values: each count, beside a uniform that is hashed from its input.

    The hash is SplitMix64's mixer.
    """
    values = np.empty((len(counts), 2))
    for t in range(len(counts)):
        word = np.uint64(inputs[t]) * np.uint64(0x9E3779B97F4A7C15) + salt
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        values[t, 0], values[t, 1] = counts[t], np.int64(word >> np.uint64(11)) / 2**53
    return values
