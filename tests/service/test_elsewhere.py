"""The page behind a real reverse proxy, and in Firefox."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from playwright.sync_api import expect
from submissions import MARKED, forty_files
from support import PROSE_BEFORE, ROOT, wait_until
from websockets.sync.client import connect

pytestmark = pytest.mark.slow


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, port):
    def accepts():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command) as process:
        try:
            wait_until(accepts)
            yield
        finally:
            process.terminate()


@pytest.mark.skipif(not (shutil.which("nginx") and shutil.which("openssl")), reason="needs nginx")
def test_behind_the_manuals_nginx_and_under_a_path(server, browser, document, tmp_path):
    block = re.search("```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
    for old, new in {
        "443": f"127.0.0.1:{(port := free_port())}",
        "/etc/ssl": str(tmp_path),
        "10m": "100k",
        "location /": "location /checker/",
        "http://127.0.0.1:8000": f"{server.url}/",
    }.items():
        assert old in block
        block = block.replace(old, new)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {folders} {block} }}"
    )
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout checker.key -out checker.pem"
    )
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)

    with listening(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], port):
        page = browser.new_page(ignore_https_errors=True)
        page.goto(f"https://127.0.0.1:{port}/checker/")
        page.get_by_label("Access token").fill(server.tokens["passages"])
        files = {"a.txt": document.encode(), "large.txt": b"a " * 500_000}
        payloads = [{"name": n, "mimeType": "a/b", "buffer": each} for n, each in files.items()]
        page.set_input_files("#file", payloads)
        page.get_by_role("button", name="Check", exact=True).click()
        expect(page.locator("#files h1")).to_have_text("Watermark found in 1 of 2 files")
        expect(page.locator("#files")).to_contain_text("larger than this site lets through")
        page.get_by_role("link", name="a.txt").click()
        expect(page.locator("mark")).to_be_visible()
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("could not be reached")


class Firefox:
    """Driven by WebDriver BiDi, which Debian's build speaks by itself."""

    def __init__(self, connection):
        self._connection, self._ids = connection, count()
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self._connection.send(
            json.dumps({"id": next(self._ids), "method": method, "params": params})
        )
        reply = json.loads(self._connection.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]

    def do(self, method, **params):
        return self.send(method, context=self.context, **params)

    def evaluate(self, expression):
        target = {"context": self.context}
        found = self.send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        return found.get("result", {})

    def wait_for(self, condition):
        wait_until(lambda: self.evaluate(f"Boolean({condition})").get("value"))

    def type(self, field, words):
        self.evaluate(
            f"{field}.value = {json.dumps(words)};"
            f"{field}.dispatchEvent(new Event('input', {{bubbles: true}}))"
        )


def in_view(element):
    test = "box => box.height && box.top >= 0 && box.bottom <= innerHeight"
    return f"({test})({element}.getBoundingClientRect())"


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr")
def test_in_firefox(server, answer, tmp_path, monkeypatch):
    # Firefox's sandbox cannot open the other tests' fonts, and it would draw letters as wide boxes.
    monkeypatch.delenv("FONTCONFIG_FILE")
    files = forty_files(answer)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "profile").mkdir()
    command = ["firefox-esr", "--headless", "--profile", tmp_path / "profile"]
    with (
        listening([*command, "--remote-debugging-port", str(port := free_port())], port),
        connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as connection,
    ):
        firefox = Firefox(connection)
        firefox.do("browsingContext.setViewport", viewport={"width": 1366, "height": 657})
        firefox.do("browsingContext.navigate", url=server.url, wait="complete")
        firefox.wait_for("!access.hidden")
        firefox.type("token", server.tokens["full"])
        paths = [str(tmp_path / name) for name in files]
        firefox.do("input.setFiles", element=firefox.evaluate("file"), files=paths)
        firefox.evaluate("check.click()")
        links = [f"[...document.links].find(a => a.textContent == '{name}')" for name in MARKED]
        for link in links:
            firefox.wait_for(in_view(link))
        firefox.evaluate(f"{links[0]}.click()")
        firefox.wait_for(in_view("document.querySelector(':target h1')"))
        firefox.do("browsingContext.traverseHistory", delta=-1)
        firefox.wait_for(in_view(links[0]))

        firefox.do("browsingContext.navigate", url=f"{server.url}/icon.svg", wait="complete")
        firefox.do("browsingContext.traverseHistory", delta=-1)
        firefox.wait_for("!access.hidden")
        firefox.wait_for(links[0])  # The results are still there.
        firefox.type("token", server.tokens["full"])
        firefox.type("text", PROSE_BEFORE)
        firefox.evaluate("check.click()")
        firefox.wait_for("result.querySelector('h1').textContent == 'No watermark found'")
