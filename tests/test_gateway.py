"""The assist and the audit through a real LiteLLM, in front of a real chat model."""

import json
import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from chat_server import ChatServer
from gateway import API_KEY, gateway, route
from model_server import error, running
from support import CHAT_MODEL, KEY, MODEL, profile_of

import spotmark
from spotmark.assist.client import ASSIST, Client
from spotmark.assist.gateway import routes_needed
from spotmark.assist.prompts import as_messages
from spotmark.assist.server import ServerAssist
from spotmark.errors import AssistError, SpotmarkWarning
from spotmark.generation.writer import Sampling, Writer

pytestmark = pytest.mark.slow
PROMPT = "Why do leaves fall?"
WRITTEN = {}


class Upstream(ChatServer):
    """It also takes a text to complete, and as vLLM says which ids it made of a prompt."""

    patience = 1

    def write(self, prompts, *settings):
        """Each answer is made once, for all the tests that ask for it."""
        if new := sorted({prompt for prompt in prompts if (prompt, settings) not in WRITTEN}):
            torch.manual_seed(0)
            for prompt, ids in zip(new, super().write(new, *settings), strict=True):
                WRITTEN[prompt, settings] = ids
        return [WRITTEN[prompt, settings] for prompt in prompts]

    def answer(self, path, body):
        is_chat = path == "/v1/chat/completions"
        if not (is_chat or path == "/v1/completions"):
            return super().answer(path, body)
        ids = body.get("prompt")
        if not isinstance(ids, list):
            ids = self.tokenize(body)[1]["tokens"]
        if len(ids) >= self.window:
            return error(400, f"This model's maximum context length is {self.window} tokens.")
        if is_chat and body.get("max_tokens") != 1:
            status, reply = super().answer(path, body)
        elif self.engine == "vllm" and "prompt_logprobs" in body:
            status, reply = super().answer(path, body | {"prompt": ids})
        else:  # Nobody reads the one token.
            written = {"message": {"role": "assistant", "content": ""}} if is_chat else {"text": ""}
            status, reply = 200, {"choices": [written | {"index": 0, "finish_reason": "length"}]}
        if status != 200:
            return status, reply
        if body.get("return_token_ids") and self.engine == "vllm":
            (reply if is_chat else reply["choices"][0])["prompt_token_ids"] = ids
        usage = {"prompt_tokens": len(ids), "completion_tokens": 1, "total_tokens": len(ids) + 1}
        return 200, reply | {"id": "1", "created": 1, "model": CHAT_MODEL, "usage": usage}


@pytest.fixture(scope="module")
def fleet():
    writer, profile = Writer(CHAT_MODEL, device="cpu"), profile_of("vllm", CHAT_MODEL)
    with ExitStack() as stack:
        vllm = stack.enter_context(running(Upstream(writer, profile, temperature=0.8)))
        sglang = stack.enter_context(running(Upstream(writer, None, "sglang")))
        vllm.window = 512
        # The gateway gets the very config that the error advises.
        advice = str(routes_needed(Client(sglang.url, ASSIST), ""))
        config = re.search("`(.*)`", advice)[1].replace("ENGINE:8000", sglang.url[7:-3])
        routes = [
            route("chat", vllm.url, CHAT_MODEL),
            route("cold", vllm.url, CHAT_MODEL, temperature=0),
            route("sglang", sglang.url, CHAT_MODEL),
            route("generic", vllm.url, CHAT_MODEL, api_key="none"),
        ]
        routes[-1]["litellm_params"]["model"] = f"openai/{CHAT_MODEL}"
        routes[-1]["model_info"] = {"max_input_tokens": vllm.window}
        url = stack.enter_context(gateway(*routes, **yaml.safe_load(config)["general_settings"]))
        [ids] = writer.complete([PROMPT], profile, Sampling(max_new_tokens=50), seed=0)
        yield SimpleNamespace(
            url=url, vllm=vllm, sglang=sglang, profile=profile, text=writer.decode(ids)
        )


@pytest.fixture(autouse=True)
def api_key(monkeypatch):
    monkeypatch.setenv("SPOTMARK_ASSIST_KEY", API_KEY)
    monkeypatch.setenv("SPOTMARK_ENDPOINT_KEY", API_KEY)


def checked(fleet, assist, profile=None):
    result = spotmark.Verifier(profile or fleet.profile, assist=assist).check(
        fleet.text, prompt=PROMPT
    )
    return result.verdict, pytest.approx(result.log10_p), result.method.assist_gave


@pytest.mark.parametrize("name", ["chat", "generic"])
def test_a_check_through_the_gateway_is_the_same_as_without_it(fleet, name):
    through = checked(fleet, f"{fleet.url}#{name}")
    assert through == checked(fleet, fleet.vllm.url)
    assert through[0] == "watermarked"
    assert {"rivals", "prompt"} <= set(through[2].split("+"))


