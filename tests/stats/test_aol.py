import math

import numpy as np
import pytest
from support import shared

from spotmark.lab import best_at_fpr, token_metrics
from spotmark.stats import aol, spot

EDITS = {"sub25": 0.19, "sub55": 0.20, "sub105": 0.21, "ins55": 0.19, "del55": 0.18}


def plain_pass(values, min_level):
    n = len(values)
    experts = [
        range(i * 2**k, (i + 1) * 2**k)
        for k in range(min_level, n.bit_length())
        for i in range(1, (n + 1) // 2**k)
    ]
    weights, forecasts = dict.fromkeys(experts, 1 / max(len(experts), 1)), [math.nan] * n
    for t in range(1, n + 1):
        guesses = {
            e: np.mean(values[e.start - 1 : t - 1]) if t > e.start else values[t - 2]
            for e in experts
            if t in e
        }
        if guesses:
            total = sum(weights[e] for e in guesses)
            forecasts[t - 1] = sum(weights[e] * guess for e, guess in guesses.items()) / total
            new = {
                e: weights[e] * math.exp(-((values[t - 1] - g) ** 2) / 2)
                for e, g in guesses.items()
            }
            weights |= {e: weight * total / sum(new.values()) for e, weight in new.items()}
    return np.array(forecasts)


@pytest.mark.parametrize(("n", "min_level"), [(63, 5), (150, 5), (70, 2)])
def test_scores_match_the_twin(n, min_level, rng):
    uniforms, passes = rng.random(n) ** 0.5, []
    for shift in range(0, n, n // 7):
        values = np.roll(-np.log1p(-uniforms), -shift)
        for way in 1, -1:
            passes.append(np.roll(plain_pass(values[::way], min_level)[::way], shift))
    marks = aol(uniforms, shifts=7, min_level=min_level)
    assert marks.score == pytest.approx(np.nanmean(passes, axis=0))
    assert (marks.marked == (marks.score > 1.3)).all()


def test_a_text_too_short_for_any_expert_has_no_marks():
    assert not aol([0.999] * 62).marked.any()
    assert len(aol([]).marked) == 0


@pytest.mark.parametrize("edit", EDITS)
def test_aol_and_the_oracle_on_the_published_texts(edit):
    data = np.load(shared("data/opt-edited.npz"))
    columns = (data[f"{edit}_{part}"] for part in ("pivots", "marked", "scored"))
    texts = [
        (pivots[scored], marked[scored]) for pivots, marked, scored in zip(*columns, strict=True)
    ]
    truth = np.concatenate([marked for _, marked in texts])
    scores = np.concatenate([aol(pivots).score for pivots, _ in texts])
    assert best_at_fpr(scores, truth).tpr == pytest.approx(EDITS[edit], abs=0.03)
    found = [spot(pivots, 0.05, fraction=marked.mean()).marked for pivots, marked in texts]
    assert token_metrics(np.concatenate(found), truth).mfdr <= 0.06
