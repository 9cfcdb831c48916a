"""The time and memory of `spotmark check` on texts at the limit. Needs Linux."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from news_corpus import write_profile

from spotmark import demo
from spotmark.text.limits import MAX_CHARACTERS

_WORDS = (Path(demo.__file__).parent / "sample.txt").read_text(encoding="utf-8").split()
# From the least memory to the most, since only the peak so far is known.
SCRIPTS = {
    "English": ([f"{word} " for word in _WORDS], [" ", "“", "” ", "— ", "\n\n"]),
    "Chinese": ([chr(0x4E00 + n) for n in range(3000)], [*"，，。“”、：—", "。\n\n"]),
}


def text_of(words: Sequence[str], stops: Sequence[str]) -> str:
    rng = random.Random(0)
    pieces = ("".join(rng.choices(words, k=10)) + rng.choice(stops) for _ in range(500_000))
    return "".join(pieces)[:MAX_CHARACTERS]


def measured(name: str, folder: Path) -> list[str]:
    (folder / "long.txt").write_text(text_of(*SCRIPTS[name]), encoding="utf-8")
    start, command = time.perf_counter(), [sys.executable, "-m", "spotmark", "check", "long.txt"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return [name, f"{time.perf_counter() - start:.0f} s", f"{peak / 1e6:.2f} GB"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_profile(Path(folder))
        print("| Script | Time | Memory |\n|---|---|---|")
        for name in SCRIPTS:
            print(f"| {' | '.join(map(str, measured(name, Path(folder))))} |", flush=True)
