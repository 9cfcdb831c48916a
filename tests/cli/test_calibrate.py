import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE, marked_prose, profile_of

import spotmark
from spotmark.text.tokenizer import load_tokenizer

FILE = Path("spotmark-calibration/vllm.json")
FOOTER = (
    "This message and any attachments are intended only for the named recipient, and if it has "
    "reached you in error, please tell the sender at once and delete every copy that you hold."
)


def save(name, texts):
    Path(name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def records(count, rng):
    words = sorted(set(re.findall(r"[a-z]+", PROSE_BEFORE + PROSE_AFTER)))
    return [f"{' '.join(rng.choice(words, size=20))}. {FOOTER}" for _ in range(count)]


@pytest.fixture(scope="module")
def answers(writer):
    prompts = [f"The {who} said that" for who in ("mayor", "coach", "doctor", "pilot", "judge")]
    return marked_prose(writer, profile_of("vllm"), prompts, length=110)


@pytest.mark.slow
def test_a_fit_is_reported_saved_and_used(cli, operator, answers, rng):
    save("marked.jsonl", [*answers, answers[0], "", PROSE_BEFORE])
    save("unmarked.jsonl", records(200, rng))
    before = json.loads(cli("check", "doc.txt", "--json").out)

    outcome = cli("calibrate", "--marked", "marked.jsonl")
    assert outcome.status == 0
    assert re.search(r"first 50 tokens +83.3% +\(5 of 6;", outcome.out)  # The unmarked one counts.
    assert re.search(r"whole +83.3% +\(5 of 6;", outcome.out)
    assert "1 of the 6 marked samples show no mark" in outcome.err
    prior = json.loads(FILE.read_text())["prior"]

    report = json.loads(cli("calibrate", "--unmarked", "unmarked.jsonl", "--json").out)["unmarked"]
    interval = stats.binomtest(report["after"]["flagged"], 200).proportion_ci()
    assert [report["after"]["low"], report["after"]["high"]] == pytest.approx(interval, abs=1e-6)
    assert report["boilerplate_share"] > 0.5
    assert json.loads(FILE.read_text())["prior"] == prior
    assert str(KEY) not in FILE.read_text()
    assert len(set(re.findall("[a-z_]{4,}", FILE.read_text()))) < 12

    after = json.loads(cli("check", "doc.txt", "--json").out)
    assert after["method"]["reference"].startswith("calibrated-")
    assert after["verdict"] == "watermarked"
    assert after["fraction"] != before["fraction"]
    verifier = spotmark.Verifier.from_file(assist=MODEL)
    result = verifier.check(FOOTER)
    assert result.n_scored <= 1
    assert verifier.check(answers[0]).verdict == "watermarked"
    ids = load_tokenizer(MODEL).tokenize([FOOTER], offsets=False)[0].ids
    assert verifier.stream().feed(ids).n_scored == result.n_scored


def test_boilerplate_is_cured_under_the_worst_key(cli, operator, rng):
    save("unmarked.jsonl", records(300, rng))
    assert cli("calibrate", "--unmarked", "unmarked.jsonl").status == 0
    tokenized = load_tokenizer(MODEL).tokenize(records(300, rng), offsets=False)

    footer = load_tokenizer(MODEL).tokenize([" " + FOOTER], offsets=False)[0].ids

    def luck(key):
        verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": key}))
        return verifier.check(token_ids=footer, localize=False).p_value

    unluckiest = sorted(range(1000, 2000), key=luck)[:30]

    def worst(calibration):
        rates = []
        for key in unluckiest:
            profile = spotmark.Profile("vllm", {"key": key}, calibration=calibration)
            results = spotmark.Verifier(profile, alpha=0.01).check_many(
                token_ids=[each.ids for each in tokenized], localize=False
            )
            rates.append(np.mean([each.verdict == "watermarked" for each in results]))
        return max(rates)

    assert worst(None) > 0.1
    assert worst(FILE) <= 0.03


def test_boilerplate_owes_nothing_to_the_key(cli, operator, rng):
    save("unmarked.jsonl", records(50, rng))
    cli("init", "--tokenizer", MODEL, "--name", "other")
    assert cli("calibrate", "--unmarked", "unmarked.jsonl").status == 0
    assert FILE.read_text() == FILE.with_name("other.json").read_text()


@pytest.mark.slow
def test_unmarked_samples_reveal_a_wrong_key(refusal, operator, answers, rng):
    save("marked.jsonl", [answers[0], *records(20, rng)])
    assert "not marked under profile 'vllm'" in refusal("calibrate", "--marked", "marked.jsonl")
    save("marked.jsonl", answers)
    Path("watermark.json").write_text(json.dumps({"key": KEY + 1}))
    assert "not marked under profile 'vllm'" in refusal("calibrate", "--marked", "marked.jsonl")
    assert not FILE.exists()


@pytest.mark.slow
def test_marked_text_among_the_unmarked_draws_a_warning(cli, operator, answers, rng):
    save("unmarked.jsonl", answers + records(20, rng))
    assert "probably do carry the mark" in cli("calibrate", "--unmarked", "unmarked.jsonl").err


@pytest.mark.parametrize(
    ("content", "option", "message"),
    [
        ('{"text": "Too short."}', "--marked", "a fit needs 200"),
        ('{"text": "Only one."}', "--unmarked", "at least two"),
        ('{"text": "a"}\n{"body": "b"}', "--unmarked", "Line 2"),
        ("", "--marked", "no text"),
    ],
)
def test_bad_samples(refusal, operator, content, option, message):
    Path("samples.jsonl").write_text(content)
    assert message in refusal("calibrate", option, "samples.jsonl")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "'version'"),
        ({"context_width": 3}, "context width of 3"),
        ({"tokenizer_fingerprint": "v1-other"}, "calibrated with tokenizer v1-other"),
        ({"prior": {"probabilities": [1], "weights": [], "odds": []}}, "damaged"),
        ({"boilerplate": [-1]}, "damaged"),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(cli, refusal, operator, change, message, rng):
    save("unmarked.jsonl", records(3, rng))
    cli("calibrate", "--unmarked", "unmarked.jsonl")
    FILE.write_text(json.dumps(json.loads(FILE.read_text()) | change))
    assert message in refusal("check", "doc.txt")


@pytest.mark.slow
def test_repeated_marked_text_is_not_taken_for_boilerplate(refusal, operator, answers, rng):
    save("one.jsonl", answers + records(20, rng))
    save("two.jsonl", [f"{answer} Thanks." for answer in answers])
    files = "--unmarked", "one.jsonl", "--unmarked", "two.jsonl"
    assert "would hide real marks" in refusal("calibrate", *files)
    assert not FILE.exists()
