"""Formats by name: ours, and those that other packages declare as entry points."""

from functools import cache
from pkgutil import resolve_name

from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import ConfigError, first_line
from spotmark.formats.base import Format

BUILT_IN = {
    "gumbel": "gumbel:GumbelFormat",
    "hf-greenlist": "hf_greenlist:HfGreenListFormat",
    "hf-synthid": "hf_synthid:HfSynthIdFormat",
    "inverse": "inverse:InverseFormat",
    "li": "li:LiFormat",
    "sglang": "sglang:SglangFormat",
    "sglang-synthid": "sglang_synthid:SglangSynthIdFormat",
    "vllm": "vllm:VllmFormat",
}
# What restores the variety of answers, in the engines' formats that take it away.
VARIETY = {
    "vllm": 'Dual key ("algorithm": "dual_key_gumbel", or init --dual-key) keeps them varied.',
    "sglang": "SGLang's dual key does not change that, but its SynthID (sglang-synthid) does.",
}


@cache
def format_named(name: str) -> type[Format]:
    """No package can take the name of one of ours, which would change what old text means."""
    place = f"spotmark.formats.{BUILT_IN[name]}" if name in BUILT_IN else _declared_place(name)
    try:
        found = resolve_name(place)
    except Exception as error:
        raise ConfigError(f"Cannot load the {name} format, {place}: {first_line(error)}") from None
    if not (isinstance(found, type) and issubclass(found, Format) and found.name == name):
        raise ConfigError(f"{place} must be a spotmark.formats.Format whose name is {name!r}.")
    return found


def _declared_place(name: str) -> str:
    from importlib.metadata import entry_points

    declared = entry_points(group="spotmark.formats")
    places = sorted({each.value for each in declared if each.name == name})
    if len(places) > 1:
        raise ConfigError(f"{' and '.join(places)} both claim the format {name}. Uninstall one.")
    if not places:
        raise ConfigError(
            f"Unknown format {quote_unless_secret(name)}. The formats are: "
            f"{', '.join(sorted({*BUILT_IN, *declared.names}))}. If another package provides it, "
            "install that beside spotmark."
        )
    return places[0]
