"""Fit the built-in reference for marked pivots: src/spotmark/stats/prior/reference.json.

A marked token of probability p has the pivot U**p, whatever the key, and marking leaves the law
of the text unchanged. So the fit samples text and counts the probabilities of its tokens, at the
positions that a check would score. It takes about 20 minutes on one core, and keeps its samples
in build/.
"""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from spotmark.assist.local import load_assist
from spotmark.formats.contexts import fresh_contexts
from spotmark.generation.writer import Writer
from spotmark.lab.texts import Store
from spotmark.stats.prior.classes import ASSIST_CLASSES, TOKEN_CLASSES, TokenClassifier, with_assist
from spotmark.text.tokenizer import load_tokenizer

ROOT = Path(__file__).parent.parent
OUTPUT = ROOT / "src/spotmark/stats/prior/reference.json"
STORE = Store(ROOT / "build/reference")
VERSION = 1
TOKENS = 300
CONTEXT_WIDTH = 4
GRID = np.concatenate(
    [np.logspace(-6, -1, 16), [0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 1.0]]
)

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
# Temperature and top-p, from the most random that people use to nearly greedy.
SETTINGS = {
    GPT2: [(1, 1), (0.9, 1), (1, 0.9), (0.8, 1), (0.7, 1), (0.7, 0.9), (0.6, 1), (0.5, 1)],
    SMOL: [(1, 1), (0.8, 0.95), (0.7, 0.9), (0.4, 1)],
}
# A model's own student is a better assist than a user will have. So it reads only half of
# GPT-2's texts, and an unrelated model reads the rest.
ASSISTS = {GPT2: ["distilbert/distilgpt2", SMOL], SMOL: ["distilbert/distilgpt2"]}
OPENINGS = [
    "The council voted on Tuesday to close the old bridge, after engineers",
    "When the ferry finally reached the island, the only passenger",
    "Researchers who study sleep have long suspected that",
    "The best way to keep a cast-iron pan in good condition",
    "Shares in the shipping company fell sharply after",
    "In the second half, the visitors changed their formation and",
    "The history of the printing press in northern Europe",
    "I had been putting off the repair for months, but last weekend",
    "A database index speeds up some queries because",
    "Critics of the new housing law argue that",
    "The album opens with a slow piano piece that",
    "Travellers heading to the mountains this winter should",
    "Patients who took part in the trial were asked to",
    "She opened the letter twice before she understood that",
    "Our company was founded with one simple goal:",
    "The telescope's first images show a region where",
]
REQUESTS = [
    "Why do tides happen twice a day?",
    "Draft an email asking a landlord to repair a radiator.",
    "Tell a story about a cartographer who loses her maps.",
    "Compare renting a home with buying one.",
    "How should I prepare for a first marathon?",
    "Describe the causes of the French Revolution.",
    "Write a review of a small neighbourhood restaurant.",
    "What is recursion in programming? Give an example.",
    "Plan three days in Lisbon for a family.",
    "Argue for or against homework in primary schools.",
    "Write a product description for a camping stove.",
    "What does a central bank do?",
    "Write a toast for a colleague who is retiring.",
    "How do bees find their way home?",
    "Suggest ways for a team to run shorter meetings.",
    "Write a news report about a flood in a river town.",
]


@cache
def writer_of(model: str) -> Writer:
    return Writer(model)


def sample(model: str, temperature: float, top_p: float) -> list[dict[str, list[float]]]:
    """Each answer's ids, and the log of each one's probability after temperature and top-p."""
    writer = writer_of(model)
    prompts = REQUESTS if writer.tokenizer.chat_template else OPENINGS
    torch.manual_seed(0)
    output = writer.model.generate(
        **writer.encode_prompts(prompts, chat=True).to(writer.model.device),
        do_sample=True,
        temperature=float(temperature),
        top_p=float(top_p),
        top_k=0,
        max_new_tokens=TOKENS,
        pad_token_id=writer.tokenizer.eos_token_id,
        output_scores=True,
        return_dict_in_generate=True,
    )
    tokens = output.sequences[:, -len(output.scores) :]
    steps = zip(output.scores, tokens.T, strict=True)
    log_p = torch.cat([s.log_softmax(-1).gather(1, t[:, None]) for s, t in steps], dim=1)
    lengths = ((tokens == writer.tokenizer.eos_token_id).cumsum(1) == 0).sum(1)
    return [
        {"ids": ids[:n].tolist(), "log_p": row[:n].tolist()}
        for ids, row, n in zip(tokens, log_p, lengths, strict=True)
    ]


