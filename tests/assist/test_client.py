"""The HTTP client against real servers on loopback: deadlines, proxies, redirects and TLS."""

import asyncio
import datetime
import json
import multiprocessing
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from spotmark.assist import client
from spotmark.errors import AssistError

KEY = "sk-quite-secret"
NO_RETRIES = client.ASSIST._replace(pauses=())
OK = b"HTTP/1.1 200 OK\r\n"


class Handler(BaseHTTPRequestHandler):
    """Sends the server's `reply`, and then its `drip` again and again until the client hangs up."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers))
        self.wfile.write(self.server.reply)
        with suppress(OSError):
            while self.server.drip:
                self.wfile.write(self.server.drip)
                time.sleep(0.02)
        self.server.finished.set()

    do_POST = do_CONNECT = do_GET


@pytest.fixture
def serve(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPOTMARK_ASSIST_KEY", KEY)

    def start(reply=OK + b"\r\n[1]", drip=b"", tls=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.reply, server.drip = reply, drip
        server.requests, server.finished = [], threading.Event()
        server.url = f"{'https' if tls else 'http'}://localhost:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        assert ask(start().url) == [1]  # So that no short deadline is spent on imports.
        yield start


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose certificate the system trusts while SSL_CERT_FILE is set."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "localhost.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + certificate.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    monkeypatch.setattr(client, "_tls_context", ssl.create_default_context)
    return context


@pytest.fixture
def remote(monkeypatch):
    """Has loopback taken for another machine."""
    monkeypatch.setattr(client, "is_this_machine", lambda host: False)


def ask(url):
    return client.Client(url, NO_RETRIES).request("/tokenize", {"prompt": "half a pair: \ud83d"})


@pytest.mark.parametrize(
    ("reply", "drip", "encrypted"),
    [
        (OK + b"X-Slow: ", b"a", False),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n", False),
        (OK + b"\r\n1", b"1", False),  # Any part of this body is valid JSON.
        (OK + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n", False),
        (b"HTTP/1.1 400 Bad\r\nContent-Length: 99999\r\n\r\n", b" ", False),
        (OK + b"X-Slow: ", b"a", True),
    ],
)
def test_a_server_that_drips_is_hung_up_on_in_time(serve, tls, monkeypatch, reply, drip, encrypted):
    server = serve(reply, drip, tls if encrypted else None)
    monkeypatch.setenv("SPOTMARK_ASSIST_TIMEOUT", "0.5")
    start = time.monotonic()
    with pytest.raises(AssistError, match=r"no answer in 0\.5 s, which SPOTMARK_ASSIST_TIMEOUT"):
        ask(server.url)
    assert time.monotonic() - start < 3
    assert server.finished.wait(10)


def test_a_slow_name_lookup_counts_and_nothing_is_sent_after_the_deadline(serve, monkeypatch):
    server, resolved, look_up = serve(), threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a: resolved.wait(10) and look_up(*a))
    monkeypatch.setenv("SPOTMARK_ASSIST_TIMEOUT", "0.2")
    with pytest.raises(AssistError, match=r"no answer in 0\.2 s"):
        ask(server.url)
    [late] = [thread for thread in threading.enumerate() if isinstance(thread, client._Exchange)]
    resolved.set()
    late.join(10)
    assert (late.is_alive(), server.requests) == (False, [])


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(serve, status):
    other = serve()
    server = serve(f"HTTP/1.1 {status} Moved\r\nLocation: {other.url}\r\n\r\n".encode())
    with pytest.raises(client.Refused, match=f"status {status}"):
        ask(server.url)
    assert other.requests == []


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"http_proxy": "http://{}"}, True),
        ({"http_proxy": "{}", "no_proxy": "fd00::/8"}, True),
        ({"http_proxy": "http://{}", "no_proxy": "a.invalid, localhost"}, False),
        ({"https_proxy": "http://{}", "all_proxy": "http://{}"}, False),
    ],
)
def test_another_host_follows_the_proxy_variables(
    serve, remote, monkeypatch, variables, is_proxied
):
    server, proxy = serve(), serve()
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(f"127.0.0.1:{proxy.server_port}"))
    assert ask(server.url) == [1]
    assert (bool(proxy.requests), bool(server.requests)) == (is_proxied, not is_proxied)


def test_a_proxy_for_https_is_not_shown_the_key(serve, remote, tls, monkeypatch):
    server, proxy = serve(tls=tls), serve(b"HTTP/1.1 403 No\r\n\r\n")
    monkeypatch.setenv("https_proxy", proxy.url)
    with pytest.raises(AssistError, match="ProxyError"):
        ask(server.url)
    [(target, headers)] = proxy.requests
    assert (target, KEY in str(headers)) == (f"localhost:{server.server_port}", False)


@pytest.mark.parametrize("proxy", ["ftp://me:secret@localhost", "http://localhost:secret"])
def test_an_unusable_proxy_is_not_quoted(serve, remote, monkeypatch, proxy):
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(AssistError, match="the proxy's cannot be used") as failure:
        ask(serve().url)
    assert "secret" not in str(failure.value)


def test_certificates_are_checked_against_the_systems(serve, tls, monkeypatch):
    server = serve(tls=tls)
    assert ask(server.url) == [1]
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(AssistError, match="CERTIFICATE_VERIFY_FAILED"):
        ask(server.url)


@pytest.mark.parametrize(
    "reply",
    [
        f"{KEY}\r\n\r\n",
        "HTTP/1.1 400 Bad\r\n\r\n" + json.dumps({"message": "x" * 285 + KEY + "x" * 999}),
        "HTTP/1.1 200 OK\r\n\r\n" + "[" * 100_000,
    ],
    ids=["not HTTP", "long message", "deep JSON"],
)
def test_an_error_is_short_and_never_echoes_the_key(serve, reply):
    with pytest.raises(AssistError) as failure:
        ask(serve(reply.encode()).url)
    assert "sk-" not in str(failure.value)
    assert len(str(failure.value)) < 400


def test_a_refused_connection_is_named(serve):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(AssistError, match=r"\(Connection refused, in 1 tries"):
            ask(f"http://127.0.0.1:{unheard.getsockname()[1]}")


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_it_works_in_threads_in_forked_workers_and_in_a_running_event_loop(serve):
    async def as_in_a_notebook():
        return ask(url)

    url = serve().url
    assert asyncio.run(as_in_a_notebook()) == [1]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, [url] * 32)) == [[1]] * 32
    child = multiprocessing.get_context("fork").Process(target=ask, args=(url,), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_help_and_a_check_without_an_assist_do_not_import_httpx():
    program = """
import sys
import spotmark
from spotmark.__main__ import main
profile = spotmark.Profile("vllm", {"key": 0x5EED5EED5EED5EED})
spotmark.Verifier(profile).check(token_ids=list(range(50)))
sys.argv = ["spotmark", "--help"]
try:
    main()
finally:
    assert "httpx" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
