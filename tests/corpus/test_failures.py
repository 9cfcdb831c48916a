"""Real processes that are killed, or run out of disk."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from corpora import json_lines, rows_in, texts_with
from support import KEY, is_working, wait_until

SCAN = "scan", "in.jsonl", "--out", "out", "--tokenizer", "reference", "--shard-mb", "0.04"


@pytest.fixture
def expected(scan, document):
    Path("in.jsonl").write_bytes(json_lines(texts_with(document, 2500)))
    return scan("in.jsonl", out="whole").rows


@pytest.fixture
def start():
    started = []

    def process(module, *arguments, **options):
        command = [sys.executable, "-m", module, *arguments]
        started.append(subprocess.Popen(command, start_new_session=True, text=True, **options))
        return started[-1]

    yield process
    for each in started:
        with suppress(ProcessLookupError):
            os.killpg(each.pid, signal.SIGKILL)
        each.wait()


def parts():
    return len(list(Path("out").glob("part-*")))


@pytest.mark.slow
def test_killed_at_random_moments_it_still_gives_each_row_once(scan, expected, start, rng):
    for whole_group in True, False, True:
        enough, process = parts() + rng.integers(1, 7), start("spotmark", *SCAN)
        wait_until(lambda: parts() >= enough)  # noqa: B023
        workers = psutil.Process(process.pid).children()
        psutil.wait_procs(workers, timeout=rng.uniform(0, 0.05))
        (os.killpg if whole_group else os.kill)(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        wait_until(lambda: not any(map(is_working, workers)))  # noqa: B023
    assert 0 < len(rows_in("out")) < len(expected)
    done = scan("in.jsonl")
    assert (done.rows, done.summary["rows"]) == (expected, len(expected))
    assert not list(Path("out/_scan/drafts").iterdir())


@pytest.mark.slow
def test_a_full_disk_is_named_and_a_rerun_completes(scan, expected, start):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = start("spotmark", *SCAN, preexec_fn=little_room, stderr=subprocess.PIPE)
    assert "The disk of --out is full" in process.communicate()[1]
    assert (process.returncode, rows_in("out")) == (2, expected[: len(rows_in("out"))])
    assert scan("in.jsonl").rows == expected


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_rows(expected, start):
    from distributed import Client, SchedulerPlugin

    class Recorder(SchedulerPlugin):
        name, seen = "recorder", b""

        def update_graph(self, scheduler, *, tasks, **_):
            import cloudpickle

            self.seen += cloudpickle.dumps([scheduler.tasks[key].run_spec for key in tasks])

    local = "--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "cluster.json"
    local += "--dashboard-address", "127.0.0.1:0"
    start("dask", "scheduler", "--port", "0", *local)
    workers = [start("dask", "worker", "--nthreads", "1", "--no-nanny", *local) for _ in range(2)]
    with Client(scheduler_file="cluster.json", timeout=60) as client:
        client.register_plugin(Recorder())
        client.wait_for_workers(2, timeout=60)
        address = client.scheduler.address
        process = start("spotmark", *SCAN, "--scheduler", address, "--json", stdout=subprocess.PIPE)
        wait_until(lambda: parts() >= 5)
        workers[0].kill()
        assert len(rows_in("out")) < len(expected)
        summary = json.loads(process.communicate()[0])
        pooled = "scan", "posts.jsonl", "--pool-by", "account", "--shard-mb", "0.01"
        posts = [json.loads(line) for line in Path("in.jsonl").read_text().splitlines()[:100]]
        lines = (json.dumps(post | {"account": n % 5}) for n, post in enumerate(posts))
        Path("posts.jsonl").write_text("\n".join(lines))
        assert start("spotmark", *pooled, "--out", "there", "--scheduler", address).wait() == 0
        assert start("spotmark", *pooled, "--out", "here").wait() == 0
        graphs = client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.plugins["recorder"].seen
        )
    assert (rows_in("out"), summary["rows"]) == (expected, len(expected))
    here, there = (Path(out, "_pooled/groups.jsonl").read_text() for out in ("here", "there"))
    assert (there, there.count("watermarked")) == (here, 1)
    assert b"spotmark.toml" in graphs
    spellings = str(KEY).encode(), KEY.to_bytes(8, "little"), f"{KEY:x}".encode()
    assert not any(each in graphs for each in spellings)
