"""Edits that read like a person's, which an assist model cannot spot as it can random tokens."""

import re
from functools import cache

import numpy as np
import torch
import transformers

from spotmark._base.models import load_model
from spotmark.lab.translation import RoundTrip, split_sentences

_MASKED_MODEL, _TRANSLATOR = "FacebookAI/roberta-base", "google/flan-t5-small"


@cache
def _masked_model() -> tuple:
    return load_model(transformers.AutoModelForMaskedLM, _MASKED_MODEL, "model", "cpu")


@cache
def _translator() -> RoundTrip:
    return RoundTrip(_TRANSLATOR, _TRANSLATOR, language="German")


@torch.inference_mode()
def replace_words(text: str, rng: np.random.Generator) -> str:
    """One word in ten becomes the masked language model's likeliest other word."""
    model, tokenizer = _masked_model()
    ids = tokenizer(text, return_tensors="pt").input_ids
    words = [
        t
        for t in range(1, ids.shape[1] - 2)
        if re.fullmatch(r" [A-Za-z]+", tokenizer.decode(ids[0, t]))
        and not tokenizer.decode(ids[0, t + 1])[0].isalnum()
    ]
    chosen = rng.permutation(words)[: round(len(text.split()) / 10)]
    masked = ids.index_fill(1, torch.tensor(chosen), tokenizer.mask_token_id)
    for t, row in zip(chosen, model(masked).logits[0, chosen], strict=True):
        old = tokenizer.decode(ids[0, t]).lower()
        candidates = ((token, tokenizer.decode(token)) for token in row.topk(50).indices)
        others = (token for token, word in candidates if word[1:].isalpha() and word.lower() != old)
        ids[0, t] = next(others, ids[0, t])
    return tokenizer.decode(ids[0, 1:-1], clean_up_tokenization_spaces=False)


def rewrite_sentences(text: str, rng: np.random.Generator) -> str:
    """A third of the sentences go to German and back."""
    pieces = split_sentences(text)
    chosen = [i for i in range(0, len(pieces), 2) if rng.random() < 1 / 3 and pieces[i].strip()]
    for i in chosen:
        pieces[i] = _translator()(pieces[i])
    return "".join(pieces)


def reorder_sentences(text: str, rng: np.random.Generator) -> str:
    pieces = split_sentences(text)
    pieces[::2] = rng.permutation(pieces[::2]).tolist()
    return "".join(pieces)
