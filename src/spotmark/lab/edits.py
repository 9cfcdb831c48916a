"""Edits of token ids, and the marks that truly survive them.

A `rate` is a share of the text's length, rounded to a whole number of edits. `rng` is a NumPy
generator or a seed.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spotmark._base.arrays import Indices, Mask, TokenIds
from spotmark._base.checks import require_between, require_whole
from spotmark.errors import InputError
from spotmark.text.token_ids import as_token_ids

Seed: TypeAlias = np.random.Generator | int | None


def true_marks(original: ArrayLike, edited: ArrayLike, width: int) -> Mask:
    """Which edited tokens stand, with the `width` before them, anywhere in the original.

    >>> true_marks([1, 2, 3, 4, 5], [1, 2, 9, 4, 5], width=1).tolist()
    [False, True, False, False, True]
    """
    width = require_whole("width", width, 0, 1024)
    before, after = as_token_ids(original, "original"), as_token_ids(edited, "edited")
    known = {before[t - width : t + 1].tobytes() for t in range(width, len(before))}
    marked = np.zeros(len(after), dtype=np.bool_)
    marked[width:] = [after[t - width : t + 1].tobytes() in known for t in range(width, len(after))]
    return marked


def substitute(ids: ArrayLike, rate: float, *, vocab_size: int, rng: Seed = None) -> TokenIds:
    """Replace random tokens by others, drawn uniformly."""
    tokens, rng = as_token_ids(ids), np.random.default_rng(rng)
    return _replace(tokens, _choose(len(tokens), rate, rng), vocab_size, rng)


def insert(ids: ArrayLike, rate: float, *, vocab_size: int, rng: Seed = None) -> TokenIds:
    """Put uniformly drawn tokens before random ones."""
    tokens, rng = as_token_ids(ids), np.random.default_rng(rng)
    places = _choose(len(tokens), rate, rng)
    new = rng.integers(require_whole("vocab_size", vocab_size, 2, 2**32), size=len(places))
    return np.insert(tokens, places, new)


def delete(ids: ArrayLike, rate: float, *, rng: Seed = None) -> TokenIds:
    """Take out random tokens."""
    tokens = as_token_ids(ids)
    return np.delete(tokens, _choose(len(tokens), rate, np.random.default_rng(rng)))


def replace_largest(
    ids: ArrayLike, pivots: ArrayLike, count: int, *, vocab_size: int, rng: Seed = None
) -> TokenIds:
    """Replace the `count` tokens with the largest pivots, as someone who had the key would."""
    tokens, strengths = as_token_ids(ids), np.asarray(pivots, dtype=np.float64)
    if strengths.shape != tokens.shape:
        raise InputError("There must be one pivot for each token.")
    largest = np.argsort(-strengths, kind="stable")[: require_whole("count", count, 0, 2**32)]
    return _replace(tokens, largest, vocab_size, np.random.default_rng(rng))


def paste(ids: ArrayLike, human: ArrayLike, *, rng: Seed = None) -> tuple[TokenIds, Mask]:
    """Put the tokens at a random place in a human text: the document, and which are pasted."""
    tokens, around = as_token_ids(ids), as_token_ids(human, "human")
    at = np.random.default_rng(rng).integers(len(around) + 1)
    pasted = np.pad(np.ones(len(tokens), dtype=np.bool_), (at, len(around) - at))
    return np.insert(around, at, tokens), pasted


def _choose(length: int, rate: float, rng: np.random.Generator) -> Indices:
    count = round(length * require_between("rate", rate, 0, 1, ends=True))
    return rng.permutation(length)[:count]


def _replace(
    tokens: TokenIds, places: Indices, vocab_size: int, rng: np.random.Generator
) -> TokenIds:
    size, edited = require_whole("vocab_size", vocab_size, 2, 2**32), tokens.copy()
    edited[places] = (tokens[places] + rng.integers(1, size, size=len(places))) % size
    return edited
