import pickle

import numpy as np
import pytest
from support import MODEL, PROSE_AFTER, PROSE_BEFORE, assert_holds_level, profile_of, random_profile

import spotmark
from spotmark import lab
from spotmark.assist.local import load_assist
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.profile import loaded
from spotmark.stats.detection import TESTS
from spotmark.text.tokenizer import load_tokenizer

OTHER_TOKENIZER = "google/flan-t5-small"


@pytest.fixture(scope="module")
def assisted():
    return spotmark.Verifier(profile_of("vllm"), assist=MODEL)


@pytest.mark.slow
def test_it_finds_more_of_the_marks_that_survive(assisted, verifier, answer, writer, rng):
    original = writer.encode(answer)
    texts = [lab.substitute(original, 0.1, vocab_size=50257, rng=rng) for _ in range(12)]
    truth = np.concatenate([lab.true_marks(original, ids, 4) for ids in texts])

    def squared_error(verifier):
        results = verifier.check_many(token_ids=texts)
        return np.mean((np.concatenate([each.tokens.score for each in results]) - truth) ** 2)

    assert squared_error(assisted) < 0.9 * squared_error(verifier)


def test_text_ids_and_a_bare_verdict_agree(assisted, answer, writer):
    result = assisted.check(answer)
    assert (result.verdict, result.method.assist) == ("watermarked", MODEL)
    assert assisted.check(answer, localize=False).log10_p == result.log10_p
    assert assisted.check(token_ids=writer.encode(answer)).log10_p == pytest.approx(result.log10_p)
    assert pickle.loads(pickle.dumps(assisted)).check(answer) == result


@pytest.mark.parametrize("text", ["", " \n", "a", "中文 😀 \r\n\ufeff x", "<|endoftext|>" * 3])
def test_odd_texts(assisted, text):
    assert assisted.check(text).verdict == "inconclusive"


def test_ids_without_a_tokenizer_are_taken_for_the_models_own(assisted, answer, writer):
    ids = [*writer.encode(answer), 2**32 - 1]
    with pytest.warns(spotmark.SpotmarkWarning, match="no tokenizer"):
        result = spotmark.Verifier(profile_of("vllm", None), assist=MODEL).check(token_ids=ids)
    assert result == assisted.check(token_ids=ids)


def test_another_tokenizers_tokens_share_out_the_same_surprisal():
    surprise = load_assist(MODEL).read(PROSE_BEFORE)
    own, other = (
        load_tokenizer(name).tokenize([PROSE_BEFORE], offsets=True)[0].ends
        for name in (MODEL, OTHER_TOKENIZER)
    )
    _, in_own, in_other = np.intersect1d(
        own, other[np.diff(other, append=-1) != 0], return_indices=True
    )
    closing = np.flatnonzero(np.diff(other, append=-1))[in_other]
    assert len(own) != len(other)
    assert surprise.of_tokens(other).cumsum()[closing] == pytest.approx(
        surprise.of_tokens(own).cumsum()[in_own]
    )


@pytest.mark.slow
def test_windows_match_one_pass_over_a_text_longer_than_they_are(writer):
    import torch

    text = " ".join([PROSE_BEFORE, PROSE_AFTER] * 9)
    [read] = load_tokenizer(MODEL).tokenize([text], offsets=True)
    found = load_assist(MODEL).read(text).of_tokens(read.ends)
    assert len(found) == len(read.ids) > 1024
    # The first window, and the second, which starts a quarter of a window before its own tokens.
    ids = torch.tensor([50256, *read.ids.tolist()])
    for start, first in (0, 0), (384, 512):
        with torch.no_grad():
            logits = writer.model(ids[None, start : start + 512]).logits[0]
        losses = -logits.log_softmax(-1)[range(512), ids[start + 1 : start + 513]]
        total = float(losses[first - start :].sum())
        assert found[first : start + 512].sum() == pytest.approx(total, rel=1e-3)


@pytest.mark.parametrize("model", ["real", "absurd"])
def test_the_level_holds_with_any_model(model, rng):
    [read] = load_tokenizer(MODEL).tokenize([PROSE_BEFORE], offsets=True)
    surprisals = load_assist(MODEL).read(PROSE_BEFORE).of_tokens(read.ends)
    if model == "absurd":
        surprisals = rng.choice([0.0, 30.0], size=len(surprisals))
    texts = (
        read_pivots(loaded(random_profile("vllm", rng)), read.ids, None, surprisals)
        for _ in range(4000)
    )
    assert_holds_level([TESTS["auto"].evidence(each).p_value for each in texts], (0.3, 0.05, 0.005))


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(spotmark.ConfigError, match="Cannot load the assist model"):
        spotmark.Verifier(profile_of("vllm"), assist=tmp_path)
