"""Measure passages, token marks, the fraction and false alarms on text that nothing was fitted on.

    python benchmarks/accuracy.py DATA_FOLDER

The folder holds human-news.jsonl, gpt2-vllm.npz and opt-edited.npz; see docs/benchmarks.md.
"""

import json
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import spotmark
from spotmark.stats.fraction import estimate_fraction
from spotmark.stats.laws import GumbelLaw
from spotmark.stats.reference import builtin_reference

KEY, WIDTH, VOCABULARY = 20261225, 4, 50257
REPEATS = 8


def trial(
    marked: np.ndarray, news: np.ndarray, rate: float, around: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Substitute tokens and paste into news: the ids, the paste's mask and the intact n-grams."""
    edited = rng.random(len(marked)) < rate
    ids = np.where(edited, rng.integers(VOCABULARY, size=len(marked)), marked)
    intact = np.convolve(edited, np.ones(WIDTH + 1))[: len(ids)] == 0
    intact[:WIDTH] = False
    human = news[rng.integers(len(news) - around) :][:around]
    at = rng.integers(around + 1)
    padding = at, around - at
    return (
        np.concatenate([human[:at], ids, human[at:]]),
        np.pad(np.ones(len(ids), dtype=bool), padding),
        np.pad(intact, padding),
    )


def localization(folder: Path, news: np.ndarray) -> None:
    data = np.load(folder / "gpt2-vllm.npz")
    verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": KEY}))
    rng = np.random.default_rng(0)
    print("| T | Marked + human tokens | Substituted | Found | Passage IoU | Human passage | "
          "SPOT TPR | SPOT FDR | Fraction error | Coverage |")  # fmt: skip
    for temperature in "1.0", "0.7", "0.5":
        for length, around, rate in (400, 0, 0), (400, 0, 0.1), (150, 1000, 0), (150, 1000, 0.1):
            rows = []
            for marked in np.repeat(data[f"tokens_{temperature}"], REPEATS, axis=0):
                ids, pasted, intact = trial(marked[:length], news, rate, around, rng)
                result = verifier.check(token_ids=ids)
                if result.verdict == "watermarked":
                    rows.append(compare(result, pasted, intact))
            iou, human, hits, false, total, error, covered = np.mean(rows, axis=0)
            found = len(rows) / (REPEATS * len(data[f"tokens_{temperature}"]))
            figures = (
                found,
                iou,
                human,
                hits / total,
                false / (hits + false or np.nan),
                error,
                covered,
            )
            cells = " | ".join(f"{figure:.2f}" for figure in figures).replace("nan", "none")
            print(f"| {temperature} | {length} + {around} | {rate:.0%} | {cells} |")


def compare(result: spotmark.Result, pasted: np.ndarray, intact: np.ndarray) -> list[float]:
    shown = np.zeros_like(pasted)
    for passage in result.passages:
        shown[passage.token_start : passage.token_end] = True
    truth, marks = intact & result.tokens.scored, result.tokens.marked
    share = truth.sum() / result.n_scored
    return [
        (shown & pasted).sum() / (shown | pasted).sum(),
        any(not pasted[each.token_start : each.token_end].any() for each in result.passages),
        (marks & truth).sum(),
        (marks & ~truth).sum(),
        truth.sum(),
        abs(result.fraction.estimate - share),
        result.fraction.low <= share <= result.fraction.high,
    ]


def fraction_on_another_model(folder: Path) -> None:
    data = np.load(folder / "opt-edited.npz")
    print("\n| OPT-1.3B | True share | Bias | Mean error | Interval width | Coverage |")
    for edit in "sub25", "sub55", "sub105", "ins55", "del55":
        rows = []
        columns = (data[f"{edit}_{part}"] for part in ("pivots", "scored", "marked"))
        for pivots, scored, marked in zip(*columns, strict=True):
            ratios = GumbelLaw().ratios(pivots[scored].astype(float), builtin_reference())
            found, share = estimate_fraction(ratios), marked[scored].mean()
            error, covered = found.estimate - share, found.low <= share <= found.high
            rows.append([share, error, abs(error), found.high - found.low, covered])
        print(f"| {edit} | {' | '.join(f'{figure:.2f}' for figure in np.mean(rows, axis=0))} |")


def false_alarms(articles: list[list[int]], keys: int = 1000) -> None:
    print("\n| Format | (text, key) pairs | Flagged at 0.01 | Flagged at 0.001 |")
    rng = np.random.default_rng(0)
    makers = {"vllm": lambda: int.from_bytes(rng.bytes(8)), "gumbel": lambda: rng.bytes(16).hex()}
    for name, new_key in makers.items():
        p_values = np.array([
            result.p_value
            for _ in range(keys)
            for result in spotmark.Verifier(spotmark.Profile(name, {"key": new_key()}))
            .check_many(token_ids=articles, localize=False)
        ])  # fmt: skip
        rates = " | ".join(f"{(p_values <= level).mean():.5f}" for level in (0.01, 0.001))
        print(f"| {name} | {len(p_values):,} | {rates} |")


def main(folder: Path) -> None:
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    lines = (folder / "human-news.jsonl").read_text(encoding="utf-8").splitlines()
    articles = [tokenizer.encode(json.loads(line)["text"]).ids for line in lines]
    localization(folder, np.concatenate(articles))
    fraction_on_another_model(folder)
    false_alarms(articles)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
