"""A person's words beside a model's, in whole documents."""

import numpy as np
import pytest
from mixtures import BLOCKS, dialogue, joined, with_block
from support import PROSE_AFTER, PROSE_BEFORE, ROOT, marked_prose, profile_of, shared, shared_rows

import spotmark
from spotmark import lab
from spotmark.lab.study import where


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
    assert (answer > 0.6, block) == (True, 0)
    undecided = sum(
        max(0, min(u.end, end or u.end) - max(u.start, start)) for u in result.undecided
    )
    assert undecided < 0.2 * len(text[start:end])


@pytest.fixture(scope="module")
def answers():
    return lab.read_texts(ROOT / "benchmarks/data/fit.jsonl")


def test_a_persons_sentences_stay_out_of_real_essays(answers):
    essays = [text for text in answers if text.labels["kind"] == "prose"]
    edits = ["none", "interleave:1", "interleave:2", "interleave:3"]
    evaluation = lab.evaluate(essays, edits, localizers=[], human=[PROSE_BEFORE, PROSE_AFTER])
    untouched, *mixed = evaluation.passages
    assert untouched["models"] > 0.5
    assert all(row["persons_low"] < 0.04 and row["persons"] < 0.07 for row in mixed)
    assert mixed[1]["models"] > 0.45
    [extent] = where(evaluation.extents, edit="none")
    assert extent["whole"] >= 0.92
    assert extent["models_ruled_out"] < 0.1


def test_passages_and_undecided_text_fit_together_and_give_the_extent(answers, rng):
    for answer in answers[::2]:
        text = (
            PROSE_BEFORE[: rng.integers(400)] + answer.text + rng.choice(["", "\r\n", PROSE_AFTER])
        )
        result = spotmark.Verifier(answer.profile).check(text)
        if result.verdict != "watermarked":
            assert (result.passages, result.undecided) == ([], [])
            assert result.extent == spotmark.Extent(low=0, high=1)
            continue
        counts = np.zeros(len(text), dtype=int)
        for place in result.passages + result.undecided:
            assert text[place.start : place.end].strip()
            counts[place.start : place.end] += 1
        assert counts.max() == 1
        in_passages = sum(each.end - each.start for each in result.passages)
        assert result.extent.low == pytest.approx(in_passages / len(text))
        # All else that the upper end counts is the white space between them.
        blanks = np.array([character.isspace() for character in text])
        assert counts.mean() <= result.extent.high <= (blanks | (counts > 0)).mean()


def test_the_second_copy_of_a_weak_essay_is_undecided_from_end_to_end(answers):
    shown = []
    for answer in answers[:32]:
        mixture = joined([(True, answer.text), (False, PROSE_BEFORE * 2), (True, answer.text)])
        result = spotmark.Verifier(answer.profile).check(mixture.text)
        if result.passages:
            start, end = mixture.models[1]
            copied = sum(max(0, each.end - max(each.start, start)) for each in result.undecided)
            shown.append(copied / (end - start))
    assert np.mean(np.greater(shown, 0.95)) > 0.9


def test_token_ids_have_an_extent_in_tokens(verifier, answer, rng):
    ids = spotmark.lab.MarkedText(answer, profile_of("vllm")).ids
    noise = rng.integers(20_000, size=2 * len(ids))
    result = verifier.check(token_ids=np.r_[noise, ids])
    assert (result.extent.low, result.extent.high) == pytest.approx((1 / 3, 1 / 3), abs=0.03)
    assert verifier.check(token_ids=ids, localize=False).extent is None


def test_a_chinese_sentence_is_protected_as_an_english_one_is():
    text = shared("inputs/zh.txt").read_text(encoding="utf-8")
    profile = spotmark.Profile("vllm", {"key": 20261225}, "HuggingFaceTB/SmolLM2-135M-Instruct")
    first, stop, rest = text.partition("。")
    own = "我上个星期和妹妹去海边住了三天。", "那里的风很大，我们几乎没有出门。", "后来雨停了！"
    for sentence in own:
        mixture = joined([(True, first + stop), (False, sentence), (True, rest)], "")
        result = spotmark.Verifier(profile).check(mixture.text)
        assert shares(result, mixture.text, mixture.persons) == [0]
        assert result.extent.low > 0.6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spotmark.SpotmarkWarning")
@pytest.mark.parametrize(
    ("file", "most_turns", "least_covered"),
    [("engine-texts", 0.02, 0.6), ("chat-answers", 0.03, 0.4)],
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
