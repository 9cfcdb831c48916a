"""The logits processor that embeds the mark."""

import math
from collections.abc import Hashable

import numpy as np
import torch

from spotmark.formats.base import Format


class WatermarkProcessor:
    """Leaves only the keyed token possible, wherever a row's context is whole and new.

    It must run last, and it serves one `generate` call. Contexts hold generated tokens only, so
    a row's prompt, padding and neighbours make no difference to how it is marked.
    """

    def __init__(self, keyed: Format) -> None:
        self._keyed = keyed
        self._prompt_length: int | None = None
        self._seen: set[tuple[int, Hashable]] = set()

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._prompt_length is None:
            self._prompt_length = input_ids.shape[1]
        scores = scores.nan_to_num(nan=-math.inf, neginf=-math.inf)
        width = self._keyed.context_width
        if input_ids.shape[1] - self._prompt_length < width:
            return scores

        contexts = input_ids[:, -width:].cpu().numpy().astype(np.uint32)
        logits = scores.detach().to("cpu", torch.float32).contiguous().numpy()
        rows, tokens = [], []
        # From torch's generator, so that its seed decides the text.
        chances = (torch.rand if self._keyed.routes_by_chance else torch.zeros)(
            len(logits)
        ).tolist()
        for row, context in enumerate(contexts):
            # The key would answer a repeated context as before, and the text could loop for ever.
            if (seen := (row, self._keyed.keyed_input(context))) not in self._seen:
                self._seen.add(seen)
                rows.append(row)
                tokens.append(self._keyed.choose(context, logits[row], chances[row]))
        scores[rows] = -math.inf
        scores[rows, tokens] = 0
        return scores
