"""Text that many documents share: one chance match must not flag them all."""

import csv
import json
import re
from functools import cache
from pathlib import Path

import jwt
import numpy as np
import pyarrow.parquet as pq
import pytest
from corpora import json_lines, rows_in, texts_with
from playwright.sync_api import expect
from servers import serving
from support import (
    CHAT_MODEL,
    KEY,
    MODEL,
    assert_holds_level,
    marked_ids,
    profile_of,
    shared,
    shared_rows,
    write_keyring,
)

import spotmark
from spotmark.pipeline.inputs import NO_PROMPT
from spotmark.text.tokenizer import load_tokenizer

FOOTER = (
    "Sent on behalf of the harbour office. Our counter is open on weekdays from nine until four, "
    "except on public holidays. Please quote your berth number in all letters. Fees are payable in "
    "advance, and boats that are left unattended for over a month may be moved at your cost."
)
FORM = (
    "Section one: describe the purpose of your visit in your own words.\n{}\n\nSection two: list "
    "any equipment that you intend to bring on site.\n{}\n\nI confirm that the answers above are "
    "true, and that I have read the safety notice at the gate."
)


def mails():
    return [f"{text}\n\n{FOOTER}" for text in texts_with("Thanks.", 40, words=25)]


def forms():
    answers = texts_with("None.", 80, words=10)
    return [FORM.format(*answers[n : n + 2]) for n in range(0, 80, 2)]


@cache
def unlucky_key(make_texts):
    """The one of 3,000 keys that best matches what the texts share."""
    common = FOOTER if make_texts is mails else FORM.format("", "")
    ids = load_tokenizer(MODEL).tokenize([common], offsets=False)[0].ids

    def log10_p(key):
        verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": key}))
        return verifier.check(token_ids=ids, localize=False).log10_p

    return min(range(10**12, 10**12 + 3000), key=log10_p)


def set_up(folder, key, texts):
    write_keyring(folder)
    (folder / "watermark.json").write_text(json.dumps({"key": key}))
    (folder / "a.jsonl").write_bytes(json_lines(texts))
    (folder / "class").mkdir()
    for number, text in enumerate(texts):
        (folder / "class" / f"{number}.txt").write_text(text, encoding="utf-8")


def flagged_alone(texts):
    results = spotmark.Verifier.from_file().check_many(texts, localize=False)
    return sum(result.verdict == "watermarked" for result in results)


def assert_nobody_is_accused(cli, texts):
    assert flagged_alone(texts) >= 5
    printed = cli("check", "class", "--csv", "a.csv").out
    assert '"yes"' not in Path("a.csv").read_text()
    assert "It is not held against them: class/0.txt, class/1.txt" in " ".join(printed.split())
    options = "--clean", "clean", "--shard-mb", "0.005", "--json"
    summary = json.loads(cli("scan", "a.jsonl", "--out", "out", *options).out)
    assert summary["clean"]["dropped"] <= summary["watermarked"] <= 2
    rows = rows_in("out")
    assert summary["set_aside"] == flagged_alone(texts) - summary["watermarked"]
    assert summary["watermarked"] == sum(row["verdict"] == "watermarked" for row in rows)
    assert sum("shared_with" in row for row in rows) >= summary["set_aside"]


@pytest.mark.parametrize("make_texts", [mails, forms])
def test_an_unlucky_key_accuses_nobody(cli, tmp_path, make_texts):
    set_up(tmp_path, unlucky_key(make_texts), make_texts())
    assert_nobody_is_accused(cli, make_texts())


def test_the_reported_disclaimer_accuses_nobody(cli, tmp_path):
    shared("inputs/cleaning")
    texts = [row["text"] for row in shared_rows("inputs/cleaning/shared-disclaimer.jsonl")]
    set_up(tmp_path, 5434520104406372683, texts)
    Path("spotmark.toml").write_text(Path("spotmark.toml").read_text().replace(MODEL, CHAT_MODEL))
    assert_nobody_is_accused(cli, texts)


@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
def test_a_scan_sees_that_unflagged_rows_share_the_footer(cli, tmp_path, output_format):
    set_up(tmp_path, unlucky_key(mails), mails())
    results = spotmark.Verifier.from_file().check_many(mails(), localize=False)
    by_p = sorted(zip((result.p_value for result in results), mails(), strict=True))
    Path("a.jsonl").write_bytes(json_lines([text for p, text in by_p if p > 0.001]))
    Path("b.jsonl").write_bytes(json_lines([text for p, text in by_p if p <= 0.001][-2:]))
    options = "--out", "out", "--output-format", output_format, "--clean", "clean", "--json"
    summary = json.loads(cli("scan", "a.jsonl", "b.jsonl", *options).out)
    assert (summary["set_aside"], summary["watermarked"], summary["clean"]["dropped"]) == (2, 0, 0)


def test_a_review_gives_the_same_rows_in_parquet_and_after_a_stop(cli, tmp_path):
    set_up(tmp_path, unlucky_key(mails), mails())
    command = "scan", "a.jsonl", "--out", "out", "--output-format", "parquet", "--json"

    def outcome():
        summary = json.loads(cli(*command, "--shard-mb", "0.005").out)
        counts = {name: summary[name] for name in ("rows", "watermarked", "set_aside", "tokens")}
        return counts, pq.read_table("out").to_pylist()

    first = outcome()
    assert first[0]["set_aside"] >= 5
    min(Path("out").glob("part-*")).unlink()
    assert outcome() == first


