"""The laws of marked pivots for known next-token probabilities, and a simulator of pivots.

They follow Li et al., "A Statistical Framework of Watermarks for Large Language Models: Pivot,
Detection Efficiency and Optimal Rules", arXiv 2404.01245. In its model, one *dominant* token has
probability 1 - delta, and the other, *light* tokens share delta equally.
"""

import numpy as np
from numpy.typing import ArrayLike

from spotmark._base.arrays import Floats
from spotmark.errors import ConfigError, InputError, require_between, require_whole

VOCABULARY = 1000  # As in the paper's simulation.
# For the inverse-transform limit, the most that the light tokens' Euclidean norm may be, relative
# to the dominant token's probability.
_MOST_LIGHT_NORM = 0.1


def marked_cdf(
    pivots: ArrayLike,
    probabilities: ArrayLike | None = None,
    *,
    delta: float | None = None,
    watermark: str = "gumbel",
    vocab_size: int = VOCABULARY,
) -> Floats:
    """Return the chance that a marked pivot is at most r, for each r in `pivots`.

        gumbel    F(r) = sum over the tokens w of P_w * r**(1 / P_w)
        inverse   F(r) = 1 - max(1 - r / (1 - delta), 0)**2

    The first is exact. The second is the limit for one dominant token among very many tiny ones.

    Args:
        pivots: Where to evaluate the law: an array of any shape, with values from 0 to 1.
        probabilities: The next-token law P. For the worst case, pass `least_favourable(delta)`.
        delta: In place of P: one token has probability 1 - delta, and the others share the rest.
        watermark: "gumbel", whose pivots are uniforms, or "inverse", whose pivots are distances.
        vocab_size: The number of tokens, for Gumbel-max with `delta`.

    Returns:
        An array of the pivots' shape.

    Raises:
        InputError: A pivot is not a number from 0 to 1.
        ConfigError: A parameter is not valid, or for "inverse", P is far from the limit.

    Example:
        >>> marked_cdf([0.5, 0.9], [0.5, 0.5]).tolist()
        [0.25, 0.81]
    """
    r = _as_pivot_array(pivots)
    tokens, counts = _token_groups(probabilities, delta, watermark, vocab_size)
    if watermark == "inverse":
        return np.asarray(1 - np.maximum(1 - r / tokens[0], 0) ** 2)
    return np.asarray(sum(n * p * r ** (1 / p) for p, n in zip(tokens, counts, strict=True)))


def marked_density(
    pivots: ArrayLike,
    probabilities: ArrayLike | None = None,
    *,
    delta: float | None = None,
    watermark: str = "gumbel",
    vocab_size: int = VOCABULARY,
) -> Floats:
    """Return a marked pivot's density at each r in `pivots`.

        gumbel    f(r) = sum over the tokens w of r**(1 / P_w - 1)
        inverse   f(r) = 2 * max(1 - r / (1 - delta), 0) / (1 - delta)

    It is the slope of `marked_cdf`, and has the same arguments, conditions and errors.

    Returns:
        An array of the pivots' shape.

    Example:
        >>> marked_density([0.0, 0.25, 0.9], delta=0.5, watermark="inverse").tolist()
        [4.0, 2.0, 0.0]
    """
    r = _as_pivot_array(pivots)
    tokens, counts = _token_groups(probabilities, delta, watermark, vocab_size)
    if watermark == "inverse":
        return np.asarray(2 * np.maximum(1 - r / tokens[0], 0) / tokens[0])
    return np.asarray(sum(n * r ** (1 / p - 1) for p, n in zip(tokens, counts, strict=True)))


def simulate_pivots(
    shape: int | tuple[int, ...],
    probabilities: ArrayLike | None = None,
    *,
    delta: ArrayLike | None = None,
    marked: ArrayLike = True,
    watermark: str = "gumbel",
    vocab_size: int = VOCABULARY,
    rng: np.random.Generator | int | None = None,
) -> Floats:
    """Draw independent pivots from the watermark's exact law, marked or not.

    Args:
        shape: The length of one text, or (texts, length).
        probabilities: The next-token law at every position. Its length is the vocabulary's size.
        delta: In place of that: one token has probability 1 - delta, and the others share the rest.
            An array that broadcasts to `shape` gives each text or each position its own.
        marked: Whether each position is marked, as one flag or a mask that broadcasts to `shape`.
            If none is, neither `probabilities` nor `delta` is needed.
        watermark: "gumbel" or "inverse". Test the latter with `law=InverseLaw(vocab_size)`.
        vocab_size: The number of tokens, unless `probabilities` is given.
        rng: A random generator, or a seed.

    Returns:
        Uniforms for Gumbel-max, which run large when marked, or distances for inverse transform,
        which run small.

    Raises:
        ConfigError: A parameter is not valid, or does not fit the shape.

    Example:
        >>> pivots = simulate_pivots((2, 10_000), [0.5, 0.5], marked=[[False], [True]], rng=0)
        >>> pivots.mean(axis=1).round(1).tolist()  # 1/2 and 2/3.
        [0.5, 0.7]
    """
    try:
        mask = np.broadcast_to(marked, shape)
        deltas = np.broadcast_to(np.asarray(0 if delta is None else delta, np.float64), shape)
    except (TypeError, ValueError):
        raise ConfigError(
            "shape must be whole numbers, and delta and marked must fit it."
        ) from None
    if not np.isin(mask, (0, 1)).all():
        raise ConfigError("marked must be true or false. For a share, pass a random mask.")
    mask = mask.astype(np.bool_)
    _require_watermark(watermark, vocab_size)
    if mask.any():
        _require_one_law(probabilities, delta)
    if delta is not None and not ((deltas > 0) & (deltas < 1)).all():
        raise ConfigError("delta must be a number above 0 and below 1.")
    law = None if probabilities is None else _as_probabilities(probabilities)
    if law is not None:
        vocab_size = len(law)

    rng = np.random.default_rng(rng)
    pivots = rng.random(mask.shape)
    if watermark == "inverse":
        pivots = np.abs(pivots - rng.integers(vocab_size, size=mask.shape) / (vocab_size - 1))
    if law is None:
        draw = marked_uniforms if watermark == "gumbel" else marked_distances
        pivots[mask] = draw(deltas[mask], rng, vocab_size)
    elif watermark == "gumbel":
        pivots[mask] **= rng.choice(law, size=int(mask.sum()), p=law)
    else:
        pivots[mask] = [_marked_distance(law, rng) for _ in range(int(mask.sum()))]
    return pivots


