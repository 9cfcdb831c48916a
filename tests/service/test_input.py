"""Uploads, bad requests, limits, and that nothing submitted is kept."""

import io
import json
import os
import re
import select
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import docx
import pytest
import schemathesis
from servers import bearer, suspended
from support import wait_until

from spotmark.result import Passage, Result, Tokens, json_fields

MARKER = "zebra-quartz-7741"


def upload(server, name, content, level="full", **fields):
    headers, files = bearer(server.tokens[level]), {"file": (name, content)}
    return server.client.post("/v1/check", files=files, data=fields, headers=headers)


def test_an_upload_is_read_as_check_reads_it(server, verifier, document, answer):
    saved = document.replace("\n", "\r\n").encode("utf-16")
    found = upload(server, "a.txt", saved, profiles=["vllm"], date="2026-01-01").json()
    assert found["log10_p"] == verifier.check(document).log10_p
    word, stream = docx.Document(), io.BytesIO()
    for paragraph in document.split("\n\n"):
        word.add_paragraph(paragraph)
    word.save(stream)
    [passage] = upload(server, "a.docx", stream.getvalue(), "passages").json()["passages"]
    assert answer[100:200] in passage["text"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_json_as_windows_saves_it(server, encoding):
    body, token = {"text": "Un café, s’il vous plaît, et vite."}, server.tokens["full"]
    saved = json.dumps(body, ensure_ascii=False).encode(encoding)
    response = server.client.post("/v1/check", content=saved, headers=bearer(token))
    assert response.json() == server.check(token, **body).json()


def test_bad_requests_name_their_cause_and_no_text_is_kept(server):
    token = server.tokens["full"]

    def send(path="/v1/check", kind="application/json", **request):
        return server.client.post(path, headers=bearer(token) | {"Content-Type": kind}, **request)

    form = "multipart/form-data; boundary=b"
    refused = [
        (send(content=f'{{"text": "{MARKER}'), 422, "must be JSON"),
        (send(content=MARKER, params={"a": MARKER}), 422, "must be JSON"),
        (send(params={"text": MARKER}), 422, "not in the query"),
        (send(content="[" * 9999 + MARKER), 422, "Expected `object`"),
        (send(json={MARKER: MARKER}), 422, "unknown field"),
        (send(json={"text": [MARKER]}), 422, "$.text"),
        (send(json={"token_ids": [1, MARKER]}), 422, "token_ids[1]"),
        (send(json={"token_ids": [1, 2, 2**32]}), 422, "token_ids[2]"),
        (send(json={"text": MARKER, "token_ids": [1]}), 422, "exactly one"),
        (send(json={"text": MARKER, "profiles": [MARKER]}), 422, "There are: vllm"),
        (send(json={"text": MARKER, "date": MARKER}), 422, "date"),
        (send(json={"token_ids": [1], "report": True}), 422, "not token ids"),
        (send("/detect", json={"txt": MARKER}), 422, "`text`"),
        (send("/v1/check/batch", json={"documents": [{MARKER: 1}]}), 422, "documents[0]` has an"),
        (send(f"/{MARKER}"), 404, "no such route"),
        (send(kind=form, content=f"--b\r\n{MARKER}\0\r\n"), 422, "form"),
        (send(kind="multipart/form-data", content=MARKER), 422, "boundary"),
        (upload(server, MARKER, "a", receipt=MARKER), 422, "receipt"),
        (upload(server, f"{MARKER}.pdf", f"%PDF-1.4 {MARKER}"), 422, "damaged"),
        (upload(server, f"{MARKER}.docx", f"PK\3\4{MARKER}"), 422, "damaged"),
        (send(json={"text": MARKER * 5000}), 413, "50,000 characters"),
        (upload(server, "a.txt", MARKER * 5000), 413, "50,000 characters"),
        (send("/v1/check/batch", json={"documents": [{"text": MARKER}] * 6}), 413, "5 documents"),
        (send(json={"text": MARKER * 200_000}), 413, "3 MB"),
        (send(content=iter([MARKER.encode() * 100_000] * 2)), 413, "3 MB"),
    ]
    for number, (response, status, cause) in enumerate(refused):
        assert (response.status_code, cause in response.text) == (status, True), (
            number,
            response.text,
        )
        assert MARKER not in response.text
    assert send(json={"text": MARKER, "receipt": True, "report": True}).status_code == 200
    assert upload(server, f"{MARKER}.html", f"<p>{MARKER}", report="true").status_code == 200

    assert MARKER not in server.client.get("/metrics", headers=bearer(token)).text
    assert "/v1/check 422 full" in server.log
    for file in filter(Path.is_file, server.folder.rglob("*")):
        assert MARKER.encode() not in file.read_bytes(), file


def unfinished_upload(server, megabytes=0):
    """A connection that has sent part of a file."""
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port))
    connection.sendall(
        f"POST /v1/check HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {server.tokens['full']}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 2900000\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'.encode()
        + b"x" * 10**6 * megabytes
    )
    return connection


