"""Load `spotmark serve` on loopback, beside an endpoint like vLLM's example.

Each server has one worker, and all its processes share one core. The load comes from another.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
import uvloop
from news_corpus import documents, write_profile

from spotmark.service.tokens import create_token

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
_SECONDS, _ROUNDS, _OVERLOAD_SECONDS = 5, 3, 30
_CLIENTS = 1, 8  # vLLM's detector slows down when threads share it, so it gets both.
_LOST = 0  # In place of a status, where a connection ends with no answer.
_SECONDS_IDLE = 2  # uvicorn closes a connection after five.

Latencies = dict[int, list[float]]  # By status.
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter, float]  # And its last use.


@contextmanager
def server(folder: Path, ready: str, *command: str) -> Iterator[tuple[int, psutil.Process]]:
    """The port is added to the command."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (folder / f"{port}.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *command, str(port)],
            cwd=folder,
            stdout=log,
            stderr=log,
            preexec_fn=lambda: os.sched_setaffinity(0, {SERVER_CORE}),
        )
    try:
        while process.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{ready}"):
                break
            time.sleep(0.2)
        yield port, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def requests(path: str, token: str, texts: list[str]) -> Iterator[bytes]:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    head += "Content-Type: application/json\r\nContent-Length: "
    bodies = (json.dumps({"text": text}) for text in texts)
    return cycle([f"{head}{len(body)}\r\n\r\n{body}".encode() for body in bodies])


async def exchange(port: int, idle: list[Connection], request: bytes, into: Latencies) -> None:
    """A client library would be the bottleneck."""
    start = time.perf_counter()
    while idle and start - idle[-1][2] > _SECONDS_IDLE:
        idle.pop()[1].close()
    reader, writer = idle.pop()[:2] if idle else await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    try:
        head = await reader.readuntil(b"\r\n\r\n")
    except (ConnectionError, EOFError):
        into[_LOST].append(time.perf_counter() - start)
        return
    await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
    into[int(head.split()[1])].append(time.perf_counter() - start)
    idle.append((reader, writer, time.perf_counter()))


async def in_turn(port: int, load: Iterator[bytes], clients: int, seconds: float) -> list[float]:
    """Each client asks again as soon as it has an answer."""
    latencies, end = defaultdict(list), time.perf_counter() + seconds

    async def client() -> None:
        idle: list[Connection] = []
        while time.perf_counter() < end:
            await exchange(port, idle, next(load), latencies)

    await asyncio.gather(*(client() for _ in range(clients)))
    assert latencies.keys() == {200}
    return latencies[200]


async def at_a_rate(port: int, load: Iterator[bytes], rate: float) -> Latencies:
    """Requests go out on time, answered or not."""
    latencies, idle, start = defaultdict(list), [], time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for number in range(int(rate * _OVERLOAD_SECONDS)):
            await asyncio.sleep(max(0, start + number / rate - time.perf_counter()))
            group.create_task(exchange(port, idle, next(load), latencies))
    return latencies


def percentiles(seconds: list[float]) -> str:
    return " | ".join(f"{1000 * each:,.1f} ms" for each in np.percentile(seconds, [50, 99]))


async def compare(contenders: dict[str, tuple[int, Iterator[bytes]]]) -> dict[str, float]:
    """Prints a table, and returns each one's best rate. The first is the peer."""
    latencies = defaultdict(list)
    for port, load in contenders.values():
        await in_turn(port, load, 1, 1)
    for _ in range(_ROUNDS):
        for name, (port, load) in contenders.items():
            for clients in _CLIENTS:
                latencies[name, clients] += await in_turn(port, load, clients, _SECONDS)
    rates = {each: len(found) / (_ROUNDS * _SECONDS) for each, found in latencies.items()}
    best = {name: max(rates[name, clients] for clients in _CLIENTS) for name in contenders}
    print("| | Clients | Requests a second | Speed | p50 | p99 |\n" + "|---" * 6 + "|")
    for (name, clients), rate in rates.items():
        speed, times = rate / next(iter(best.values())), percentiles(latencies[name, clients])
        print(f"| {name} | {clients} | {rate:,.0f} | {speed:.1f}× | {times} |")
    return best


async def overload(port: int, process: psutil.Process, load: Iterator[bytes], rate: float) -> None:
    health = cycle([b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"])
    flood = asyncio.gather(at_a_rate(port, load, rate), at_a_rate(port, health, 10))
    start, sizes = time.perf_counter(), []
    while not flood.done():
        sizes.append(sum(each.memory_info().rss for each in (process, *process.children())) / 1e6)
        await asyncio.wait([flood], timeout=5)
    (checks, probes), seconds = flood.result(), time.perf_counter() - start
    print(
        f"\n| {rate:,.0f} requests a second | Status | A second | p50 | p99 |\n" + "|---" * 5 + "|"
    )
    for name, latencies in ("`/detect`", checks), ("`/healthz`", probes):
        for status, found in sorted(latencies.items()):
            print(f"| {name} | {status} | {len(found) / seconds:,.0f} | {percentiles(found)} |")
    print(f"\nMemory of all processes, every 5 s, in MB: {', '.join(f'{s:.0f}' for s in sizes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles", type=Path, help="JSON Lines with a news article as `text`")
    texts = list(documents(parser.parse_args().articles, 1000))
    os.sched_setaffinity(0, {CLIENT_CORE})
    with tempfile.TemporaryDirectory() as name:
        write_profile(folder := Path(name))
        full, lower = (
            create_token(folder / "spotmark-service", level, level, None)
            for level in ("full", "passages")
        )
        peer = str(Path(__file__).resolve().with_name("peer_endpoint.py"))
        with (
            server(folder, "/openapi.json", peer) as (theirs, _),
            server(folder, "/readyz", "-m", "spotmark", "serve", "--port") as (ours, process),
        ):
            detect = requests("/detect", full, texts)
            contenders = {
                "vLLM's detector behind FastAPI": (theirs, detect),
                "`/detect`": (ours, detect),
                "`/v1/check`, level `passages`": (ours, requests("/v1/check", lower, texts)),
                "`/v1/check`, level `full`": (ours, requests("/v1/check", full, texts)),
            }
            rates = uvloop.run(compare(contenders))
            uvloop.run(overload(ours, process, detect, 10 * rates["`/detect`"]))


if __name__ == "__main__":
    main()
