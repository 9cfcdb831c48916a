"""A person's words beside a model's, in whole documents."""

import numpy as np
import pytest
from mixtures import BLOCKS, dialogue, joined, with_block
from support import PROSE_AFTER, PROSE_BEFORE, marked_prose, profile_of, shared, shared_rows

import spotmark


@pytest.fixture(scope="module")
def marked_texts(writer, answer):
    return [answer, *marked_prose(writer, profile_of("vllm"), ["The harbour was quiet until"])]


def shares(result, text, spans):
    inside = np.zeros(len(text), dtype=bool)
    for passage in result.passages:
        inside[passage.start : passage.end] = True
    return [inside[start:end].mean() for start, end in spans]


def verifier_of(row):
    name = row["format"].removesuffix("-gumbel").removesuffix("-dual-key")
    return spotmark.Verifier(spotmark.Profile(name, row["config"], row["tokenizer"]))


@pytest.mark.parametrize("place", ["before", "after", "between"])
def test_a_repetitive_block_stays_out(place, verifier, marked_texts, rng):
    blocks, answers = [], []
    for kind in list(BLOCKS) * 10:
        mixture = with_block(*marked_texts[:2], kind, place, rng)
        result = verifier.check(mixture.text)
        blocks += shares(result, mixture.text, mixture.persons)
        answers += shares(result, mixture.text, mixture.models)
    assert sum(share > 0.25 for share in blocks) <= 1
    assert min(answers) > 0.85


def test_passages_hold_whole_words_and_no_blank_line_at_their_ends(verifier, marked_texts, rng):
    for _ in range(40):
        cuts = rng.integers(100, 200, size=4)
        text = (
            PROSE_BEFORE[: cuts[0]] + marked_texts[0][cuts[1] : -cuts[2]] + PROSE_AFTER[cuts[3] :]
        )
        edges = [at for each in verifier.check(text).passages for at in (each.start, each.end)]
        assert edges
        assert not any(text[at - 1 : at + 1].isalnum() for at in edges)
    text = f"<div class='reply'>\n\n{marked_texts[0]}\n\n\n</div><p>Reply</p>"
    [passage] = verifier.check(text).passages
    assert not {"<", "\n"} & set(text[passage.start : passage.end])


def test_a_second_copy_is_named_as_a_repeat(verifier, marked_texts):
    mixture = joined([(True, marked_texts[0]), (False, PROSE_BEFORE), (True, marked_texts[0])])
    result = verifier.check(mixture.text)
    [passage], [repeat] = result.passages, result.repeats
    assert (passage.start, passage.end) == pytest.approx(mixture.models[0], abs=30)
    assert (repeat.start, repeat.end) == pytest.approx(mixture.models[1], abs=30)
    assert result.to_dict()["repeats"][0]["start"] == repeat.start
    quoted = joined([(False, PROSE_BEFORE), (True, marked_texts[0]), (False, PROSE_BEFORE)])
    assert verifier.check(quoted.text).repeats == []


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("answer-then-log", 1532, None),
        ("answer-then-rota", 1451, None),
        ("table-between", 1534, 2933),
    ],
)
def test_the_reported_files(name, start, end):
    text = shared(f"inputs/{name}.txt").read_text(encoding="utf-8")
    profile = spotmark.Profile("vllm", {"key": 20261225}, "HuggingFaceTB/SmolLM2-135M-Instruct")
    result = spotmark.Verifier(profile).check(text)
    answer, block = shares(result, text, [(0, start), (start + 2, end)])
    assert (answer > 0.7, block) == (True, 0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spotmark.SpotmarkWarning")
@pytest.mark.parametrize(
    ("file", "most_turns", "least_covered"),
    [("engine-texts", 0.03, 0.72), ("chat-answers", 0.06, 0.42)],
)
def test_dialogues(file, most_turns, least_covered, rng):
    news = [row["text"] for row in shared_rows("data/human-news.jsonl")]
    turns, covered = [], []
    for row in shared_rows(f"data/{file}.jsonl"):
        verifier = verifier_of(row)
        for _ in range(20 * (row.get("kind", "essay") == "essay")):
            mixture = dialogue(row["text"], news, rng)
            result = verifier.check(mixture.text)
            turns += shares(result, mixture.text, mixture.persons)
            lengths = [end - start for start, end in mixture.models]
            covered.append(
                np.average(shares(result, mixture.text, mixture.models), weights=lengths)
            )
    assert np.mean(np.greater(turns, 0.5)) <= most_turns
    assert np.mean(covered) >= least_covered


@pytest.mark.slow
def test_the_interval_allows_that_an_unedited_answer_is_so_whatever_the_verdict():
    highs = [
        verifier_of(row).check(row["text"]).fraction.high
        for row in shared_rows("data/chat-answers.jsonl")
    ]
    assert np.mean(np.greater_equal(highs, 0.95)) >= 0.92