def places_taken(server):
    metrics = server.client.get("/metrics", headers=bearer(server.tokens["verdict"])).text
    return float(metrics.partition("\nspotmark_places_taken ")[2].split()[0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_upload_goes_to_no_file_even_one_without_a_name(server):
    with unfinished_upload(server, megabytes=2):
        for _ in range(30):  # Each is a turn of the server's loop, in which it reads on.
            places_taken(server)
        opened = [os.path.realpath(fd) for fd in Path(f"/proc/{server.process.pid}/fd").iterdir()]
    assert not [path for path in opened if path.startswith(str(server.folder / "tmp"))]
    wait_until(lambda: places_taken(server) == 0)


def waiting_request(server):
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port))
    connection.sendall(
        f"POST /v1/check HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {server.tokens['full']}\r\n"
        'Content-Length: 13\r\n\r\n{"text": "a"}'.encode()
    )
    return connection


def test_a_full_queue_refuses_until_its_callers_have_gone(server):
    with suspended(server.workers()[0]):
        with ExitStack() as connections:
            for _ in range(5):
                connections.enter_context(waiting_request(server))
            wait_until(lambda: places_taken(server) == 5)
            refused = server.check(server.tokens["full"], text="a")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert server.client.get("/healthz").status_code == 200
        wait_until(lambda: places_taken(server) == 0)
    assert server.check(server.tokens["full"], text="a").status_code == 200


def test_stalled_uploads_keep_no_one_out_and_their_memory_is_bounded(server):
    with ExitStack() as connections:
        for _ in range(65):
            connections.enter_context(unfinished_upload(server))
        assert upload(server, "a.txt", b"a " * 20_000).status_code == 200
        large = [connections.enter_context(unfinished_upload(server, 2)) for _ in range(8)]
        [refused, *_] = select.select(large, [], [], 9)[0]
        assert b" 503 " in refused.recv(100)
        assert server.check(server.tokens["full"], text="a").status_code == 200


@pytest.mark.parametrize("ending", [chr(0xD83D), chr(0xDE00), "\\\ud83d", "\\ud83d", "😀"])
def test_a_text_may_end_in_half_an_emoji(server, verifier, document, ending):
    body = json.dumps({"text": document + ending, "report": True, "receipt": True})
    found = server.client.post("/v1/check", content=body, headers=bearer(server.tokens["full"]))
    expected = verifier.check(document + ending)
    assert (found.json()["log10_p"], found.json()["n_tokens"]) == (
        expected.log10_p,
        expected.n_tokens,
    )


def test_a_bad_date_is_named_in_plain_words(server):
    refused = server.check(server.tokens["full"], text="a", date="31/02/2026")
    assert "must be a real day" in refused.json()["error"]["message"]


def test_requests_that_are_checked_together_each_get_their_own_answer(server):
    def tokens_read(count):
        hint = {"profiles": ["none"]} if count % 7 == 0 else {}
        return (
            server.check(server.tokens["full"], token_ids=[1] * count, **hint)
            .json()
            .get("n_tokens")
        )

    with ThreadPoolExecutor(4) as clients:
        counts = list(clients.map(tokens_read, range(100)))
    assert counts == [count if count % 7 else None for count in range(100)]


def test_a_rate_limit_counts_documents_for_each_token(server):
    first, second = (server.token("verdict", rate=4) for _ in range(2))

    def batch(token, count):
        return server.check(token, "/v1/check/batch", documents=[{"text": "a"}] * count)

    statuses = [batch(first, count).status_code for count in (5, 2, 2, 1, 1)]
    assert statuses == [413, 200, 429, 200, 429]
    assert 1 <= int(server.check(first, text="a").headers["retry-after"]) <= 15
    assert batch(second, 4).status_code == 200


def test_the_openapi_document_is_valid_and_has_every_field_of_a_result(server):
    document = server.client.get("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    schemas = document["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document))) == set(schemas)
    for name, record in ("Answer", Result), ("AnswerPassage", Passage), ("TokenValues", Tokens):
        assert schemas[name]["properties"].keys() >= json_fields(record).keys()


@pytest.mark.slow
def test_schemathesis_finds_no_failure_and_no_answer_outside_the_schema(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += "--checks", checks, "--max-examples", "40", "--seed", "0", "--no-color"
    command += (
        "--phases",
        "coverage,fuzzing",
        "-H",
        f"Authorization: Bearer {server.tokens['full']}",
    )
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "failed with" not in server.log
