import json
import re
import shlex
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import (
    CHAT_MODEL,
    KEY,
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    ROOT,
    assert_holds_level,
    marked_prose,
    profile_of,
    shared,
    shared_rows,
)

import spotmark
from spotmark.audit.answers import Reply
from spotmark.audit.diagnosis import Diagnosis, ServerFacts
from spotmark.audit.logs import LogColumns, answers_in
from spotmark.audit.variants import Subject
from spotmark.lab.study import silently
from spotmark.profiles.profile import loaded

WARNS = pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")


def save(rows, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.slow
def test_its_rates_are_those_of_check(audit, cli, set_up):
    rows = shared_rows("data/chat-answers.jsonl")
    set_up("vllm", rows[0]["config"], CHAT_MODEL)
    for n, row in enumerate(rows):
        Path(f"{n}.txt").write_text(row["text"], encoding="utf-8")
    lines = cli("check", *(f"{n}.txt" for n in range(len(rows))), "--json").out.splitlines()
    pairs = zip(rows, map(json.loads, lines), strict=True)
    flagged = Counter(row["kind"] for row, result in pairs if result["verdict"] == "watermarked")

    log = str(shared("data/chat-answers.jsonl"))
    found = audit(log, "--fail-under", "0.9", status=1)["found"]["key_alone"]
    assert (found["whole"]["flagged"], found["whole"]["texts"]) == (flagged.total(), len(rows))
    assert +Counter({kind: rate["flagged"] for kind, rate in found["by_kind"].items()}) == flagged
    report = json.loads(cli("calibrate", "--marked", log, "--json").out)["marked"]
    after = audit(log)["found"]["key_alone"]
    assert (report["whole"], report["power"]) == (after["whole"], after["by_length"])


@pytest.mark.parametrize("shape", ["text", "messages", "exchange", "parquet", "csv"])
def test_each_shape_of_log_gives_its_answers_prompts_and_kinds(audit, operator, answer, shape):
    asked = [{"role": "user", "content": "Well?"}]
    pairs = [("<b>", answer), ("<b>", answer), ("plain", PROSE_BEFORE)]
    turns = [(kind, {"role": "assistant", "content": text}) for kind, text in pairs]
    rows = {
        "messages": [{"kind": kind, "messages": [*asked, turn]} for kind, turn in turns],
        "exchange": [
            {"kind": k, "request": {"messages": asked}, "response": {"choices": [{"message": t}]}}
            for k, t in turns
        ],
    }.get(shape, [{"kind": kind, "prompt": "Well?", "text": text} for kind, text in pairs])
    arguments = [save(rows)]
    if shape == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), "log.parquet")
        arguments = ["log.parquet"]
    if shape == "csv":
        import pyarrow.csv

        pyarrow.csv.write_csv(pa.Table.from_pylist(rows).rename_columns(list("abc")), "log.csv")
        arguments = ["log.csv", "--kind-column", "a", "--prompt-column", "b", "--text-column", "c"]
    found = audit(*arguments, "--html", "a.html")
    by_kind = found["found"]["key_alone"]["by_kind"]
    assert {kind: rate["flagged"] for kind, rate in by_kind.items()} == {"<b>": 1, "plain": 0}
    assert found["variety"] == {"as_served": {"prompts": 1, "answers": 3, "distinct": 2}}
    assert "kind: &lt;b&gt;" in Path("a.html").read_text()


def test_the_stored_answers_of_version_1_open(audit, set_up):
    set_up("vllm", {"key": KEY})
    found = audit(str(Path(__file__).parent.parent / "stored/answers-1.jsonl"))
    assert (found["marked"], found["answers"]["given"], found["tokenizer_agreement"]) == (
        True,
        2,
        1,
    )
    assert found["variety"]["as_served"]["answers"] == 2


@pytest.mark.filterwarnings("ignore::spotmark.errors.SpotmarkWarning")
@pytest.mark.parametrize(
    ("written", "name", "wrong", "cause"),
    [
        ("hf-synthid", "sglang-synthid", {}, "format"),
        ("hf-synthid", "hf-synthid", {"device": "A100"}, "device"),
        ("sglang-synthid", "sglang-synthid", {"ngram_len": 3}, "context_width"),
        pytest.param(
            "hf-greenlist", "hf-greenlist", {"device": "H100"}, "device", marks=pytest.mark.slow
        ),
        ("vllm-dual-key", "vllm", {"algorithm": "gumbel"}, "dual_key"),
    ],
)
def test_the_change_that_it_prints_mends_the_profile(audit, set_up, written, name, wrong, cause):
    rows = [row for row in shared_rows("data/engine-texts.jsonl") if row["format"] == written]
    rows = [row for row in rows if row["config"] == rows[0]["config"]]
    config = rows[0]["config"] | wrong
    if name != written and "keys" in config:
        config = {"keys": config["keys"], "ngram_len": config["ngram_len"]}
    set_up(name, config, CHAT_MODEL)
    [named] = audit(save(rows))["causes"]
    assert named["cause"] == cause
    set_up(named["changes"].pop("format", name), config | named["changes"], CHAT_MODEL)
    assert audit("log.jsonl")["marked"]


