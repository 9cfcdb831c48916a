"""Edits of token ids, and the marks that truly survive them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spotmark._base.arrays import Indices, Mask, TokenIds
from spotmark.errors import InputError, require_between, require_whole
from spotmark.formats.contexts import fresh_contexts
from spotmark.text.token_ids import as_token_ids

Seed: TypeAlias = np.random.Generator | int | None


def true_marks(
    original: ArrayLike, edited: ArrayLike, width: int, *, keyed: ArrayLike | None = None
) -> Mask:
    """Return which tokens of an edited text still carry the mark.

    A token does if it stands, together with the `width` before it, at a place in the original
    where the key chose it.

    Args:
        original: The token ids of the marked text.
        edited: The token ids after any edits.
        width: The watermark's context width, from 0 to 1,024.
        keyed: Whether the key chose each original token. By default it did wherever the context
            is whole and new: spotmark and the engines sample any other token without the key.

    Returns:
        One flag for each edited token. The first `width` are false.

    Raises:
        InputError: A text is not a flat list of token ids, or `keyed` has another length.
        ConfigError: `width` is out of range.

    Example:
        >>> true_marks([1, 2, 3, 4, 5], [1, 2, 9, 4, 5], width=1).tolist()
        [False, True, False, False, True]
    """
    width = require_whole("width", width, 0, 1024)
    before = as_token_ids(original, "original")
    after = as_token_ids(edited, "edited")
    if keyed is None:
        keyed = fresh_contexts(before, width) if width else np.ones(len(before))
    if np.shape(keyed) != before.shape:
        raise InputError("keyed must have one flag for each original token.")
    known = {before[t - width : t + 1].tobytes() for t in np.flatnonzero(keyed) if t >= width}
    marked = np.zeros(len(after), dtype=np.bool_)
    marked[width:] = [after[t - width : t + 1].tobytes() in known for t in range(width, len(after))]
    return marked


def substitute(ids: ArrayLike, rate: float, *, vocab_size: int, rng: Seed = None) -> TokenIds:
    """Replace random tokens, each by a different one that is drawn uniformly.

    Args:
        ids: The text's token ids.
        rate: The share of the tokens to replace, from 0 to 1. Their number is rounded.
        vocab_size: The new ids are below this.
        rng: A NumPy generator, or a seed for one.

    Returns:
        The edited ids, as a new array.

    Raises:
        InputError: `ids` is not a flat list of token ids.
        ConfigError: `rate` or `vocab_size` is out of range.

    Example:
        >>> int(substitute([0] * 10, 0.3, vocab_size=2, rng=0).sum())
        3
    """
    tokens = as_token_ids(ids)
    rng = np.random.default_rng(rng)
    return _replace_at(tokens, _random_positions(len(tokens), rate, rng), vocab_size, rng)


def insert(ids: ArrayLike, rate: float, *, vocab_size: int, rng: Seed = None) -> TokenIds:
    """Put a new token, drawn uniformly, before each of some random tokens.

    Args:
        ids: The text's token ids.
        rate: The share of the tokens that get a new one, from 0 to 1. Their number is rounded.
        vocab_size: The new ids are below this.
        rng: A NumPy generator, or a seed for one.

    Returns:
        The edited ids, as a new array.

    Raises:
        InputError: `ids` is not a flat list of token ids.
        ConfigError: `rate` or `vocab_size` is out of range.

    Example:
        >>> len(insert([0] * 10, 0.3, vocab_size=100, rng=0))
        13
    """
    tokens = as_token_ids(ids)
    rng = np.random.default_rng(rng)
    positions = _random_positions(len(tokens), rate, rng)
    new = rng.integers(require_whole("vocab_size", vocab_size, 2, 2**32), size=len(positions))
    return np.insert(tokens, positions, new)


def delete(ids: ArrayLike, rate: float, *, rng: Seed = None) -> TokenIds:
    """Take out random tokens.

    Args:
        ids: The text's token ids.
        rate: The share of the tokens to take out, from 0 to 1. Their number is rounded.
        rng: A NumPy generator, or a seed for one.

    Returns:
        The remaining ids, as a new array.

    Raises:
        InputError: `ids` is not a flat list of token ids.
        ConfigError: `rate` is out of range.

    Example:
        >>> len(delete([0] * 10, 0.3, rng=0))
        7
    """
    tokens = as_token_ids(ids)
    return np.delete(tokens, _random_positions(len(tokens), rate, np.random.default_rng(rng)))


def replace_largest(
    ids: ArrayLike, pivots: ArrayLike, count: int, *, vocab_size: int, rng: Seed = None
) -> TokenIds:
    """Replace the tokens with the largest pivots, as someone who had the key would.

    Args:
        ids: The text's token ids.
        pivots: One number for each token, which is larger where its mark is stronger.
        count: How many tokens to replace. Of equal pivots, the earlier go first.
        vocab_size: The new ids are drawn uniformly below this, and differ from the old.
        rng: A NumPy generator, or a seed for one.

    Returns:
        The edited ids, as a new array.

    Raises:
        InputError: `ids` is not a flat list of token ids, or there is not one pivot for each.
        ConfigError: `count` or `vocab_size` is out of range.

    Example:
        >>> replace_largest([0, 0, 0], [0.2, 0.9, 0.5], 1, vocab_size=2).tolist()
        [0, 1, 0]
    """
    tokens = as_token_ids(ids)
    values = np.asarray(pivots, dtype=np.float64)
    if values.shape != tokens.shape:
        raise InputError("There must be one pivot for each token.")
    largest = np.argsort(-values, kind="stable")[: require_whole("count", count, 0, 2**32)]
    return _replace_at(tokens, largest, vocab_size, np.random.default_rng(rng))


def paste(ids: ArrayLike, human: ArrayLike, *, rng: Seed = None) -> tuple[TokenIds, Mask]:
    """Put a text, in one piece, at a random place in a human text.

    Args:
        ids: The token ids to paste.
        human: The token ids of the text around them.
        rng: A NumPy generator, or a seed for one.

    Returns:
        The whole document's ids, and a mask of the pasted ones.

    Raises:
        InputError: A text is not a flat list of token ids.

    Example:
        >>> document, pasted = paste([7, 8], [1, 2, 3])
        >>> document[pasted].tolist(), document[~pasted].tolist()
        ([7, 8], [1, 2, 3])
    """
    tokens = as_token_ids(ids)
    around = as_token_ids(human, "human")
    at = np.random.default_rng(rng).integers(len(around) + 1)
    pasted = np.pad(np.ones(len(tokens), dtype=np.bool_), (at, len(around) - at))
    return np.insert(around, at, tokens), pasted


def _random_positions(length: int, rate: float, rng: np.random.Generator) -> Indices:
    """Draw round(length * rate) different positions of a text."""
    count = round(length * require_between("rate", rate, 0, 1, ends=True))
    return rng.permutation(length)[:count]


def _replace_at(ids: TokenIds, at: Indices, vocab_size: int, rng: np.random.Generator) -> TokenIds:
    """Return a copy of the ids with a different, uniformly drawn one at each position in `at`."""
    size = require_whole("vocab_size", vocab_size, 2, 2**32)
    edited = ids.copy()
    edited[at] = (ids[at] + rng.integers(1, size, size=len(at))) % size
    return edited
