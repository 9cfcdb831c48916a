"""Keyed uniforms that break ties between equal counts. They owe nothing to the counts."""

import hashlib

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark._base.kernels import kernel
from spotmark._base.secrets import Secret


def salt_from(key: object) -> Secret[np.uint64]:
    digest = hashlib.sha256(f"spotmark-ties-v1 {key}".encode()).digest()
    return Secret(np.uint64(int.from_bytes(digest[:8])))


@kernel
def tie_breakers(counts: Indices, inputs: Indices, salt: np.uint64) -> Floats:
    """A `CountLaw`'s values: each count, and a uniform from its input by SplitMix64's mixer."""
    values = np.empty((len(counts), 2))
    for t in range(len(counts)):
        word = np.uint64(inputs[t]) * np.uint64(0x9E3779B97F4A7C15) + salt
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        values[t, 0], values[t, 1] = counts[t], np.int64(word >> np.uint64(11)) / 2**53
    return values
