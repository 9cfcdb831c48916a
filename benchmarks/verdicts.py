"""Power and false alarms of the default test, beside the sum test."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from trials import GPT2, PROFILE, TEMPERATURES, Data, decode, encode, print_table

import spotmark

_BOILERPLATE = (
    "This message and any attachments are intended only for the named recipient, and if it has "
    "reached you in error, please tell the sender at once and delete every copy that you hold."
)


def p_values(verifier: spotmark.Verifier, texts: list[np.ndarray]) -> np.ndarray:
    return np.array([each.p_value for each in verifier.check_many(token_ids=texts, localize=False)])


def streamed(verifier: spotmark.Verifier, texts: list[np.ndarray]) -> np.ndarray:
    """The smallest p-value that a stream shows at any time."""
    return np.array([verifier.stream().feed(ids).p_value for ids in texts])


def on_power(data: Data) -> None:
    default, summed = spotmark.Verifier(PROFILE), spotmark.Verifier(PROFILE, test="sum")

    def rows() -> Iterator[list[object]]:
        for temperature in TEMPERATURES:
            for length, around in (25, 0), (50, 0), (100, 0), (60, 2000):
                texts = [trial.ids for trial in data.pastes(temperature, length, around, 40)]
                found = p_values(default, texts), p_values(summed, texts), streamed(default, texts)
                name = f"{length} in {around:,} of news" if around else f"{length} alone"
                yield [temperature, name, *np.mean(np.array(found) <= 0.001, axis=1)]

    print_table("T | Marked tokens | Default | Sum test | Stream", rows())


def on_false_alarms(data: Data) -> None:
    rng = np.random.default_rng(0)

    def plain(test: str) -> Callable[[spotmark.Profile], np.ndarray]:
        return lambda profile: p_values(spotmark.Verifier(profile, test=test), data.articles)

    def row(label: str, name: str, keys: int, measure: Callable[..., np.ndarray]) -> list[object]:
        config = {"vocab_size": 50257} if name == "inverse" else {}
        secrets = (rng.bytes(16) for _ in range(keys))
        all_keys = (int.from_bytes(each[:8]) if name == "vllm" else each.hex() for each in secrets)
        found = np.ravel([measure(spotmark.Profile(name, config | {"key": k})) for k in all_keys])
        return [
            label,
            f"`{name}`",
            f"{len(found):,}",
            *(f"{np.mean(found <= a):.5f}" for a in (0.01, 0.001)),
        ]

    cases = [
        *(("default", name, 1000, plain("auto")) for name in ("vllm", "gumbel", "inverse")),
        ("sum", "vllm", 1000, plain("sum")),
        ("stream", "vllm", 300, lambda each: streamed(spotmark.Verifier(each), data.articles)),
    ]
    columns = "Test | Format | (text, key) pairs | Flagged at 0.01 | Flagged at 0.001"
    print_table(columns, (row(*case) for case in cases))


def on_boilerplate(data: Data) -> None:
    """Records of 30 tokens of news and one fixed sentence. Half calibrate, and half are checked."""
    pieces = data.news[: len(data.news) // 30 * 30].reshape(-1, 30)
    records = [f"{decode(piece)} {_BOILERPLATE}" for piece in pieces]
    learned, checked = records[: len(records) // 2], list(map(encode, records[len(records) // 2 :]))
    keys = np.random.default_rng(0).integers(2**63, size=300).tolist()
    with tempfile.TemporaryDirectory() as folder:
        lines = (json.dumps({"text": text}) + "\n" for text in learned)
        Path(folder, "records.jsonl").write_text("".join(lines))
        for command in (
            f"init --format vllm --tokenizer {GPT2}",
            "calibrate --unmarked records.jsonl",
        ):
            arguments = [sys.executable, "-m", "spotmark", *command.split()]
            subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
        file = Path(folder, "spotmark-calibration/vllm.json")

        def row(label: str, test: str, calibration: Path | None) -> list[object]:
            profiles = (spotmark.Profile("vllm", {"key": k}, calibration=calibration) for k in keys)
            verifiers = (spotmark.Verifier(profile, test=test) for profile in profiles)
            rates = [np.mean(p_values(verifier, checked) <= 0.01) for verifier in verifiers]
            return [label, np.mean(rates), np.max(rates)]

        cases = (
            ("sum", "sum", None),
            ("default", "auto", None),
            ("default, calibrated", "auto", file),
        )
        columns = (
            f"Test, on {len(checked):,} records | Flagged at 0.01, mean of 300 keys | Worst key"
        )
        print_table(columns, (row(*case) for case in cases))
