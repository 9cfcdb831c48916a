"""`scan --pool-by` gives one verdict for each group of rows."""

import json
import math
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import KEY, PROSE_AFTER, PROSE_BEFORE, assert_holds_level, marked_ids, profile_of

import spotmark
from spotmark.corpus import pool_files, pooling
from spotmark.profiles.profile import loaded
from spotmark.result import rounded_p

POOLED = "--pool-by", "account", "--token-ids-column", "ids"
SIGNATURE = list(range(500, 530))


@pytest.fixture(scope="module")
def posts():
    """Accounts 0 to 39, interleaved. All of account 7's posts are marked, and half of 21's."""
    rng = np.random.default_rng(0)
    rows = []
    for n in range(800):
        is_marked = n % 40 == 7 or n % 80 == 21
        ids = marked_ids(profile_of("vllm"), 9, rng) if is_marked else rng.integers(999, size=9)
        rows.append({"id": n, "account": n % 40, "ids": [*map(int, ids), *SIGNATURE]})
    return rows


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def groups_in(folder):
    return list(map(json.loads, Path(folder, "_pooled/groups.jsonl").read_text().splitlines()))


def test_each_group_has_the_verdict_of_check_together_corrected_for_their_number(
    scan, cli, verifier, posts
):
    bad = [{"id": 800, "account": 21, "ids": None}, {"id": 801, "account": None, "ids": [1]}]
    write("in.jsonl", posts + bad)
    outcome = scan("in.jsonl", *POOLED, "--shard-mb", "0.05")
    groups = groups_in("out")
    assert [group["account"] for group in groups[:2]] == [7, 21]
    assert [group["verdict"] for group in groups] == ["watermarked"] * 2 + ["not_found"] * 38
    assert sorted(group["account"] for group in groups) == list(range(40))
    assert (strengths := [group["own_log10_p"] for group in groups]) == sorted(strengths)
    assert [(g["n_texts"], g["errors"]) for g in groups[:2]] == [(20, 0), (20, 1)]
    assert groups[2]["marked_texts"] is None
    for group in groups:
        texts = [row["ids"] for row in posts if row["account"] == group["account"]]
        result = verifier.check_together(token_ids=texts)
        assert group["n_scored"] == result.n_scored
        assert group["own_log10_p"] >= result.log10_p
        if group["verdict"] == "watermarked":
            assert group["own_log10_p"] == rounded_p(result.log10_p, "", 100, 0.001)[0]
            assert 0 <= group["log10_p"] - group["own_log10_p"] - math.log10(40) < 0.1
            assert group["marked_texts"] == result.to_dict()["marked_texts"]
    pooled = outcome.summary["pooled"]
    assert (pooled["groups"], pooled["watermarked"], pooled["rows"]) == (40, 2, 801)

    shown = cli("scan", "in.jsonl", "--out", "out", "--tokenizer", "reference", *POOLED).out
    assert "2 of 40 groups watermarked" in shown
    assert shown.index("  7: p =") < shown.index("  21: p =") < shown.index("about no single text")
    assert "In no group, for lack of a value in account: 1 row." in shown


def test_a_scan_that_grows_or_loses_its_pools_ends_as_one_run_would(scan, posts):
    write("all.jsonl", posts)
    scan("all.jsonl", *POOLED, out="whole")
    Path("in").mkdir()
    write("in/a.jsonl", posts[:400])
    scan("in", *POOLED)
    [first] = Path("out/_scan/pools").iterdir()
    written = first.read_bytes()
    write("in/b.jsonl", posts[400:])
    scan("in", *POOLED)
    assert groups_in("out") == groups_in("whole")
    assert first.read_bytes() == written

    first.write_bytes(written[:500] + b"x" + written[501:])
    Path("out/_pooled/groups.jsonl").unlink()
    assert "was damaged. Run the same command" in scan("in", *POOLED).err
    assert scan("in", *POOLED).summary["rows"] == 800
    assert groups_in("out") == groups_in("whole")


def test_the_pools_show_nothing_without_the_key(scan, posts):
    write("in.jsonl", [row | {"account": f"name-{row['account']}"} for row in posts])
    scan("in.jsonl", *POOLED)
    [file] = Path("out/_scan/pools").iterdir()
    assert b"name-7" not in file.read_bytes()
    everything = range(pool_files.HASHES)
    right, wrong = (
        pool_files.cipher_for([loaded(profile_of("vllm", key=key))]) for key in (KEY, KEY + 1)
    )
    with file.open("rb") as stream:
        assert sum(len(b.names) for b in pool_files.read_pools(stream, right, everything)) == 800
        with pytest.raises(spotmark.InputError):
            list(pool_files.read_pools(stream, wrong, everything))


