"""An assist and a prompt in `check`, `scan` and `serve`."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import rows_in
from servers import serving
from support import MODEL, PROSE_AFTER, PROSE_BEFORE, assert_holds_level, write_keyring

import spotmark
from spotmark.assist import open_assist
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import content_of
from spotmark.pipeline.engine import Engine
from spotmark.profiles.keyring import Keyring
from spotmark.records.records import Record
from spotmark.result import rounded

PROMPT = "The harbour master said on Monday that"
MESSAGES = [{"role": "user", "content": PROMPT}]


def test_check_reads_a_prompt_as_text_or_as_messages(cli, refusal, operator, engine, answer):
    Path("answer.txt").write_text(answer[:200], encoding="utf-8")
    Path("typed.txt").write_text(f"{PROMPT}\r\n", encoding="utf-16")
    Path("log.json").write_text(json.dumps({"messages": MESSAGES}, indent=1))
    command = "check", "answer.txt", "--json", "--assist", engine.url, "--prompt"
    typed, logged = (json.loads(cli(*command, name).out) for name in ("typed.txt", "log.json"))
    assert typed == logged
    assert typed["method"]["assist_gave"] == "probabilities+rivals+prompt"
    assert "--assist" in refusal("check", "answer.txt", "--prompt", "typed.txt")
    assert "holds a key" in refusal(*command, "watermark.json")
    for written, cause in (" ", "no prompt"), (f"{json.dumps(MESSAGES)[:-1]},]", "not valid JSON"):
        Path("log.json").write_text(written)
        assert cause in refusal(*command, "log.json")
    engine.mishaps = [(500, {})] * 3
    assert "assist server failed" in refusal(*command, "typed.txt")


def test_a_profile_may_state_its_sampling(cli, refusal, operator, document):
    before = json.loads(cli("check", "doc.txt", "--json").out)["log10_p"]
    Path("spotmark.toml").write_text(f"{Path('spotmark.toml').read_text()}temperature = 1\n")
    assert json.loads(cli("check", "doc.txt", "--json").out)["log10_p"] < before
    init = "init", "--tokenizer", MODEL, "--temperature", "0.7", "--top-p"
    assert "top_p must be a number" in refusal(*init, "90")
    assert cli(*init, "0.9").status == 0
    assert "temperature = 0.7\ntop_p = 0.9" in Path("spotmark.toml").read_text()


def test_a_scan_assists_the_doubtful_rows_with_their_prompts(
    cli, refusal, operator, engine, answer
):
    texts = answer[:150], PROSE_BEFORE[:300], PROSE_AFTER[:300]
    rows = [{"text": text, "asked": MESSAGES} for text in texts]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), "b.parquet")
    with Path("c.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text", "asked"], *([text, PROMPT] for text in texts)])
    options = "--assist", engine.url, "--prompt-column", "asked", "--assist-below", "0.01"
    outcome = cli(
        "scan", "a.jsonl", "b.parquet", "c.csv", "--out", "out", "--workers", "1", *options
    )
    assert "The assist model read 3 rows" in outcome.out
    assert "up to 1% of unmarked ones" in outcome.err
    plain, assisted = (spotmark.Verifier.from_file(assist=each) for each in (None, engine.url))
    expected = [assisted.check(texts[0], prompt=PROMPT), *plain.check_many(texts[1:])]
    rounded_log10_p = [rounded(each).log10_p for each in expected]
    assert [row["log10_p"] for row in rows_in("out")] == rounded_log10_p * 3
    assert "need an --assist" in refusal("scan", "a.jsonl", "--out", "o", *options[2:])
    missing = cli("scan", "a.jsonl", "--out", "o", *options[:3], "other")
    assert (missing.status, "--prompt-column" in missing.err) == (2, True)


@pytest.mark.slow
def test_a_scan_loads_a_local_assist_in_its_worker(cli, operator):
    assert cli("scan", "doc.txt", "--out", "out", "--assist", MODEL).status == 0
    assert [row["method"]["assist"] for row in rows_in("out")] == [MODEL]


def test_the_service_takes_a_prompt_at_the_level_full_only(tmp_path, engine, answer):
    write_keyring(tmp_path)
    with serving(tmp_path, "--assist", engine.url) as server:
        full, lower, text = server.token("full"), server.token("passages"), answer[:200]
        single = server.check(full, text=text, prompt=PROMPT).json()
        assert single["method"]["assist_gave"].endswith("prompt")
        documents = [{"text": text, "prompt": MESSAGES}, {"text": text}]
        batch = server.check(full, "/v1/check/batch", documents=documents).json()["results"]
        assert batch[0] == single | {"among": 2, "stands_among_files": True}
        assert batch[1]["method"]["assist_gave"] == "probabilities+rivals"
        assert server.check(lower, text=text, prompt=PROMPT).status_code == 403
        assert server.check(lower, "/v1/check/batch", documents=documents).status_code == 403
        assert server.check(full, text=text, prompt=[{"content": "a"}]).status_code == 422
        assert server.check(lower, text=PROSE_BEFORE[:400]).json()["power"] in (0.8, 0.9, 1)
        engine.mishaps = [(400, {})] * 2
        failed = server.check(lower, text="Other words.")
        assert (failed.status_code, "127.0.0.1" in failed.text) == (503, False)
        assert "The assist server failed" in server.log


def chat(*answers):
    return [
        message
        for answer in answers
        for message in (*MESSAGES, {"role": "assistant", "content": answer})
    ]


def test_an_assisted_chat_has_the_fraction_of_the_whole_row(cli, operator, engine, answer):
    rows = [{"text": chat(answer[:500])}, {"text": chat(PROSE_BEFORE, answer[:500], PROSE_AFTER)}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("scan", "a.jsonl", "--out", "out", "--workers", "1", "--assist", engine.url)
    alone, among = rows_in("out")
    assert among["method"]["assist_gave"] == "probabilities+rivals+prompt"
    assert {passage["turn"] for passage in among["passages"]} == {3}
    marked_tokens = [row["fraction"]["estimate"] * row["n_scored"] for row in (alone, among)]
    assert among["n_scored"] > 2 * alone["n_scored"]
    assert marked_tokens[1] == pytest.approx(marked_tokens[0], rel=0.2)


def test_an_assisted_chat_holds_its_level(engine):
    row = content_of(Record("log", 1, None, chat(PROSE_BEFORE, PROSE_AFTER)), ScanSettings())
    assist = open_assist(engine.url)

    def p_value(key):
        keyring = Keyring.of([spotmark.Profile("vllm", {"key": 10**9 + key}, tokenizer=MODEL)])
        checker = Engine.of(keyring, 1e-9, test="sum").changed(assist=assist)
        return checker.check(row.content, row.prompt(), localize="never").p_value

    assert_holds_level([p_value(key) for key in range(600)])
