"""What can go wrong between an audit and a server. Its answers are a real model's, made once."""

import json
import os
import re
import socket
import time
from collections import Counter
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from chat_server import ChatServer
from model_server import error, running
from prometheus_client.parser import text_string_to_metric_families
from support import KEY, PROSE_AFTER, ROOT, shared

from spotmark.audit.faults import partly_marked
from spotmark.audit.requests import settings_label

QUICK = "--answers", "12", "--assist", "none"


@pytest.fixture
def server(writer, answer, operator):
    class Replaying(ChatServer):
        numbers = count()

        def write(self, prompts, marks, temperature, length):
            words = answer if marks and temperature else PROSE_AFTER
            return [writer.encode(f"{next(self.numbers)}. {words}") for _ in prompts]

    with running(Replaying(writer, None)) as server:
        yield server


def reply(content, **more):
    return 200, {"choices": [{"message": {"role": "assistant", "content": content}, **more}]}


def rows(pattern="*"):
    files = Path("spotmark-audit").glob(f"{pattern}.jsonl")
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_requests_are_bounded_and_have_the_named_settings_and_key(audit, server, monkeypatch):
    Path("prompts.txt").write_text("".join(f"Question {n % 20}?\n" for n in range(40)))
    Path("more.json").write_text('{"min_p": 0.1, "user": "some secret"}')
    server.key, busy, most = "letmein", [], []
    monkeypatch.setenv("SPOTMARK_ENDPOINT_KEY", server.key)

    def count_those_waiting(*_):
        busy.append(1)
        most.append(len(busy))
        time.sleep(0.05)
        busy.pop()

    server.interfere = count_those_waiting
    options = "--prompts", "prompts.txt", "--request", "more.json", "--temperature", "0.6"
    found = audit("--endpoint", server.url, *QUICK, *options, "--concurrency", "3")
    bodies = [body for path, body in server.requests if "chat" in path]
    assert (len(bodies), max(most)) == (12 + 40, 3)
    sampling = [(each.get("temperature"), each.get("min_p")) for each in bodies]
    assert sampling == [(0.6, 0.1)] * 12 + [(None, None)] * 10 + [(0.6, 0.1)] * 30
    assert len({str(each["messages"]) for each in bodies[:12]}) == 12
    assert not any(word in json.dumps([found, rows()]) for word in ("letmein", "some secret"))


def test_the_profiles_system_prompt_is_sent_and_the_reasoning_is_kept(audit, server, answer):
    config = Path("spotmark.toml")
    config.write_text(f'{config.read_text()}system_prompt = "You are Harbourbot."\n')
    thinking = {"choices": [{"message": {"content": answer, "reasoning_content": "Hm."}}]}
    server.interfere = lambda number, _: number == 1 and (200, thinking)
    found = audit("--endpoint", server.url, *QUICK)
    openings = [body["messages"][0] for path, body in server.requests if "chat" in path]
    assert openings == [{"role": "system", "content": "You are Harbourbot."}] * 52
    assert "Harbourbot" not in json.dumps([found, rows()])
    assert [row["text"] for row in rows() if row["reasoning"] == "Hm."] == [answer]


def test_a_dead_server_loses_no_answer_and_a_finished_run_is_not_reused(cli, audit, server):
    server.interfere = lambda number, _: number > 5 and (None, None)
    died = cli("audit", "--endpoint", server.url, *QUICK, "--fail-under", "0.5")
    assert (died.status, died.out, len(rows("unfinished*"))) == (2, "", 5)
    assert "Run the same command again" in died.err
    [file] = Path("spotmark-audit").glob("*.jsonl")
    file.write_text(file.read_text() + '{"half a ')

    server.interfere, server.chats = lambda *_: None, 0
    assert audit("--endpoint", server.url, *QUICK)["answers"]["measured"] == 12
    assert (server.chats, len(rows()), rows("unfinished*")) == (52 - 5, 52, [])
    audit("--endpoint", server.url, *QUICK)
    assert len(rows()) == 2 * 52


def test_last_nights_answers_do_not_pass_tonights_gate(cli, audit, server):
    server.interfere = lambda number, _: number > 12 and error(500, "Down")
    assert cli("audit", "--endpoint", server.url, *QUICK).status == 2
    [file] = Path("spotmark-audit").glob("*.jsonl")
    os.utime(file, (0, time.time() - 20 * 3600))
    server.interfere = lambda number, _: reply(f"{number}. {PROSE_AFTER}")
    audit("--endpoint", server.url, *QUICK, "--fail-under", "50", status=1)
    assert len(rows()) == 12 + 62


