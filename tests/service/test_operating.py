"""Starting without tokens, and what changes while a server runs."""

import json
import re
import shlex
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect
from servers import bearer, serving
from support import KEY, MODEL, is_working, wait_until, write_keyring

from spotmark.service.access import Access
from spotmark.service.tokens import digest_of


@pytest.mark.slow
def test_an_open_server_through_changes_and_losses(tmp_path, cli, document):
    write_keyring(tmp_path)
    with serving(tmp_path, "--anonymous", "full") as server:
        is_open_to_this_machine_alone(server)
        a_new_key_drops_no_request(server, document)
        a_broken_keyring_outlasts_a_lost_worker(server, document)
        a_worker_lost_as_it_starts_only_delays_a_new_profile(server, cli)
        tokens_outlast_a_broken_file(server, cli)
        children = server.process.children()
    wait_until(lambda: not any(map(is_working, children)))
    assert "Traceback" not in server.log
    assert server.log.endswith("Requests still to finish: 0.\n")


def is_open_to_this_machine_alone(server):
    def status(**headers):
        return server.client.post("/detect", json={"text": "a"}, headers=headers).status_code

    assert [status(), status(host="localhost:1"), status(host="[::1]")] == [200] * 3
    assert status(origin=server.url) == 200
    for host in "example.org", "127.0.0.1.example.org", "example.org@localhost", "[":
        assert status(host=host) == 403
    assert status(origin="https://example.org") == status(forwarded="for=192.0.2.1") == 403


def a_new_key_drops_no_request(server, document):
    verdicts, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.02):
            verdicts.append(server.check(None, text=document, localize=False).json()["verdict"])

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(keep_asking) for _ in range(2)]
        wait_until(lambda: verdicts)
        Path("watermark.json").write_text(json.dumps({"key": KEY + 1}))
        try:
            wait_until(lambda: verdicts[-5:] == ["not_found"] * 5)
        finally:
            done.set()
    assert [client.exception() for client in clients] == [None, None]
    assert verdicts[0] == "watermarked"
    wait_until(lambda: len(server.workers()) == 1)


def a_broken_keyring_outlasts_a_lost_worker(server, document):
    before = server.check(None, text=document).json()
    Path("watermark.json").write_text(f'{{"key": {KEY}')
    wait_until(lambda: "Kept the old keyring" in server.log)
    profiles = Path("spotmark.toml")
    profiles.write_text(profiles.read_text().replace("watermark.json", "~no-such-user/a.json"))
    wait_until(lambda: server.log.count("Kept the old keyring") == 2)
    assert server.check(None, text=document).json() == before
    assert 'spotmark_reload_failed{what="keyring"} 1.0' in server.client.get("/metrics").text
    server.workers()[0].kill()
    wait_until(lambda: server.client.get("/readyz").status_code == 503)
    assert server.check(None, text=document).json() == before
    assert str(KEY) not in server.log


def a_worker_lost_as_it_starts_only_delays_a_new_profile(server, cli):
    old = set(server.workers())
    write_keyring(server.folder)
    cli("init", "--name", "other", "--tokenizer", MODEL)
    wait_until(lambda: set(server.workers()) - old).pop().kill()
    wait_until(lambda: server.client.get("/v1/info").json()["profiles"] == ["vllm", "other"])
    hinted = server.check(None, text="a", profiles=["other"], report=True).json()
    assert hinted["not_checked"] == ["the profiles that the chosen profile or day left out: vllm"]
    assert hinted["not_checked"][0] in hinted["report"]


def tokens_outlast_a_broken_file(server, cli):
    token = cli("tokens", "create", "newsroom").out.strip()

    def statuses():
        return [server.client.get("/v1/info", headers=bearer(t)).status_code for t in ("x", token)]

    assert statuses() == [401, 200]
    file = server.secrets / "tokens.json"
    stored = file.read_text()
    assert token not in stored
    file.write_text(stored[:-9])
    assert statuses() == [401, 200]
    file.unlink()
    assert statuses() == [401, 200]
    file.write_text(stored)
    cli("tokens", "revoke", "newsroom")
    assert statuses() == [401, 401]


def test_a_first_start_admits_only_the_holder_of_its_link(tmp_path, browser, document, cli):
    write_keyring(tmp_path)
    with serving(tmp_path) as server:
        link, token = re.search(r"(http\S+#token=(\S+))", server.log).groups()
        for path in "/v1/check", "/detect":
            assert server.check(None, path, text=document).status_code == 401
        assert server.check(token, text=document).json()["level"] == "full"
        page = browser.new_page()
        page.goto(link)
        expect(page.locator("#level")).to_contain_text("shows everything")
        assert token not in page.url
        page.reload()
        expect(page.locator("#level")).to_contain_text("shows everything")
        page.close()
        advice = shlex.split(re.search(r"spotmark (tokens create .*)", server.log)[1])
        assert server.check(cli(*advice).out.strip(), text="a").json()["level"] == "full"
    assert token not in (server.secrets / "tokens.json").read_text()
    assert digest_of(token) in Access(server.secrets, None, 60).tokens.value


def test_anonymous_callers_are_limited_by_level_and_by_address(tmp_path, document):
    write_keyring(tmp_path)
    options = "--anonymous", "verdict", "--anonymous-rate", "2", "--trusted-proxy", "127.0.0.1"
    with serving(tmp_path, *options) as server:

        def ask(address):
            headers = {"x-forwarded-for": f"203.0.113.99, {address}"}
            return server.client.post("/v1/check", json={"text": document}, headers=headers)

        assert "log10_p" not in ask("192.0.2.1").json()
        addresses = "192.0.2.1", "192.0.2.1", "192.0.2.2", *(f"2001:db8::{n}" for n in range(3))
        assert [ask(each).status_code for each in addresses] == [200, 429, 200, 200, 200, 429]
        assert server.check(None, "/detect", text="a").status_code == 403
        assert server.client.get("/metrics").status_code == 401
        assert server.check("wrong", text="a").status_code == 401
        assert server.check(server.token("full"), text="a").json()["level"] == "full"
    assert "#token" not in server.log


def test_it_does_not_start_where_it_must_not(refusal, tmp_path):
    assert "spotmark init" in refusal("serve")
    write_keyring(tmp_path)
    for host in "0.0.0.0", "::", "":
        assert "must be loopback" in refusal("serve", "--anonymous", "full", "--host", host)
    assert "has no tokens" in refusal("serve", "--secrets", "mistyped")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("serve", "--port", str(taken.getsockname()[1]))
    Path("spotmark-service").mkdir()
    Path("spotmark-service/tokens.json").write_text('{"tokens": [{"name": "a", "level": "all"}]}')
    assert "$.tokens[0].level" in refusal("serve")


def test_tokens_are_created_listed_and_revoked(cli, refusal, tmp_path):
    write_keyring(tmp_path)
    cli("tokens", "create", "newsroom", "--rate", "5")
    assert "like the key" in cli("tokens", "create", "auditor", "--level", "full", "--exempt").err
    assert "already" in refusal("tokens", "create", "newsroom")
    assert "not both" in refusal("tokens", "create", "a", "--rate", "5", "--exempt")
    assert "No token" in refusal("tokens", "revoke", "nobody")
    cli("tokens", "revoke", "newsroom")
    rows = map(json.loads, cli("tokens", "list", "--json").out.splitlines())
    assert [(row["name"], row["level"], row["rate"], bool(row["revoked"])) for row in rows] == [
        ("newsroom", "verdict", 5, True),
        ("auditor", "full", None, False),
    ]
    assert Path("spotmark-service/tokens.json").stat().st_mode & 0o777 == 0o600
