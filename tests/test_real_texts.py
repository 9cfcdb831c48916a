"""Text from vLLM's own sampler, and news that no model wrote."""

import pytest
from support import (
    FORMATS,
    MODEL,
    assert_holds_level,
    overlap,
    random_profile,
    shared_rows,
)

import spotmark
from spotmark.text.tokenizer import load_tokenizer


@pytest.fixture
def engine_texts():
    rows = [row for row in shared_rows("data/engine-texts.jsonl") if row["format"] == "vllm-gumbel"]
    assert rows
    return [(row, spotmark.Profile("vllm", row["config"], row["tokenizer"])) for row in rows]


def test_vllm_text_is_found_under_its_key_only(engine_texts, rng):
    for row, profile in engine_texts:
        assert spotmark.Verifier(profile).check(row["text"]).verdict == "watermarked"
        other = random_profile("vllm", rng, row["tokenizer"])
        assert spotmark.Verifier(other).check(row["text"]).verdict == "not_found"


def test_only_the_answer_after_a_prompt_is_a_passage(engine_texts):
    shown = []
    for row, profile in engine_texts:
        text = f"{row['prompt']}\n\n{row['text']}"
        result = spotmark.Verifier(profile).check(text)
        answer = len(row["prompt"]) + 2, len(text)
        assert result.passages[0].start >= len(row["prompt"])
        assert overlap(result.passages + result.undecided, *answer) > 0.9
        shown.append(overlap(result.passages, *answer))
    assert sum(shown) / len(shown) > 0.7


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_news_is_flagged_no_more_often_than_alpha(name, rng):
    articles = [row["text"] for row in shared_rows("data/human-news.jsonl")]
    tokenized = load_tokenizer(MODEL).tokenize(articles, offsets=False)
    # A key of its own for each pair, as the binomial bound needs independent trials.
    results = [
        spotmark.Verifier(random_profile(name, rng)).check(token_ids=each.ids, localize=False)
        for each in tokenized * 100
    ]
    assert_holds_level([result.p_value for result in results], levels=(0.05, 0.01, 0.001))
    assert all((r.verdict == "watermarked") == (r.p_value <= 0.001) for r in results)
