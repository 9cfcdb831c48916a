"""Time spotmark beside vLLM's detector and CPU sampler, in one run on one core.

Each figure in a table is the median CPU time of several rounds in which the contenders take turns.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from peer import VERSIONS, vllm_watermarking

import spotmark
from spotmark.formats.contexts import keyed_pivots
from spotmark.lab import substitute
from spotmark.profiles.profile import loaded
from spotmark.stats import aol, spot

KEY, WIDTH, VOCABULARY = 0x5EED5EED5EED5EED, 4, 50257
PROFILES = [
    spotmark.Profile("vllm", {"key": KEY}),
    spotmark.Profile("gumbel", {"key": "5eed" * 8}),
]
SAMPLE = Path(spotmark.__file__).parent / "demo/sample.txt"
_PEAK_MEMORY = f"""
import re, sys, numpy, spotmark
ids = numpy.frombuffer(sys.stdin.buffer.read(), dtype=int).tolist()
spotmark.Verifier(spotmark.Profile("vllm", dict(key={KEY}))).check(token_ids=ids)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def race(title: str, jobs: dict[str, Callable[[], object]], items: int, rounds: int = 7) -> None:
    """Print the time that each job takes for one item, and its speed relative to the first."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            seconds[name].append((time.process_time() - start) / items)
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    first = next(iter(medians.values()))
    print(f"\n| {title} | Time | Speed |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median * 1e6:,.0f} µs | {first / median:.1f}× |")


def verdicts(vllm: ModuleType, rng: np.random.Generator) -> None:
    """Time bare verdicts on unmarked ids."""
    texts = rng.integers(VOCABULARY, size=(500, 400)).tolist()
    detector = vllm.GumbelWatermarkDetector(KEY)
    pivots = spotmark.Verifier(PROFILES[0]).check(token_ids=texts[0]).tokens.pivot
    assert np.isclose(-np.log1p(-pivots).sum(), detector.detect(texts[0]).score, rtol=1e-12)

    jobs = {"vLLM's detector": lambda: [detector.detect(ids) for ids in texts]}
    for profile in PROFILES:
        check = partial(spotmark.Verifier(profile).check_many, token_ids=texts)
        jobs[f"spotmark, `{profile.format}`"] = partial(check, localize=False)
    race("A verdict on 400 ids", jobs, len(texts))


def marked_ids(length: int, rng: np.random.Generator) -> np.ndarray:
    """Make ids with the first profile's mark, and then replace 1 token in 10."""
    ids = rng.integers(VOCABULARY, size=length).astype(np.uint32)
    for t in range(WIDTH, length):
        logits = np.full(VOCABULARY, -np.inf, dtype=np.float32)
        logits[rng.integers(VOCABULARY, size=100)] = rng.normal(scale=3, size=100)
        ids[t] = loaded(PROFILES[0]).keyed.choose(ids[t - WIDTH : t], logits)
    return substitute(ids, 0.1, vocab_size=VOCABULARY, rng=rng)


def localization(vllm: ModuleType, rng: np.random.Generator) -> None:
    """Time whole results on edited ids, against vLLM's bare verdict."""
    texts = [marked_ids(400, rng).tolist() for _ in range(100)]
    detector = vllm.GumbelWatermarkDetector(KEY)
    verifier, with_spot = (spotmark.Verifier(PROFILES[0], localizer=n) for n in ("auto", "spot"))

    def from_ids(localize: Callable[[np.ndarray], object]) -> list[object]:
        """Run the keyed function and one plain localizer on every text."""
        all_pivots = (
            keyed_pivots(loaded(PROFILES[0]).keyed, np.array(ids, dtype=np.uint32)) for ids in texts
        )
        return [localize(pivots.values[pivots.scored]) for pivots in all_pivots]

    jobs = {
        "vLLM's detector, verdict only": lambda: [detector.detect(ids) for ids in texts],
        "spotmark, the whole default result": lambda: verifier.check_many(token_ids=texts),
        "the same with SPOT's marks": lambda: with_spot.check_many(token_ids=texts),
        "SPOT with its plug-in": partial(from_ids, spot),
        "AOL": partial(from_ids, aol),
    }
    race("Localizing 400 marked and edited ids", jobs, len(texts))