@pytest.mark.filterwarnings("ignore:.*published key")
def test_its_advice_names_the_device_that_init_requires(audit, cli, set_up):
    rows = [row for row in shared_rows("data/engine-texts.jsonl") if row["format"] == "hf-synthid"]
    rows = [row for row in rows if row["config"] == rows[0]["config"]]
    config = {name: rows[0]["config"][name] for name in ("keys", "ngram_len")}
    set_up("sglang-synthid", config, CHAT_MODEL)
    [named] = audit(save(rows))["causes"]
    if copy := re.search(r"Copy watermark.json to (\S+)", named["fix"]):
        Path(copy[1]).write_text(json.dumps(config))
    assert named["fix"].endswith("--device cpu")
    assert cli(*shlex.split(named["fix"].partition(": spotmark ")[2])).status == 0


def test_its_advice_keeps_earlier_text_findable(audit, cli, operator, writer):
    drifted = profile_of("vllm", context_width=2)
    texts = marked_prose(writer, drifted, ["The mill", "On Sunday"], 80)
    [named] = audit(save({"text": text} for text in texts))["causes"]
    copy = re.search(r"Copy watermark.json to (\S+)", named["fix"])[1]
    Path(copy).write_text(json.dumps({"key": KEY} | named["changes"]))
    assert cli(*shlex.split(named["fix"].partition(": spotmark ")[2])).status == 0
    Path("later.txt").write_text(texts[0])
    lines = cli("check", "doc.txt", "later.txt", "--json").out.splitlines()
    found = [(each["verdict"], each["profile"]) for each in map(json.loads, lines)]
    assert found == [("watermarked", "vllm"), ("watermarked", "vllm-as-served")]


@pytest.mark.parametrize(
    ("marked", "unmarked_copies", "share", "passes"),
    [(1, 59, 1 / 60, False), (12, 59, 12 / 71, False), (3, 0, 1, False), (12, 2, 12 / 14, True)],
)
def test_a_gate_judges_the_traffic_and_needs_enough_of_it(
    audit, operator, answer, marked, unmarked_copies, share, passes
):
    texts = [f"{n}. {answer}" for n in range(marked)] + [PROSE_BEFORE] * unmarked_copies
    log = save({"text": text} for text in texts)
    found = audit(log, "--fail-under", "40%", status=0 if passes else 1)
    assert found["found_in_traffic"] == pytest.approx(share)


def test_a_server_left_on_the_old_key_is_named(audit, cli, operator, answer):
    cli("rotate")
    [named] = audit(save([{"text": answer}]))["causes"]
    assert (named["cause"], "'vllm'" in named["finding"]) == ("other_profile", True)


@pytest.mark.slow
def test_a_fleet_that_marks_only_in_part_is_named(audit, cli, set_up):
    rows = shared_rows("data/chat-answers.jsonl")
    essays = [row for row in rows if row["kind"] == "essay"]
    set_up("vllm", rows[0]["config"], CHAT_MODEL)
    assert audit(save(rows))["causes"] == []  # Weak marks are not taken for none.
    [named] = audit(save(essays + shared_rows("data/human-news.jsonl")[:4]))["causes"]
    assert named["cause"] == "partly_marked"
    other = next(
        row for row in shared_rows("data/engine-texts.jsonl") if row["format"] == "sglang-gumbel"
    )
    Path("old.json").write_text(json.dumps(other["config"]))
    cli("init", "--format", "sglang", "--engine-config", "old.json", "--tokenizer", CHAT_MODEL)
    [named] = audit(save([*essays, other]), "--profile", "vllm")["causes"]
    assert named["finding"] == "Some answers carry the mark of profile 'sglang'."


@pytest.mark.parametrize("options", [[], ["--kind-column", "kind"]])
@WARNS
def test_a_few_bad_rows_are_left_out_and_counted(cli, operator, answer, options):
    log = Path(
        save([{"text": f"{n}. {answer}", "kind": "a"} for n in range(3)] + [{"error": "timeout"}])
    )
    log.write_text(log.read_text() + '{"text": "Cut sh')
    outcome = cli("audit", str(log), *options, "--json")
    assert "Rows left out: 2 of 5" in outcome.err
    found = json.loads(outcome.out)
    assert (found["answers"]["failed"], found["answers"]["measured"]) == (2, 3)


