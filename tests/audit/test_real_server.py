"""A server that samples a real chat model, set up rightly and in each wrong way."""

import json
import zlib
from pathlib import Path

import pytest
import torch
from chat_server import ChatServer
from model_server import running
from support import CHAT_MODEL, KEY, MODEL, accessibility_faults

import spotmark
from spotmark.generation.writer import Writer

pytestmark = pytest.mark.slow
VLLM, SGLANG = ("vllm", {"key": KEY}), ("sglang", {"key": f"{KEY:x}"})
WRITTEN = {}
QUICK = "--answers", "10", "--max-tokens", "60", "--concurrency", "10"


@pytest.fixture(scope="module")
def chat_writer():
    return Writer(CHAT_MODEL, device="cpu")


@pytest.fixture
def serve(chat_writer):
    def start(marking, **options):
        class Seeded(ChatServer):
            patience = 1

            def write(self, prompts, marks, *settings):
                """The same in every run, and made once for all the tests that ask for it."""
                batch = repr([prompts, marking if marks and settings[0] else None, settings])
                if batch not in WRITTEN:
                    torch.manual_seed(zlib.crc32(batch.encode()))
                    WRITTEN[batch] = super().write(prompts, marks, *settings)
                return WRITTEN[batch]

        profile = marking and spotmark.Profile(*marking)
        engine = "sglang" if marking and marking[0] == "sglang" else "vllm"
        return running(Seeded(chat_writer, profile, **{"engine": engine} | options))

    return start


def changed(marking, **changes):
    return marking[0], marking[1] | changes


@pytest.mark.parametrize("marking", [VLLM, SGLANG], ids=["vllm", "sglang"])
def test_a_sound_fleet_passes(audit, cli, set_up, serve, marking, browser):
    set_up(*marking, CHAT_MODEL)
    with serve(marking, temperature=0.8) as server:
        # So few answers pass a gate only if their interval's lower end does.
        options = "--fail-under", "5%", "--html", "a.html", "--calibrate"
        found = audit("--endpoint", server.url, *QUICK, *options)
    assert (found["marked"], found["passed"], found["causes"]) == (True, True, [])
    assert found["tokenizer_agreement"] > 0.9
    assert found["found"]["assist_and_prompt"]["whole"]["rate"] >= 0.7
    assert found["false_alarms"]["opted_out"]["flagged"] == 0
    assert found["variety"]["as_served"]["distinct"] < found["variety"]["opted_out"]["distinct"]
    assert Path(f"spotmark-calibration/{marking[0]}.json").exists()
    Path(f"spotmark-calibration/{marking[0]}.json").unlink()
    again = audit(found["source"]["kept_in"])
    assert again["found"]["key_alone"] == found["found"]["key_alone"]
    assert again["variety"] == found["variety"]

    written = Path("a.html").read_text()
    assert str(marking[1]["key"]) not in written + json.dumps(found)
    page = browser.new_page(viewport={"width": 390, "height": 720})
    page.set_content(written)
    assert page.locator("figure polyline").count() == 6
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert accessibility_faults(page) == []


@pytest.mark.parametrize(
    ("own", "marking", "options", "cause", "words"),
    [
        (VLLM, None, {}, "no_mark", "--watermark-config"),
        (SGLANG, None, {"engine": "sglang"}, "no_mark", "--enable-watermark"),
        (VLLM, VLLM, {"temperature": 0}, "greedy", "temperature above 0"),
        (VLLM, None, {"temperature": 0}, "greedy", "temperature above 0"),
        (VLLM, changed(VLLM, context_width=2), {}, "context_width", '"context_width" is 2'),
        (VLLM, SGLANG, {}, "format", "--format sglang"),
        (SGLANG, VLLM, {}, "format", "same number, in decimal"),
        (VLLM, changed(VLLM, algorithm="dual_key_gumbel"), {}, "dual_key", '"dual_key_gumbel"'),
        (SGLANG, SGLANG, {"on_request": True}, "on_request", "default_enabled"),
        (VLLM, changed(VLLM, key=12345678), {"temperature": 0.7}, "other_key", "really runs with"),
        (SGLANG, changed(SGLANG, key="1234abcd"), {}, "other_key", "really runs with"),
    ],
)
def test_each_cause_is_named(audit, set_up, serve, own, marking, options, cause, words):
    set_up(*own, CHAT_MODEL)
    with serve(marking, **options) as server:
        found = audit("--endpoint", server.url, *QUICK, "--fail-under", "0", status=1)
    [named] = found["causes"]
    assert (found["marked"], named["cause"]) == (False, cause)
    assert words in named["fix"]
    assert f"{KEY:x}" not in json.dumps(found)


def test_a_default_temperature_of_0_fails_the_gate(audit, set_up, serve):
    set_up(*VLLM, CHAT_MODEL, "--temperature", "0.8")
    with serve(VLLM, temperature=0) as server:
        options = "--fail-under", "0", "--assist", "none"
        found = audit("--endpoint", server.url, *QUICK, *options, status=1)
    assert (found["marked"], [each["cause"] for each in found["causes"]]) == (
        True,
        ["greedy_default"],
    )


def test_another_tokenizer_is_named(audit, set_up, serve):
    set_up(*VLLM, MODEL)
    with serve(VLLM) as server:
        [named] = audit("--endpoint", server.url, *QUICK)["causes"]
    assert (named["cause"], named["changes"]) == ("tokenizer", {"tokenizer": CHAT_MODEL})
    assert "do carry the mark" in named["finding"]


def test_a_second_key_of_sglangs_is_noticed(audit, set_up, serve):
    set_up(*SGLANG, CHAT_MODEL)
    with serve(changed(SGLANG, key_b="1234abcd")) as server:
        found = audit("--endpoint", server.url, *QUICK, "--max-tokens", "130")
    assert (found["marked"], [each["cause"] for each in found["causes"]]) == (True, ["dual_key"])
