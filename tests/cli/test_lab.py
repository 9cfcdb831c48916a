import csv
import json
from pathlib import Path

import pytest
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE, write_keyring

from spotmark.generation.writer import Writer

OUT = Path("spotmark-lab")
EVALUATE = "lab", "evaluate", "--model", MODEL, "--texts", "2", "--tokens", "70"


def table(name):
    assert (OUT / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    with (OUT / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["efficiency", "errors", "slices", "heatmaps"])
@pytest.mark.slow
def test_a_simulation_writes_a_plot_and_a_table(name, cli):
    outcome = cli("lab", name)
    assert (outcome.status, " 1 of " in outcome.err, "───" in outcome.out) == (0, True, True)
    assert len(table(name)) > 20


@pytest.mark.slow
def test_the_seed_decides_the_result(cli):
    first, again, other = (cli("lab", "errors", "--seed", seed).out for seed in "112")
    assert first == again != other


def test_laws_draws_the_null_and_each_delta(cli):
    assert cli("lab", "laws", "--delta", "0.2", "--delta", "0.6").status == 0
    assert {row["delta"] for row in table("laws")} == {"0", "0.2", "0.6"}


@pytest.mark.slow
def test_errors_on_a_model_fall_with_length(cli):
    assert cli("lab", "errors", "--model", MODEL, "--texts", "4").status == 0
    rows = table("errors-model")
    assert {row["watermark"] for row in rows} == {"gumbel", "inverse"}
    missed = {n: sum(float(row["type_2"]) for row in rows if row["n"] == n) for n in ("10", "200")}
    assert missed["200"] < missed["10"]
    assert 0.01 < sum(float(row["type_1"]) for row in rows) / len(rows) < 0.1


def test_plan_gives_a_length_for_each_score(cli):
    assert cli("lab", "plan", "--delta", "0.1").status == 0
    lengths = {row["test"]: int(row["tokens"]) for row in table("plan")}
    assert lengths["optimal:delta=0.1"] < lengths["sum"] < lengths["log"] < lengths["ind"]


@pytest.mark.slow
def test_plan_suggests_a_delta_for_a_model(cli):
    assert "Suggested delta: 0." in cli("lab", "plan", "--model", MODEL).out
    reached = [float(row["positions"]) for row in table("plan-deltas")]
    assert reached == sorted(reached, reverse=True)
    assert reached[0] > 0.8


@pytest.mark.parametrize("watermark", ["gumbel", "inverse"])
@pytest.mark.slow
def test_an_evaluation_finds_the_mark_and_reuses_its_text(watermark, cli, monkeypatch):
    Path("prompts.txt").write_bytes("The café opened at\r\n\r\nLast week the\r\n".encode("utf-16"))
    Path("human.jsonl").write_text(json.dumps({"text": PROSE_BEFORE + PROSE_AFTER}))
    arguments = [*EVALUATE, "--watermark", watermark, "--temperature", "1", "--rate", "0.05"]
    arguments += ["--prompts", "prompts.txt", "--human", "human.jsonl", "--test", "sum"]
    first = cli(*arguments)
    assert first.status == 0
    found = {
        row["edit"]: row["flagged"]
        for row in table("evaluate-tests")
        if (row["level"], row["test"]) == ("0.1", "sum")
    }
    assert found.keys() == {"substitute", "delete", "largest", "paste"}
    assert found["substitute"] == "1"
    assert all(float(row["fpr"]) <= float(row["level"]) for row in table("evaluate-localizers"))
    assert all(float(row["flagged"]) < 0.2 for row in table("evaluate-type-1"))
    assert {row["model"] for row in table("evaluate-fractions")} == {MODEL}

    monkeypatch.delattr(Writer, "complete")
    assert cli(*arguments).out == first.out


def test_an_evaluation_takes_a_file_of_texts_and_a_users_own_functions(cli, tmp_path, answer):
    write_keyring(tmp_path)
    rows = [{"text": answer, "edited": {"cut": answer[:200]}, "batch": n} for n in ("=a", "b")]
    Path("texts.jsonl").write_text("".join(json.dumps(row) + "\r\n" for row in rows), "utf-8-sig")
    Path("mine.py").write_text("def backwards(text):\n    return ' '.join(text.split()[::-1])\n")
    arguments = "lab", "evaluate", "--marked", "texts.jsonl", "--profile", "vllm", "--by", "batch"
    outcome = cli(*arguments, "--edit", "cut", "--edit", "mine.py:backwards", "--localizer", "spot")
    assert outcome.status == 0
    assert "Share of texts found, at level 0.001, with 95% intervals" in outcome.out
    rows = [row for row in table("evaluate-tests") if row["level"] == "0.001"]
    found = {(row["batch"], row["edit"], row["flagged"]) for row in rows}
    assert found == {
        (n, *pair) for n in ("'=a", "b") for pair in [("cut", "1"), ("backwards", "0")]
    }
    assert {row["localizer"] for row in table("evaluate-localizers")} == {"spot"}
    assert str(KEY) not in outcome.out + "".join(f.read_text() for f in OUT.glob("*.csv"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lab", "plan"], "--delta"),
        (["lab", "evaluate", "--model", MODEL, "--localizer", "mine.py"], "FILE.py:NAME"),
        (["lab", "evaluate", "--model", MODEL, "--edit", "mine.py"], "FILE.py:NAME"),
        (["lab", "plan", "--delta", "1"], "delta must be"),
        (["lab", "errors", "--out", "bad.jsonl"], "is a file"),
        (["lab", "errors", "--model", MODEL, "--per-token"], "--per-token"),
        (["lab", "errors", "--prompts", "bad.jsonl"], "--model"),
        (["lab", "laws", "--delta", "0"], "delta must be"),
        (["lab", "evaluate"], "--marked"),
        (["lab", "evaluate", "--marked", "bad.jsonl"], "bad.jsonl: Line 1"),
        ([*EVALUATE, "--edit", "paste"], "--human"),
        ([*EVALUATE, "--localizer", "mine.py:Mine"], "no file mine.py"),
        ([*EVALUATE, "--rate", "10"], "rate must be"),
        ([*EVALUATE, "--prompts", "bad.jsonl"], "bad.jsonl: Line 2"),
        ([*EVALUATE, "--edit", "translate", "--translators", "./no", "./no"], "translator './no'"),
    ],
)
def test_bad_input_is_refused_before_the_work(arguments, cause, refusal):
    Path("bad.jsonl").write_text('{"prompt": "a"}\n{"title": "b"}\n')
    assert cause in refusal(*arguments)
