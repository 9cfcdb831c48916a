"""This module finds a format by its name, among ours and the entry points of other packages."""

from functools import cache
from pkgutil import resolve_name

from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import ConfigError, first_line
from spotmark.formats.base import Format

# The module and class of each format that is not declared as an entry point.
BUILT_IN = {
    "gumbel": "native:GumbelFormat",
    "hf-greenlist": "huggingface:HfGreenListFormat",
    "hf-synthid": "huggingface:HfSynthIdFormat",
    "inverse": "native:InverseFormat",
    "li": "li:LiFormat",
    "sglang": "sglang:SglangFormat",
    "sglang-synthid": "sglang:SglangSynthIdFormat",
    "vllm": "vllm:VllmFormat",
}
# Under one key, these formats give identical requests few different answers. This is the advice.
VARIETY = {
    "vllm": 'Dual key ("algorithm": "dual_key_gumbel", or init --dual-key) keeps them varied.',
    "sglang": "SGLang's dual key does not change that, but its SynthID (sglang-synthid) does.",
}


@cache
def format_named(name: str) -> type[Format]:
    """Import and return the class of the format with this name.

    No other package can take the name of a built-in format, which would change what old text means.
    """
    target = f"spotmark.formats.{BUILT_IN[name]}" if name in BUILT_IN else _entry_point_target(name)
    try:
        found = resolve_name(target)
    except Exception as error:
        raise ConfigError(f"Cannot load the {name} format, {target}: {first_line(error)}") from None
    if not (isinstance(found, type) and issubclass(found, Format) and found.name == name):
        raise ConfigError(f"{target} must be a spotmark.formats.Format whose name is {name!r}.")
    return found


def _entry_point_target(name: str) -> str:
    """Return the "module:class" that exactly one installed package declares for this format."""
    from importlib.metadata import entry_points

    declared = entry_points(group="spotmark.formats")
    targets = sorted({point.value for point in declared.select(name=name)})
    if len(targets) > 1:
        raise ConfigError(f"{' and '.join(targets)} both claim the format {name}. Uninstall one.")
    if not targets:
        raise ConfigError(
            f"Unknown format {quote_unless_secret(name)}. The formats are: "
            f"{', '.join(sorted({*BUILT_IN, *declared.names}))}. If another package provides it, "
            "install that beside spotmark."
        )
    return targets[0]
