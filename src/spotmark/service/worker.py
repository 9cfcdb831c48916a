"""One process that checks, seen from both ends of its pipes.

Messages are pickled lists, each after its length. Jobs go in, each a pickled function with its
arguments. For each, its outcome or a `Refusal` comes out.
"""

import asyncio
import os
import pickle
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any, Self

from spotmark.errors import AssistError, SpotmarkError
from spotmark.service.refusals import Refusal, busy, log, logged_failure, start_logging

_LENGTH_BYTES = 8


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"TOKENIZERS_PARALLELISM": "false"},
            start_new_session=True,  # Out of the reach of Ctrl-C.
        )
        return cls(process)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def ask(self, jobs: list[bytes]) -> list[Any]:
        """Raises EOFError if the process is gone."""
        inward, outward = self._process.stdin, self._process.stdout
        assert inward is not None
        assert outward is not None
        if inward.is_closing():
            raise EOFError
        inward.write(_framed(jobs))
        length = int.from_bytes(await outward.readexactly(_LENGTH_BYTES))
        return list(pickle.loads(await outward.readexactly(length)))

    def kill(self) -> None:
        """With any program that is reading a file for it."""
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            elif self.alive:
                os.killpg(self._process.pid, signal.SIGKILL)

    async def stop(self) -> None:
        self.kill()
        await self._process.communicate()


def _framed(items: list[Any]) -> bytes:
    message = pickle.dumps(items)
    return len(message).to_bytes(_LENGTH_BYTES) + message


def _work() -> None:
    """Until the service closes the pipe, or dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to every process.
    if sys.platform != "win32":
        os.nice(5)  # Where cores are short, refusals and health checks come first.
    start_logging()
    warnings.simplefilter("ignore")  # A library's warning may quote its input.
    inward, outward = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    while header := inward.read(_LENGTH_BYTES):
        outward.write(_framed(list(map(_do, pickle.loads(inward.read(int.from_bytes(header)))))))
        outward.flush()


def _do(job: bytes) -> Any:
    try:
        function, *arguments = pickle.loads(job)
        return function(*arguments)
    except Refusal as refusal:
        return refusal
    except (
        AssistError
    ) as error:  # Its message names the server, which is not the caller's business.
        log.error("%s", error)
        return busy("The assist model's server failed, so nothing was checked. Try again later.")
    except SpotmarkError as error:
        return Refusal(422, str(error))
    except BaseException as error:  # A panic in Rust is no Exception.
        return logged_failure(error)


if __name__ == "__main__":
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # The service died.
        _work()
