"""`spotmark serve` as a real process on loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from support import is_working, wait_until

from spotmark.service.tokens import create_token

LEVELS = "verdict", "passages", "full"


@dataclass
class Server:
    folder: Path
    process: psutil.Process
    client: httpx.Client

    @property
    def url(self):
        return str(self.client.base_url).rstrip("/")

    @property
    def secrets(self):
        return self.folder / "spotmark-service"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def token(self, level, name=None, rate=None):
        return create_token(self.secrets, name or f"t{os.urandom(4).hex()}", level, rate)

    def check(self, token, path="/v1/check", **body):
        return self.client.post(path, json=body, headers=bearer(token))

    def workers(self):
        return list(filter(is_working, self.process.children()))


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


@contextmanager
def serving(folder, *options, until="/readyz"):
    (folder / "tmp").mkdir()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "spotmark", "serve", "--port", "0", *options],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder / "tmp")},
            stdout=log,
            stderr=log,
        )

    def address():
        assert process.poll() is None, (folder / "log").read_text()
        return re.search(r"Serving (\S+)", (folder / "log").read_text())

    try:
        with httpx.Client(base_url=wait_until(address)[1], timeout=90, trust_env=False) as client:
            wait_until(lambda: client.get(until).status_code == 200)
            yield Server(folder, psutil.Process(process.pid), client)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()
