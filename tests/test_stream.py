import numpy as np
import pytest
from support import FORMATS, assert_holds_level, marked_ids, profile_of, random_profile

import spotmark

LI = {"seed": 987_654_321, "c": 2, "seed_way": "skipgram_prf", "vocab_size": 50}


@pytest.mark.parametrize("name", [*FORMATS, "li"])
def test_a_stream_scores_what_a_check_does_however_it_is_fed(name, rng):
    profile = spotmark.Profile("li", LI) if name == "li" else profile_of(name, None)
    verifier, ids = spotmark.Verifier(profile), marked_ids(profile, 200, rng, vocabulary=50)
    prompt, ids = ids[:10], ids[10:] + ids[20:60] + rng.integers(50, size=60).tolist()
    whole = verifier.stream(prompt_ids=prompt).feed(ids)
    single, ragged = (verifier.stream(prompt_ids=prompt) for _ in range(2))
    p_values = [single.feed(token).p_value for token in ids]
    for part in np.split(np.array(ids), [0, 1, 3, 3, 50, 200]):
        ragged.feed(part)

    checked = verifier.check(token_ids=ids, prompt_ids=prompt)
    assert p_values == sorted(p_values, reverse=True)
    for result in single.result(), ragged.result():
        assert result.verdict == "watermarked"
        assert result.log10_p == pytest.approx(whole.log10_p, abs=1e-4)
        assert (result.n_tokens, result.n_scored) == (checked.n_tokens, checked.n_scored)
        assert (result.tokens, result.passages) == (checked.tokens, checked.passages)


def test_the_level_holds_for_one_who_stops_at_the_best_moment(rng):
    ids = np.tile(rng.integers(50257, size=100), 3)  # Repeats across feeds must count once.
    smallest = []
    for _ in range(2500):
        stream = spotmark.Verifier(random_profile("vllm", rng)).stream()
        smallest.append(min(stream.feed(part).p_value for part in np.split(ids, 3)))
    assert_holds_level(smallest, levels=(0.7, 0.5, 0.3, 0.1, 0.01))


def test_a_late_passage_is_found_soon_and_under_the_right_profile(rng):
    profiles = [profile_of("vllm", None), profile_of("gumbel", None)]
    stream = spotmark.Verifier(profiles).stream()
    assert stream.result().verdict == "inconclusive"
    assert stream.feed(rng.integers(50257, size=50_000)).verdict == "not_found"
    assert stream.feed(marked_ids(profiles[1], 80, rng)).verdict == "watermarked"
    [passage] = stream.result().passages
    assert (passage.profile, passage.token_start) == ("gumbel", pytest.approx(50_000, abs=6))


def test_a_bad_id_leaves_the_stream_as_it_was(rng):
    stream = spotmark.Verifier(profile_of("vllm", None)).stream()
    before = stream.feed(rng.integers(50257, size=80))
    for bad in [5, -1], "words", 1.5, [[1, 2]]:
        with pytest.raises(spotmark.InputError):
            stream.feed(bad)
    assert stream.result(localize=False) == before