def long_text(vllm: ModuleType, rng: np.random.Generator) -> None:
    """Time a whole result on a million ids, and measure its memory."""
    ids = rng.integers(VOCABULARY, size=1_000_000)
    for start in range(50_000, len(ids), 100_000):
        ids[start : start + 400] = marked_ids(400, rng)
    text, detector = ids.tolist(), vllm.GumbelWatermarkDetector(KEY)
    verifier = spotmark.Verifier(PROFILES[0])
    assert len(verifier.check(token_ids=text).passages) == 10
    jobs = {
        "vLLM's detector, verdict only": lambda: detector.detect(text),
        "spotmark, the whole default result": lambda: verifier.check(token_ids=text),
    }
    race("A million ids with ten passages", jobs, 1, rounds=3)
    peak = subprocess.run(
        [sys.executable, "-c", _PEAK_MEMORY], input=ids.tobytes(), capture_output=True, check=True
    )
    print(f"\nA whole process that does only that peaks at {int(peak.stdout) / 1000:.0f} MB.")


def sampling(vllm: ModuleType, rng: np.random.Generator) -> None:
    """Time the choice of one marked token."""
    # No token is masked, which is the slowest case for us.
    logits = rng.normal(scale=3, size=(100, VOCABULARY)).astype(np.float32)
    contexts = rng.integers(VOCABULARY, size=(len(logits), WIDTH))
    ours = list(zip(contexts.astype(np.uint32), logits, strict=True))
    theirs = list(zip(torch.tensor(logits)[:, None], torch.tensor(contexts)[:, None], strict=True))
    sampler = vllm.GumbelWatermarker(KEY)

    def choose_all(profile: spotmark.Profile) -> list[int]:
        """Choose the token of every step under one profile."""
        return [loaded(profile).keyed.choose(*step) for step in ours]

    jobs = {
        "vLLM's CPU sampler": lambda: [int(sampler.sample(*step).token_ids) for step in theirs],
        "torch softmax and multinomial": lambda: [
            torch.multinomial(row.softmax(-1), 1) for row, _ in theirs
        ],
    }
    assert choose_all(PROFILES[0]) == jobs["vLLM's CPU sampler"]()
    jobs |= {f"spotmark, `{each.format}`": partial(choose_all, each) for each in PROFILES}
    race(f"A sampling step over {VOCABULARY:,} tokens", jobs, len(logits))


def whole_process() -> None:
    """Time `spotmark check` from start to exit, the first time and later."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}  # As after installing.

        def run(*arguments: str) -> float:
            """Run a command, and return the seconds that it took."""
            start = time.perf_counter()
            command = [sys.executable, "-m", "spotmark", *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        Path(folder, "page.txt").write_text(SAMPLE.read_text() * 2)
        Path(folder, "key.json").write_text(SAMPLE.with_name("watermark.json").read_text())
        tokenizer = "HuggingFaceTB/SmolLM2-135M-Instruct"
        run("init", "--format", "vllm", "--engine-config", "key.json", "--tokenizer", tokenizer)
        first, *seconds = (run("check", "page.txt") for _ in range(10))
    print(
        f"\n`spotmark check` of a page, whole process: {first:.1f} s the first time, then "
        f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
    )


def use_one_core() -> None:
    """Keep this process and its children on one core."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)


def main() -> None:
    """Run every benchmark, and print its table."""
    vllm = vllm_watermarking()
    use_one_core()
    print(f"vLLM {VERSIONS['vllm']}, torch {torch.__version__}, spotmark {spotmark.__version__}")
    rng = np.random.default_rng(0)
    verdicts(vllm, rng)
    localization(vllm, rng)
    long_text(vllm, rng)
    sampling(vllm, rng)
    whole_process()


if __name__ == "__main__":
    main()
