import os
import sys
from types import SimpleNamespace

from spotmark.corpus import executors


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    windows = SimpleNamespace(**vars(sys) | {"platform": "win32"})
    monkeypatch.setattr("concurrent.futures.process.sys", windows)
    monkeypatch.setattr(executors, "sys", windows)
    with executors.processes(128, may_fork=True) as (pool, workers):
        assert workers == 61
        assert pool.submit(os.getpid).result() != os.getpid()
