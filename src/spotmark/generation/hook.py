"""Attaching the watermark to a model's `generate`.

transformers runs `logits_processor=` before temperature, top-k and top-p, which would bias the
text. Only `watermarking_config=` runs after them, but it is not told whether the call samples.
So the hook wraps `generate`: it checks the settings, then passes a watermarking config.
"""

import contextlib
import copy
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, Self

from transformers.generation.configuration_utils import BaseWatermarkingConfig

from spotmark.errors import ConfigError, SpotmarkWarning
from spotmark.formats.base import Format
from spotmark.generation.processor import WatermarkProcessor
from spotmark.profiles.profile import Profile, loaded
from spotmark.text.tokenizer import load_tokenizer

# Settings under which tokens are not sampled one at a time, and what to say of each.
_UNMARKABLE: dict[str, tuple[Callable[[Any], bool], str]] = {
    "do_sample": (lambda value: not value, "greedy decoding. Pass do_sample=True"),
    "top_k": (lambda value: value == 1, "top_k=1, which leaves no choice. Raise it"),
    "top_p": (lambda value: value == 0, "top_p=0, which leaves no choice. Raise it"),
    "num_beams": (lambda value: (value or 1) > 1, "beam search. Pass num_beams=1"),
    "assistant_model": (bool, "assisted decoding. Leave out assistant_model"),
    "assistant_early_exit": (bool, "assisted decoding. Leave out assistant_early_exit"),
    "prompt_lookup_num_tokens": (bool, "prompt lookup. Leave out prompt_lookup_num_tokens"),
    "use_mtp": (bool, "multi-token prediction. Pass use_mtp=False"),
    "custom_generate": (bool, "a custom decoding loop. Leave out custom_generate"),
    "cache_implementation": (lambda value: value == "paged", "a paged cache. Choose another"),
    "watermarking_config": (
        lambda value: value is not None,
        "another watermark in place. Remove it first",
    ),
}


class _Config(BaseWatermarkingConfig):
    """transformers copies, prints and saves a config's `__dict__`, so the key lives in a slot."""

    __slots__ = ("_keyed",)

    def __init__(self, keyed: Format) -> None:
        self._keyed = keyed

    def validate(self) -> None:
        """The profile was validated when it was made."""

    def construct_processor(self, vocab_size: int, device: Any = None) -> WatermarkProcessor:
        return WatermarkProcessor(self._keyed)


class WatermarkHook:
    """In force from its creation until `remove()`, or the end of its `with` block."""

    def __init__(self, model: Any, profile: Profile) -> None:
        if not (hasattr(model, "generate") and isinstance(profile, Profile)):
            raise ConfigError("watermark() takes a transformers model and then a Profile.")
        plain = model.generate
        if hasattr(plain, "watermark_profile"):
            raise ConfigError(
                f"This model is already marked with profile {plain.watermark_profile!r}. "
                "Call remove() on what watermark() returned, or use it in a with block."
            )

        keyed = loaded(profile).sampler()
        _warn_of_another_tokenizer(model, profile)

        @functools.wraps(plain)
        def generate(*args: Any, **kwargs: Any) -> Any:
            if len(args) > 1:
                kwargs.update(zip(list(inspect.signature(plain).parameters)[1:], args[1:]))  # noqa: B905
            _refuse_unmarkable(model, kwargs)
            if kwargs.get("generation_config") is None:
                kwargs["watermarking_config"] = _Config(keyed)
            else:
                kwargs["generation_config"] = copy.deepcopy(kwargs["generation_config"])
                kwargs["generation_config"].watermarking_config = _Config(keyed)
            return plain(*args[:1], **kwargs)

        generate.watermark_profile = profile.name  # type: ignore[attr-defined]
        self._model, self._generate = model, generate
        self._shadowed = vars(model).get("generate")
        model.generate = generate

    def remove(self) -> None:
        if vars(self._model).get("generate") is self._generate:
            del self._model.generate
            if self._shadowed is not None:
                self._model.generate = self._shadowed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _warn_of_another_tokenizer(model: Any, profile: Profile) -> None:
    source = getattr(model, "name_or_path", "")
    if profile.tokenizer is None or source in ("", str(profile.tokenizer)):
        return
    expected = loaded(profile).tokenizer.vocabulary()
    with contextlib.suppress(ConfigError):  # A model need not be saved with a tokenizer.
        if not expected.items() <= load_tokenizer(source).vocabulary().items():
            warnings.warn(
                f"The model {source!r} does not use the tokenizer of profile {profile.name!r}, "
                "so that profile will not find the mark in its text.",
                SpotmarkWarning,
                stacklevel=4,
            )


def _refuse_unmarkable(model: Any, kwargs: dict[str, Any]) -> None:
    configs = kwargs.get("generation_config"), getattr(model, "generation_config", None)
    for name, (is_unmarkable, reason) in _UNMARKABLE.items():
        # As in transformers: an argument, else the config passed, else the model's own.
        defaults = (getattr(config, name, None) for config in configs)
        default = next((value for value in defaults if value is not None), None)
        if is_unmarkable(kwargs.get(name, default)):
            raise ConfigError(f"No watermark can be embedded with {reason}.")
