"""Watermarked generation with Hugging Face models. torch is imported only when it is used."""

from typing import TYPE_CHECKING, Any

from spotmark.errors import needs_extra
from spotmark.profiles.profile import Profile

if TYPE_CHECKING:
    from spotmark.generation.hook import WatermarkHook


def watermark(model: Any, profile: Profile) -> "WatermarkHook":
    """Make `model.generate` embed the profile's watermark, until the returned hook is removed.

        with spotmark.watermark(model, profile):
            output = model.generate(**inputs, do_sample=True, temperature=0.8)

    The mark is applied after temperature, top-k and top-p. A call that could carry no mark, such
    as greedy decoding or beam search, is refused.
    """
    with needs_extra("generate"):
        from spotmark.generation.hook import WatermarkHook

    return WatermarkHook(model, profile)
