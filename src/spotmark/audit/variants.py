"""The variants of a profile: other formats and settings that a server could use its secret in."""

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
# Formats that take the same key as each other.
_TWINS = {"gumbel": "inverse", "hf-synthid": "sglang-synthid"}
_TWINS |= {second: first for first, second in _TWINS.items()}
# One card for each number of threads, since that is what decides its random numbers.
_DEVICES = "cpu", *{threads: card for card, threads in reversed(CARDS.items())}.values()
_SCHEMES = [{"seeding_scheme": "lefthash", "context_width": 1}]
_SCHEMES += [{"seeding_scheme": "selfhash", "context_width": width} for width in range(1, 6)]


@dataclass(frozen=True)
class Variant:
    """The audited secret in another format, or under other settings.

    `changes` are to fields that hold no secret. `key_change` says in words how the key must be
    rewritten, and completes a sentence that begins "the key".
    """

    keyed: Format = field(repr=False)
    changes: Mapping[str, Any]
    key_change: str | None = None


class Match(NamedTuple):
    """A profile that was tried on the answers, and its p-value, corrected for all those tried."""

    profile: LoadedProfile
    variant: Variant | None  # None for one of the keyring's profiles.
    log10_p: float


@dataclass(frozen=True, kw_only=True, repr=False)  # A repr would show the key.
class Subject:
    """The profile that is audited, and what it was made from."""

    profile: LoadedProfile
    config: Mapping[str, Any]  # The format's own fields, with the key.
    config_path: Path
    file: Path  # The file of profiles.
    others: Sequence[LoadedProfile] = ()  # The other profiles in it.


def variants(subject: Subject) -> Iterator[Variant]:
    """Yield the variants of the audited profile. Its own settings may be among them."""
    audited = subject.profile.keyed
    model_size = output_width(str(subject.profile.tokenizer_source))
    tokenizer_size = len(subject.profile.tokenizer.vocabulary())
    vocab_sizes = list(dict.fromkeys(filter(None, (model_size, tokenizer_size))))
    for name, base, key_change in _base_configs(audited, subject.config, vocab_sizes[0]):
        is_audited = name == audited.name and key_change is None
        for changes in _setting_changes(name, base, vocab_sizes, is_audited):
            with suppress(SpotmarkError):  # No server runs with such a config.
                keyed = format_named(name)({**base, **changes}, subject.config_path.parent)
                yield Variant(keyed, changes, key_change)


def _setting_changes(
    name: str, base: Mapping[str, Any], sizes: list[int], is_audited: bool
) -> Iterator[dict[str, Any]]:
    """Yield the changes of context width, algorithm, device and vocabulary size to try.

    `name` is the format, `base` its config, and `sizes` the likely sizes of the vocabulary.
    """
    widths: list[dict[str, Any]] = [{}]
    if width_field := _WIDTH_FIELDS.get(name):
        extra = 1 if width_field == "ngram_len" else 0  # An n-gram includes the token itself.
        widths += ({width_field: width + extra} for width in _WIDTHS)
    format_type = format_named(name)
    others: list[dict[str, Any]] = [{}]
    if name == "vllm":
        others = [{"algorithm": algorithm} for algorithm in ("gumbel", "dual_key_gumbel")]
    if format_type.draws_on_the_device and "sampling_table" not in base:
        # All but the smallest cards draw the same table, and long lists cost much time.
        devices = _DEVICES if format_type.needs_vocab_size else ("cpu", "A100", "T4")
        others += ({"device": device} for device in devices)
    if name == "hf-greenlist":
        widths = [{}, *_SCHEMES] if is_audited else _SCHEMES[:1]
    if format_type.needs_vocab_size:
        others += ({"vocab_size": size} for size in sizes if size != base.get("vocab_size"))
    one_at_a_time = format_type.needs_vocab_size and format_type.draws_on_the_device and is_audited
    for width, other in product(widths, others):
        if not (one_at_a_time and width and other):
            yield width | other


def _base_configs(
    audited: Format, config: Mapping[str, Any], vocab_size: int
) -> Iterator[tuple[str, dict[str, Any], str | None]]:
    """Yield each format that could take the secret, a config for it, and how the key changes."""
    yield audited.name, dict(config), None
    sized = {"vocab_size": vocab_size}
    if twin := _TWINS.get(audited.name):
        secret = {name: config[name] for name in ("key", "keys") if name in config}
        more = {"inverse": sized, "hf-synthid": {"ngram_len": 5}}.get(twin, {})
        yield twin, secret | more, "is the same"
    if audited.name not in _KEY_FIELDS:
        return
    written = audited.key_file.read_text("utf-8-sig") if audited.key_file else None
    digits = str(written or config.get(_KEY_FIELDS[audited.name], "")).strip()
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]+", digits):
        return
    is_hex = audited.name == "sglang"
    number = int(digits, 16 if is_hex else 10)
    same = "is the same number"
    if not is_hex:
        yield "sglang", {"key": f"{number:x}"}, f"{same}, as a string of hex digits {_TO_HEX}"
        yield "sglang", {"key": digits}, "is the same digits, as a string"
    if audited.name != "vllm":
        yield "vllm", {"key": number}, f"{same}, in decimal{_TO_DECIMAL if is_hex else ''}"
    if is_hex and digits.isdecimal():
        yield "vllm", {"key": int(digits)}, "is the same digits, as a number"
    if is_hex and config.get("key_b"):
        swapped = {"key": config["key_b"], "key_b": digits}
        yield "sglang", {**config, **swapped}, "and key_b change places"
        yield "sglang", {"key": digits}, "stands alone, with no key_b or mixing_probability"
        yield "sglang", {"key": config["key_b"]}, "is the one that is now key_b, and stands alone"
    if audited.name != "hf-greenlist":
        yield "hf-greenlist", {"hashing_key": number} | sized, f"{same}, as hashing_key"
    if audited.name != "textseal":
        yield "textseal", {"secret_key": number}, f"{same}, as secret_key"
