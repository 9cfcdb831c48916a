"""A worker process: the service's handle on it, and the loop that runs inside it.

They talk through its standard input and output, in pickled lists that each follow their length.
A list of jobs goes in, each a pickled function with its arguments. A list comes out, with each
job's result or a `Refusal`.
"""

import asyncio
import os
import pickle
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any, Self, cast

from spotmark.errors import AssistError, SpotmarkError
from spotmark.service.refusals import Refusal, assist_failed, log, logged_failure, start_logging

_LENGTH_BYTES = 8


class Worker:
    """The service's handle on one worker process."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls) -> Self:
        """Start a worker in a process group of its own. Its first job must load the keyring."""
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
        """Whether the process is still running."""
        return self._process.returncode is None

    async def ask(self, jobs: list[bytes]) -> list[Any]:
        """Run pickled jobs, and return their outcomes. Raise `EOFError` if the process is gone."""
        stdin = cast(asyncio.StreamWriter, self._process.stdin)
        stdout = cast(asyncio.StreamReader, self._process.stdout)
        if stdin.is_closing():
            raise EOFError
        stdin.write(_framed(jobs))
        length = int.from_bytes(await stdout.readexactly(_LENGTH_BYTES))
        return list(pickle.loads(await stdout.readexactly(length)))

    def kill(self) -> None:
        """Kill the process and, except on Windows, any program that it started to read a file."""
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            elif self.alive:
                os.killpg(self._process.pid, signal.SIGKILL)

    async def stop(self) -> None:
        """Kill the process, and wait until it has ended."""
        self.kill()
        await self._process.communicate()


def _framed(items: list[Any]) -> bytes:
    """Pickle a list, and put its length in bytes before it."""
    message = pickle.dumps(items)
    return len(message).to_bytes(_LENGTH_BYTES) + message


def _main() -> None:
    """Run the jobs that arrive on standard input, until the service closes the pipe or dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to every process.
    if sys.platform != "win32":
        os.nice(5)  # Where cores are short, refusals and health checks come first.
    start_logging()
    warnings.simplefilter("ignore")  # A library's warning may quote its input.
    pipe = sys.stdout.buffer
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115 - A stray print would break the pipe.
    while header := sys.stdin.buffer.read(_LENGTH_BYTES):
        jobs = pickle.loads(sys.stdin.buffer.read(int.from_bytes(header)))
        pipe.write(_framed([_run_job(job) for job in jobs]))
        pipe.flush()


def _run_job(job: bytes) -> Any:
    """Run one pickled job, and return its result, or a `Refusal` in place of any exception."""
    try:
        function, *arguments = pickle.loads(job)
        return function(*arguments)
    except Refusal as refusal:
        return refusal
    except AssistError as error:
        log.error("%s", error)
        return assist_failed()
    except SpotmarkError as error:
        return Refusal(422, str(error))
    except BaseException as error:  # A panic in Rust is no Exception.
        return logged_failure(error)


if __name__ == "__main__":
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # The service died.
        _main()
