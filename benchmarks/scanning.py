"""Time `spotmark scan`, as a whole process, beside a tokenizer followed by vLLM's detector.

The contenders take turns, and each figure is the median of the rounds. Needs Linux and two cores.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from news_corpus import KEY, TOKENIZER, documents, write_profile
from peer import vllm_watermarking
from speed import use_one_core
from tokenizers import Tokenizer

CORES = sorted(os.sched_getaffinity(0))
SCANS = {
    "`scan`": (1,),
    "with `--clean`": (1, "--clean", "clean"),
    "with `--pool-by`, 5 documents a group": (1, "--pool-by", "account"),
    "with SGLang's SynthID, 30 keys": (1, "--config", "synthid.toml"),
    "on two cores": (2,),
}
_PEER_DOCUMENTS = 2000  # Its time a document does not depend on their number, and has no start-up.


class Run(NamedTuple):
    seconds: float
    megabytes: float  # The peak of the largest process.
    summary: dict


def scan(corpus: Path, cores: int, *options: str, source: Path | None = None) -> Run:
    for name in "out", "clean":
        shutil.rmtree(corpus.with_name(name), ignore_errors=True)
    # A child's peak starts from its parent's size, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "spotmark", "scan", corpus.name, "--out", "out", "--json"]
    start = time.perf_counter()
    summary, peak = subprocess.run(
        [sys.executable, "-S", "-c", measure, *command, *options],
        cwd=corpus.parent,
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
        env=os.environ | ({"PYTHONPATH": str(source.resolve())} if source else {}),
        capture_output=True,
        check=True,
    ).stdout.splitlines()
    return Run(time.perf_counter() - start, int(peak) / 1000, json.loads(summary))


def peer_seconds(corpus: Path) -> float:
    """For one document."""
    tokenizer = Tokenizer.from_pretrained(TOKENIZER)
    detector = vllm_watermarking().GumbelWatermarkDetector(KEY)
    start = time.perf_counter()
    with corpus.open() as lines, corpus.with_name("peer.txt").open("w") as out:
        for line in islice(lines, _PEER_DOCUMENTS):
            ids = tokenizer.encode(json.loads(line)["text"], add_special_tokens=False).ids
            print(detector.detect(ids).p_value, file=out)
    return (time.perf_counter() - start) / _PEER_DOCUMENTS


def against_the_peer(corpus: Path, rounds: int, earlier: Path | None) -> None:
    peers, runs = [], defaultdict(list)
    for _ in range(rounds):
        peers.append(peer_seconds(corpus))
        if earlier:
            runs["`scan` of the earlier release"].append(scan(corpus, 1, source=earlier))
        for name, arguments in SCANS.items():
            runs[name].append(scan(corpus, *arguments))
    peer = statistics.median(peers)
    print("| | A document | Speed | Tokens a second | Tokenizing | Flagged |\n" + "|---" * 6 + "|")
    print(f"| Tokenizer and vLLM's detector | {peer * 1e6:,.0f} µs | 1.0× | | | |")
    for name, each in runs.items():
        seconds, _, summary = sorted(each, key=lambda run: run.seconds)[rounds // 2]
        one, share = seconds / summary["rows"], summary["tokenizing_seconds"] / seconds
        print(
            f"| {name} | {one * 1e6:,.0f} µs | {peer / one:.1f}× "
            f"| {summary['tokens'] / seconds:,.0f} | {share / SCANS.get(name, (1,))[0]:.0%} "
            f"| {summary['watermarked']:,} |"
        )


def growth(small: Path, large: Path) -> None:
    print("\n| Documents, on two cores | Time | Largest process |\n|---|---|---|")
    for corpus in small, large:
        run = scan(corpus, 2)
        print(f"| {run.summary['rows']:,} | {run.seconds:.1f} s | {run.megabytes:.0f} MB |")


def write_corpus(path: Path, articles: Path, count: int) -> Path:
    with path.open("w") as out:
        for number, text in enumerate(documents(articles, count)):
            print(
                json.dumps({"id": number, "account": number % (count // 5), "text": text}), file=out
            )
    return path


def write_synthid_profile(folder: Path) -> None:
    (folder / "synthid.json").write_text(json.dumps({"keys": [KEY - i for i in range(30)]}))
    (folder / "synthid.json").chmod(0o600)
    profile = (folder / "spotmark.toml").read_text().replace("key.json", "synthid.json")
    (folder / "synthid.toml").write_text(profile.replace('"vllm"', '"sglang-synthid"'))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles", type=Path, help="JSON Lines with a news article as `text`")
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--earlier", type=Path, help="the `src` folder of a release to compare")
    arguments = parser.parse_args()
    use_one_core()
    with tempfile.TemporaryDirectory() as name:
        write_profile(folder := Path(name))
        large = write_corpus(folder / "large.jsonl", arguments.articles, arguments.documents)
        small = write_corpus(folder / "small.jsonl", arguments.articles, arguments.documents // 10)
        write_synthid_profile(folder)
        for source in None, arguments.earlier:  # Compiles the kernels.
            scan(small, 2, source=source)
        scan(small, 2, "--config", "synthid.toml")
        against_the_peer(large, arguments.rounds, arguments.earlier)
        growth(small, large)


if __name__ == "__main__":
    main()