def test_a_gate_does_not_pass_on_what_a_server_said_before_it_stopped_marking(cli, audit, server):
    for is_marking in True, False:
        server.chats, server.on_request = 0, False
        server.interfere = lambda number, _: number > 12 and error(500, "Down")
        assert cli("audit", "--endpoint", server.url, *QUICK).status == 2
        server.interfere, server.on_request = lambda *_: None, not is_marking
        found = audit("--endpoint", server.url, *QUICK, "--fail-under", "50", status=not is_marking)
        assert ("12 of the replies are from an earlier run" in str(found["notes"])) == is_marking


@pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")
def test_a_gate_does_not_pass_on_a_few_answers_among_many_refusals(cli, server):
    server.interfere = lambda number, _: 3 < number <= 12 and error(400, "Against policy")
    outcome = cli("audit", "--endpoint", server.url, *QUICK, "--fail-under", "50")
    assert (outcome.status, "most of the answers are missing" in outcome.out) == (1, True)


def test_passing_failures_are_tried_again(audit, server, pauses, monkeypatch):
    monkeypatch.setenv("SPOTMARK_ENDPOINT_TIMEOUT", "1")
    mishaps = {2: lambda: error(429, "Slow down"), 5: lambda: time.sleep(1.2) or (None, None)}
    server.interfere = lambda number, _: mishaps.get(number, lambda: None)()
    found = audit("--endpoint", server.url, *QUICK)
    assert (found["answers"]["measured"], len(pauses), max(pauses)) == (12, 2, 7)


@pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")
def test_what_was_not_answered_is_counted_apart(audit, server, answer):
    odd = {
        2: error(400, "The prompt is too long."),
        3: reply(None),
        4: reply(" \n"),
        5: reply(answer),
        6: reply([{"type": "text", "text": answer + "\n"}]),
        7: reply("Cut", finish_reason="abort"),
    }
    server.interfere = lambda number, _: odd.get(number)
    found = audit("--endpoint", server.url, *QUICK)
    assert "too long" not in json.dumps(found)  # A server's words could quote a prompt.
    counts = [found["answers"][name] for name in ("failed", "empty", "copies", "measured")]
    assert (counts, found["found"]["key_alone"]["whole"]["rate"]) == ([2, 2, 1, 7], 1)


@pytest.mark.parametrize(
    ("always", "message"),
    [
        (error(400, "max_tokens is too large"), "max_tokens is too large"),
        (error(429, "Slow down"), "status 429: Slow down, in 5 tries"),
        ((401, {}), "SPOTMARK_ENDPOINT_KEY"),
        (reply(""), "Every answer was empty"),
        ((200, {"choices": []}), "not as vLLM or SGLang gives it"),
    ],
)
def test_a_server_that_never_answers_is_not_taken_for_unmarked(cli, server, always, message):
    server.interfere = lambda *_: always
    outcome = cli("audit", "--endpoint", server.url, "--fail-under", "0.5")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err.splitlines()[-1]
    assert server.chats <= 60


def test_a_default_temperature_of_0_fails_the_gate_and_shows_in_the_metrics(cli, audit, server):
    gate = "--endpoint", server.url, *QUICK, "--temperature", "0.7", "--fail-under", "50%"
    server.counts = Counter(watermarked=5, skipped=1_200_000)
    assert audit(*gate, "--metrics", "audit.prom")["with_defaults"]["marked"]
    server.temperature = 0
    found = audit(*gate, "--metrics", "audit.prom", status=1)
    [named] = found["causes"]
    assert (found["marked"], found["passed"], named["cause"]) == (True, False, "greedy_default")
    assert "of the server is 0" in named["finding"]
    assert "skipped the mark on 10" in named["finding"]
    assert found["server_counts"] == {
        "watermarked": 37,
        "skipped": 1_200_000,
        "not_watermarked": 20,
    }

    families = text_string_to_metric_families(Path("audit.prom").read_text())
    samples = {family.name: family.samples for family in families}
    assert samples["spotmark_audit_defaults_marked"][0][1:3] == ({"profile": "vllm"}, 0)
    assert samples["spotmark_audit_cause"][0].labels["cause"] == "greedy_default"
    alerts = set(re.findall(r"spotmark_audit_\w+", (ROOT / "docs/operating.md").read_text()))
    assert {"spotmark_audit_passed"} < alerts <= samples.keys()

    shown = " ".join(cli("audit", *gate).out.split())
    assert shown.startswith("Not marked where a request names no temperature")
    assert "FAILED, as requests with no sampling settings are not marked" in shown


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_default_is_judged_by_the_reasoning_if_no_answer_follows(audit, server, answer, is_sound):
    message = {"content": None, "reasoning_content": answer if is_sound else PROSE_AFTER}
    only_reasoning = 200, {"choices": [{"message": message, "finish_reason": "length"}]}
    server.interfere = lambda _, body: "temperature" not in body and only_reasoning
    gate = "--endpoint", server.url, *QUICK, "--temperature", "0.7", "--fail-under", "50%"
    found = audit(*gate, status=not is_sound)
    assert found["with_defaults"]["marked"] == is_sound
    assert [each["cause"] for each in found["causes"]] == ([] if is_sound else ["greedy_default"])


