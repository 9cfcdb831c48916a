"""Fit the built-in reference for marked pivots: src/spotmark/stats/prior/reference.json.

A marked token of probability p has the pivot U**p, whatever the key, and marking leaves the law
of the text unchanged. So the fit samples text and counts the probabilities of its tokens, at the
positions that a check would score. It takes over an hour on one core, and keeps its samples and
the assist models' views of them in build/.
"""

import json
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from reference_texts import GPT2, LARGE, SMALL, Sample, Setting, kept, samples

from spotmark.assist.local import LocalAssist
from spotmark.assist.view import CANDIDATES, View
from spotmark.formats.contexts import fresh_contexts
from spotmark.stats.laws.rivals import RivalLaw, pure_ratios, with_rivals
from spotmark.stats.prior import reference
from spotmark.stats.prior.classes import ASSIST_CLASSES, TOKEN_CLASSES, TokenClassifier, with_assist
from spotmark.stats.prior.reference import ASSISTED_SETTINGS, COVERAGES, normalized
from spotmark.text.tokenizer import load_tokenizer

OUTPUT = Path(__file__).parent.parent / "src/spotmark/stats/prior/reference.json"
VERSION = 2
CONTEXT_WIDTH, KEYS = 4, 10
GRID = np.concatenate(
    [np.logspace(-6, -1, 16), [0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 1.0]]
)
DISTILLED = "distilbert/distilgpt2"
# From the most random that people use to nearly greedy. A stored calibration has a strength for
# each, so their number and their rough order of strength never change, nor does the grid.
SETTINGS = [
    *(
        Setting(GPT2, *each)
        for each in [(1.0, 1.0), (0.9, 1.0), (1.0, 0.9), (0.8, 1.0), (0.7, 1.0)]
    ),
    Setting(LARGE, 1.0, 0.95),
    *(Setting(GPT2, *each) for each in [(0.6, 1.0), (0.5, 1.0)]),
    *(Setting(SMALL, *each) for each in [(1.0, 1.0), (0.8, 0.95)]),
    *(Setting(LARGE, *each) for each in [(0.7, 0.9), (0.4, 1.0)]),
]
# A model's own student is a better assist than a user will have. So it reads only half of
# GPT-2's texts, and an unrelated model reads the rest.
ASSISTS = {GPT2: [DISTILLED, SMALL], SMALL: [DISTILLED], LARGE: [SMALL]}


class Seen(NamedTuple):
    """The scored tokens of some texts, as an assist model saw them."""

    classes: np.ndarray
    grid: np.ndarray  # The nearest probability.
    cells: np.ndarray  # Of marked pivots and rivals under some keys; -1 with another vocabulary.


@lru_cache(maxsize=1)
def assist_of(name: str) -> LocalAssist:
    return LocalAssist(name, "bfloat16")


def shares_vocabulary(assist: str, model: str) -> bool:
    return (assist == DISTILLED) == (model == GPT2)


def views_of(setting: Setting, assists: list[str]) -> list[View]:
    """With no prompt. The assists take turns."""

    def read(name: str, sample: Sample) -> View:
        ids = sample.ids[:, 0].astype(np.uint32)
        if not shares_vocabulary(name, setting.model):
            text, _ = load_tokenizer(setting.model).decode(ids)
            ids = np.array(assist_of(name).encode(text), dtype=np.uint32)
        return assist_of(name).read(ids)

    texts, views = samples(setting), [None] * len(samples(setting))
    for turn, name in enumerate(assists):
        share = texts[turn :: len(assists)]
        label = "-".join(map(str, [*setting, "read by", name]))
        views[turn :: len(assists)] = kept(label, lambda: [read(name, s) for s in share])  # noqa: B023
    return views


def prompted_view(sample: Sample) -> View:
    ids, raw = (each[:, : CANDIDATES + 1] for each in (sample.ids, sample.raw))
    return View(ids.astype(np.uint32), raw.astype(np.float64), [])


def marked_values(sample: Sample, view: View, rng: np.random.Generator) -> np.ndarray:
    """Pivots and rivals under a random key, given that the mark chose these tokens."""
    true = np.exp(sample.true.astype(np.float64))
    theirs = ((view.ids[:, 1:, None] == sample.ids[:, None, 1:]) * true[:, None, 1:]).sum(axis=2)
    won_at = rng.exponential(size=len(true))
    lost = theirs * won_at[:, None] + rng.exponential(size=theirs.shape)
    return with_rivals(
        np.exp(-true[:, 0] * won_at), np.exp(-lost), normalized(view.weights[:, 1:-1])
    )


