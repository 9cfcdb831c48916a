"""An assist behind a server: the same results as in this process, and no silent failure."""

import json
import pickle
import socket

import numpy as np
import pytest
from model_server import error, model_server
from support import CHAT_MODEL, MODEL, PROSE_AFTER, PROSE_BEFORE, profile_of, shared

import spotmark
from spotmark.assist import open_assist
from spotmark.assist.prompts import as_messages


def check(url, text, profile=None, **options):
    return spotmark.Verifier(profile or profile_of("vllm"), assist=url).check(text, **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_it_gives_the_local_assists_results(kind, chat):
    cases = [(chat.profile, chat.prompt), (chat.profile, None), (profile_of("vllm"), None)]
    with model_server(chat.writer, kind) as server:
        for profile, prompt in cases:  # The last has another tokenizer.
            local, served = (
                check(a, chat.text, profile, prompt=prompt) for a in (CHAT_MODEL, server.url)
            )
            assert served.log10_p == pytest.approx(local.log10_p, abs=0.1)
            assert served.tokens.score == pytest.approx(local.tokens.score, abs=0.05)
            assert (served.verdict, served.method.assist_gave) == (
                local.verdict,
                local.method.assist_gave,
            )
    assert served.method.assist == f"{CHAT_MODEL} at {server.url.removesuffix('/v1')}"


def test_replies_recorded_from_vllm_are_read(engine):
    exchanges = json.loads(shared("data/vllm-exchanges.json").read_bytes())["exchanges"]
    models, tokens, given, too_many = (exchanges[i] for i in (0, 3, 4, 6))
    engine.mishaps = [(each["status"], each["response"]) for each in (models, tokens, given)]
    ids, rows = given["request"]["prompt"], given["response"]["choices"][0]["prompt_logprobs"]
    assist = open_assist(engine.url)
    view = assist.read(np.uint32(ids[36:]), as_messages(tokens["request"]["messages"]))
    assert engine.requests[-1][1] == given["request"] | {"prompt_logprobs": 20}
    assert view.log_probabilities[:, 0].tolist() == [
        rows[t][str(ids[t])]["logprob"] for t in range(36, 76)
    ]
    assert np.isfinite(view.log_probabilities).sum(axis=1).tolist() == [6] * 40
    assert "".join(view.spellings).startswith("A harbour at dawn")
    engine.mishaps = [(400, too_many["response"])]
    with pytest.raises(spotmark.AssistError, match="greater than max allowed"):
        assist.predict(ids, 5)


def test_a_text_and_a_prompt_past_the_window_are_read_in_parts(engine, answer):
    engine.window = 100
    result = check(engine.url, answer, prompt=PROSE_BEFORE + PROSE_AFTER)
    assert result.verdict == "watermarked"
    assert sum(path == "/v1/completions" for path, _ in engine.requests) > 3


def test_fewer_candidates_are_taken_with_a_warning(engine, answer):
    for engine.max_logprobs, gave in (5, "probabilities+rivals"), (1, "probabilities"):
        with pytest.warns(spotmark.SpotmarkWarning, match="lists only"):
            assert check(engine.url, answer[:200]).method.assist_gave == gave


def test_one_of_several_models_must_be_named(engine):
    engine.models = ["org/a", "org/b"]
    for suffix in "", "#c":
        with pytest.raises(spotmark.ConfigError, match=r"#MODEL.*org/a, org/b"):
            open_assist(engine.url + suffix)
    check(f"{engine.url}/#org/b", "A few words.")
    assert engine.requests[-1][1]["model"] == "org/b"


def test_the_api_key_comes_from_the_environment_and_goes_nowhere_else(engine, monkeypatch):
    engine.key = "sk-quite-secret"
    with pytest.raises(spotmark.AssistError, match=r"401.*SPOTMARK_ASSIST_KEY"):
        open_assist(engine.url)
    monkeypatch.setenv("SPOTMARK_ASSIST_KEY", f"{engine.key}\n")
    assist = open_assist(engine.url)
    assert b"secret" not in pickle.dumps(assist)
    engine.mishaps = [error(403, f"{engine.key} has expired")]
    with pytest.raises(spotmark.AssistError, match=r"\*\*\* has expired"):
        assist.predict([1, 2], 1)
    for url in f"http://me:{engine.key}@127.0.0.1", f"{engine.url}?key={engine.key}", "http://[":
        with pytest.raises(spotmark.ConfigError, match="no password or query") as refused:
            open_assist(url)
        assert "secret" not in str(refused.value)


@pytest.mark.parametrize(
    ("mishaps", "message"),
    [
        ([error(503, "Overloaded")] * 3, "status 503: Overloaded, in 3 tries"),
        ([0.5] * 3, "no answer in 0.2 s"),
        ([0.0] * 3, "RemoteProtocolError"),
        ([(200, b"<html>")], "not JSON"),
        ([(200, {"choices": [{"text": ""}]})], "no prompt_logprobs.*If that is a gateway"),
        ([(200, {"choices": [{"prompt_logprobs": [None]}]})], "not as vLLM or SGLang"),
        ([(302, {})], "status 302"),
    ],
)
def test_a_failure_is_an_error_and_never_a_plain_result(engine, monkeypatch, mishaps, message):
    open_assist(engine.url)  # So that no short deadline is spent on imports.
    monkeypatch.setenv("SPOTMARK_ASSIST_TIMEOUT", "0.2" if mishaps[0] == 0.5 else "60")
    assist, engine.mishaps = open_assist(engine.url), list(mishaps)
    with pytest.raises(spotmark.AssistError, match=message):
        assist.predict([1, 2, 3], 2)
    assert "/elsewhere" not in dict(engine.requests)


def test_a_passing_failure_is_tried_again_and_an_error_never_quotes_the_text(engine, answer):
    verifier = spotmark.Verifier(profile_of("vllm"), assist=engine.url)
    engine.mishaps = [error(429, ""), error(502, "")]
    assert verifier.check(answer).log10_p == pytest.approx(check(MODEL, answer).log10_p, rel=0.01)
    engine.mishaps = [error(422, "Bad input: my private prompt")]
    with pytest.raises(spotmark.AssistError, match=r"\(status 422\)"):
        verifier.check(answer, prompt="my private prompt")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_never_reached_through_a_proxy(engine, monkeypatch, host):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in "http_proxy", "HTTP_PROXY", "all_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("SPOTMARK_ASSIST_TIMEOUT", "5")
        assert open_assist(engine.url.replace("127.0.0.1", host)).encode("Hello")
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def less_the_largest(logits):
    return logits - logits.max(-1, keepdim=True).values


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
@pytest.mark.parametrize(
    ("from_logits", "message"),
    [
        (lambda logits: logits, "almost no probability.*raw_logits"),  # GPT-2's are far below 0.
        (lambda logits: less_the_largest(logits) + 20, "positive.*--logprobs-mode raw_logprobs"),
        (lambda logits: less_the_largest(logits) - 0.1, "sum to more than 1.*raw_logits"),
        (lambda logits: logits * float("nan"), "NaN.*--dtype"),
    ],
)
def test_values_that_are_not_log_probabilities_are_refused(engine, kind, from_logits, message):
    engine.engine, engine.from_logits = kind, from_logits
    with pytest.raises(spotmark.AssistError, match=message):
        check(engine.url, PROSE_BEFORE[:200])


def test_log_probabilities_in_half_precision_or_clamped_are_taken(engine, answer):
    def as_served(logits):
        logs = logits.bfloat16().log_softmax(-1).float()
        return logs.masked_fill(logs < -12, -9999.0)  # vLLM's stand-in for minus infinity.

    engine.from_logits = as_served
    assert check(engine.url, answer).verdict == "watermarked"


@pytest.mark.parametrize("status", [403, 404, 405])
def test_routes_that_a_gateway_closes_are_named(engine, status):
    engine.engine = "sglang"
    assist, engine.mishaps = open_assist(engine.url), [(status, {})] * 3
    for use in lambda: assist.encode("Words."), lambda: assist.predict([1, 2, 3], 2):
        with pytest.raises(spotmark.AssistError, match=r"/tokenize.*/generate.*pass_through"):
            use()
    assert assist.encode("Words.") == engine.writer.tokenizer("Words.").input_ids