def test_short_answers_do_not_make_a_sound_default_seem_unmarked(audit, server, answer):
    server.interfere = lambda _, body: reply(answer[: 4 * body["max_tokens"]])
    assert audit("--endpoint", server.url, *QUICK, "--max-tokens", "4")["with_defaults"]["marked"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"temperature": 0}, "above 0"),
        ({"watermarking": False}, "not opt out"),
        ({"top_p": 0.9}, "the default may be 0"),
        ({"temperature": 0.7, "guided_choice": ["yes", "no"]}, "too little choice"),
        ({"temperature": 0.7}, "replica with another config"),
    ],
)
def test_the_fix_for_unmarked_traffic_fits_its_settings(settings, advice):
    fix = partly_marked([settings_label(settings)]).fix
    assert advice in fix
    assert ("temperature above 0" in fix) == (settings.get("temperature") == 0)


@pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")
def test_what_a_failing_assist_quotes_stays_out_of_the_report(cli, server):
    answer_as_usual = server.answer

    def refuse_to_read(path, body):
        if path == "/v1/completions":
            return error(400, "Blocked: my diagnosis is")
        return answer_as_usual(path, body)

    server.answer = refuse_to_read
    outcome = cli("audit", "--endpoint", server.url, "--answers", "2", "--json", "--html", "a.html")
    assert "Nothing was measured with the assist" in outcome.out
    assert "my diagnosis" not in outcome.out + Path("a.html").read_text()
    assert "my diagnosis" in outcome.err


def test_a_file_that_is_saved_during_the_audit_is_not_replaced_by_metrics(cli, server):
    def save_notes(*_):
        Path("audit.prom").write_text("My notes.")

    server.interfere = save_notes
    assert cli("audit", "--endpoint", server.url, *QUICK, "--metrics", "audit.prom").status == 2
    assert Path("audit.prom").read_text() == "My notes."


def test_a_server_that_counts_marks_which_are_not_ours_has_another_key(audit, server):
    server.counts = Counter()
    server.write = lambda prompts, *_: [server.writer.encode(p + PROSE_AFTER) for p in prompts]
    [named] = audit("--endpoint", server.url, *QUICK)["causes"]
    assert (named["cause"], "own counter" in named["finding"]) == ("other_key", True)


def test_a_request_that_opts_out_is_blamed_and_not_the_server(audit, server):
    Path("more.json").write_text('{"watermarking": false}')
    [named] = audit("--endpoint", server.url, *QUICK, "--request", "more.json")["causes"]
    assert (named["cause"], "--request" in named["fix"]) == ("opted_out", True)


TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
WITH_A_CALL = [
    {"role": "user", "content": [{"type": "text", "text": "Look."}]},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "Fog."},
]