def marked_uniforms(deltas: Floats, rng: np.random.Generator, vocab_size: int) -> Floats:
    """Draw a marked Gumbel-max pivot for each delta: U**p, for a token of probability p."""
    is_light = rng.random(deltas.shape) < deltas
    probabilities = np.where(is_light, deltas / (vocab_size - 1), 1 - deltas)
    return np.asarray(rng.random(deltas.shape) ** probabilities)


def marked_distances(deltas: Floats, rng: np.random.Generator, vocab_size: int) -> Floats:
    """Draw a marked inverse-transform distance for each delta.

    The light tokens are alike, so of the keyed order only the dominant token's rank matters.
    """
    uniforms = rng.random(deltas.shape)
    light = deltas / (vocab_size - 1)
    dominant = rng.integers(vocab_size, size=deltas.shape)
    # The rank that the uniform reaches through light tokens alone, from either end of the order.
    from_below = uniforms // light
    from_above = vocab_size - 1 - (1 - uniforms) // light
    ranks = np.where(from_below < dominant, from_below, np.maximum(from_above, dominant))
    return np.asarray(np.abs(uniforms - ranks / (vocab_size - 1)))


def _marked_distance(probabilities: Floats, rng: np.random.Generator) -> float:
    """Draw one marked inverse-transform distance, by shuffling the whole vocabulary."""
    uniform = rng.random()
    rank = np.searchsorted(rng.permutation(probabilities).cumsum()[:-1], uniform)
    return float(abs(uniform - rank / (len(probabilities) - 1)))


def _token_groups(
    probabilities: ArrayLike | None, delta: float | None, watermark: str, vocab_size: int
) -> tuple[list[float], list[int]]:
    """Validate a next-token law, and return its probabilities with the number of tokens of each.

    The dominant token comes first.
    """
    _require_watermark(watermark, vocab_size)
    _require_one_law(probabilities, delta)
    if probabilities is None:
        rest = require_between("delta", delta, 0, 1)
        return [1 - rest, rest / (vocab_size - 1)], [1, vocab_size - 1]
    law = np.sort(_as_probabilities(probabilities))
    if watermark == "inverse" and np.linalg.norm(law[:-1]) > _MOST_LIGHT_NORM * law[-1]:
        raise ConfigError(
            "For inverse transform, the law is known only for one dominant token among tiny ones. "
            "For these probabilities, use simulate_pivots."
        )
    tokens, counts = np.unique(law[law > 0], return_counts=True)
    return tokens[::-1].tolist(), counts[::-1].tolist()


def _require_watermark(watermark: str, vocab_size: int) -> None:
    """Refuse an unknown watermark, or an impossible size of vocabulary."""
    if watermark not in ("gumbel", "inverse"):
        raise ConfigError("watermark must be gumbel or inverse.")
    require_whole("vocab_size", vocab_size, 2, 2**32)


def _require_one_law(probabilities: object, delta: object) -> None:
    """Refuse a call unless it gives the next-token law in exactly one way."""
    if (probabilities is None) == (delta is None):
        raise ConfigError("Pass either probabilities or delta.")


def _as_probabilities(probabilities: ArrayLike) -> Floats:
    """Validate a next-token law, and remove the rounding error from its sum."""
    refusal = ConfigError("probabilities must be a flat array of two or more that sum to 1.")
    try:
        law = np.asarray(probabilities, dtype=np.float64)
    except (TypeError, ValueError):
        raise refusal from None
    if law.ndim != 1 or len(law) < 2 or not ((law >= 0).all() and abs(law.sum() - 1) < 1e-3):
        raise refusal
    return np.asarray(law / law.sum())


def _as_pivot_array(pivots: ArrayLike) -> Floats:
    """Validate an array of pivots that may have any shape."""
    try:
        values = np.asarray(pivots, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Pivots must be numbers.") from None
    if not ((values >= 0) & (values <= 1)).all():
        raise InputError("Pivots must be numbers from 0 to 1.")
    return values
