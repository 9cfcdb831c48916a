"""This module attaches the watermark to a model's `generate`.

transformers runs `logits_processor=` before temperature, top-k and top-p, which would bias the
text. Only `watermarking_config=` runs after them, but it is not told whether the call samples. So
the hook wraps `generate`: it checks the settings, then passes a watermarking config.
"""

import contextlib
import copy
import functools
import inspect
import math
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from transformers.generation.configuration_utils import BaseWatermarkingConfig

from spotmark.errors import ConfigError, SpotmarkWarning
from spotmark.formats.base import Format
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


class WatermarkProcessor:
    """This logits processor leaves only the key's token possible, if a context is whole and new.

    It must run last, and it serves one `generate` call. Contexts hold generated tokens only, so a
    row's prompt, padding and neighbours make no difference to how it is marked.
    """

    def __init__(self, fmt: Format) -> None:
        self._format = fmt
        self._prompt_length: int | None = None
        self._seen: set[tuple[int, Hashable]] = set()

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return the next token's scores, with one token left possible in each marked row."""
        if self._prompt_length is None:
            self._prompt_length = input_ids.shape[1]
        scores = scores.nan_to_num(nan=-math.inf, neginf=-math.inf)
        width = self._format.context_width
        if input_ids.shape[1] - self._prompt_length < width:
            return scores

        contexts = input_ids[:, -width:].cpu().numpy().astype(np.uint32)
        logits = scores.detach().to("cpu", torch.float32).contiguous().numpy()
        rows = []
        tokens = []
        # From torch's generator, so that its seed decides the text.
        draw_chances = torch.rand if self._format.routes_by_chance else torch.zeros
        chances = draw_chances(len(logits)).tolist()
        for row, context in enumerate(contexts):
            # The key would answer a repeated context as before, and the text could loop for ever.
            row_input = row, self._format.keyed_input(context)
            if row_input not in self._seen:
                self._seen.add(row_input)
                rows.append(row)
                tokens.append(self._format.choose(context, logits[row], chances[row]))
        scores[rows] = -math.inf
        scores[rows, tokens] = 0
        return scores


class _WatermarkingConfig(BaseWatermarkingConfig):
    """This config makes transformers run a `WatermarkProcessor` after all other processors.

    transformers copies, prints and saves a config's `__dict__`, so the key lives in a slot.
    """

    __slots__ = ("_format",)

    def __init__(self, fmt: Format) -> None:
        self._format = fmt

    def validate(self) -> None:
        """Do nothing: the profile was validated when it was made."""

    def construct_processor(self, vocab_size: int, device: Any = None) -> WatermarkProcessor:
        """Make the processor for one call of `generate`."""
        return WatermarkProcessor(self._format)


class WatermarkHook(contextlib.AbstractContextManager["WatermarkHook"]):
    """A hook makes a model mark its text, until `remove()` or the end of the `with` block."""

    def __init__(self, model: Any, profile: Profile) -> None:
        if not (hasattr(model, "generate") and isinstance(profile, Profile)):
            raise ConfigError("watermark() takes a transformers model and then a Profile.")
        original = model.generate
        if hasattr(original, "watermark_profile"):
            raise ConfigError(
                f"This model is already marked with profile {original.watermark_profile!r}. "
                "Call remove() on what watermark() returned, or use it in a with block."
            )

        fmt = loaded(profile).sampler()
        _warn_of_another_tokenizer(model, profile)

        @functools.wraps(original)
        def generate(*args: Any, **kwargs: Any) -> Any:
            """Check the settings, and call the model's own `generate` with the watermark."""
            if len(args) > 1:  # Name all arguments but the inputs, so that they can be checked.
                kwargs.update(zip(list(inspect.signature(original).parameters)[1:], args[1:]))  # noqa: B905
            _refuse_unmarkable(model, kwargs)
            if kwargs.get("generation_config") is None:
                kwargs["watermarking_config"] = _WatermarkingConfig(fmt)
            else:
                kwargs["generation_config"] = copy.deepcopy(kwargs["generation_config"])
                kwargs["generation_config"].watermarking_config = _WatermarkingConfig(fmt)
            return original(*args[:1], **kwargs)

        generate.watermark_profile = profile.name  # type: ignore[attr-defined]
        self._model = model
        self._generate = generate
        self._shadowed = vars(model).get("generate")  # Another wrapper, if there is one.
        model.generate = generate

    def remove(self) -> None:
        """Stop marking, by giving the model back the `generate` that it had."""
        if vars(self._model).get("generate") is self._generate:
            del self._model.generate
            if self._shadowed is not None:
                self._model.generate = self._shadowed

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _warn_of_another_tokenizer(model: Any, profile: Profile) -> None:
    """Warn if the model was saved with a tokenizer that does not match the profile's."""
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
    """Raise ConfigError if these arguments of `generate` would leave the text unmarked."""
    configs = kwargs.get("generation_config"), getattr(model, "generation_config", None)
    for name, (is_unmarkable, reason) in _UNMARKABLE.items():
        # As in transformers: an argument, else the config passed, else the model's own.
        defaults = (getattr(config, name, None) for config in configs)
        default = next((value for value in defaults if value is not None), None)
        if is_unmarkable(kwargs.get(name, default)):
            raise ConfigError(f"No watermark can be embedded with {reason}.")
