"""Fit the built-in reference for marked pivots: src/spotmark/stats/reference.json.

A marked token of probability p has the pivot U**p, whatever the key, and marking leaves the law
of the text unchanged. So the fit samples text and counts the probabilities of its tokens, at the
positions that a check would score. It takes a few minutes on two cores.
"""

import json
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from spotmark.formats.contexts import first_contexts

OUTPUT = Path(__file__).parent.parent / "src/spotmark/stats/reference.json"
VERSION = 1
TOKENS = 200
CONTEXT_WIDTH = 4
GRID = np.concatenate(
    [np.logspace(-6, -1, 16), [0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 1.0]]
)

# Temperature and top-p, from the most random that people use to nearly greedy.
SETTINGS = {
    "openai-community/gpt2": [(1, 1), (1, 0.9), (0.85, 1), (0.7, 1), (0.7, 0.9), (0.5, 1)],
    "HuggingFaceTB/SmolLM2-135M-Instruct": [(1, 1), (1, 0.9), (0.8, 1), (0.7, 0.9), (0.4, 1)],
}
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


def count_probabilities(name: str, temperature: float, top_p: float) -> list[int]:
    """How many scored tokens fall nearest to each point of the grid."""
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompts = OPENINGS
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": request}] for request in REQUESTS]
        prompts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)

    torch.manual_seed(0)
    output = model.generate(
        **tokenizer(prompts, padding=True, return_tensors="pt"),
        do_sample=True,
        temperature=float(temperature),
        top_p=float(top_p),
        top_k=0,
        max_new_tokens=TOKENS,
        pad_token_id=tokenizer.eos_token_id,
        output_scores=True,
        return_dict_in_generate=True,
    )
    tokens = output.sequences[:, -len(output.scores) :]
    steps = zip(output.scores, tokens.T, strict=True)
    log_p = torch.cat([s.log_softmax(-1).gather(1, t[:, None]) for s, t in steps], dim=1).numpy()

    counts = np.zeros(len(GRID), dtype=int)
    for row, row_log_p in zip(tokens.numpy().astype(np.uint32), log_p, strict=True):
        scored, _ = first_contexts(row, CONTEXT_WIDTH)
        kept = row_log_p[scored & (np.cumsum(row == tokenizer.eos_token_id) == 0)]
        np.add.at(counts, np.abs(kept[:, None] - np.log(GRID)).argmin(axis=1), 1)
    return counts.tolist()


def main() -> None:
    rows = []
    for model, settings in SETTINGS.items():
        for temperature, top_p in settings:
            counts = count_probabilities(model, temperature, top_p)
            row = {"model": model, "temperature": temperature, "top_p": top_p, "counts": counts}
            rows.append(json.dumps(row))
            print(rows[-1], flush=True)
    grid = json.dumps([float(f"{point:.3g}") for point in GRID])
    strengths = ",\n  ".join(rows)
    OUTPUT.write_text(
        f'{{"version": {VERSION},\n "probabilities": {grid},\n "strengths": [\n  {strengths}\n]}}\n'
    )


if __name__ == "__main__":
    main()