@pytest.mark.parametrize("holder", [None, "request", "body", "model_parameters"])
@pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")
def test_logged_requests_are_sent_as_they_were(cli, server, answer, holder):
    config = Path("spotmark.toml")
    config.write_text(f'{config.read_text()}system_prompt = "Be brief."\ntemperature = 0.9\n')
    asked = [{"role": "user", "content": "Why?"}]
    logged = [
        {"messages": WITH_A_CALL, "tools": TOOLS, "temperature": 0.5, "max_tokens": 90},
        {"messages": asked, "response_format": {"type": "json_object"}},
        {"messages": asked, "temperature": 0},
    ]
    lines = []
    for body in logged:
        row = body | {"messages": [*body["messages"], {"role": "assistant", "content": "Old."}]}
        if holder:
            row = {holder: body | {"stream": True, "api_key": "hunter2"}}
        if holder == "model_parameters":
            row["messages"] = row[holder].pop("messages")
        lines.append(json.dumps(row) + "\n")
    Path("requests.jsonl").write_text("".join(lines))
    call = CALL | {"function": {"name": "look", "arguments": answer}}
    only_a_call = 200, {"choices": [{"message": {"content": None, "tool_calls": [call]}}]}
    server.interfere = lambda _, body: "tools" in body and only_a_call

    outcome = cli(
        "audit", "--endpoint", server.url, *QUICK, "--prompts", "requests.jsonl", "--json"
    )
    ours = {"model": server.models[0], "return_token_ids": True}
    sent = [body for path, body in server.requests if "chat" in path][:3]
    assert all({"max_tokens": 400} | body | ours in sent for body in logged)
    assert ("“api_key”" in outcome.err) == bool(holder)
    assert "hunter2" not in outcome.err + str(server.requests)
    parts = json.loads(outcome.out)["by_settings"]
    assert {label: part["marked"] for label, part in parts.items()} == {
        "temperature 0.5, tools": True,
        "no temperature, structured output": True,
        "temperature 0": False,
    }


def test_the_cost_in_time_is_measured_against_requests_that_opt_out(audit, server, monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("spotmark.audit.endpoint.time", clock)

    def take_time(number, body):
        clock.now += 2 if body.get("watermarking") is False else 3
        if "diaries" in body["messages"][-1]["content"]:
            return 200, reply(f"Answer {number}.")[1] | {"usage": {"completion_tokens": 100}}
        return None

    server.interfere = take_time
    found = audit("--endpoint", server.url, *QUICK, "--concurrency", "1")
    medians = {name: pace["median"] for name, pace in found["milliseconds_a_token"].items()}
    assert medians == pytest.approx({"as_served": 30, "opted_out": 20})


def test_a_closed_port_is_not_waited_for(cli, server, pauses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcome = cli("audit", "--endpoint", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    assert (outcome.status, sum(pauses)) == (2, 3)
    assert "Connection refused, in 3 tries" in outcome.err


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_enforced_mark_is_no_false_alarm(audit, server, engine):
    server.enforces, server.engine = True, engine
    found = audit("--endpoint", server.url, *QUICK)
    assert [*found["false_alarms"], *found["variety"]] == ["python_reference", "as_served"]


@pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")
def test_a_server_with_chat_alone_is_still_measured(audit, server):
    server.interfere = lambda _, body: (
        "return_token_ids" in body and error(400, "No return_token_ids")
    )
    server.tokenize = lambda body: (404, {})
    found = audit("--endpoint", server.url, "--answers", "5")
    assert (found["marked"], found["tokenizer_agreement"], found["assist"]) == (True, None, None)
    assert "Nothing was measured with the assist" in found["notes"][0]


def test_vllms_real_replies_are_read(audit, set_up, server):
    recorded = json.loads(shared("data/vllm-exchanges.json").read_text())
    cards, marked, opted_out = recorded["exchanges"][:3]
    set_up("vllm", recorded["watermark_config"], marked["request"]["model"])
    chosen = {None: marked, False: opted_out, True: marked}
    server.answer = lambda path, body: (
        200,
        (chosen[body.get("watermarking")] if body else cards)["response"],
    )
    found = audit("--endpoint", server.url, *QUICK)
    assert (found["tokenizer_agreement"], found["answers"]["copies"]) == (1, 11)
    assert found["false_alarms"]["opted_out"]["texts"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --endpoint"),
        (["http://127.0.0.1:9/v1"], "either --endpoint"),
        (["doc.txt", "--temperature", "1"], "not a log"),
        (["doc.txt", "--fail-under", "most"], "takes a share"),
        (["doc.txt", "--html", "doc.txt"], "not a spotmark report"),
        (["doc.txt", "--metrics", "doc.txt"], "not an audit's metrics"),
        (["--endpoint", "localhost:8000"], "must be like http://"),
        (["--endpoint", "http://127.0.0.1:9", "--prompts", "key.txt"], "holds a key"),
        (["--endpoint", "http://127.0.0.1:9", "--prompts", "a.csv"], "a.csv:2: Its temperature"),
    ],
)
def test_bad_options(refusal, operator, arguments, message):
    Path("key.txt").write_text(f"Is {KEY} prime?")
    Path("a.csv").write_text("prompt;temperature\nWhy?;0,5\n")
    assert message in refusal("audit", *arguments)