@WARNS
def test_paragraphs_are_not_silently_taken_for_answers(cli, operator):
    assert "Each line of doc.txt" in cli("audit", "doc.txt").err


def test_a_log_names_greedy_requests_and_guesses_nothing_else(audit, cli, operator):
    for temperature, cause in (0, "greedy"), (0.7, "unknown"):
        log = save([{"text": PROSE_BEFORE, "temperature": temperature}])
        assert [each["cause"] for each in audit(log)["causes"]] == [cause]
    outcome = cli("audit", log, "--calibrate")
    assert (outcome.status, "No calibration was saved" in outcome.err) == (2, True)
    assert "nothing-found.md" in outcome.out
    assert "spotmark init --name NAME --engine-config FILE" in " ".join(outcome.out.split())


@pytest.mark.slow
def test_the_search_names_a_match_no_more_often_than_alpha(rng):
    answers, p_values = [Reply(text=PROSE_BEFORE), Reply(text=PROSE_AFTER)], []
    for key in rng.integers(2**63, size=300).tolist():
        subject = Subject(
            profile=loaded(spotmark.Profile("vllm", {"key": key}, MODEL)),
            config={"key": key},
            config_path=Path("watermark.json"),
            file=Path("spotmark.toml"),
        )
        match = Diagnosis(subject, answers, ServerFacts(), None, 0.6).search(silently)
        p_values.append(10**match.log10_p if match else 1)
    assert_holds_level(np.array(p_values), catches=5)


@pytest.fixture(scope="module")
def answers_by_key():
    """The test set's rows, by their key's config."""
    by_key = defaultdict(list)
    for line in (ROOT / "benchmarks/data/test.jsonl").read_text("utf-8").splitlines():
        by_key[json.dumps(json.loads(line)["config"])].append(json.loads(line))
    return sorted(by_key.values(), key=lambda rows: (rows[0]["temperature"] != 0.7, -len(rows)))


def test_a_length_needs_ten_answers_and_does_not_depend_on_the_kinds(audit, set_up, answers_by_key):
    rows = answers_by_key[0][:12]
    set_up("vllm", rows[0]["config"], CHAT_MODEL)
    log = save({"text": row["text"], "topic": "ab"[n < 2]} for n, row in enumerate(rows))
    plain = audit(log)["tokens_needed"]
    by_topic = audit(log, "--kind-column", "topic")["tokens_needed"]
    assert (list(by_topic), by_topic["all"]) == (["all", "a"], plain["all"])
    assert 0.4 < plain["all"]["words"] / plain["all"]["tokens"] < 0.9
    assert audit(save(rows[:2]))["tokens_needed"] == {}


@pytest.mark.slow
def test_a_log_that_is_half_unmarked_gets_a_cause_and_the_lengths_of_its_marked_half(
    audit, cli, set_up, answers_by_key
):
    own, *others = answers_by_key
    set_up("vllm", own[0]["config"], CHAT_MODEL)
    marked = [{"text": row["text"], "temperature": 0.7} for row in own]
    unmarked = [{"text": row["text"]} for rows in others for row in rows[:2]][: len(own)]
    whole = audit(save(marked))
    assert (whole["causes"], whole["marked_share"]["high"]) == ([], 1)

    half = audit(save(marked + unmarked))
    [named] = half["causes"]
    assert named["cause"] == "partly_marked"
    assert named["finding"].endswith("where the requests have: no temperature.")
    assert 0.25 < half["marked_share"]["low"] <= 0.5 <= half["marked_share"]["high"] < 0.75
    lengths = (each["tokens_needed"]["all"]["tokens"] for each in (half, whole))
    assert 0.5 <= next(lengths) / next(lengths) <= 1.5
    assert "No length would find the rest" in " ".join(cli("audit", "log.jsonl").out.split())
    without_settings = save({"text": row["text"]} for row in marked + unmarked)
    assert [each["cause"] for each in audit(without_settings)["causes"]] == ["partly_marked"]


@pytest.mark.parametrize("spell", [dict, json.dumps])
def test_a_gateways_log_gives_its_token_ids_and_kinds(tmp_path, spell):
    message = {"role": "assistant", "content": "Yes.", "provider_specific_fields": {}}
    choice = {"index": 0, "message": message, "provider_specific_fields": {"token_ids": [7, 9]}}
    rows = [{"model_group": name, "response": spell({"choices": [choice]})} for name in "ab"]
    answers = answers_in(str(save(rows, tmp_path / "log.jsonl")), LogColumns(kind="model_group"))
    assert [(a.text, a.token_ids, a.kind) for a in answers] == [("Yes.", (7, 9), k) for k in "ab"]