def seen(setting: Setting, views: list[View]) -> Seen:
    parts, rng = [], np.random.default_rng(0)
    for sample, view in zip(samples(setting), views, strict=True):
        ids, surprisals = sample.ids[:, 0].astype(np.uint32), view.surprisals
        cells = np.full((len(ids), KEYS), -1)
        if np.array_equal(view.ids[:, 0], ids):
            draws = (RivalLaw().cells(marked_values(sample, view, rng)) for _ in range(KEYS))
            cells = np.column_stack(list(draws))
        else:
            surprisals = view.shared_out(surprisals, *load_tokenizer(setting.model).decode(ids))
        # Each half is classed alone, since a checked text may copy from a prompt that it lacks.
        classes = np.concatenate([TokenClassifier().classes(h) for h in np.array_split(ids, 2)])
        grid = np.abs(sample.true[:, :1] - np.log(GRID)).argmin(axis=1)
        scored = fresh_contexts(ids, CONTEXT_WIDTH)
        parts.append([each[scored] for each in (with_assist(classes, surprisals), grid, cells)])
    return Seen(*map(np.concatenate, zip(*parts, strict=True)))


def count(tokens: Seen) -> np.ndarray:
    """By their class, the assist model's class, and the nearest probability."""
    counts = np.zeros((TOKEN_CLASSES * ASSIST_CLASSES, len(GRID)))
    np.add.at(counts, (tokens.classes, tokens.grid), 1)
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


def fit_writer(tokens: Seen, other: np.ndarray) -> np.ndarray:
    """By the assist's class. Another model's view fills in, and keeps each probability possible."""
    counts = count(tokens).sum(axis=0)
    return counts + (5 + 0.03 * counts.sum(axis=1, keepdims=True)) * normalized(other)


def fit_coverage(groups: list[tuple[Seen, np.ndarray]]) -> np.ndarray:
    """By the assist's class, from tokens and their classes' weights on the grid. This is EM."""
    pure, rows = pure_ratios().reshape(-1, len(GRID), len(COVERAGES)), []
    for kind in range(ASSIST_CLASSES):
        ratios = np.concatenate(
            [
                np.einsum("cpr,p->cr", pure, normalized(weights[kind]))[cells[cells >= 0]]
                for tokens, weights in groups
                for cells in [tokens.cells[tokens.classes % ASSIST_CLASSES == kind]]
            ]
        )
        shares = np.ones(len(COVERAGES))
        for _ in range(100):
            shares = normalized(normalized(ratios * shares).sum(axis=0) + KEYS)
        rows.append(shares)
    return np.array(rows)


def main() -> None:
    others = [seen(each, views_of(each, ASSISTS[each.model])) for each in SETTINGS]
    counts = np.array(list(map(count, others)))
    fitted = {
        "decodings": [setting[1:] for setting in SETTINGS],
        "probabilities": GRID[None],
        "plain": counts.sum(axis=(1, 2)) + 0.1,
    }
    fitted["strengths"], fitted["token_classes"] = fit_factors(counts.sum(axis=2))
    factors = fit_factors(counts)
    fitted["assisted_strengths"], fitted["assisted_token_classes"], fitted["assist_classes"] = (
        factors
    )
    by_other = counts.sum(axis=1) + 0.001 * counts.sum(axis=(0, 1)) + 1e-4

    coverage = [fit_coverage(list(zip(others, by_other, strict=True)))]
    coverage *= len(ASSISTED_SETTINGS[reference.OTHER])
    for name, kind in ("writer", reference.WRITER), ("prompted", reference.PROMPTED):
        tables = []
        for index in ASSISTED_SETTINGS[kind]:
            setting = SETTINGS[index]
            if kind == reference.WRITER:
                tokens = seen(setting, views_of(setting, [setting.model]))
            else:
                tokens = seen(setting, list(map(prompted_view, samples(setting))))
            tables.append(fit_writer(tokens, by_other[index]))
            coverage.append(fit_coverage([(tokens, tables[-1])]))
        fitted[name] = np.concatenate(tables)
    ignored = np.eye(1, len(COVERAGES)).repeat(ASSIST_CLASSES, axis=0)
    coverage += [ignored] * len(ASSISTED_SETTINGS[reference.MISLEADING])
    fitted["coverage"] = np.concatenate(coverage)

    tables = {"models": [setting.model for setting in SETTINGS]} | {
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
