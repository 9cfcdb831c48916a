"""An assist model that runs in this process."""

from functools import lru_cache

import jinja2
import numpy as np
import torch
import transformers

from spotmark._base.models import load_model, window_of
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages
from spotmark.assist.view import CANDIDATES, View
from spotmark.errors import InputError

_LONGEST_WINDOW = 8192
_ROWS_AT_ONCE = 64


class LocalAssist(Assist):
    def __init__(self, name: str, dtype: str | None = None) -> None:
        loader = transformers.AutoModelForCausalLM
        self._model, self._tokenizer = load_model(loader, name, "assist model", None, dtype)
        self.name = name
        self.window = min(window_of(self._model) or _LONGEST_WINDOW, _LONGEST_WINDOW)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=special, verbose=False).input_ids)

    def encode_chat(self, messages: Messages) -> list[int] | None:
        if not self._tokenizer.chat_template:
            return None
        try:
            text = self._tokenizer.apply_chat_template(
                [each._asdict() for each in messages], add_generation_prompt=True, tokenize=False
            )
        except jinja2.TemplateError:
            raise InputError(
                "The assist model's chat template refuses the prompt's roles."
            ) from None
        return self.encode(text)

    @torch.inference_mode()
    def predict(self, ids: list[int], count: int) -> View:
        size = self._model.get_input_embeddings().num_embeddings
        tokens = torch.tensor(
            [each if each < size else 0 for each in ids], device=self._model.device
        )
        output = self._model(tokens[None, :-1], use_cache=False, logits_to_keep=count)
        logits, own = output.logits[0, -count:], tokens[-count:, None]
        listed = torch.cat([own, logits.topk(CANDIDATES).indices], dim=1)
        scales = torch.cat([rows.float().logsumexp(-1) for rows in logits.split(_ROWS_AT_ONCE)])
        log_probabilities = logits.gather(1, listed).float() - scales[:, None]
        candidates = listed.cpu().numpy().astype(np.uint32)
        candidates[:, 0] = ids[-count:]
        spellings = self._tokenizer.batch_decode(own.tolist(), clean_up_tokenization_spaces=False)
        return View(candidates, log_probabilities.cpu().numpy().astype(np.float64), spellings)

    def __reduce__(self) -> tuple[object, ...]:
        """Another process loads the model itself."""
        return load_assist, (self.name,)


@lru_cache(maxsize=1)
def load_assist(name: str) -> LocalAssist:
    """Verifiers that name the same model share it."""
    return LocalAssist(name)
