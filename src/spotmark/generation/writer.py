"""This module loads a Hugging Face model by its name, and has it answer prompts."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch
import transformers

from spotmark._base.arrays import Floats
from spotmark._base.models import load_model, window_of
from spotmark.errors import (
    ConfigError,
    InputError,
    TokenizerMismatchError,
    require_between,
    require_whole,
)
from spotmark.generation.hook import WatermarkHook
from spotmark.profiles.profile import Profile, loaded


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """These are the sampling settings of one call. The defaults use the whole distribution."""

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
        require_between("top-p", self.top_p, 0, 1, ends=True)
        require_whole("top-k", self.top_k, 0, 10**9)
        require_whole("max-new-tokens", self.max_new_tokens, 1, 10**9)
        require_whole("min-new-tokens", self.min_new_tokens, 0, self.max_new_tokens)


class Writer:
    """A writer is a causal language model with its tokenizer. By default it uses any GPU."""

    def __init__(self, name: str, *, device: str | None = None, dtype: str | None = None) -> None:
        self.name = name
        loader = transformers.AutoModelForCausalLM
        self.model, self.tokenizer = load_model(loader, name, "language model", device, dtype)
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    def require_tokenizer_of(self, profile: Profile) -> None:
        """Raise an error if the profile's tokenizer could not read this model's text back."""
        if profile.tokenizer is None:
            return
        expected = loaded(profile).tokenizer.vocabulary()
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
        """Answer each prompt, and return the answers' token ids, marked unless `profile` is None.

        With `chat`, a model that has a chat template takes each prompt as a user's message.
        """
        inputs = self.encode_prompts(prompts, chat)
        length = inputs["input_ids"].shape[1]
        window = window_of(self.model)
        if window and length + sampling.max_new_tokens > window:
            raise InputError(
                f"The prompt's {length:,} tokens and {sampling.max_new_tokens:,} new ones exceed "
                f"the model's window of {window:,}. Shorten the prompt or ask for fewer tokens."
            )
        if seed is not None:
            torch.manual_seed(seed % 2**64)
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

    def encode(self, text: str) -> list[int]:
        """Return a text's token ids, with no special tokens added."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    @torch.inference_mode()
    def largest_probabilities(self, prompt: str, answer: list[int], sampling: Sampling) -> Floats:
        """Return the probability of the likeliest token at each step of an answer."""
        start = self.encode_prompts([prompt], chat=True)["input_ids"]
        ids = torch.cat([start, torch.tensor([answer], dtype=start.dtype)], dim=1)
        logits = self.model(ids.to(self.model.device)).logits[0, start.shape[1] - 1 : -1].float()
        logits /= sampling.temperature
        if sampling.top_p < 1:
            logits = transformers.TopPLogitsWarper(sampling.top_p)(ids, logits)
        return np.asarray(logits.softmax(-1).amax(-1).cpu(), dtype=np.float64)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of these token ids, exactly as they spell it."""
        # Tidying spaces before punctuation would change the tokens, and erase their marks.
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def encode_prompts(self, prompts: Sequence[str], chat: bool) -> Any:
        """Tokenize prompts as one padded batch. With `chat`, use any chat template."""
        if not all(prompt.strip() for prompt in prompts):
            raise InputError("The prompt is empty.")
        if chat and self.tokenizer.chat_template:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            return self.tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, padding=True, return_tensors="pt"
            )
        return self.tokenizer(list(prompts), padding=True, return_tensors="pt")
