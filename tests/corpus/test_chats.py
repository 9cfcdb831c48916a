"""Chat logs, several columns, and columns that are carried along."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import (
    CHAT_MODEL,
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    shared,
)

from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import content_of
from spotmark.records.chats import as_prompt, turns_in
from spotmark.records.records import Record


def write_lines(rows, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def test_the_earlier_turns_are_the_prompt():
    chat = [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}] * 2
    assert as_prompt(list(turns_in(chat))[1].earlier()) == [
        said("user", "Q"),
        said("assistant", "A"),
        said("user", "Q"),
    ]


@pytest.mark.parametrize(
    "options",
    [(), pytest.param(("--assist", MODEL), marks=pytest.mark.slow), ("--output-format", "parquet")],
)
def test_a_row_says_which_turn_each_passage_is_in(scan, answer, options):
    parts = [{"type": "text", "text": PROSE_AFTER}, {"type": "text", "text": f"Well.\n\n{answer}"}]
    chat = [
        said("user", "Hi"),
        said("assistant", PROSE_BEFORE),
        said("user", "Go"),
        said("assistant", parts),
    ]
    quoted = [said("user", answer), said("assistant", PROSE_BEFORE)]
    done = scan(
        write_lines([{"messages": chat}, {"messages": quoted}]),
        "--text-column",
        "messages",
        *options,
    )
    marked, other = done.rows or pq.read_table("out").to_pylist()
    assert other["verdict"] == "not_found"
    [passage] = marked["passages"]
    assert (passage["column"], passage["turn"]) == ("messages.3.content.1.text", 3)
    assert (passage["start"], passage["end"]) == pytest.approx((7, 7 + len(answer)), abs=8)
    assert ("prompt" in (marked["method"]["assist_gave"] or "")) == ("--assist" in options)


def test_negative_indexes_and_several_columns(scan, answer):
    rows = [{"a": PROSE_BEFORE, "m": [{"t": "x"}] * n + [{"t": answer}]} for n in (0, 3)]
    rows.append({"a": answer, "m": []})
    done = scan(write_lines(rows), "--text-column", "a", "--text-column", "m.-1.t")
    places = [(row["passages"][0]["column"], row["passages"][0]["start"]) for row in done.rows]
    assert places == [("m.-1.t", 0), ("m.-1.t", 0), ("a", 0)]


def test_columns_are_kept_and_the_summary_is_broken_down(scan, answer):
    rows = [
        {"text": t, "meta": {"site": s}, "n": 1}
        for t, s in [(answer, "a"), ("x", "a"), (None, "b")]
    ]
    done = scan(write_lines(rows), "--keep-column", "n", "--group-by", "meta.site")
    assert [(row["n"], row["meta.site"]) for row in done.rows] == [(1, "a"), (1, "a"), (1, "b")]
    assert done.summary["groups"] == {
        "a": {"rows": 2, "watermarked": 1, "errors": 0},
        "b": {"rows": 1, "watermarked": 0, "errors": 1},
    }
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    assert "no column 'm'" in scan("a.parquet", "--keep-column", "m", out="other").err
    assert "no column 'm'" in scan("log.jsonl", "--group-by", "m", out="other").err
    assert "of its own" in scan("a.parquet", "--keep-column", "verdict", out="other").err


def test_calibrate_reads_the_same_inputs(scan, cli, answer):
    chats = [[said("user", "Hi"), said("assistant", f"{n} {PROSE_BEFORE}")] * 2 for n in range(3)]
    pq.write_table(pa.table({"messages": chats}), "a.parquet")
    done = cli("calibrate", "--unmarked", "a.parquet", "--text-column", "messages", "--json")
    assert json.loads(done.out)["unmarked"]["samples"] == 3


@pytest.mark.parametrize(
    ("name", "options", "verdicts"),
    [
        ("chat.parquet", ["--text-column", "messages"], [True] * 3),
        ("long-window.jsonl.zst", [], [True] * 3),
        ("unquoted.tsv", [], [False, False, True, False, False]),
    ],
)
def test_the_shared_corpora_give_their_right_results(scan, name, options, verdicts):
    Path("watermark.json").write_text('{"key": 20261225}')
    config = Path("spotmark.toml")
    config.write_text(config.read_text().replace(MODEL, CHAT_MODEL))
    rows = scan(str(shared(f"inputs/{name}")), *options).rows
    assert [row["verdict"] == "watermarked" for row in rows] == verdicts


def test_a_chat_whose_assistant_has_an_unknown_name_is_not_taken_for_clean(scan, answer):
    rows = [{"text": [said("user", "Hello"), said(role, answer)]} for role in ("AI", "agent")]
    done = scan(write_lines(rows))
    assert (done.summary["watermarked"], done.summary["partly_checked"]) == (1, 1)
    assert done.rows[1]["verdict"] == "inconclusive"
    assert done.rows[1]["not_checked"] == ["text whose author cannot be told, at text.1.content"]


def test_each_turn_of_a_chat_has_the_turns_before_it_as_its_prompt():
    turns = [said("user", "A?"), said("assistant", "One."), said("user", "B?")]
    turns.append(said("assistant", "Two."))
    row = content_of(Record("log", 1, None, turns), ScanSettings())
    prompt = row.prompt()
    [later] = prompt.later_turns
    assert [message.content for message in prompt.messages] == ["A?"]
    assert [message.content for message in later.messages] == ["A?", "One.", "B?"]
    assert row.content.text[later.start :] == "Two."
