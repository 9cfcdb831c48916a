import contextlib
import io
import json
import sys

import pytest
from support import MODEL

import spotmark


def test_check_finds_what_generate_wrote(cli, operator):
    prompt = "The three reasons for the delay are explained below. First,"
    length = "--min-new-tokens", "60", "--max-new-tokens", "60"
    outcome = cli("generate", "-", *length, "--seed", "0", stdin=prompt.encode())
    assert (outcome.status, outcome.err) == (0, "")
    assert prompt not in outcome.out
    record = json.loads(cli("check", "-", "--json", stdin=outcome.out.encode()).out)
    assert record["verdict"] == "watermarked"


def test_a_redirected_answer_is_exact_utf8_on_windows_too(cli, operator, monkeypatch):
    text = "Noël → 水\nsecond line"
    monkeypatch.setattr("spotmark.generation.writer.Writer.decode", lambda *_: text)
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")
    with contextlib.redirect_stdout(redirected):
        assert cli("generate", "Once", "--max-new-tokens", "4").status == 0
    redirected.flush()
    assert redirected.buffer.getvalue() == f"{text}\n".encode()


def test_a_seed_repeats_an_answer_and_a_short_one_draws_a_warning(cli, operator):
    first, second = (cli("generate", "Once", "--max-new-tokens", "4", "--seed", "1") for _ in "12")
    assert first.out == second.out
    assert "too short" in first.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Hi", "--temperature", "0"], "No watermark can be embedded"),
        (["Hi", "--top-k", "1"], "No watermark can be embedded"),
        (["Hi", "--top-p", "1.5"], "top-p"),
        (["Hi", "--max-new-tokens", "5000"], "window of 1,024"),
        (["Hi", "--model", "./absent"], "Cannot load"),
        (["Hi", "--device", "abacus"], "no device"),
        ([" "], "empty"),
    ],
)
def test_bad_arguments(refusal, operator, arguments, message):
    assert message in refusal("generate", *arguments)


def test_a_model_with_another_tokenizer_is_refused(cli, refusal):
    cli("init", "--tokenizer", spotmark.__path__[0] + "/demo")
    assert "does not use the tokenizer" in refusal("generate", "Hi", "--model", MODEL)


def test_several_profiles_need_a_choice(cli, refusal, operator):
    cli("init", "--tokenizer", MODEL)
    assert "--profile: vllm, gumbel" in refusal("generate", "Hi")


def test_without_torch_the_install_command_is_given(refusal, operator, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "spotmark.generation.writer")
    assert 'pip install ".[generate]"' in refusal("generate", "Hi")
