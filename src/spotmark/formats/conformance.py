"""This module checks that a format behaves as spotmark requires. A format's author runs it."""

import json
import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark._base.secrets import SecretFinder
from spotmark.errors import ConfigError, first_line
from spotmark.formats.base import Draws, Format
from spotmark.formats.contexts import keyed_pivots
from spotmark.formats.registry import format_named
from spotmark.stats.laws.tails import log_binomial_tail

_KEY_COUNT = 128
_VOCABULARY = 1000
_LOG_IMPLAUSIBLE = math.log(1e-12)  # So low that a sound format never fails by bad luck.


def check_format(
    format: str | type[Format], config: Mapping[str, Any] | None = None, *, context_width: int = 4
) -> None:
    """Try a format under 128 fresh keys, and raise an error if it breaks a rule.

    It checks that pivots follow the format's law and depend only on the key, token and context,
    that the key stays out of reprs, and that `draw` finds what `choose` embeds.

    Args:
        format: The name of an installed format, or its class.
        config: Fields to add to each fresh config, to try a variant.
        context_width: The context width of the fresh configs.

    Raises:
        ConfigError: If the format does not conform. The message lists its faults.

    >>> check_format("vllm")
    """
    format_class = format_named(format) if isinstance(format, str) else format
    verdict = f"The {format_class.name} format does not conform."
    try:
        faults = _find_faults(format_class, dict(config or {}), context_width)
    except Exception as error:
        raise ConfigError(
            f"{verdict} Trying it raised {type(error).__name__}: {first_line(error)}"
        ) from error
    if faults:
        raise ConfigError(" ".join([verdict, *faults]))


def _find_faults(format_class: type[Format], config: dict[str, Any], width: int) -> list[str]:
    """Run every check on a format, and return a sentence for each fault found."""
    added = ({"vocab_size": _VOCABULARY} if format_class.needs_vocab_size else {}) | config
    if not isinstance(format_class.fresh_config(width, _VOCABULARY), dict):
        return ["fresh_config must give a dict."]
    files = [json.dumps(format_class.fresh_config(width, _VOCABULARY)) for _ in range(_KEY_COUNT)]

    def load(file: str, **extra: Any) -> Format:
        """Build the format from a config's JSON, with the added fields and any extra ones."""
        return format_class(json.loads(file) | added | extra, Path())

    formats = [load(file) for file in files]
    rng = np.random.default_rng(0)
    repeats = rng.integers(3, size=150)
    edge_cases = rng.choice([0, 1, 2**16, 2**16 + 1, 2**31, 2**32 - 1], 100)
    ordinary = rng.integers(_VOCABULARY, size=250)
    parts = repeats, edge_cases, ordinary, [0] * width, [5], ordinary[:50]
    text = np.concatenate(parts).astype(np.uint32)
    # The statistical checks rely on what these two establish.
    if faults := [*_config_faults(load, files[0]), *_draw_faults(formats[0], text)]:
        return faults
    return [
        *_shared_value_faults(formats, text),
        *_law_faults(formats, np.append(text, rng.integers(200, size=2000)).astype(np.uint32)),
        *_sampler_faults(formats[0], rng),
    ]


def _config_faults(load: Callable[..., Format], file: str) -> Iterator[str]:
    """Yield a fault if there is no version, a repr shows the key, or a mistyped field passes."""
    fmt = load(file)
    if not isinstance(getattr(fmt, "version", None), str):
        yield "It has no version."
    if SecretFinder([file]).finds(repr([fmt, vars(fmt)])):
        yield "Its key shows in a repr: hold it in a Secret."
    with suppress(ConfigError):
        load(file, mistyped_field=1)
        yield "It accepts an unknown field: read the config through Fields."


