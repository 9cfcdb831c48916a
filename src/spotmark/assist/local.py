"""An assist model that runs in this process."""

from functools import lru_cache

import jinja2
import numpy as np
import torch
import transformers

from spotmark._base.models import load_model, window_of
from spotmark.assist.base import ROLES_REFUSED, Assist
from spotmark.assist.prompts import Messages
from spotmark.assist.validation import has_nan
from spotmark.assist.view import CANDIDATES, View
from spotmark.errors import AssistError, InputError

_LONGEST_WINDOW = 8192
_ROWS_AT_ONCE = 64


class LocalAssist(Assist):
    """An assist that runs a transformers model in this process."""

    def __init__(self, name: str, dtype: str | None = None) -> None:
        loader = transformers.AutoModelForCausalLM
        self._model, self._tokenizer = load_model(loader, name, "assist model", None, dtype)
        self.name = name
        self.window = min(window_of(self._model) or _LONGEST_WINDOW, _LONGEST_WINDOW)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """Return a text's token ids from the model's tokenizer."""
        return list(self._tokenizer(text, add_special_tokens=special, verbose=False).input_ids)

    def encode_chat(self, messages: Messages) -> list[int] | None:
        """Return a chat's token ids from the model's tokenizer, or None with no chat template."""
        if not self._tokenizer.chat_template:
            return None
        try:
            text = self._tokenizer.apply_chat_template(
                [turn._asdict() for turn in messages], add_generation_prompt=True, tokenize=False
            )
        except jinja2.TemplateError:
            raise InputError(ROLES_REFUSED) from None
        return self.encode(text)

    @torch.inference_mode()
    def predict(self, ids: list[int], count: int) -> View:
        """Run the model once, and return its predictions for the last `count` of `ids`."""
        vocab_size = self._model.get_input_embeddings().num_embeddings
        known_ids = [token if token < vocab_size else 0 for token in ids]
        tokens = torch.tensor(known_ids, device=self._model.device)
        output = self._model(tokens[None, :-1], use_cache=False, logits_to_keep=count)
        logits = output.logits[0, -count:]
        actual = tokens[-count:, None]
        listed = torch.cat([actual, logits.topk(CANDIDATES).indices], dim=1)
        log_sums = torch.cat([rows.float().logsumexp(-1) for rows in logits.split(_ROWS_AT_ONCE)])
        log_probabilities = logits.gather(1, listed).float() - log_sums[:, None]
        candidates = listed.cpu().numpy().astype(np.uint32)
        candidates[:, 0] = ids[-count:]
        pieces = self._tokenizer.batch_decode(actual.tolist(), clean_up_tokenization_spaces=False)
        view = View(candidates, log_probabilities.cpu().numpy().astype(np.float64), pieces)
        if has_nan(view):
            raise AssistError(
                f"The assist model {self.name!r} gave NaN for log-probabilities, which would hide "
                "a mark. Its weights may be damaged, or it may overflow in float16."
            )
        return view

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the model's name, so that another process loads the model itself."""
        return load_assist, (self.name,)


@lru_cache(maxsize=1)
def load_assist(name: str) -> LocalAssist:
    """Load a model as an assist. The last one is cached, so that verifiers share it."""
    return LocalAssist(name)
