"""A Hugging Face model, loaded by name, that answers prompts."""

import math
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch
import transformers

from spotmark.errors import ConfigError, InputError, TokenizerMismatchError, first_line
from spotmark.generation.hook import WatermarkHook
from spotmark.profile import Profile


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Settings of one call. The defaults sample from the model's whole distribution."""

    max_new_tokens: int = 300
    min_new_tokens: int = 0
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf or self.top_k == 1 or self.top_p == 0:
            raise ConfigError(
                "No watermark can be embedded unless the model has a choice: "
                "use a temperature and a top-p above 0, and a top-k other than 1."
            )
        if self.top_k < 0 or not 0 < self.top_p <= 1:
            raise ConfigError("top-k is 0 (off) or more, and top-p is between 0 and 1.")
        if not max(1, self.min_new_tokens) <= self.max_new_tokens or self.min_new_tokens < 0:
            raise ConfigError("max-new-tokens is at least 1, and min-new-tokens from 0 up to it.")


class Writer:
    """A causal language model with its tokenizer. By default on a GPU, if there is one."""

    def __init__(self, name: str, *, device: str | None = None, dtype: str | None = None) -> None:
        self.name = name
        try:
            accelerator = torch.accelerator.current_accelerator(check_available=True)
            place = torch.device(device or accelerator or "cpu")
            # Half precision is slow on most CPUs, whatever the checkpoint was saved in.
            dtype = dtype or ("float32" if place.type == "cpu" else "auto")
            self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
            self.model.to(place)
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            raise ConfigError(
                f"Cannot load the language model {name!r} on {device or 'this machine'}: "
                f"{first_line(error)}"
            ) from None
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    def require_tokenizer_of(self, profile: Profile) -> None:
        """Refuse to write what the profile could not read back."""
        if profile.tokenizer is None:
            return
        expected = profile._loaded_tokenizer.vocabulary()
        if not expected.items() <= self.tokenizer.get_vocab().items():
            raise TokenizerMismatchError(
                f"The model {self.name!r} does not use the tokenizer of profile {profile.name!r} "
                f"({profile.tokenizer}), so its text could not be checked. Add a profile for it."
            )

    def complete(
        self,
        prompts: Sequence[str],
        profile: Profile | None,
        sampling: Sampling,
        *,
        chat: bool = True,
        seed: int | None = None,
    ) -> list[list[int]]:
        """The token ids of each answer, marked unless `profile` is None.

        With `chat`, a model that has a chat template takes each prompt as a user's message.
        """
        inputs = self._encode(prompts, chat)
        length = inputs["input_ids"].shape[1]
        window = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        if window and length + sampling.max_new_tokens > window:
            raise InputError(
                f"The prompt's {length:,} tokens and {sampling.max_new_tokens:,} new ones exceed "
                f"the model's window of {window:,}. Shorten the prompt or ask for fewer tokens."
            )
        if seed is not None:
            torch.manual_seed(seed)
        with WatermarkHook(self.model, profile) if profile else nullcontext():
            output = self.model.generate(
                **inputs.to(self.model.device),
                **vars(sampling),
                do_sample=True,
                num_beams=1,
                pad_token_id=self.tokenizer.pad_token_id,
            )
        stops = np.atleast_1d(self.model.generation_config.eos_token_id).tolist()
        answers = output[:, length:].tolist()
        return [list(takewhile(lambda token: token not in stops, row)) for row in answers]

    def decode(self, ids: Sequence[int]) -> str:
        # Tidying spaces before punctuation would change the tokens, and erase their marks.
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def _encode(self, prompts: Sequence[str], chat: bool) -> Any:
        if not all(prompt.strip() for prompt in prompts):
            raise InputError("The prompt is empty.")
        if chat and self.tokenizer.chat_template:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            return self.tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, padding=True, return_tensors="pt"
            )
        return self.tokenizer(list(prompts), padding=True, return_tensors="pt")


def quieten() -> None:
    """Keep transformers' advice to programmers, and its progress bars in a pipe, from users."""
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
