"""Token marks and the fraction: the default beside SPOT, AOL and marking everything."""

import warnings
from collections.abc import Iterator
from dataclasses import astuple
from functools import partial

import natural_edits
import numpy as np
from trials import (
    ASSIST,
    GPT2,
    PROFILE,
    STORE,
    VOCABULARY,
    Data,
    Trial,
    decode,
    edited,
    print_table,
)

import spotmark
from spotmark import lab
from spotmark.generation.writer import Sampling, Writer
from spotmark.lab.texts import Answerer

_ASSISTED = 48  # Texts a row. The assist model takes about a second for each.
_COLUMNS = (
    "Marks made | Default TPR | With assist | SPOT | AOL | "
    "Default FDR | With assist | SPOT | Mark everything | "
    "Fraction's error | Coverage"
)
_LI = {"method": "Gumbel", "seed": 15485863, "c": 4, "vocab_size": 50272}


def check(trials: list[Trial], **options: str) -> list[spotmark.Result]:
    return [spotmark.Verifier(t.profile, **options).check(token_ids=t.ids) for t in trials]


def tpr_and_fdr(trials: list[Trial], results: list[spotmark.Result]) -> tuple[float, float, float]:
    """TPR at a token FPR of 0.05; then the FDR and the TPR of the marks as they come."""
    columns = [
        np.array([trial.truth, result.tokens.score, result.tokens.marked])[:, result.tokens.scored]
        for trial, result in zip(trials, results, strict=True)
    ]
    truth, scores, marked = np.concatenate(columns, axis=1)
    made = lab.token_metrics(marked, truth)
    return lab.best_at_fpr(scores, truth).tpr, made.mfdr, made.tpr


def compare(trials: list[Trial], assisted: int = _ASSISTED) -> list[float | str]:
    results, few = check(trials), trials[:assisted]
    tpr, fdr, made = tpr_and_fdr(trials, results)
    helped = tpr_and_fdr(few, check(few, assist=ASSIST)) if few else ("", "")
    spot = tpr_and_fdr(trials, check(trials, localizer="spot", fraction="optimal"))
    aol = tpr_and_fdr(trials, check(trials, localizer="aol"))
    truths = [trial.truth[each.tokens.scored] for trial, each in zip(trials, results, strict=True)]
    found = [t for t, each in zip(truths, results, strict=True) if each.verdict == "watermarked"]
    shares = np.array([truth.mean() for truth in truths])
    estimate, low, high = np.array([[*astuple(each.fraction)] for each in results]).T
    return [
        *(made, tpr, helped[0], spot[0], aol[0]),
        *(fdr, helped[1], spot[1], 1 - np.concatenate(found).mean()),
        np.abs(estimate - shares).mean(),
        np.mean((low <= shares) & (shares <= high)),
    ]


def on_opt(data: Data) -> None:
    with warnings.catch_warnings(action="ignore"):  # The authors' key is a published one.
        profile = spotmark.Profile("li", _LI, "FacebookAI/roberta-base")

    def rows() -> Iterator[list[object]]:
        for name in "sub25", "sub55", "sub105", "ins55", "del55":
            pairs = zip(data.opt[f"{name}_tokens"], data.opt[f"{name}_marked"], strict=True)
            trials = [Trial(profile, *pair) for pair in pairs]
            yield [name, *compare(trials, len(trials) if name == "sub55" else 0)]

    print_table(f"OPT-1.3B | {_COLUMNS}", rows())


def substituted(marked: list[tuple[spotmark.Profile, np.ndarray]], rate: float) -> list[Trial]:
    rng = np.random.default_rng(0)
    return [
        edited(profile, ids, decode(lab.substitute(ids, rate, vocab_size=VOCABULARY, rng=rng)))
        for profile, ids in marked * 8
    ]


def on_gpt2(data: Data) -> None:
    rows = (
        [t, f"{rate:.0%}", *compare(substituted([(PROFILE, ids) for ids in texts], rate), assisted)]
        for t, texts in data.gpt2.items()
        for rate, assisted in ((0.1, _ASSISTED), (0.25, 0))
    )
    print_table(f"GPT-2 at T | Substituted | {_COLUMNS}", rows)


def on_natural_edits(data: Data) -> None:
    edits = {
        "1 word in 10 replaced": natural_edits.replace_words,
        "1 sentence in 3 rewritten": natural_edits.rewrite_sentences,
        "sentences reordered": natural_edits.reorder_sentences,
    }

    def rows() -> Iterator[list[object]]:
        for temperature in "1.0", "0.7":
            for name, edit in edits.items():
                trials = []
                for seed, ids in enumerate(data.gpt2[temperature]):
                    make = partial(edit, decode(ids), np.random.default_rng(seed))
                    text = STORE.fetch({"edit": name, "text": decode(ids)}, make)
                    trials.append(edited(PROFILE, ids, text))
                yield [temperature, name, *compare(trials)]

    print_table(f"GPT-2 at T | Edit | {_COLUMNS}", rows())


def on_inverse_transform(data: Data) -> None:
    source = Answerer(Writer(GPT2), data.texts, STORE, seed=0)

    def rows() -> Iterator[list[object]]:
        for temperature in 1.0, 0.7:
            sampling = Sampling(max_new_tokens=400, min_new_tokens=400, temperature=temperature)
            answers = source.answers(16, sampling, "inverse")
            with warnings.catch_warnings(action="ignore"):  # The assist has GPT-2's own ids.
                trials = substituted([(each.profile, each.ids) for each in answers], 0.1)
                yield [f"{temperature}", "10%", *compare(trials, 32)]

    print_table(f"GPT-2, inverse transform, at T | Substituted | {_COLUMNS}", rows())
