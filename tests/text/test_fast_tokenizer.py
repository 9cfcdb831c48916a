import pytest
from support import MODEL, PROSE_AFTER, PROSE_BEFORE, ROOT

from spotmark.text.fast_tokenizer import FastTokenizer, fast_tokenizer
from spotmark.text.tokenizer import load_tokenizer


@pytest.fixture(scope="module")
def fast():
    return fast_tokenizer(load_tokenizer(MODEL))


def test_it_gives_the_ids_of_the_reference(fast):
    texts = [PROSE_BEFORE, "", " \n", "a<|endoftext|>b", PROSE_AFTER]
    expected = load_tokenizer(MODEL).tokenize(texts, offsets=False)
    assert [each.ids.tolist() for each in fast.ids(texts)] == [e.ids.tolist() for e in expected]


def test_it_hands_back_a_batch_on_which_it_differs(fast):
    other = load_tokenizer(ROOT / "src/spotmark/demo/tokenizer.json")
    assert FastTokenizer(other, fast._backend).ids([PROSE_BEFORE]) is None


def test_a_vocabulary_that_it_cannot_load_is_left_to_the_reference_quietly(capfd):
    assert fast_tokenizer(load_tokenizer(ROOT / "src/spotmark/demo/tokenizer.json")) is None
    assert capfd.readouterr().err == ""
