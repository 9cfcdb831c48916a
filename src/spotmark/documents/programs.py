"""Reading in another process, which can be held to limits, and whose crash ends nothing else."""

import subprocess
from collections.abc import Mapping, Sequence

from spotmark.errors import InputError
from spotmark.text import limits

TOO_LARGE = f"takes over the limit of {limits.MAX_READING_MEMORY / 1e9} GB to read"


def run_reader(
    command: Sequence[str], content: bytes, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command,
            input=content,
            capture_output=True,
            timeout=limits.MAX_READING_SECONDS,
            env=environment,
        )
    except subprocess.TimeoutExpired:
        raise InputError(
            f"Reading it took over the limit of {limits.MAX_READING_SECONDS} seconds. Split it."
        ) from None
