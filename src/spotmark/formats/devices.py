"""Where PyTorch draws random numbers. One seed gives others on a GPU than on a CPU."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Indices, Mask, TokenIds
from spotmark.errors import ConfigError
from spotmark.formats.prf import cuda, mersenne

# A card's multiprocessors, times the threads that each can hold.
CARDS = {
    "T4": 40 * 1024,
    "V100": 80 * 2048,
    "A10": 72 * 1536,
    "A10G": 80 * 1536,
    "A40": 84 * 1536,
    "A100": 108 * 2048,
    "L4": 58 * 1536,
    "L40": 142 * 1536,
    "L40S": 142 * 1536,
    "H100 PCIe": 114 * 2048,
    "H100": 132 * 2048,
    "H200": 132 * 2048,
    "B200": 148 * 2048,
    "RTX 3090": 82 * 1536,
    "RTX 4090": 128 * 1536,
}
# What a card's full name may add without being another card.
_TRIMMINGS = re.compile(r"nvidia|tesla|geforce|sxm\d?|hbm\de?|\d+gb|pcie")
_BLOCK, _MOST_THREADS = 256, 2**24
_LISTS_KEPT = 4096  # Of one bit a token: 26 MB for GPT-2's vocabulary.

UNSTATED = (
    "This profile reads only text that was generated on a CPU. If the model ran on a GPU, it will "
    "find nothing: name the card instead, as in --device A100. To confirm the CPU, --device cpu."
)


class Device(Protocol):
    """Each draw is the first after seeding."""

    @property
    def generator(self) -> str: ...

    @property
    def seed_mask(self) -> int:
        """The bits of a seed that it uses."""

    def bits(self, seed: int, count: int) -> NDArray[np.uint8]: ...

    def permutation(self, seed: int, size: int) -> Indices: ...

    def among_first(self, seeds: cuda.Words, tokens: TokenIds, size: int, count: int) -> Mask:
        """For each seed, whether its token is among the first `count` of its permutation."""


class Cpu:
    generator, seed_mask = "mt19937", 2**32 - 1

    def bits(self, seed: int, count: int) -> NDArray[np.uint8]:
        return mersenne.bits(seed & self.seed_mask, count)

    def permutation(self, seed: int, size: int) -> Indices:
        return mersenne.permutation(seed & self.seed_mask, size)

    def among_first(self, seeds: cuda.Words, tokens: TokenIds, size: int, count: int) -> Mask:
        # In order of seed, so that each list is drawn at most once however few are kept.
        pairs, places = np.unique(seeds << np.uint64(32) | tokens, return_inverse=True)
        split = (divmod(pair, 2**32) for pair in pairs.tolist())
        found = [green_list(seed, size, count)[t >> 3] >> (t & 7) & 1 for seed, t in split]
        return np.array(found, dtype=np.bool_)[places]


@lru_cache(maxsize=_LISTS_KEPT)
def green_list(seed: int, size: int, count: int) -> bytes:
    return mersenne.first_of_permutation(seed, size, count).tobytes()


@dataclass(frozen=True)
class Gpu:
    threads: int
    generator, seed_mask = "philox", 2**64 - 1

    def bits(self, seed: int, count: int) -> NDArray[np.uint8]:
        return cuda.bits(seed & self.seed_mask, count, self.threads)

    def permutation(self, seed: int, size: int) -> Indices:
        return cuda.permutation(seed & self.seed_mask, size, self.threads)

    def among_first(self, seeds: cuda.Words, tokens: TokenIds, size: int, count: int) -> Mask:
        return cuda.among_first(seeds, tokens, size, count, self.threads)


def device_of(config: Mapping[str, Any]) -> Device:
    """
    >>> [device_of({"device": name}) for name in ("NVIDIA A100-PCIE-40GB", "h100-pcie", 40960)]
    [Gpu(threads=221184), Gpu(threads=233472), Gpu(threads=40960)]
    """
    name = "cpu" if config.get("device") is None else str(config["device"]).strip().lower()
    if name == "cpu":
        return Cpu()
    digits = re.sub("[,_]", "", name)
    if re.fullmatch("[0-9]{5,8}", digits) and int(digits) in range(_BLOCK, _MOST_THREADS, _BLOCK):
        return Gpu(int(digits))
    words = re.findall(r"rtx|[^\W_]+", name)
    for card, threads in CARDS.items():
        own = card.lower().split()
        if set(own) <= set(words) and all(w in own or _TRIMMINGS.fullmatch(w) for w in words):
            return Gpu(threads)
    raise ConfigError(
        f"The device must be cpu, one of the cards {', '.join(CARDS)}, or any other card's number "
        "of threads. That is multi_processor_count times max_threads_per_multi_processor in "
        "torch.cuda.get_device_properties()."
    )
