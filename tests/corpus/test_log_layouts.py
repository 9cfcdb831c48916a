"""Logs in many layouts: what is read of them, where a passage is, and what a cut leaves."""

import copy
import csv
import io
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CHAT_MODEL, MODEL, PROSE_BEFORE, shared

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning.changes import Changes
from spotmark.corpus.cleaning.cleaner import _COPIERS
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import _placed_in_strings, content_of
from spotmark.errors import InputError, SpotmarkWarning
from spotmark.records import format_of, json_values, read_file
from spotmark.records.chats import _sort_strings, read_cell
from spotmark.records.inputs import find_inputs
from spotmark.records.log_walk import Walk
from spotmark.records.records import Record
from spotmark.records.samples import read_samples
from spotmark.text.readings import find_readings

OWN = 'Zebras graze "zealously" at the café,\nzigzagging.'  # The model's words.
THEIRS = "Somebody else wrote this sentence, and it is long enough to be named if nobody is known."
BLOB = "EqQBCgIYAhIM1gbcDa9GJwZA2b3hGgxBdjrkzLoky3dl1pk+/=" * 9
SETTINGS = ScanSettings()


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)] or [""]


def layouts(own):
    """Each layout, with `own` as all that the model wrote. A stream always has as many chunks."""
    parts = pieces(own) + [""] * (len(pieces(OWN)) - len(pieces(own)))
    asked = said("user", THEIRS)
    text = {"type": "text", "text": own}
    logprobs = {"content": [{"token": " two words", "logprob": -1.5, "bytes": [32]}] if own else []}
    choice = {"index": 0, "message": said("assistant", own), "logprobs": logprobs}
    completion = {"id": "c-1", "choices": [choice | {"finish_reason": "stop"}]}
    chunks = [{"id": "c-1", "choices": [{"index": 0, "delta": {"content": p}}]} for p in parts]
    item = {"type": "message", "id": "m"} | said("assistant", [text | {"type": "output_text"}])
    gemini = {"content": {"role": "model", "parts": [{"text": own, "thoughtSignature": BLOB}]}}
    webui = [asked | {"id": "u"}, said("assistant", own, id="a", modelName="Big Model 2")]
    result = {"type": "web_search_tool_result", "content": [{"title": THEIRS}]}
    return {
        "openai": [said("system", THEIRS), asked, said("assistant", own), said("tool", THEIRS)],
        "two names": [said("assistant", None, reasoning=own, reasoning_content=own)],
        "reasoning_details": said(
            "assistant",
            None,
            reasoning_details=[
                {"type": "reasoning.text", "text": own, "signature": BLOB},
                {"type": "reasoning.encrypted", "data": BLOB},
            ],
        ),
        "custom tool": said(
            "assistant", None, tool_calls=[{"type": "custom", "custom": {"input": own}}]
        ),
        "sharegpt": [
            {"from": "human", "value": THEIRS},
            {"from": "function_call", "value": own},
            {"from": "observation", "value": THEIRS},
        ],
        "openai batch": {"status_code": 200, "body": completion},
        "body in a string": {"body": json.dumps(completion)},
        "completion": {"choices": [{"index": 0, "text": own, "finish_reason": None}]},
        "anthropic batch": {
            "type": "succeeded",
            "message": said("assistant", [result, text | {"citations": [{"cited_text": THEIRS}]}]),
        },
        "bedrock": {
            "output": {
                "message": said(
                    "assistant",
                    [
                        {"reasoningContent": {"reasoningText": {"text": own, "signature": BLOB}}},
                        {"toolResult": {"content": [{"text": THEIRS}]}},
                    ],
                )
            },
            "stopReason": "end_turn",
        },
        "titan": {"results": [{"outputText": own, "completionReason": "FINISH"}]},
        "llama": {"generation": own, "stop_reason": "stop"},
        "gemini": {"candidates": [gemini | {"groundingMetadata": {"chunks": [{"text": THEIRS}]}}]},
        "responses": {
            "instructions": THEIRS,
            "tools": [{"type": "function", "name": "f", "description": THEIRS}],
            "output": [
                {"type": "reasoning", "summary": [], "encrypted_content": BLOB},
                {"type": "code_interpreter_call", "code": own, "outputs": [{"logs": THEIRS}]},
                {"type": "file_search_call", "id": "f", "results": [{"text": THEIRS}]},
                {"type": "function_call_output", "output": THEIRS},
            ],
        },
        "langchain": [
            {"type": "human", "data": {"content": THEIRS, "type": "human"}},
            {"type": "ai", "data": {"content": own, "type": "ai"}},
            {"type": "tool", "data": {"content": THEIRS}},
        ],
        "langchain serialized": [
            {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": {"content": c}}
            for name, c in [("HumanMessage", THEIRS), ("AIMessage", own), ("ToolMessage", THEIRS)]
        ],
        "pairs": [["human", THEIRS], ["ai", own]],
        "chatgpt": {
            name: {"message": {"author": {"role": role}, "content": {"parts": [words]}}}
            for name, role, words in [("u", "user", THEIRS), ("a", "assistant", own)]
        },
        "claude": [
            {"sender": "human", "text": THEIRS, "attachments": [{"extracted_content": THEIRS}]},
            {
                "sender": "assistant",
                "text": own,
                "content": [text],
                "created_at": "2026-01-01 1:00",
            },
        ],
        "librechat tree": [
            {
                "sender": "Ann",
                "isCreatedByUser": True,
                "text": THEIRS,
                "children": [
                    {
                        "sender": "My Helper",
                        "isCreatedByUser": False,
                        "content": [text, {"type": "tool_call", "tool_call": {"output": THEIRS}}],
                        "children": [{"isCreatedByUser": True, "text": THEIRS}],
                    }
                ],
            }
        ],
        "open webui": {"history": {"messages": {m["id"]: m for m in webui}}, "messages": webui},
        "unseen": [{"who": "human", "text": THEIRS}, {"who": "assistant", "text": own}],
        "openai stream": chunks,
        "events": "".join(f"data: {json.dumps(c)}\r\n\r\n" for c in chunks) + "data: [DONE]\r\n",
        "anthropic stream": [{"type": "message_start", "message": said("assistant", [])}]
        + [
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
            for p in parts
        ],
        "responses stream": [
            *({"type": "response.output_text.delta", "output_index": 0, "delta": p} for p in parts),
            {"type": "response.output_text.done", "text": own},
            {"type": "response.completed", "response": {"output": [item]}},
        ],
        "bedrock stream": [
            {"contentBlockDelta": {"delta": {"text": p}, "contentBlockIndex": 0}} for p in parts
        ],
        "gemini stream": [
            {"candidates": [{"content": {"role": "model", "parts": [{"text": p}]}}]} for p in parts
        ],
    }


def read(cell):
    return content_of(Record("log", 1, None, cell), SETTINGS)


def copied(path, passages, drops=False):
    """Copy a file, given the passages that a scan would have found at each position."""
    [file] = find_inputs([str(path)]).files
    rows = [{"position": n, "passages": own, "undecided": []} for n, own in passages.items()]
    changes = Changes(rows.__iter__, drops, SETTINGS, SecretFinder([]))
    _COPIERS[format_of(file, SETTINGS.read_options)](file, out := io.BytesIO(), changes)
    return out.getvalue()


def places(cell, words):
    """The places that a scan would give for a passage of these words."""
    content = read(cell)
    start = content.content.text.index(words)
    return list(_placed_in_strings([{"start": start, "end": start + len(words)}], content))


def after_cut(folder, cell, words):
    (folder / "a.jsonl").write_text(json.dumps({"text": cell}))
    return json.loads(copied(folder / "a.jsonl", {1: places(cell, words)}))["text"]


def follow(cell, column):
    for step in column.split(".")[1:]:
        while isinstance(cell, str):
            events = re.findall("^data: ({.*)", cell, re.MULTILINE)
            cell = list(map(json.loads, events)) or json.loads(cell)
        cell = cell[int(step) if isinstance(cell, list) else step]
    return cell


@pytest.mark.parametrize("name", layouts(OWN))
def test_the_models_words_are_read_placed_and_cut_and_nothing_else_is(tmp_path, name):
    cell, expected = layouts(OWN)[name], layouts("")[name]
    for _ in range(3):  # As it is, then as JSON in a string, then escaped again.
        document = read(cell).content
        assert (document.text, document.not_checked) == (OWN, ())
        found = [follow(cell, p["column"])[p["start"] : p["end"]] for p in places(cell, OWN)]
        assert "".join(found) == OWN
        assert after_cut(tmp_path, cell, OWN) == expected
        cell, expected = json.dumps(cell), json.dumps(expected)


def test_a_chat_in_parquet_is_read_and_cut(tmp_path):
    cell, expected = (layouts(own)["bedrock"] for own in (OWN, ""))
    pq.write_table(table := pa.table({"text": [cell]}), tmp_path / "a.parquet")
    stored = table["text"][0].as_py()
    assert read(stored).content.text == OWN
    left = pq.read_table(io.BytesIO(copied(tmp_path / "a.parquet", {1: places(stored, OWN)})))
    assert left.to_pylist() == pa.table({"text": [expected]}).to_pylist()


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_a_cut_answer_does_not_stay_in_its_tokens(tmp_path, suffix):
    def row(own, ids):
        logprobs = {"content": [{"token": "]", "bytes": [n]} for n in ids]}
        cut = {"message": said("assistant", own), "logprobs": logprobs, "token_ids": ids}
        whole = {"message": said("assistant", "Hi"), "logprobs": None, "token_ids": [9]}
        return {"text": {"choices": [cut, whole], "prompt_token_ids": [1]}, "output_ids": ids}

    before, path = row(OWN, [5, 6]), tmp_path / f"a.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist([before]), path)
    elif suffix == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([before, map(json.dumps, before.values())])
    else:
        path.write_text(json.dumps(before))
    stored = copied(path, {2 if suffix == "csv" else 1: places(before["text"], OWN)})
    if suffix == "parquet":
        [left] = pq.read_table(io.BytesIO(stored)).to_pylist()
    elif suffix == "csv":
        [cells] = csv.DictReader(io.StringIO(stored.decode()))
        left = {name: json.loads(cell) for name, cell in cells.items()}
    else:
        left = json.loads(stored)
    assert left == row("", [])


def test_an_answer_in_json_keeps_its_own_list_of_tokens(tmp_path):
    cell, left = (json.dumps({"a": text, "tokens": ["b"]}) for text in ("Zebras", ""))
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": cell}))
    assert json.loads(copied(tmp_path / "a.jsonl", {1: [{"start": 7, "end": 13}]}))["text"] == left


@given(
    st.lists(
        st.builds(
            said,
            st.sampled_from(["user", "assistant", "system", "tool"]),
            st.sampled_from(["", " ", "42", "user", OWN, BLOB, json.dumps(OWN), "<p>Hi</p>"]),
        ),
        min_size=1,
    )
)
def test_the_usual_chat_is_read_as_a_walk_reads_it(chat):
    assert read_cell(chat) == read_cell(json.dumps(chat)) == _sort_strings(Walk(chat), True)


@pytest.mark.parametrize(
    "cell",
    [
        f"[{said('user', THEIRS)}\n {said('assistant', OWN)}]",  # As NumPy prints an array.
        str([("user", THEIRS), ("assistant", OWN)]),
        [{"is_user": 1, "text": THEIRS}, {"is_user": 0, "text": OWN}],
        [{"user_message": THEIRS, "bot_reply": OWN}],
        [said("user", THEIRS.encode()), said("assistant", OWN.encode())],
    ],
)
def test_a_chat_as_a_table_exports_it_gives_only_the_models_words(cell):
    assert read(cell).content.text == OWN


def test_a_chat_that_is_cut_short_is_not_read_as_plain_text():
    cell = json.dumps([said("user", THEIRS), said("assistant", OWN)])[:-9]
    assert "cut short" in str(read(cell))
    assert isinstance(read(cell), InputError)


def test_rows_within_an_object_are_refused_with_advice(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"data": [{"text": OWN}]}, indent=1))
    with pytest.raises(InputError, match="If the rows are in 'data'"):
        read_samples(tmp_path / "a.json")