def test_groups_join_their_rows_and_many_tasks_find_what_one_does(scan, posts, monkeypatch):
    times = [datetime(2026, 1, 1, minute=row["account"], tzinfo=UTC) for row in posts]
    table = pa.Table.from_pylist(posts).set_column(1, "account", pa.array(times))
    pq.write_table(table, "in.parquet", row_group_size=100)
    options = "in.parquet", *POOLED, "--output-format", "parquet"
    scan(*options, out="one")
    monkeypatch.setattr(pooling, "_BYTES_A_TASK", 20_000)
    monkeypatch.setattr(pool_files, "_BLOCK_POSITIONS", 2000)
    scan(*options, "--shard-mb", "0.02")
    one, many = (pd.read_parquet(f"{out}/_pooled/groups.parquet") for out in ("one", "out"))
    in_order = [each.sort_values("account", ignore_index=True) for each in (one, many)]
    pd.testing.assert_frame_equal(*in_order)
    joined = pd.read_parquet("out").merge(many, on="account", suffixes=("", "_of_group"))
    assert (len(joined), sum(joined["verdict_of_group"] == "watermarked")) == (800, 40)
    query = "select count(*) from 'in.parquet' join 'out/_pooled/groups.parquet' using (account)"
    assert duckdb.sql(query).fetchall() == [(800,)]


def test_texts_are_pooled_under_every_profile(scan, answer):
    Path("other.json").write_text(json.dumps({"key": KEY - 1}))
    Path("other.json").chmod(0o600)
    own = Path("spotmark.toml").read_text()
    other = own.replace('name = "vllm"', 'name = "other"').replace("watermark.json", "other.json")
    Path("spotmark.toml").write_text(other + own)
    words = answer.split(" ")
    pieces = [" ".join(words[start : start + 8]) for start in range(0, 96, 8)]
    rows = [{"account": "a", "text": piece} for piece in pieces]
    rows += [{"account": "b", "text": " ".join(piece.split()[::-1])} for piece in pieces]
    write("in.jsonl", [*rows, {"account": "c", "text": 5}])
    scan("in.jsonl", "--pool-by", "account", tokenizer="auto")
    groups = {group["account"]: group for group in groups_in("out")}
    assert (groups["a"]["verdict"], groups["a"]["profile"]) == ("watermarked", "vllm")
    assert groups["b"]["verdict"] == "not_found"
    assert [groups["c"][name] for name in ("verdict", "n_texts", "errors")] == [
        "inconclusive",
        0,
        1,
    ]


def test_a_group_says_how_many_of_its_rows_were_read_in_part(scan):
    known = {"role": "assistant", "content": PROSE_BEFORE}
    unknown = {"role": "narrator", "content": PROSE_AFTER}
    chats = ("a", [known]), ("b", [known, unknown]), ("b", [known])
    write("in.jsonl", [{"account": account, "text": chat} for account, chat in chats])
    pooled = scan("in.jsonl", "--pool-by", "account").summary["pooled"]
    counts = {g["account"]: (g["n_texts"], g["partly_checked"]) for g in groups_in("out")}
    assert (counts, pooled["rows"]) == ({"a": (1, 0), "b": (2, 1)}, 3)


def test_the_strongest_of_many_unmarked_groups_holds_the_level(rng):
    n_groups = 30
    sizes = dict.fromkeys(("n_texts", "errors", "partly_checked", "n_scored"), 100)
    smallest = np.log10(rng.random((3000, n_groups))).min(axis=1)
    findings = pa.Table.from_pylist(
        [{"own_log10_p": p} | sizes for p in smallest], pooling._FINDING
    )
    _, _, p_values, *_ = pooling._verdicts(findings, n_groups, 0.001)
    assert_holds_level(p_values, catches=2)


def test_a_column_that_is_missing_or_has_a_fields_name_is_refused(scan, posts):
    write("in.jsonl", posts[:5])
    assert "no column 'user'" in scan("in.jsonl", *POOLED[2:], "--pool-by", "user").err
    assert "'errors' of its own" in scan("in.jsonl", *POOLED[2:], "--pool-by", "errors").err
