"""Laying out a model's reasoning before its answer, as the model wrote them.

A chat template cannot be asked to do this. DeepSeek-R1's deletes reasoning, and SGLang takes a last
turn of the assistant's out of the chat before any template sees it. So the template only opens the
assistant's turn, and the reasoning is added here in the tags that the model's vocabulary has.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from spotmark._base.arrays import Mask

Encode: TypeAlias = Callable[[str], list[int]]

_COPIED_RUN = 5  # Tokens: the usual context of four, and the token that it chose.


class _Tags(NamedTuple):
    """What one family of models writes around its reasoning."""

    marker: str  # A single token in that family's vocabulary.
    before: str
    after: str


_THINK = _Tags("</think>", "<think>\n", "\n</think>\n\n")  # Qwen3, DeepSeek-R1 and most others.
_FAMILIES = (
    _THINK,
    _Tags("[/THINK]", "[THINK]", "[/THINK]"),  # Mistral's.
    _Tags(  # gpt-oss.
        "<|channel|>",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
)
# How a template may already have opened the reasoning, or closed it to turn thinking off.
_TEMPLATE_ENDINGS = "<think>\n\n</think>\n\n", "<think></think>", "</think>", "<think>\n", "<think>"


class ReasoningLayout:
    """The way in which one model sets its reasoning apart."""

    def __init__(self, encode: Encode) -> None:
        """Find the model's tags with its tokenizer. A model that has none gets <think>."""
        self._encode = encode
        self._tags = next((tags for tags in _FAMILIES if len(encode(tags.marker)) == 1), _THINK)
        self._template_endings = [encode(ending) for ending in _TEMPLATE_ENDINGS]

    def add(self, opening: list[int], reasoning: str) -> list[int]:
        """Add reasoning to the ids that open the assistant's turn. With "", only begin it."""
        for ending in self._template_endings:
            if opening[-len(ending) :] == ending:
                opening = opening[: -len(ending)]
                break
        rest = reasoning + self._tags.after if reasoning else ""
        return opening + self._encode(self._tags.before + rest)


def copied_from(reasoning: list[int], answer: list[int]) -> Mask:
    """Mark each token of an answer that stands in the reasoning after the same four tokens.

    >>> copied_from([1, 2, 3, 4, 5, 6], [9, 1, 2, 3, 4, 5, 7]).tolist()
    [False, False, False, False, False, True, False]
    """
    runs = {tuple(reasoning[start : start + _COPIED_RUN]) for start in range(len(reasoning))}
    copied = np.zeros(len(answer), dtype=np.bool_)
    for end in range(_COPIED_RUN, len(answer) + 1):
        copied[end - 1] = tuple(answer[end - _COPIED_RUN : end]) in runs
    return copied
