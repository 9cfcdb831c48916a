"""An assist model that runs in this process."""

from functools import lru_cache

import numpy as np
import torch
import transformers

from spotmark._base.arrays import Floats
from spotmark._base.models import load_model, window_of
from spotmark.assist import Surprise
from spotmark.errors import ConfigError
from spotmark.text.tokenizer import Tokenizer

_LONGEST_WINDOW = 512  # More context would add little, and the logits take memory.
_OVERLAP = 0.25


class AssistModel:
    def __init__(self, name: str) -> None:
        loader = transformers.AutoModelForCausalLM
        self._model, tokenizer = load_model(loader, name, "assist model", device=None)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ConfigError(f"The assist model {name!r} has no tokenizer that gives offsets.")
        self.name, self.tokenizer = name, Tokenizer(tokenizer.backend_tokenizer.to_str())
        self._first = tokenizer.bos_token_id or tokenizer.eos_token_id or 0
        self._window = min(window_of(self._model) or _LONGEST_WINDOW, _LONGEST_WINDOW)

    def read(self, text: str) -> Surprise:
        [own] = self.tokenizer.tokenize([text], offsets=True)
        assert own.ends is not None
        totals = np.cumsum(self._token_surprisals([self._first, *own.ids.tolist()]))
        closing = np.diff(own.ends, append=len(text) + 1) > 0
        return Surprise(np.append(0, own.ends[closing]), np.append(0, totals[closing]))

    def __reduce__(self) -> tuple[object, ...]:
        """Another process loads the model itself."""
        return load_assist, (self.name,)

    @torch.inference_mode()
    def _token_surprisals(self, ids: list[int]) -> Floats:
        """Of every token but the first, in overlapping windows."""
        tokens, parts, done = torch.tensor(ids, device=self._model.device), [np.empty(0)], 1
        while done < len(ids):
            start = max(0, done - 1 - int(self._window * _OVERLAP))
            end = min(len(ids), start + self._window + 1)
            logits = self._model(tokens[None, start : end - 1], use_cache=False).logits[0]
            losses = torch.nn.functional.cross_entropy(
                logits[done - 1 - start :].float(), tokens[done:end], reduction="none"
            )
            parts.append(losses.nan_to_num(nan=30).clamp(max=30).cpu().numpy())
            done = end
        return np.concatenate(parts)


@lru_cache(maxsize=1)
def load_assist(name: str) -> AssistModel:
    """Verifiers that name the same model share it."""
    return AssistModel(name)
