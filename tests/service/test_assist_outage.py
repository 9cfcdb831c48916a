"""A real service, whose assist is down at the start, dies, hangs and comes back."""

import csv
import io
import socket
from contextlib import contextmanager
from pathlib import Path

import jwt
import pytest
from model_server import ModelServer, running
from playwright.sync_api import expect
from servers import LEVELS, bearer, serving
from support import (
    MODEL,
    PROSE_BEFORE,
    assert_holds_level,
    profile_of,
    wait_until,
    write_keyring,
)

import spotmark
from spotmark.assist import open_assist
from spotmark.documents.document import Document
from spotmark.pipeline.engine import Engine
from spotmark.profiles.keyring import Keyring
from spotmark.service.jobs import KEY_ALONE

pytestmark = pytest.mark.slow


@pytest.fixture
def address():
    """An address on loopback that refuses connections, and that no other test is given."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()


@contextmanager
def engine_at(address, writer, model=MODEL):
    engine = ModelServer(writer, "vllm")
    engine.socket.close()
    engine.socket = socket.create_server(address)
    engine.models = [model]
    with running(engine):
        yield engine


def url_of(address):
    return "http://{}:{}/v1".format(*address)


def probes(server, token):
    """The statuses of /healthz and /readyz, and the metrics of readiness and of the assist."""
    lines = server.client.get("/metrics", headers=bearer(token)).text.splitlines()
    metrics = dict(line.rsplit(" ", 1) for line in lines if line.startswith("spotmark_"))
    statuses = [server.client.get(path).status_code for path in ("/healthz", "/readyz")]
    return *statuses, float(metrics["spotmark_ready"]), float(metrics["spotmark_assist_up"])


UP, WAITING, WITHOUT = (200, 200, 1, 1), (200, 503, 0, 0), (200, 200, 1, 0)


def test_the_probes_tell_the_truth_throughout(tmp_path, address, writer, answer, monkeypatch):
    write_keyring(tmp_path)
    monkeypatch.setenv("SPOTMARK_ASSIST_TIMEOUT", "3")
    with serving(tmp_path, "--assist", url_of(address), until="/healthz") as server:
        token = server.token("full")

        def assist_used(length):
            assert probes(server, token) == UP
            return server.check(token, text=answer[:length]).json()["method"]["assist"]

        def assert_refused(length):
            refused = server.check(token, text=answer[:length])
            assert (refused.status_code, probes(server, token)) == (503, WAITING)
            assert str(address[1]) not in refused.text + server.client.get("/readyz").text

        wait_until(lambda: "Ready but for the assist" in server.log)
        assert_refused(200)
        assert server.check(token, "/detect", text=answer).status_code == 503
        assert server.log.count("Waiting for the assist. The assist server failed") == 1

        with engine_at(address, writer):
            wait_until(lambda: probes(server, token) == UP)
            assert assist_used(210).startswith(MODEL)
        assert_refused(220)

        with engine_at(address, writer, "renamed") as engine:
            wait_until(lambda: probes(server, token) == UP)
            assert assist_used(230).startswith("renamed")
            # A failure on one text does not take the service away from everyone.
            engine.mishaps = [(400, {})] * 2
            assert server.check(token, text=answer[:240]).status_code == 503
            assert probes(server, token) == UP
            engine.mishaps = [30.0] * 100
            assert_refused(250)
            engine.mishaps = []
            wait_until(lambda: probes(server, token) == UP)
            assert assist_used(260).startswith("renamed")
        wait_until(lambda: probes(server, token) == WAITING)  # With no check to show it.


def test_every_form_of_an_answer_says_that_the_key_alone_gave_it(
    tmp_path, address, writer, answer, verifier, browser, cli
):
    write_keyring(tmp_path)
    config = tmp_path / "spotmark.toml"
    config.write_text(f'{config.read_text()}assist = "{url_of(address)}"\n')
    text = answer[:300]
    with serving(tmp_path, "--if-assist-down", "key-alone") as server:
        tokens = {level: server.token(level) for level in LEVELS}
        full = tokens["full"]
        assert probes(server, full) == WITHOUT
        assert server.client.get("/readyz").json() == {"status": "ok", "key_alone": True}
        for token in tokens.values():
            for words in PROSE_BEFORE, text:
                options = {"receipt": True, "report": True, "listing": {"name": "a"}}
                told = server.check(token, text=words, **options).json()
                signed = jwt.decode(told["receipt"], options={"verify_signature": False})["result"]
                for record in told, signed:
                    assert (record["key_alone"], record["not_checked"]) == (True, [KEY_ALONE])
                assert KEY_ALONE in told["report"]
                table = server.check(token, "/v1/table", rows=[told["row"]]).json()["csv"]
                assert next(csv.DictReader(io.StringIO(table)))["not_checked"] == KEY_ALONE
        assert told["p_value"] == pytest.approx(2 * verifier.check(text).p_value, rel=1e-6, abs=0)
        assert server.check(full, "/detect", text=text).json()["key_alone"]
        assert server.check(full, token_ids=list(range(99))).json()["key_alone"]
        assert server.check(full, text=text, prompt="Why?").json()["key_alone"]
        Path("receipt").write_text(told["receipt"])
        Path("text").write_text(text)
        Path("keys").write_text(server.client.get("/.well-known/jwks.json").text)
        assert KEY_ALONE in cli("receipts", "verify", "receipt", "text", "--keys", "keys").out

        with browser.new_page() as page:
            page.goto(f"{server.url}/#token={tokens['verdict']}")
            page.fill("#text", PROSE_BEFORE)
            page.get_by_role("button", name="Check", exact=True).click()
            expect(page.locator("#result h1")).to_contain_text("not all was checked")
            expect(page.get_by_text(KEY_ALONE)).to_be_visible()

        with engine_at(address, writer):
            wait_until(lambda: probes(server, full) == UP)
            told = server.check(full, text=text).json()
            assert ("key_alone" in told, told["not_checked"]) == (False, [])
            assisted = spotmark.Verifier(profile_of("vllm"), assist=url_of(address)).check(text)
            assert told["p_value"] == pytest.approx(2 * assisted.p_value, rel=1e-3, abs=0)

            # A mistyped assist leaves the old keyring in use.
            config.write_text(config.read_text().replace("/v1", "/v1#mistyped"))
            wait_until(lambda: "Kept the old keyring" in server.log)
            assert probes(server, full) == UP
        # The check that finds the assist dead is answered too.
        assert server.check(full, text=answer[:310]).json()["key_alone"]
        assert probes(server, full) == WITHOUT


def test_the_better_of_both_answers_holds_the_level(address, writer):
    document = Document(PROSE_BEFORE[:300])

    def least_p_value(key):
        keyring = Keyring.of([spotmark.Profile("vllm", {"key": 10**9 + key}, tokenizer=MODEL)])
        engine = Engine.of(keyring, 1e-9, readings="as_written").changed(tests_offered=2)
        both = engine.changed(assist=assist), engine.changed(assist=None)
        return min(each.check(document, localize="never").p_value for each in both)

    with engine_at(address, writer):
        assist = open_assist(url_of(address))
        assert_holds_level(list(map(least_p_value, range(400))))