def read_with(assist: str, model: str, texts: list[list[int]]) -> list[list[float]]:
    tokenizer = load_tokenizer(model)
    spelled = (tokenizer.spell(np.array(ids, dtype=np.uint32)) for ids in texts)
    return [load_assist(assist).read(text).of_tokens(ends).tolist() for text, ends in spelled]


def classes_unprompted(ids: np.ndarray) -> np.ndarray:
    """Each half is classed alone, since a checked text may copy from a prompt that it lacks."""
    return np.concatenate([TokenClassifier().classes(half) for half in np.array_split(ids, 2)])


def count(model: str, temperature: float, top_p: float) -> np.ndarray:
    """Scored tokens by their class, the assist model's class, and the nearest probability."""
    settings = {"model": model, "temperature": temperature, "top_p": top_p, "tokens": TOKENS}
    answers = STORE.fetch(settings, partial(sample, model, temperature, top_p))
    counts = np.zeros((TOKEN_CLASSES * ASSIST_CLASSES, len(GRID)))
    for turn, assist in enumerate(ASSISTS[model]):
        share = answers[turn :: len(ASSISTS[model])]
        texts = [answer["ids"] for answer in share]
        read = STORE.fetch(
            {"assist": assist, "texts": texts}, partial(read_with, assist, model, texts)
        )
        for answer, surprisals in zip(share, read, strict=True):
            ids = np.array(answer["ids"], dtype=np.uint32)
            classes = with_assist(classes_unprompted(ids), np.array(surprisals))
            cells = np.abs(np.array(answer["log_p"])[:, None] - np.log(GRID)).argmin(axis=1)
            scored = fresh_contexts(ids, CONTEXT_WIDTH)
            np.add.at(counts, (classes[scored], cells[scored]), 1)
    return counts.reshape(TOKEN_CLASSES, ASSIST_CLASSES, len(GRID))


def fit_factors(counts: np.ndarray) -> list[np.ndarray]:
    """Factors, one for each axis but the last, whose product is the law of the last given those.

    This is iterative proportional fitting. A little weight in every cell keeps each possible.
    """
    totals = counts.sum(axis=-1, keepdims=True)
    counts = (
        counts + 0.003 * totals * counts.mean(axis=tuple(range(counts.ndim - 1))) / totals.mean()
    )
    counts += 1e-4 * totals / len(GRID)
    axes = range(counts.ndim - 1)
    others = [tuple(other for other in axes if other != axis) for axis in axes]
    factors = [np.ones_like(counts.sum(axis=summed, keepdims=True)) for summed in others]
    for _ in range(200):
        for factor, summed in zip(factors, others, strict=True):
            law = np.prod(np.broadcast_arrays(*factors), axis=0)
            expected = counts.sum(axis=-1, keepdims=True) * law / law.sum(axis=-1, keepdims=True)
            factor *= counts.sum(axis=summed, keepdims=True) / expected.sum(
                axis=summed, keepdims=True
            )
    return [factor.squeeze() / factor.squeeze().max(axis=1, keepdims=True) for factor in factors]


def main() -> None:
    settings = [(model, *setting) for model, each in SETTINGS.items() for setting in each]
    counts = np.array([count(*setting) for setting in settings])
    fitted = {
        "probabilities": GRID[None],
        "plain": counts.sum(axis=(1, 2)) + 0.1,
        **dict(zip(["strengths", "token_classes"], fit_factors(counts.sum(axis=2)), strict=True)),
        **dict(
            zip(
                ["assisted_strengths", "assisted_token_classes", "assist_classes"],
                fit_factors(counts),
                strict=True,
            )
        ),
    }
    tables = {"settings": settings} | {
        name: [[float(f"{value:.3g}") for value in row] for row in rows]
        for name, rows in fitted.items()
    }
    body = ",\n".join(
        f'"{name}": [\n ' + ",\n ".join(map(json.dumps, rows)) + "\n]"
        for name, rows in tables.items()
    )
    OUTPUT.write_text(f'{{"version": {VERSION},\n{body}}}\n')


if __name__ == "__main__":
    main()
