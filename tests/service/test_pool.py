import asyncio
import os
import time
from functools import partial

import psutil
import pytest
from support import ROOT, is_working

from spotmark.service import pool
from spotmark.service.refusals import Refusal


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spotmark.errors.SpotmarkWarning")
def test_a_job_that_fails_or_never_ends_costs_only_its_own_request(monkeypatch, capfd):
    async def outcomes():
        workers = pool.Pool(
            ROOT / "src/spotmark/demo/spotmark.toml", {"alpha": 0.001}, size=1, queue=9
        )
        keeper = asyncio.create_task(workers.supervise())
        first = await workers.run(os.getpid)
        monkeypatch.setattr(pool, "REQUEST_TIMEOUT", 2)
        jobs = (
            workers.run(int, "the text"),
            workers.run(time.sleep, 999, slow=True),
            workers.run(os.getpid),
        )
        found = await asyncio.gather(*jobs, return_exceptions=True)
        keeper.cancel()
        await asyncio.wait([keeper])
        return first, *found

    first, failed, endless, second = asyncio.run(outcomes())
    assert [(type(each), each.status) for each in (failed, endless)] == [
        (Refusal, 500),
        (Refusal, 413),
    ]
    assert second > 0
    assert second != first
    log = capfd.readouterr().err
    assert "failed with ValueError" in log
    assert "the text" not in log + failed.message


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spotmark.errors.SpotmarkWarning")
def test_work_stops_for_callers_who_have_gone(tmp_path):
    async def outcomes():
        workers = pool.Pool(ROOT / "src/spotmark/demo/spotmark.toml", {"alpha": 0.001}, 1, 9)
        keeper = asyncio.create_task(workers.supervise())
        first, leaving = await workers.run(os.getpid), partial(asyncio.sleep, 1)
        found = await asyncio.gather(
            workers.run(os.system, f"echo $$ > {tmp_path}/pid; sleep 80", slow=True, gone=leaving),
            workers.run(os.mkdir, tmp_path / "never", gone=leaving),
            asyncio.wait_for(workers.run(os.getpid), 60),
            return_exceptions=True,
        )
        keeper.cancel()
        await asyncio.wait([keeper])
        return first, *found

    first, running, queued, second = asyncio.run(outcomes())
    assert (running.status, queued.status, (tmp_path / "never").exists()) == (408, 408, False)
    assert 0 < second != first
    reader = int((tmp_path / "pid").read_text())
    assert not (psutil.pid_exists(reader) and is_working(psutil.Process(reader)))
