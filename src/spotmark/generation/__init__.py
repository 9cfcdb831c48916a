"""This package generates marked text with Hugging Face models. It imports torch only when used."""

from typing import TYPE_CHECKING, Any

from spotmark.errors import needs_extra
from spotmark.profiles.profile import Profile

if TYPE_CHECKING:
    from spotmark.generation.hook import WatermarkHook


def watermark(model: Any, profile: Profile) -> "WatermarkHook":
    """Make `model.generate` embed a profile's watermark, until the returned hook is removed.

    The mark is applied after temperature, top-k and top-p. A call of `generate` that could carry no
    mark, such as greedy decoding or beam search, raises `ConfigError`.

    Args:
        model: A transformers model that has a `generate` method.
        profile: The profile whose key marks the text.

    Returns:
        The hook. To stop marking, call its `remove()`, or use it in a `with` block.

    Raises:
        ConfigError: If the model is marked already, or spotmark cannot embed the profile's format.
        MissingExtraError: If torch or transformers is not installed.

    >>> with spotmark.watermark(model, profile):  # doctest: +SKIP
    ...     output = model.generate(**inputs, do_sample=True, temperature=0.8)
    """
    with needs_extra("generate"):
        from spotmark.generation.hook import WatermarkHook

    return WatermarkHook(model, profile)
