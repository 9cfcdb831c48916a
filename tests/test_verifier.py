"""The verifier on token ids."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from support import FORMATS, assert_holds_level, marked_ids, profile_of, random_profile

import spotmark
from spotmark.stats import Spot, SumTest
from spotmark.text.limits import MAX_TOKEN_IDS


@pytest.fixture(params=FORMATS)
def profile(request):
    return profile_of(request.param, tokenizer=None)


def test_marked_ids_are_found_under_their_key_only(profile, rng):
    ids = marked_ids(profile, 200, rng)
    result = spotmark.Verifier(profile).check(token_ids=ids)
    assert (result.verdict, result.n_tokens, result.n_scored) == ("watermarked", 200, 196)
    total = -np.log1p(-result.tokens.pivot[4:]).sum()
    summed = spotmark.Verifier(profile, test="sum").check(token_ids=ids)
    assert summed.p_value == pytest.approx(stats.gamma.sf(total, 196), rel=1e-9, abs=0)
    [passage] = result.passages
    assert (passage.token_start, passage.token_end, passage.start) == (0, 200, None)

    other = spotmark.Verifier(random_profile(profile.format, rng)).check(token_ids=ids)
    assert (other.verdict, other.passages, other.fraction.estimate) == ("not_found", [], 0)
    assert not other.tokens.marked.any()
    assert other.tokens.score.any()


@pytest.mark.parametrize("length", [0, 1, 4])
def test_no_scored_position_is_inconclusive(profile, length):
    result = spotmark.Verifier(profile).check(token_ids=list(range(length)))
    assert (result.verdict, result.p_value, result.n_scored) == ("inconclusive", 1, 0)
    assert '"log10_p": 0.0' in result.to_json(tokens=True)


@pytest.mark.parametrize(
    ("length", "verdict"), [(5, "inconclusive"), (53, "inconclusive"), (54, "not_found")]
)
def test_not_found_takes_fifty_scored_positions(profile, length, verdict):
    result = spotmark.Verifier(profile).check(token_ids=range(length))
    assert json.loads(result.to_json(tokens=True))["verdict"] == verdict


def test_log10_p_stays_finite_when_p_underflows(profile, rng):
    result = spotmark.Verifier(profile).check(token_ids=marked_ids(profile, 6000, rng))
    assert result.p_value == 0
    assert -math.inf < result.log10_p < -400
    assert -math.inf < result.passages[0].log10_p < -400


def test_a_repeated_sentence_holds_the_level(profile, rng):
    ids = list(range(100, 112)) * 200
    verifiers = (spotmark.Verifier(random_profile(profile.format, rng)) for _ in range(1000))
    results = [each.check(token_ids=ids, localize=False) for each in verifiers]
    assert {result.n_scored for result in results} == {12}
    assert_holds_level([result.p_value for result in results])


def test_the_best_of_several_profiles_holds_the_level(rng):
    verifier = spotmark.Verifier([random_profile(name, rng) for name in FORMATS * 5])
    results = verifier.check_many(token_ids=rng.integers(50_000, size=(3000, 60)), localize=False)
    assert_holds_level([result.p_value for result in results])


def test_the_matching_profile_is_named_and_pays_for_the_others(profile, rng):
    ids = marked_ids(profile, 200, rng)
    alone = spotmark.Verifier(profile).check(token_ids=ids)
    others = [random_profile(profile.format, rng) for _ in range(9)]
    among = spotmark.Verifier([*others, profile]).check(token_ids=ids)
    assert among.profile == among.passages[0].profile == f"{profile.format} #10"
    assert among.log10_p == pytest.approx(alone.log10_p + 1)
    assert among.passages[0].log10_p == pytest.approx(alone.passages[0].log10_p + 1)


def test_a_loop_joins_its_passage_but_repeated_human_text_does_not(profile, rng):
    human, marked = rng.integers(2000, 9000, size=200).tolist(), marked_ids(profile, 200, rng)
    verifier = spotmark.Verifier(profile)
    [looping] = verifier.check(token_ids=human + marked + marked[-20:] * 10).passages
    [quoting] = verifier.check(token_ids=human + marked + human).passages
    assert looping.token_end == 600
    assert quoting.token_end == pytest.approx(400, abs=4)


def test_every_way_in_gives_the_same_result(profile, rng):
    import torch

    ids, verifier = marked_ids(profile, 80, rng), spotmark.Verifier(profile)
    expected = verifier.check(token_ids=ids)
    forms = [tuple(ids), np.array(ids), np.array(ids, dtype=np.uint16), torch.tensor(ids)]
    assert verifier.check_many(token_ids=forms) == [expected] * 4
    by_name, by_object = (
        spotmark.Verifier(profile, test=test, localizer=localizer).check(token_ids=ids)
        for test, localizer in (("sum", "spot"), (SumTest(), Spot()))
    )
    assert by_name == by_object != expected
    [bare] = verifier.check_many(token_ids=[ids], localize=False)
    assert bare.log10_p == expected.log10_p
    assert (bare.fraction, bare.passages, bare.tokens) == (None, None, None)


@pytest.mark.parametrize("bad", [-1, 2**32, 2**70, 1.5, "7", None, [1]])
def test_a_bad_id_is_refused_by_position(verifier, bad):
    with pytest.raises(spotmark.InputError, match="at position 2"):
        verifier.check(token_ids=[1, 2, bad])
    with pytest.raises(spotmark.InputError, match=r"token_ids\[1\] .* at position 2"):
        verifier.check_many(token_ids=[[], [1, 2, bad]])
    with pytest.raises(spotmark.InputError, match=r"prompt_ids .* at position 0"):
        verifier.check(token_ids=[1], prompt_ids=[bad])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either"),
        ({"text": "a", "token_ids": [1]}, "either"),
        ({"text": b"a"}, "must be a str"),
        ({"token_ids": "123"}, "flat list"),
        ({"token_ids": np.zeros((1, 9), dtype=int)}, r"shape \(1, 9\)"),
        ({"token_ids": np.array([3, -1])}, "position 1"),
        ({"token_ids": np.array([3, 4, 1.5])}, "position 2"),
        ({"token_ids": range(MAX_TOKEN_IDS + 1)}, "limit"),
    ],
)
def test_bad_input_is_refused(verifier, arguments, message):
    with pytest.raises(spotmark.InputError, match=message):
        verifier.check(**arguments)


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0}, {"alpha": 1}, {"fdr": math.nan}, {"test": "z"}, {"localizer": SumTest()}],
)
def test_bad_options_are_refused(profile, options):
    with pytest.raises(spotmark.ConfigError, match=next(iter(options))):
        spotmark.Verifier(profile, **options)


def test_text_needs_a_tokenizer(profile):
    with pytest.raises(spotmark.ConfigError, match="no tokenizer"):
        spotmark.Verifier(profile).check("text")
