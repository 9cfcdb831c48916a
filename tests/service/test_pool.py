import asyncio
import os
import time

import pytest
from support import ROOT

from spotmark.service import pool
from spotmark.service.refusals import Refusal


@pytest.mark.filterwarnings("ignore::spotmark.errors.SpotmarkWarning")
def test_a_job_that_fails_or_never_ends_costs_only_its_own_request(monkeypatch, capfd):
    async def outcomes():
        workers = pool.Pool(
            ROOT / "src/spotmark/demo/spotmark.toml", {"alpha": 0.001}, size=1, queue=9
        )
        keeper = asyncio.create_task(workers.keep_up())
        first = await workers.run(os.getpid)
        monkeypatch.setattr(pool, "SECONDS_A_REQUEST", 2)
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
