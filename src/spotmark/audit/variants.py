"""The profiles that a server could have made of the same secret."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from spotmark.errors import SpotmarkError
from spotmark.formats.base import Format
from spotmark.formats.devices import CARDS
from spotmark.formats.registry import format_named
from spotmark.profiles.loaded import LoadedProfile
from spotmark.text.tokenizer import output_width

_WIDTHS = 1, 2, 3, 4, 5, 6, 7, 8, 16, 32
_WIDTH_FIELDS = {
    **dict.fromkeys(("vllm", "gumbel", "inverse"), "context_width"),
    **dict.fromkeys(("hf-synthid", "sglang-synthid"), "ngram_len"),
    **dict.fromkeys(("markllm-exp", "markllm-kgw"), "prefix_length"),
    "sglang": "context_window",
    "textseal": "ngram",
    "li": "c",
}
_KEY_FIELDS = {
    **dict.fromkeys(("vllm", "sglang"), "key"),
    **dict.fromkeys(("markllm-exp", "markllm-kgw"), "hash_key"),
    "hf-greenlist": "hashing_key",
    "textseal": "secret_key",
    "li": "seed",
}
_TO_HEX = """(python -c "print(f'{int(input()):x}')" converts it)"""
_TO_DECIMAL = """ (python -c "print(int(input(), 16))" converts it)"""
_TWINS = {
    "gumbel": "inverse",
    "inverse": "gumbel",
    "hf-synthid": "sglang-synthid",
    "sglang-synthid": "hf-synthid",
}
_DEVICES = "cpu", *{threads: card for card, threads in reversed(CARDS.items())}.values()
_SCHEMES = [{"seeding_scheme": "lefthash", "context_width": 1}] + [
    {"seeding_scheme": "selfhash", "context_width": width} for width in (1, 2, 3, 4, 5)
]


@dataclass(frozen=True)
class Variant:
    """`changes` are to fields that hold no secret, and `key_change` says in words what it needs."""

    keyed: Format = field(repr=False)
    changes: Mapping[str, Any]
    key_change: str | None = None


class Match(NamedTuple):
    profile: LoadedProfile
    variant: Variant | None  # None for one of the keyring's profiles.
    log10_p: float


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The profile that is audited, and what it was made from."""

    profile: LoadedProfile
    config: Mapping[str, Any]  # The format's own fields, with the key.
    config_path: Path
    file: Path
    others: Sequence[LoadedProfile] = ()

    def __repr__(self) -> str:
        return f"Subject({self.profile.name!r})"


def variants(subject: Subject) -> Iterator[Variant]:
    """The subject's own settings may be among them."""
    own, config, folder = subject.profile.keyed, subject.config, subject.config_path.parent
    models = output_width(str(subject.profile.tokenizer_source))
    tokenizers = len(subject.profile.tokenizer.vocabulary())
    vocab_sizes = list(dict.fromkeys(filter(None, (models, tokenizers))))
    for name, base, key_change in _bases(own, config, vocab_sizes[0]):
        is_own = name == own.name and key_change is None
        for changes in _changes(name, base, vocab_sizes, is_own):
            with suppress(SpotmarkError):  # No server runs with such a config.
                keyed = format_named(name)({**base, **changes}, folder)
                yield Variant(keyed, changes, key_change)


def _changes(
    name: str, base: Mapping[str, Any], sizes: list[int], is_own: bool
) -> Iterator[dict[str, Any]]:
    widths: list[dict[str, Any]] = [{}]
    if width_field := _WIDTH_FIELDS.get(name):
        widths += ({width_field: n + (width_field == "ngram_len")} for n in _WIDTHS)
    kind, others = format_named(name), list[dict[str, Any]]([{}])
    if name == "vllm":
        others = [{"algorithm": each} for each in ("gumbel", "dual_key_gumbel")]
    if kind.draws_on_the_device and "sampling_table" not in base:
        # All but the smallest cards draw the same table, and long lists cost much time.
        is_list = kind.needs_vocab_size
        others += ({"device": each} for each in (_DEVICES if is_list else ("cpu", "A100", "T4")))
    if name == "hf-greenlist":
        widths = [{}, *_SCHEMES] if is_own else _SCHEMES[:1]
    if kind.needs_vocab_size:
        others += ({"vocab_size": size} for size in sizes if size != base.get("vocab_size"))
    pairs = product(widths, others)
    one_at_a_time = kind.needs_vocab_size and kind.draws_on_the_device and is_own
    yield from (a | b for a, b in pairs if not (a and b and one_at_a_time))


def _bases(
    own: Format, config: Mapping[str, Any], vocab_size: int
) -> Iterator[tuple[str, dict[str, Any], str | None]]:
    """Formats, each with a config for the secret, and how its key is then to be written."""
    yield own.name, dict(config), None
    sized = {"vocab_size": vocab_size}
    if twin := _TWINS.get(own.name):
        secret = {name: config[name] for name in ("key", "keys") if name in config}
        more = {"inverse": sized, "hf-synthid": {"ngram_len": 5}}.get(twin, {})
        yield twin, secret | more, "is the same"
    if own.name not in _KEY_FIELDS:
        return
    written = own.key_file.read_text("utf-8-sig") if own.key_file else None
    digits = str(written or config.get(_KEY_FIELDS[own.name], "")).strip()
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]+", digits):
        return
    as_hex = int(digits, 16)
    number = as_hex if own.name == "sglang" else int(digits)
    if own.name != "sglang":
        yield (
            "sglang",
            {"key": f"{number:x}"},
            f"is the same number, as a string of hex digits {_TO_HEX}",
        )
        yield "sglang", {"key": digits}, "is the same digits, as a string"
    if own.name != "vllm":
        yield (
            "vllm",
            {"key": number},
            "is the same number, in decimal" + _TO_DECIMAL * (own.name == "sglang"),
        )
    if own.name == "sglang" and digits.isdecimal():
        yield "vllm", {"key": int(digits)}, "is the same digits, as a number"
    if own.name == "sglang" and config.get("key_b"):
        swapped = {"key": config["key_b"], "key_b": digits}
        yield "sglang", {**config, **swapped}, "and key_b change places"
        yield "sglang", {"key": digits}, "stands alone, with no key_b or mixing_probability"
        yield "sglang", {"key": config["key_b"]}, "is the one that is now key_b, and stands alone"
    if own.name != "hf-greenlist":
        yield "hf-greenlist", {"hashing_key": number} | sized, "is the same number, as hashing_key"
    if own.name != "textseal":
        yield "textseal", {"secret_key": number}, "is the same number, as secret_key"