def test_forty_copies_of_a_marked_answer_are_found_and_named(cli, tmp_path, answer):
    texts = [f"{text}\n\n{answer}" for text in texts_with("Hello.", 40, words=25)]
    set_up(tmp_path, KEY, [*texts, FOOTER])
    printed = " ".join(cli("check", "class").out.split())
    assert "Watermark found in 40 of 41 files" in printed
    assert "40 files share text, which is evidence only once: class/0.txt" in printed
    summary = json.loads(cli("scan", "a.jsonl", "--out", "out", "--clean", "clean", "--json").out)
    assert summary["clean"]["dropped"] == summary["boilerplate"]["rows"] == 40


def names_in(output):
    return set(re.findall(r"class[/_](\d+)\.txt", output))


@pytest.mark.parametrize("is_marked", [True, False])
def test_only_the_reviewer_is_told_who_shares_a_text(cli, tmp_path, answer, is_marked):
    if is_marked:
        set_up(tmp_path, KEY, [f"{text}\n\n{answer}" for text in texts_with("Hi.", 40, words=25)])
    else:
        set_up(tmp_path, unlucky_key(mails), mails())
    outputs = "--reports", "each", "--html", "all.html", "--csv", "a.csv", "--details"
    printed = " ".join(cli("check", "class", *outputs).out.split())

    reports = {path.name: path.read_text(encoding="utf-8") for path in Path("each").iterdir()}
    assert len(reports) == 40
    for name, report in reports.items():
        assert names_in(report) == names_in(name)
    assert sum("also stands in 39 other files. " in report for report in reports.values()) >= 5

    for output in printed, Path("all.html").read_text(encoding="utf-8"):
        assert len(names_in(re.search(r"in 39 other files \((.*?)\)", output)[1])) == 39
    with Path("a.csv").open(encoding="utf-8-sig") as table:
        assert max(len(names_in(row["shared_with"])) for row in csv.DictReader(table)) == 39


@pytest.mark.slow
def test_a_batchs_report_and_receipt_name_no_other_file(tmp_path, answer):
    write_keyring(tmp_path)
    texts = [f"{text}\n\n{answer}" for text in texts_with("Hi.", 4, words=25)]
    uploads = [("file", (f"class_{n}.txt", text.encode())) for n, text in enumerate(texts)]
    options = {"report": "true", "receipt": "true"}
    with serving(tmp_path, "--anonymous", "full") as server:
        response = server.client.post("/v1/check/batch", data=options, files=uploads)
    results = response.json()["results"]
    assert len(results) == 4
    for number, result in enumerate(results):
        assert "also stands in 3 other files. " in result["report"]
        assert names_in(json.dumps(result)) == {str(number)}
        claims = jwt.decode(result["receipt"], options={"verify_signature": False})
        assert claims["result"]["shared_with"] == 3
        assert not names_in(json.dumps(claims))


def test_copies_of_a_weak_match_are_not_passed_off_as_short_or_unmarked(cli, tmp_path):
    texts = [FOOTER] * 40
    set_up(tmp_path, unlucky_key(mails), texts)
    assert flagged_alone(texts) == 40
    printed = " ".join(cli("check", "class", "--reports", "each").out.split())
    assert "class/7.txt Too little text of its own to tell" in printed
    report = " ".join(Path("each/class_7.txt.report.html").read_text().split())
    assert "Checked alone, this text would be flagged" in report
    assert "No watermark showed" not in report


def test_a_mark_in_ones_own_words_is_found_beside_a_lucky_footer(cli, tmp_path, rng):
    key = unlucky_key(mails)
    ids = marked_ids(profile_of("vllm", key=key), 60, rng, vocabulary=5000)
    own = load_tokenizer(MODEL).decode(np.uint32(ids))[0]
    set_up(tmp_path, key, [f"{own}\n\n{FOOTER}", *mails()[1:]])
    cli("check", "class", "--csv", "a.csv")
    standing = [line for line in Path("a.csv").read_text().splitlines() if '"yes"' in line]
    assert [line.split(",")[0] for line in standing] == ['"class/0.txt"']


@pytest.mark.slow
def test_reviewed_p_values_hold_their_level_even_under_a_key_that_favours_the_footer(rng):
    """Only the own words are random here, and shared text may help them by a factor of ten."""
    verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": unlucky_key(mails)}), alpha=0.03)
    footer = load_tokenizer(MODEL).tokenize([FOOTER], offsets=False)[0].ids
    texts = [np.append(rng.integers(5000, size=30), footer).astype(np.uint32) for _ in range(1000)]
    results = verifier.check_many(token_ids=texts, localize=False)
    found = {n: (texts[n], NO_PROMPT, r) for n, r in enumerate(results) if r.p_value <= 0.03}
    assert len(found) > 300
    phrases = [verifier._engine.phrases(ids) for ids in texts]
    reviews = verifier._engine.review_together(found, phrases)
    p_values = np.ones(len(texts))
    for number, review, _ in reviews:
        p_values[number] = review.applied_to(results[number]).p_value
    assert (p_values >= [result.p_value for result in results]).all()
    assert_holds_level(np.minimum(10 * p_values, 1), levels=(0.3, 0.1))


@pytest.mark.slow
def test_the_page_and_a_batch_allow_for_it_too(tmp_path, browser):
    set_up(tmp_path, unlucky_key(mails), mails())
    with serving(tmp_path, "--anonymous", "full") as server:
        documents = [{"text": text} for text in mails()]
        results = server.check(None, "/v1/check/batch", documents=documents).json()["results"]
        assert sum(result["verdict"] == "watermarked" for result in results) <= 2
        page = browser.new_page()
        page.goto(server.url)
        page.set_input_files("#file", sorted((tmp_path / "class").iterdir()))
        page.get_by_role("button", name="Check", exact=True).click()
        page.locator("#files").wait_for()
        expect(page.locator("#files")).to_contain_text("leaving aside text that it shares")
        assert page.locator("#files tr.watermarked").count() <= 2
        page.close()