def _draw_faults(fmt: Format, text: TokenIds) -> Iterator[str]:
    """Yield a fault if pivots are invalid, or change when the text is cut or the format pickled.

    Streams, batches and pasted passages all cut a text up, and workers get a pickled copy.
    """
    width = fmt.context_width
    try:
        pickled = pickle.dumps(fmt)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        yield f"It cannot be pickled, as the service's workers need: {first_line(error)}"
        return
    whole = fmt.draw(text)
    if not isinstance(whole, Draws):
        yield "draw must give Draws."
        return
    for start, end in (0, len(text)), (0, 0), (0, 1), (0, width + 1), (0, 300), (77, len(text)):
        values = pickle.loads(pickled).draw(text[start:end]).values
        if len(values) != end - start or (end and not fmt.law.allows(values)):
            yield (
                f"draw must give one value that its law allows for each of {end - start} tokens: "
                "a number from 0 to 1, or for a CountLaw a row of the count and then such a number."
            )
            return
        if not np.array_equal(values[width:], whole.values[start:end][width:]):
            yield "A value depends on more than the key, its token and its context."
            return


def _shared_value_faults(formats: list[Format], text: TokenIds) -> Iterator[str]:
    """Yield a fault if many keys give one position the same pivot, or two positions always tie."""
    by_key = [keyed_pivots(fmt, text) for fmt in formats]
    terms = np.array([np.where(p.scored, p.law.terms(p.values), np.nan) for p in by_key])
    scored = ~np.isnan(terms)
    if not scored.any():
        yield "No position is usable."
        return
    # The share of the commonest value bounds the chance that a key gives any one value.
    commonest = max(np.unique(terms[scored], return_counts=True)[1].max() / scored.sum(), 0.001)
    for t, column in enumerate(terms.T):
        ties = np.unique(column, return_counts=True, equal_nan=False)[1].max()
        if commonest == 1 or log_binomial_tail(len(formats), commonest, ties) < _LOG_IMPLAUSIBLE:
            ending = text[: t + 1][-9:].tolist()
            yield f"Many keys give the last token of {ending} one value: see `usable`."
            return
    always_scored = terms[:, scored.all(axis=0)]
    if commonest < 0.8 and np.unique(always_scored, axis=1).shape[1] < always_scored.shape[1]:
        yield (
            "Two scored positions have one value under every key. If the keyed function ignores "
            "part of the context, or its order, give what it does see as the `inputs` of Draws."
        )


def _law_faults(formats: list[Format], text: TokenIds) -> Iterator[str]:
    """Yield a fault if the pivots of unmarked text do not follow the format's law.

    A conservative law may give too few small p-values. An exact one may not.
    """
    surprisals = np.concatenate([keyed_pivots(fmt, text).scored_surprisals() for fmt in formats])
    n = len(surprisals)
    for level in 0.8, 0.5, 0.3, 0.2, 0.1, 0.01, 0.001:
        count = int((surprisals > -math.log(level)).sum())
        too_many = log_binomial_tail(n, level, count) < _LOG_IMPLAUSIBLE
        too_few = log_binomial_tail(n, 1 - level, n - count) < _LOG_IMPLAUSIBLE
        if too_many or (too_few and formats[0].law.exact):
            yield (
                f"Unmarked values break its law: a share of {count / n:.3g} reach p = {level}. "
                "For a CountLaw, check the masses, and that the tie-breaker is uniform."
            )
            return


def _sampler_faults(fmt: Format, rng: np.random.Generator) -> Iterator[str]:
    """Yield a fault if `choose` picks an impossible token, or `draw` does not find its mark."""
    if fmt.embeds:
        width = fmt.context_width
        ids = rng.integers(_VOCABULARY, size=width + 400).astype(np.uint32)
        for t in range(width, len(ids)):
            logits = rng.normal(scale=3, size=_VOCABULARY).astype(np.float32)
            ruled_out = ids[t]
            logits[ruled_out] = -np.inf
            ids[t] = fmt.choose(ids[t - width : t], logits, rng.random())
            if ids[t] == ruled_out:
                yield "choose gave a token whose logit is -inf."
        pivots = keyed_pivots(fmt, ids)
        terms = fmt.law.terms(pivots.values[pivots.scored])
        if fmt.law.log_sum_tail(len(terms), terms.sum()) > _LOG_IMPLAUSIBLE:
            yield "draw does not find the mark that choose embeds."
