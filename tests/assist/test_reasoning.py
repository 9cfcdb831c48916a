"""An answer is read after the reasoning that came before it."""

import json
from pathlib import Path

import numpy as np
import pytest
from corpora import rows_in
from support import MODEL, PROSE_BEFORE, profile_of
from transformers import AutoTokenizer

import spotmark
from spotmark.assist import open_assist
from spotmark.assist.prompts import as_messages
from spotmark.audit.requests import requests_in
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import content_of
from spotmark.records.records import Record

ASKED = {"role": "user", "content": "Why?"}
THOUGHT, ANSWER = "Let me see.", "Because."
SPOKEN = {"role": "assistant", "content": ANSWER}
THINKING_PART = {"type": "thinking", "thinking": THOUGHT}
LOGGED = [
    SPOKEN | {"reasoning": THOUGHT, "reasoning_content": THOUGHT},
    SPOKEN | {"reasoning": None, "reasoning_content": THOUGHT},
    SPOKEN | {"content": [THINKING_PART, {"type": "text", "text": ANSWER}]},
]
THINK = f"<think>\n{THOUGHT}\n</think>\n\n"
CHANNELS = (
    f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>"
)


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
@pytest.mark.parametrize(
    ("tokens", "turn_opening", "expected"),
    [
        (["<think>", "</think>"], "", THINK),  # As Qwen3's template opens the turn.
        (["<think>", "</think>"], "<think>\n", THINK),  # DeepSeek-R1's.
        (["<think>", "</think>"], "<think>\n\n</think>\n\n", THINK),  # With thinking turned off.
        (["[THINK]", "[/THINK]"], "", f"[THINK]{THOUGHT}[/THINK]"),
        (["<|channel|>"], "", CHANNELS),
        ([], "", THINK),
    ],
)
def test_it_is_laid_out_in_the_models_own_tags(
    engine, writer, monkeypatch, kind, tokens, turn_opening, expected
):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(tokens)
    tokenizer.chat_template = "{{ messages[0].content }}|" + f"{{{{ {turn_opening!r} }}}}"
    monkeypatch.setattr(writer, "tokenizer", tokenizer)
    known = engine.steps  # The model has no embeddings for the added tokens.
    engine.steps = lambda ids, count: known([min(each, 50256) for each in ids], count)
    engine.engine = kind
    ids = np.uint32(tokenizer.encode(ANSWER))
    open_assist(engine.url).read(ids, as_messages([ASKED, LOGGED[0]]))
    [body] = (body for path, body in engine.requests if path in ("/v1/completions", "/generate"))
    assert tokenizer.decode(body.get("prompt") or body["input_ids"]) == f"Why?|{expected}{ANSWER}"


@pytest.mark.parametrize("message", [*LOGGED, SPOKEN | {"content": THINK + ANSWER}])
def test_a_prompt_keeps_only_the_last_turns_reasoning(message):
    assert as_messages([ASKED, message]) == (("user", "Why?"), ("reasoning", THOUGHT))
    assert "reasoning" not in dict(as_messages([ASKED, message, ASKED]))


@pytest.mark.parametrize(
    "turns",
    [*([each] for each in LOGGED), [{"type": "reasoning", "content": [{"text": THOUGHT}]}, SPOKEN]],
)
def test_a_row_is_read_as_reasoning_and_then_as_the_answer_to_it(turns):
    row = content_of(Record("log", 1, None, [ASKED, *turns, ASKED, SPOKEN]), ScanSettings())
    prompt = row.prompt()
    answer, next_answer = prompt.later_turns
    assert prompt.messages == (("user", "Why?"), ("reasoning", ""))
    assert answer.messages == (("user", "Why?"), ("reasoning", THOUGHT))
    assert row.content.text[answer.start :] == f"{ANSWER}\n\n{ANSWER}"
    assert next_answer.messages == (("user", "Why?"), ("assistant", ANSWER), ("user", "Why?"))


@pytest.mark.parametrize("apart", [False, True])
def test_scan_and_audit_give_it_to_the_assist(cli, operator, engine, writer, answer, apart):
    thought, text = PROSE_BEFORE[:200].strip(), answer[:300].strip()
    row = {"text": [ASKED, {"role": "assistant", "reasoning": thought, "content": text}]}
    columns = ()
    if apart:
        row = {"prompt": "Why?", "reasoning": thought, "text": text}
        columns = "--text-column", "reasoning", "--text-column", "text"
    Path("log.jsonl").write_text(json.dumps(row))
    cli("scan", "log.jsonl", "--out", "out", "--workers", "1", "--assist", engine.url, *columns)
    assert rows_in("out")[0]["method"]["assist_gave"].endswith("reasoning")
    engine.requests.clear()
    assert cli("audit", "log.jsonl", "--assist", engine.url).status == 0
    read = [writer.decode(b["prompt"]) for path, b in engine.requests if "completions" in path]
    assert any(each.startswith(f"Why?<think>\n{thought}\n</think>\n\n{text}") for each in read)


def test_an_audit_sends_no_logged_reasoning_as_a_prompt(tmp_path):
    (tmp_path / "prompts.jsonl").write_text(json.dumps({"messages": [ASKED, LOGGED[0]]}))
    assert [each.prompt for each in requests_in(tmp_path / "prompts.jsonl")] == [
        (("user", "Why?"),)
    ]


def test_an_answer_that_copies_its_reasoning_keeps_its_evidence(engine, answer):
    verifier = spotmark.Verifier(profile_of("vllm"), assist=engine.url)
    logged = [ASKED, {"role": "assistant", "reasoning": f"A draft:{answer}", "content": answer}]
    with_draft, without = (verifier.check(answer, prompt=each) for each in (logged, [ASKED]))
    assert with_draft.log10_p < 0.9 * without.log10_p
