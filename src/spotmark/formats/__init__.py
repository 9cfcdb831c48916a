"""Watermark formats by name. A new one is a file here and a line in `_FORMATS`."""

from spotmark.errors import ConfigError
from spotmark.formats.base import Format
from spotmark.formats.gumbel import GumbelFormat
from spotmark.formats.hf_greenlist import HfGreenListFormat
from spotmark.formats.hf_synthid import HfSynthIdFormat
from spotmark.formats.inverse import InverseFormat
from spotmark.formats.li import LiFormat
from spotmark.formats.sglang import SglangFormat
from spotmark.formats.sglang_synthid import SglangSynthIdFormat
from spotmark.formats.vllm import VllmFormat
from spotmark.keys import quote_unless_secret

_FORMATS: tuple[type[Format], ...] = (
    GumbelFormat,
    HfGreenListFormat,
    HfSynthIdFormat,
    InverseFormat,
    LiFormat,
    SglangFormat,
    SglangSynthIdFormat,
    VllmFormat,
)
FORMAT_NAMES = tuple(each.name for each in _FORMATS)


def format_named(name: str) -> type[Format]:
    for candidate in _FORMATS:
        if candidate.name == name:
            return candidate
    known = ", ".join(FORMAT_NAMES)
    raise ConfigError(f"Unknown format {quote_unless_secret(name)}. The formats are: {known}.")
