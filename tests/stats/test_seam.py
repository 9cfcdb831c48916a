"""A researcher's own methods, and ours on bare pivots, through public names alone."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import assert_holds_level, marked_ids, profile_of, simulated_uniforms

import spotmark
from spotmark import stats


class Largest:
    name = "largest"

    def evidence(self, pivots: stats.Pivots) -> stats.Evidence:
        surprisals = pivots.scored_surprisals()
        n, largest = len(surprisals), surprisals.max(initial=0)
        log_p = min(0.0, math.log(max(n, 1)) - largest)
        return stats.Evidence(
            statistic=largest, log_p=log_p, n_scored=n, calibration="conservative"
        )

    def localize(self, pivots: stats.Pivots, *, fdr: float, fraction: float) -> stats.Marks:
        score = pivots.spread(pivots.scored_surprisals())
        return stats.Marks(score=score, marked=pivots.spread(score[pivots.scored] > -math.log(fdr)))

    def estimate(self, pivots: stats.Pivots) -> float:
        return 0.25


def test_a_custom_test_localizer_and_estimator(rng):
    profile, own = profile_of("vllm", None), Largest()
    assert all(isinstance(own, k) for k in (stats.DocumentTest, stats.Localizer, stats.Estimator))
    verifier = spotmark.Verifier(profile, alpha=0.1, test=own, localizer=own, fraction=own)
    result = verifier.check(token_ids=(ids := marked_ids(profile, 200, rng)))
    assert (result.method.test, result.method.localizer, result.method.fraction) == ("largest",) * 3
    assert result.p_value == pytest.approx(196 * math.exp(-result.tokens.surprisal.max()))
    assert (result.tokens.marked == (result.tokens.pivot > 0.95) & result.tokens.scored).all()
    assert result.fraction.estimate == 0.25
    assert verifier.check_many(token_ids=[ids], localize=False)[0].p_value == result.p_value


@pytest.mark.parametrize(
    ("option", "members", "message"),
    [
        ("fraction", {"estimate": lambda *_: 1.7}, "from 0 to 1"),
        ("fraction", {"estimate": lambda *_: math.nan}, "from 0 to 1"),
        ("localizer", {"localize": lambda _, p, **__: stats.aol(p.values[p.scored])}, "a token"),
        (
            "test",
            {"evidence": lambda *_: replace(stats.sum_test([0.5]), log_p=math.nan)},
            "finite",
        ),
        ("test", {}, "members of stats.DocumentTest"),
    ],
)
def test_a_faulty_method_is_named(option, members, message):
    own = type("Own", (), {"name": "own", **members})()
    with pytest.raises(spotmark.ConfigError, match=message):
        spotmark.Verifier(profile_of("vllm", None), **{option: own}).check(token_ids=range(99))


def test_pivots_of_another_kind_are_refused_with_the_way_out():
    counts = stats.CountLaw(np.array([0.75, 0.25]), np.ones_like)
    for pivots, options in (None, {}), (np.ones((9, 2)), {"law": counts}):
        with pytest.raises(spotmark.InputError, match="surprisal"):
            stats.combined_test(pivots, 4, **options)
    with pytest.raises(spotmark.InputError, match="true or false"):
        stats.combined_test(np.ones(9), 4, scored=np.arange(9))


def test_bare_pivots_get_the_default_test_and_passages(rng):
    pivots = simulated_uniforms(abs(np.arange(3000) - 1050) < 50, rng, concentration=0.2)
    assert stats.combined_test(pivots, 4).log_p < 3 * stats.sum_test(pivots).log_p
    [found] = stats.find_passages(pivots, 4)
    assert [found.start, found.end] == pytest.approx([997, 1100], abs=8)
    assert found.log_p < math.log(0.001)
    assert stats.find_passages(pivots, 4, scored=np.arange(3000) > 1100) == []
    assert stats.find_passages([], 4) == []
    assert_holds_level([stats.combined_test(row, 4).p_value for row in rng.random((1000, 50))])