def test_a_profile_with_another_tokenizer_is_not_taken_for_the_servers(fleet):
    other = profile_of("vllm", MODEL)
    through = checked(fleet, f"{fleet.url}#chat", other)
    assert through == checked(fleet, fleet.vllm.url, other)
    assert "rivals" not in through[2]


def test_ids_that_no_text_would_give_reach_the_model_unchanged(fleet):
    through, direct = ServerAssist(f"{fleet.url}#chat"), ServerAssist(fleet.vllm.url)
    ids = [token for letter in "leaves fall" for token in direct.encode(letter)]
    assert ids != direct.encode("leaves fall")
    views = [assist.predict(ids, 5) for assist in (through, direct)]
    assert np.array_equal(views[0].log_probabilities, views[1].log_probabilities)


def test_a_text_and_a_prompt_may_be_longer_than_the_window(fleet):
    through, direct = ServerAssist(f"{fleet.url}#chat"), ServerAssist(fleet.vllm.url)
    long = " ".join(["Die Blätter fallen, 葉が落ちる。"] * 60)
    assert through.window == direct.window < len(direct.encode(long))
    assert through.encode(long) == direct.encode(long)
    chat = as_messages([{"role": "system", "content": long}, {"role": "user", "content": "?"}])
    assert through.encode_chat(chat)[-200:] == direct.encode_chat(chat)[-200:]


def test_the_servers_limit_on_candidates_is_heard_through_the_gateway(fleet, monkeypatch):
    monkeypatch.setattr(fleet.vllm, "max_logprobs", 5)
    with pytest.warns(SpotmarkWarning, match="only 5 candidates"):
        view = ServerAssist(f"{fleet.url}#chat").predict([5, 6, 7], 2)
    assert np.isfinite(view.log_probabilities).sum(axis=1).tolist() == [6, 6]


def test_the_route_that_sglang_needs_is_named_and_then_works(fleet):
    with pytest.raises(AssistError, match=r"/tokenize.*/generate.*pass_through") as failure:
        checked(fleet, f"{fleet.url}#sglang")
    advised = re.search(r"give (\S+) as the assist", str(failure.value))[1]
    assert checked(fleet, advised) == checked(fleet, fleet.sglang.url)
    with pytest.raises(AssistError, match=r"no prompt_logprobs.*pass_through"):
        ServerAssist(f"{fleet.url}#sglang").predict([5, 6, 7], 2)


def test_a_gateway_that_ignores_extra_body_is_sent_plain_ids(fleet):
    direct = ServerAssist(fleet.vllm.url).predict([5, 6, 7], 2)
    fleet.vllm.mishaps.append((200, {"data": [{"id": CHAT_MODEL, "owned_by": "openai"}]}))
    view = ServerAssist(fleet.vllm.url).predict([5, 6, 7], 2)
    assert np.array_equal(view.log_probabilities, direct.log_probabilities)


def test_a_wrong_api_key_is_named(fleet, monkeypatch):
    monkeypatch.setenv("SPOTMARK_ASSIST_KEY", "sk-wrong")
    with pytest.raises(AssistError, match="refused the API key in SPOTMARK_ASSIST_KEY") as failure:
        ServerAssist(f"{fleet.url}#chat")
    assert "sk-wrong" not in str(failure.value)


@pytest.fixture
def audit(cli, fleet):
    Path("watermark.json").write_text(json.dumps({"key": KEY}))
    engine = "--format", "vllm", "--engine-config", "watermark.json"
    assert cli("init", *engine, "--tokenizer", CHAT_MODEL, "--temperature", "0.8").status == 0

    def invoke(name):
        quick = "--answers", "10", "--max-tokens", "40", "--concurrency", "10"
        gate = "--fail-under", "0", "--assist", "none", "--json"
        outcome = cli("audit", "--endpoint", f"{fleet.url}#{name}", *quick, *gate)
        assert outcome.out, outcome.err
        return outcome.status, json.loads(outcome.out)

    return invoke


def test_a_route_whose_default_temperature_is_0_fails_the_gate(audit):
    status, found = audit("cold")
    [cause] = found["causes"]
    assert (status, found["marked"], cause["cause"]) == (1, True, "greedy_default")
    assert "gateway's route" in cause["finding"]


def test_a_sound_route_passes_and_has_its_token_ids_compared(audit):
    status, found = audit("chat")
    assert (status, found["passed"], found["causes"]) == (0, True, [])
    assert found["tokenizer_agreement"] > 0.9
    assert found["false_alarms"]["opted_out"]["flagged"] == 0
