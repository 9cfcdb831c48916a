"""What every format must do, as a check that its author runs."""

import json
import math
import pickle
from collections.abc import Callable, Iterator, Mapping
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

_KEYS, _VOCABULARY = 128, 1000
_NO_LUCK = math.log(1e-12)  # The keys are fresh, so a sound format must never be this unlucky.


def check_format(
    format: str | type[Format], config: Mapping[str, Any] | None = None, *, context_width: int = 4
) -> None:
    """Try a format under fresh keys, and raise a `ConfigError` that lists its faults, if any.

    `config` is added to each fresh one, to try a variant.
    """
    kind = format_named(format) if isinstance(format, str) else format
    try:
        faults = _faults(kind, dict(config or {}), context_width)
    except Exception as error:
        raise ConfigError(
            f"The {kind.name} format does not conform. Trying it raised {type(error).__name__}: "
            f"{first_line(error)}"
        ) from error
    if faults:
        raise ConfigError(f"The {kind.name} format does not conform. {' '.join(faults)}")


def _faults(kind: type[Format], config: dict[str, Any], width: int) -> list[str]:
    added = ({"vocab_size": _VOCABULARY} if kind.needs_vocab_size else {}) | config
    if not isinstance(kind.fresh_config(width, _VOCABULARY), dict):
        return ["fresh_config must give a dict."]
    files = [json.dumps(kind.fresh_config(width, _VOCABULARY)) for _ in range(_KEYS)]

    def load(file: str, **more: Any) -> Format:
        return kind(json.loads(file) | added | more, Path())

    keys, rng = list(map(load, files)), np.random.default_rng(0)
    # Repeats, the ids that arithmetic treats specially, and ordinary ones.
    odd = [0, 1, 2**16, 2**16 + 1, 2**31, 2**32 - 1]
    parts = rng.integers(3, size=150), rng.choice(odd, 100), rng.integers(_VOCABULARY, size=250)
    text = np.concatenate([*parts, [0] * width, [5], parts[2][:50]]).astype(np.uint32)
    return [*_config_faults(load, files[0]), *_local_faults(keys[0], text)] or [
        *_sharing_faults(keys, text),
        *_law_faults(keys, np.append(text, rng.integers(200, size=2000)).astype(np.uint32)),
        *_sampler_faults(keys[0], rng),
    ]


def _config_faults(load: Callable[..., Format], file: str) -> Iterator[str]:
    if not isinstance(getattr(keyed := load(file), "version", None), str):
        yield "It has no version."
    if SecretFinder([file]).finds(repr([keyed, vars(keyed)])):
        yield "Its key shows in a repr: hold it in a Secret."
    try:
        load(file, mistyped_field=1)
        yield "It accepts an unknown field: read the config through Fields."
    except ConfigError:
        pass


def _local_faults(keyed: Format, text: TokenIds) -> Iterator[str]:
    """Streams, batches and pasted passages all cut a text up, and workers get a pickled copy."""
    try:
        width, copy = keyed.context_width, pickle.dumps(keyed)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        yield f"It cannot be pickled, as the service's workers need: {first_line(error)}"
        return
    if not isinstance(whole := keyed.draw(text), Draws):
        yield "draw must give Draws."
        return
    for start, end in (0, len(text)), (0, 0), (0, 1), (0, width + 1), (0, 300), (77, len(text)):
        values = pickle.loads(copy).draw(text[start:end]).values
        if len(values) != end - start or (end and not keyed.law.allows(values)):
            yield (
                f"draw must give one value that its law allows for each of {end - start} tokens: "
                "a number from 0 to 1, or for a CountLaw a row of the count and then such a number."
            )
        elif not np.array_equal(values[width:], whole.values[start:end][width:]):
            yield "A value depends on more than the key, its token and its context."
        else:
            continue
        return


def _sharing_faults(keys: list[Format], text: TokenIds) -> Iterator[str]:
    each = [keyed_pivots(keyed, text) for keyed in keys]
    terms = np.array([np.where(p.scored, p.law.terms(p.values), np.nan) for p in each])
    scored = ~np.isnan(terms)
    if not scored.any():
        yield "No position is usable."
        return
    commonest = max(np.unique(terms[scored], return_counts=True)[1].max() / scored.sum(), 0.001)
    for t, column in enumerate(terms.T):
        ties = np.unique(column, return_counts=True, equal_nan=False)[1].max()
        if commonest == 1 or log_binomial_tail(len(keys), commonest, ties) < _NO_LUCK:
            ending = text[: t + 1][-9:].tolist()
            yield f"Many keys give the last token of {ending} one value: see `usable`."
            return
    always = terms[:, scored.all(axis=0)]
    if commonest < 0.8 and np.unique(always, axis=1).shape[1] < always.shape[1]:
        yield (
            "Two scored positions have one value under every key. If the keyed function ignores "
            "part of the context, or its order, give what it does see as the `inputs` of Draws."
        )


def _law_faults(keys: list[Format], text: TokenIds) -> Iterator[str]:
    """A law that was made safe may give too few small p-values. An exact one may not."""
    surprisals = np.concatenate([keyed_pivots(keyed, text).scored_surprisals() for keyed in keys])
    n = len(surprisals)
    for level in 0.8, 0.5, 0.3, 0.2, 0.1, 0.01, 0.001:
        count = int((surprisals > -math.log(level)).sum())
        too_few = keys[0].law.exact and log_binomial_tail(n, 1 - level, n - count) < _NO_LUCK
        if too_few or log_binomial_tail(n, level, count) < _NO_LUCK:
            yield (
                f"Unmarked values break its law: a share of {count / n:.3g} reach p = {level}. "
                "For a CountLaw, check the masses, and that the tie-breaker is uniform."
            )
            return


def _sampler_faults(keyed: Format, rng: np.random.Generator) -> Iterator[str]:
    if keyed.embeds:
        width = keyed.context_width
        ids = rng.integers(_VOCABULARY, size=width + 400).astype(np.uint32)
        for t in range(width, len(ids)):
            logits = rng.normal(scale=3, size=_VOCABULARY).astype(np.float32)
            logits[ids[t]] = -np.inf
            ruled_out, ids[t] = ids[t], keyed.choose(ids[t - width : t], logits, rng.random())
            if ids[t] == ruled_out:
                yield "choose gave a token whose logit is -inf."
        pivots = keyed_pivots(keyed, ids)
        terms = keyed.law.terms(pivots.values[pivots.scored])
        if keyed.law.log_sum_tail(len(terms), terms.sum()) > _NO_LUCK:
            yield "draw does not find the mark that choose embeds."
