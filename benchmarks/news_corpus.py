"""A corpus of any size, from a few news articles, and the profile that marks 1% of it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import spotmark
from spotmark.profiles.profile import loaded

KEY, TOKENIZER = 0x5EED5EED5EED5EED, "openai-community/gpt2"
_TOKENS, _MARKED_TEXTS = 400, 100


def documents(articles: Path, count: int) -> Iterator[str]:
    """About 400 tokens each: sentences drawn at random, or for 1 in 100 a marked text."""
    rng, tokenizer = np.random.default_rng(0), Tokenizer.from_pretrained(TOKENIZER)
    texts = [json.loads(line)["text"] for line in articles.read_text("utf-8").splitlines()]
    sentences = [each for text in texts for each in re.findall(r".+?(?:[.?!]\s+|$)", text, re.S)]
    sentences = [each if each[-1].isspace() else each + " " for each in sentences]
    lengths = np.array([len(each) - 1 for each in tokenizer.encode_batch(sentences)])
    words = np.array(tokenizer.encode("".join(re.findall(r" [a-z]{2,6}\b", "".join(texts)))).ids)
    marked = [tokenizer.decode(_marked_ids(words, rng)) for _ in range(_MARKED_TEXTS)]
    for number in range(count):
        drawn = rng.integers(len(sentences), size=60)
        enough = np.searchsorted(np.cumsum(lengths[drawn]), _TOKENS - 15) + 1
        human = "".join(sentences[i] for i in drawn[:enough]).strip()
        yield marked[number // 100 % _MARKED_TEXTS] if number % 100 == 99 else human


def _marked_ids(words: np.ndarray, rng: np.random.Generator) -> list[int]:
    """From the real sampler, choosing among a hundred of the articles' words at each step."""
    keyed = loaded(spotmark.Profile("vllm", {"key": KEY})).keyed
    ids = rng.choice(words, _TOKENS).astype(np.uint32)
    for t in range(4, _TOKENS):
        logits = np.full(50257, -np.inf, dtype=np.float32)
        logits[rng.choice(words, 100)] = rng.normal(scale=3, size=100)
        ids[t] = keyed.choose(ids[t - 4 : t], logits)
    return ids.tolist()


def write_profile(folder: Path) -> None:
    (folder / "key.json").write_text(json.dumps({"key": KEY}))
    (folder / "key.json").chmod(0o600)
    (folder / "spotmark.toml").write_text(
        f'[[profile]]\nname = "chat"\nformat = "vllm"\ntokenizer = "{TOKENIZER}"\n'
        'engine_config = "key.json"\n'
    )