def test_samples_name_the_side_files_that_they_pass_over(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": OWN}))
    (tmp_path / "README.md").write_text(THEIRS)
    with pytest.warns(SpotmarkWarning, match="README"):
        assert read_samples(tmp_path) == [OWN]


def test_interleaved_choices_and_streamed_arguments_are_kept_apart(tmp_path):
    arguments = json.dumps({"to": "Bo", "body": OWN})
    chunks = []
    for piece in pieces(arguments):
        call = {"index": 0, "function": {"arguments": piece}}
        chunks.append({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})
        chunks.append({"choices": [{"index": 1, "delta": {"content": "Ha "}}]})
    written = json.dumps({"to": "Bo", "body": OWN}, ensure_ascii=False)
    assert read(chunks).content.text == f"{written}\n\n{'Ha ' * (len(chunks) // 2)}"
    left = read(after_cut(tmp_path, chunks, written)).content.text
    assert json.loads(left.split("\n\n")[0]) == {"to": "Bo", "body": ""}


@pytest.mark.parametrize(
    "answer",
    [
        [{"index": 1, "text": "Intro", "body": THEIRS}],
        {"from": "Ann", "to": "Bo", "text": THEIRS},
        [{"from": "Paris", "to": "Rome", "text": THEIRS}],
        said("user", THEIRS),
        {"team": [{"role": "developer", "bio": THEIRS}, {"role": "assistant", "bio": THEIRS}]},
        {"question": THEIRS, "choices": [{"index": 0, "text": "Yes"}], "answer": "Yes"},
        {"type": "reasoning", "steps": [THEIRS]},
        {"roles": ["user", "admin"], "summary": THEIRS},
        {"entities": [{"type": name, "text": "Ka"} for name in ("person", "model")], "a": THEIRS},
        {"steps": [{"type": "function", "content": THEIRS}, {"from": "customer", "text": THEIRS}]},
    ],
)
def test_an_answer_in_json_is_read_as_written(answer):
    for text in json.dumps(answer), json.dumps(answer, indent=1):
        assert read(text).content.text == text


@pytest.mark.parametrize(
    ("cell", "path"),
    [
        ([said("user", "Hi"), said("Ann", THEIRS), said("assistant", OWN)], "1.content"),
        ([said("Ann", THEIRS, meant_for="assistant"), said("assistant", OWN)], "0.content"),
        ([said("assistant", OWN, context=THEIRS)], "0.context"),
        ([said("assistant", OWN, prompt_text=THEIRS)], "0.prompt_text"),
        ([said("assistant", OWN, edited_content=THEIRS)], "0.edited_content"),
        ([said("assistant", OWN, in_reply_to={"text": THEIRS})], "0.in_reply_to.text"),
        ({"note": THEIRS, "messages": [said("assistant", OWN)]}, "note"),
        (
            [said("tool", [said("assistant", THEIRS)]), said("assistant", OWN)],
            "0.content.0.content",
        ),
    ],
)
def test_text_of_no_known_author_is_named_and_not_read(cell, path):
    document = read(cell).content
    assert document.text == OWN
    assert document.not_checked == (f"text whose author cannot be told, at text.{path}",)


def test_a_result_that_open_webui_keeps_in_the_answer_is_not_read(tmp_path):
    opening = f'<details type="tool_calls" name="f" result="{THEIRS}">\n</details>\n'
    cell = [said("assistant", opening + OWN)]
    assert THEIRS not in read(cell).content.text
    assert after_cut(tmp_path, cell, OWN) == [said("assistant", opening)]


def test_messages_as_python_prints_them_are_read_but_not_cut(tmp_path):
    cell = str(layouts(OWN)["openai"])
    assert read(cell).content.text == OWN
    with pytest.raises(InputError, match="not in valid JSON"):
        after_cut(tmp_path, cell, OWN)


def test_a_place_that_is_no_longer_the_models_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": layouts(OWN)["unseen"]}))
    with pytest.raises(InputError, match="Scan into a new folder"):
        copied(tmp_path / "a.jsonl", {1: [{"column": "text.0.text", "start": 0, "end": 9}]})


@pytest.mark.parametrize("times", [1, 2])
def test_an_escaped_text_is_decoded_and_stays_valid(tmp_path, times):
    cell, expected = f"Été. {OWN} 😀 Fin.", "Été.  😀 Fin."
    for _ in range(times):
        cell, expected = json.dumps(cell), json.dumps(expected)
    assert after_cut(tmp_path, cell, OWN) == expected


@pytest.mark.parametrize("hidden", ["", "<p hidden>Not shown to any reader of this page.</p>"])
def test_html_in_a_cell_loses_words_and_no_tag(tmp_path, hidden):
    cell = f"<p>Mine. Salt &amp; <b>pepper</b></p>{hidden}<ol><li>Stir well.</li></ol><p>End.</p>"
    text = read(cell).content.text
    words = text[text.index("Salt") : text.index("well.") + 5]
    [place] = places(cell, words)
    assert (place["start"], place["end"]) == (cell.index("Salt"), cell.index("</li>"))
    left = f"<p>Mine. <b></b></p>{hidden}<ol><li></li></ol><p>End.</p>"
    assert after_cut(tmp_path, cell, words) == left


@given(
    texts=st.lists(st.text('a"\\]},[é', max_size=6), max_size=5),
    dropped=st.sets(st.integers(1, 5)),
    indent=st.sampled_from([None, 2]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_an_array_is_read_and_loses_only_its_dropped_rows(
    tmp_path_factory, texts, dropped, indent, encoding
):
    rows = [{"text": text, "more": [{}]} for text in texts]
    path = tmp_path_factory.getbasetemp() / "rows.json"
    path.write_text(json.dumps(rows, indent=indent, ensure_ascii=False), encoding)
    [file] = find_inputs([str(path)]).files
    records = [r for chunk in read_file(file, SETTINGS.read_options) for r in chunk.records()]
    assert [(r.position, r.content) for r in records] == list(enumerate(texts, 1))
    left = copied(path, {n: [] for n in sorted(dropped) if n <= len(rows)}, drops=True)
    kept = [row for n, row in enumerate(rows, 1) if n not in dropped]
    assert json.loads(left) == kept
    if kept:
        assert left == json.dumps(kept, indent=indent, ensure_ascii=False).encode(encoding)


def test_an_array_is_read_a_little_at_a_time(monkeypatch):
    monkeypatch.setattr(json_values, "CHUNK_BYTES", 7)
    row = json.dumps({"text": OWN, "n": [1, {}]}).encode()
    stream = io.BytesIO(b"[" + b" , ".join([row, b"12345678"] * 100) + b"]\n")
    for number, (_, found) in zip(range(200), json_values.split_rows(stream), strict=False):
        assert found == (b"12345678" if number % 2 else row)
        assert stream.tell() < (number // 2 + 4) * (len(row) + 14)


NAMES = st.sampled_from(["content", "text", "data", "payload", "x9", "blocks", "meta", "thinking"])
TURNS = [
    ({"role": "assistant"}, {"role": "user"}),
    ({"from": "gpt"}, {"from": "human"}),
    ({"author": {"role": "assistant"}}, {"author": {"role": "tool"}}),
    ({"isCreatedByUser": False}, {"isCreatedByUser": True}),
    ({"type": "ai"}, {"type": "system"}),
    ({"party": "Assistant"}, {"party": "Human"}),
]


def buried(value, steps):
    for step in steps:
        value = [{"id": "a-1"}, value] if step is None else {"id": BLOB, step: value}
    return value


@settings(max_examples=60)
@given(
    turns=st.sampled_from(TURNS),
    name=NAMES,
    inner=st.lists(NAMES | st.none(), max_size=20),
    outer=st.lists(st.sampled_from(["log", "items", None]), max_size=4),
    where=st.sampled_from(["model", "other", "other within the model's"]),
    escapes=st.integers(0, 2),
)
def test_a_buried_mark_is_found_in_a_models_turn_and_in_no_other(
    verifier, answer, turns, name, inner, outer, where, escapes
):
    model, other = (turn | {"content": "Well, hello."} for turn in copy.deepcopy(turns))
    (model if where == "model" else other)[name] = buried(answer, inner)
    if where == "other within the model's":
        model["earlier"] = buried(other, inner)
    cell = buried([other, model], outer)
    for _ in range(escapes):
        cell = json.dumps(cell)
    result = verifier.check(read(cell).content.text, localize=False)
    assert (result.verdict == "watermarked") == (where == "model")


@pytest.mark.parametrize("mode", ["drop", "cut"])
def test_a_scan_cleans_an_array_of_streams(scan, answer, mode):
    def row(text):
        return {
            "text": [{"choices": [{"index": 0, "delta": {"content": p}}]} for p in pieces(text)]
        }

    Path("a.json").write_text(json.dumps([row(answer), row(PROSE_BEFORE)], indent=1))
    done = scan("a.json", "--clean", "copy", "--clean-mode", mode, "--clean-by", "alpha")
    assert [each["verdict"] for each in done.rows] == ["watermarked", "not_found"]
    *cut, kept = json.loads(Path("copy/a.json").read_text())
    assert kept == row(PROSE_BEFORE)
    assert [read(each["text"]).content.text for each in cut] == ([""] if mode == "cut" else [])


def test_html_that_a_model_wrote_itself_is_read_as_written_too(scan, answer):
    pages = [f"<p>Hi</p><!-- {answer} -->", f"<p>Hi</p><script>{answer}</script>"]
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text"], *([page] for page in pages)])
    assert scan("a.csv").summary["watermarked"] == 2
    page = "<ul>\n  <li>One</li>\n  <li>Two</li>\n</ul>"
    document = read(page).content
    readings = find_readings(document.text, len, document.formatting).alternatives
    assert page in [reading.rewritten.text for reading in readings]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "column", "most_log10_ps"),
    [
        ("answer-is-json.jsonl", "text", [-10, -10]),
        ("person-quotes-model.jsonl", "messages", [None]),
        ("nested-reasoning.jsonl", "messages", [-10, None]),
        ("streamed.jsonl", "messages", [-15, None]),
        ("librechat.jsonl", "messages", [-45]),
        ("chatgpt-export.json", "mapping", [-16, -21]),
        ("array.json", "text", [-16, None, -45]),
        ("langfuse-escaped.csv", "output", [-27] * 3),
        ("html-in-cells.csv", "output", [-12, -21]),
    ],
)
def test_the_shared_logs_give_their_right_results(scan, name, column, most_log10_ps):
    Path("watermark.json").write_text('{"key": 20261225}')
    config = Path("spotmark.toml")
    config.write_text(config.read_text().replace(MODEL, CHAT_MODEL))
    options = "--text-column", column, "--clean-mode", "cut", "--clean-by", "alpha"
    done = scan(str(shared(f"inputs/logs/{name}")), *options, "--clean", "copy")
    for row, most in zip(done.rows, most_log10_ps, strict=True):
        assert row["verdict"] != "watermarked" if most is None else row["log10_p"] <= most
    assert not done.summary["clean"]["uncopied_files"]
    assert scan("copy", "--text-column", column, out="again").summary["watermarked"] == 0
