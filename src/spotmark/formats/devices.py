"""This module maps a config's `device` to a copy of PyTorch's random generator on that device.

One seed gives other numbers on a GPU than on a CPU, and GPUs differ by their number of threads.
"""

import re
from collections.abc import Mapping
from typing import Any

from spotmark.errors import ConfigError
from spotmark.formats.prf.cuda import Gpu
from spotmark.formats.prf.mersenne import Cpu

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
_NAME_EXTRAS = re.compile(r"nvidia|tesla|geforce|sxm\d?|hbm\de?|\d+gb|pcie")
_THREAD_COUNTS = range(256, 2**24, 256)  # Threads come in blocks of 256.

DEVICE_CHOICES = (
    f"cpu, one of the cards {', '.join(CARDS)}, or any other card's number of threads. That is "
    "multi_processor_count times max_threads_per_multi_processor in "
    "torch.cuda.get_device_properties()."
)


def device_of(config: Mapping[str, Any]) -> Cpu | Gpu:
    """Return the generator of the config's `device`: cpu, a card's name or a number of threads.

    A config with no device gets the CPU's.

    >>> [device_of({"device": name}) for name in ("NVIDIA A100-PCIE-40GB", "h100-pcie", 40960)]
    [Gpu(threads=221184), Gpu(threads=233472), Gpu(threads=40960)]
    """
    name = "cpu" if config.get("device") is None else str(config["device"]).strip().lower()
    if name == "cpu":
        return Cpu()
    digits = re.sub("[,_]", "", name)
    if re.fullmatch("[0-9]{5,8}", digits) and int(digits) in _THREAD_COUNTS:
        return Gpu(int(digits))
    words = set(re.findall(r"rtx|[^\W_]+", name))
    for card, threads in CARDS.items():
        card_words = set(card.lower().split())
        if card_words <= words and all(map(_NAME_EXTRAS.fullmatch, words - card_words)):
            return Gpu(threads)
    raise ConfigError(f"The device must be {DEVICE_CHOICES}")
