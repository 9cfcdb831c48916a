import pickle

import numpy as np
import pytest
from support import CHAT_MODEL, MODEL, PROSE_AFTER, PROSE_BEFORE, marked_prose, profile_of

import spotmark
from spotmark import lab
from spotmark.assist.local import load_assist
from spotmark.documents import typed_document
from spotmark.generation.writer import Sampling
from spotmark.report.document import CheckedDocument
from spotmark.report.wording import explanation
from spotmark.text.tokenizer import load_tokenizer


@pytest.fixture(scope="module")
def assisted():
    return spotmark.Verifier(profile_of("vllm"), assist=MODEL)


@pytest.mark.slow
def test_it_finds_more_of_the_marks_that_survive(assisted, verifier, answer, writer, rng):
    prompts = [f"The {who} said that" for who in ("mayor", "coach", "doctor", "pilot", "judge")]
    originals = (
        list(map(writer.encode, [answer, *marked_prose(writer, profile_of("vllm"), prompts)])) * 3
    )
    texts = [lab.substitute(each, 0.1, vocab_size=50257, rng=rng) for each in originals]
    truth = np.concatenate(
        [lab.true_marks(*pair, 4) for pair in zip(originals, texts, strict=True)]
    )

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
    text = f"{PROSE_BEFORE} Ça, c’est 中文 😀, and it goes on in plain words."
    own, other = (
        load_tokenizer(name).tokenize([text], offsets=True)[0] for name in (MODEL, CHAT_MODEL)
    )
    view = load_assist(MODEL).read(own.ids)
    shared_out = view.shared_out(view.surprisals, text, other.ends)
    assert len(own.ids) != len(other.ids) == len(shared_out)
    for place in text.index(" ", 300), text.index(" Ça"), text.index(" it goes"), len(text):
        expected = view.surprisals[own.ends <= place].sum()
        assert shared_out[other.ends <= place].sum() == pytest.approx(expected)


@pytest.mark.slow
def test_another_vocabulary_gives_probabilities_and_no_rivals(chat):
    result = spotmark.Verifier(chat.profile, assist=MODEL).check(chat.text)
    assert result.method.assist_gave == "probabilities"


@pytest.mark.slow
def test_windows_match_one_pass_over_a_text_longer_than_they_are(writer):
    import torch

    ids = writer.encode(" ".join([PROSE_BEFORE, PROSE_AFTER] * 9))
    found = load_assist(MODEL).read(np.uint32(ids)).log_probabilities[:, 0]
    assert len(found) == len(ids) > 1024
    # Each opens with a line break. The second starts 128 tokens before its own.
    for start, first in (0, 0), (895, 1023):
        tokens = torch.tensor([198, *ids[start : start + 1023]])
        with torch.no_grad():
            rows = writer.model(tokens[None, :-1]).logits[0].log_softmax(-1)
        expected = rows[range(len(rows)), tokens[1:]][first - start :].numpy()
        assert found[first : start + 1023] == pytest.approx(expected, abs=1e-2)


@pytest.mark.slow
def test_the_writer_and_then_the_prompt_each_add_evidence(chat):
    plain, assisted = (spotmark.Verifier(chat.profile, assist=a) for a in (None, CHAT_MODEL))
    places = "library", "east bridge", "swimming pool", "post office", "museum", "ring road"
    prompts = [f"Write a notice that the {place} is shut until 9 March." for place in places]
    sampling = Sampling(max_new_tokens=40, temperature=0.5)
    texts = map(chat.writer.decode, chat.writer.complete(prompts, chat.profile, sampling, seed=0))
    results = [
        (plain.check(text), assisted.check(text), assisted.check(text, prompt=prompt))
        for text, prompt in zip(texts, prompts, strict=True)
    ]
    assert np.all(np.diff(np.sum([[r.log10_p for r in row] for row in results], axis=0)) < -1)


@pytest.mark.slow
def test_a_prompt_is_a_text_or_messages_and_is_never_scored(chat):
    plain, assisted = (spotmark.Verifier(chat.profile, assist=a) for a in (None, CHAT_MODEL))
    prompted = assisted.check(chat.text, prompt=chat.prompt)
    assert prompted.method.assist_gave == "probabilities+rivals+prompt"
    assert (prompted.n_tokens, prompted.power) == (plain.check(chat.text).n_tokens, None)
    asked = {"role": "user", "content": [{"type": "text", "text": chat.prompt}]}
    for messages in (
        [asked],
        {"messages": [asked]},
        [asked, {"role": "assistant", "content": chat.text}],
    ):
        assert assisted.check(chat.text, prompt=messages) == prompted
    with pytest.warns(spotmark.SpotmarkWarning, match="prompt is not used"):
        assert plain.check(chat.text, prompt=chat.prompt) == plain.check(chat.text)


@pytest.mark.parametrize(
    "prompt", [5, b"a", ["a"], [{"content": "a"}], [{"role": "user", "content": 5}]]
)
def test_a_prompt_of_another_shape_is_refused(assisted, prompt):
    with pytest.raises(spotmark.InputError, match=r"prompt is a text|content"):
        assisted.check("Some words.", prompt=prompt)


@pytest.mark.slow
def test_not_found_says_when_even_a_full_mark_would_be_missed(chat):
    verifier, counting = (
        spotmark.Verifier(chat.profile, assist=CHAT_MODEL),
        ", ".join(map(str, range(1, 40))),
    )
    for text, prompt, missed in (
        (counting, "Count from 1 to 39.", True),
        (PROSE_BEFORE, None, False),
    ):
        result = verifier.check(text, prompt=prompt)
        assert (result.verdict, result.to_dict()["power"] < 0.5) == ("not_found", missed)
        checked = CheckedDocument(name="", source=typed_document(text), result=result)
        assert ("would probably be missed" in explanation(checked)) == missed


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(spotmark.ConfigError, match="Cannot load the assist model"):
        spotmark.Verifier(profile_of("vllm"), assist=tmp_path)


@pytest.mark.slow
def test_the_power_falls_with_a_stated_temperature(chat):
    def power(temperature):
        profile = spotmark.Profile("vllm", {"key": 2**40}, CHAT_MODEL, temperature=temperature)
        verifier = spotmark.Verifier(profile, assist=CHAT_MODEL)
        return verifier.check(chat.text, prompt=chat.prompt).power

    assert power(0.1) < 0.3 < power(0.4) <= power(1)


def test_a_server_without_its_scheme_is_not_taken_for_a_model():
    with pytest.raises(spotmark.ConfigError, match="http://"):
        spotmark.Verifier(profile_of("vllm"), assist="127.0.0.1:8000/v1")
