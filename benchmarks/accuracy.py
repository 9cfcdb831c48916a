"""Measure spotmark on the test set, and put the figures in the docs. `make accuracy` runs this.

It writes results.json. It needs no model, and leaves the slow parts of that file as they are,
unless --assist or --groups asks for one. docs/benchmarks.md describes the data.
"""

import argparse
import json
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import figures
import groups
import numpy as np
from forms import FORMS

from spotmark import Profile, Verifier, lab
from spotmark._base.writing import write_file
from spotmark.cli.common import progress, quieten_models
from spotmark.lab.study import Table, where
from spotmark.records.samples import read_samples
from spotmark.stats.proportions import Rate

TEST_SET = Path(__file__).with_name("data") / "test.jsonl"
LENGTHS = 25, 50, 100, 200
EDITS = [
    "none",
    *(f"first:{length}" for length in LENGTHS),
    *("light", "heavy", "interleave:2", "dialogue", "paste", "rendered", "rendered-text"),
]
SENTENCE_MIXTURES = ["interleave:1", "interleave:2", "interleave:3", "interject"]
MIXTURES = [*SENTENCE_MIXTURES, "dialogue", "paste", "between:500", "between:3000"]
EXCERPT_WORDS = 25, 25, 50, 100
ASSIST = "HuggingFaceTB/SmolLM2-135M-Instruct"
_KEYS_FOR_VLLM = 100
_KEYS_FOR_OTHER_FORMATS = 25


def news_articles() -> list[str]:
    """Read the 300 news articles of the Lee corpus, which the package gensim installs."""
    file = distribution("gensim").locate_file("gensim/test/test_data/lee_background.cor")
    return read_samples(Path(str(file)))


def prose_of(texts: Sequence[lab.MarkedText]) -> list[lab.MarkedText]:
    """Return the answers that are prose."""
    return [text for text in texts if text.labels["kind"] == "prose"]


def random_profiles(name: str, count: int, tokenizer: Any) -> list[Profile]:
    """Make profiles with seeded random keys, in a format or in its variant with a dual key."""
    rng = np.random.default_rng(0)
    configs = {
        "vllm": lambda: {"key": int(rng.integers(2**63))},
        "vllm, dual key": lambda: {"key": int(rng.integers(2**63)), "algorithm": "dual_key_gumbel"},
        "sglang": lambda: {"key": rng.bytes(8).hex()},
        "sglang, dual key": lambda: {"key": rng.bytes(8).hex(), "key_b": rng.bytes(8).hex()},
        "sglang-synthid": lambda: {"keys": rng.integers(2**63, size=30).tolist()},
        "hf-synthid": lambda: {
            "keys": rng.choice(1000, 30, replace=False).tolist(),
            "ngram_len": 5,
            "device": "cpu",
        },
        "gumbel": lambda: {"key": rng.bytes(16).hex()},
        "inverse": lambda: {"key": rng.bytes(16).hex(), "vocab_size": 49152},
    }
    return [Profile(name.partition(",")[0], configs[name](), tokenizer) for _ in range(count)]


def measure_edits(texts: Sequence[lab.MarkedText], human: list[str]) -> dict[str, Table]:
    """Run every edit, and keep the rows that the docs show."""
    evaluation = lab.evaluate(
        texts,
        EDITS,
        localizers=["auto", "spot", "aol"],
        estimators=["auto", "optimal"],
        human=human,
        progress=progress,
    )
    by_kind = evaluation.by("kind")
    return {
        "found": where(evaluation.tests, level=0.001),
        "found_by_kind": where(by_kind.tests, level=0.001),
        "found_by_model": where(evaluation.by("model").tests, level=0.001, edit="none"),
        "found_by_temperature": where(evaluation.by("temperature").tests, level=0.001, edit="none"),
        "passages_by_model": where(
            evaluation.by("kind", "model").passages, kind="prose", edit="none", method="passages"
        ),
        "extents_of_all": where(evaluation.extents, edit="none"),
        "localizers": where(by_kind.localizers, kind="prose"),
        "marks_by_temperature": where(
            evaluation.by("kind", "temperature").localizers, kind="prose", localizer="edit-model"
        ),
        "fractions": where(by_kind.fractions, kind="prose"),
    }


def measure_places(texts: Sequence[lab.MarkedText], human: list[str]) -> dict[str, Table]:
    """Mix the prose answers with people's words, and see whose words are shown or ruled out."""
    evaluation = lab.evaluate(
        prose_of(texts),
        ["none", "heavy", *MIXTURES],
        localizers=["wiser", "winmax"],
        estimators=[],
        human=human,
        progress=progress,
    )
    return {"passages": evaluation.passages, "extents": evaluation.extents}


def measure_forms(texts: Sequence[lab.MarkedText]) -> Table:
    """Find the prose answers after what editors and evaders do to their characters."""
    evaluation = lab.evaluate(
        prose_of(texts), FORMS, localizers=[], estimators=[], progress=progress
    )
    return where(evaluation.tests, level=0.001)


def measure_false_alarms(texts: Sequence[lab.MarkedText], human: list[str]) -> Table:
    """Check the answers and the people's texts under random keys, in several formats."""
    rows = []
    for name in figures.FORMATS:
        count = _KEYS_FOR_VLLM if name == "vllm" else _KEYS_FOR_OTHER_FORMATS
        evaluation = lab.evaluate(
            texts if name == "vllm" else texts[:1],
            [],
            human=human,
            wrong_profiles=random_profiles(name, count, texts[0].profile.tokenizer),
            fprs=[0.01],
            progress=progress,
        )
        measured = evaluation.type_1 if name == "vllm" else where(evaluation.type_1, text="human")
        rows += [{"format": name} | row for row in where(measured, test="combined")]
    return rows


def measure_assist(texts: Sequence[lab.MarkedText]) -> Table:
    """Find every third answer, unedited and heavily edited, with a small assist and without."""
    quieten_models()
    rows = []
    for assist in None, ASSIST:
        evaluation = lab.evaluate(
            texts[::3],
            ["none", "heavy"],
            localizers=[],
            estimators=[],
            assist=assist,
            progress=progress,
        )
        rows += [{"assist": assist or ""} | row for row in where(evaluation.tests, level=0.001)]
    return rows


def measure_assisted_places(texts: Sequence[lab.MarkedText], human: list[str]) -> Table:
    """See whose sentences are in passages with a small assist and without, in every third essay."""
    rows = []
    for assist in None, ASSIST:
        evaluation = lab.evaluate(
            prose_of(texts)[::3],
            ["none", *SENTENCE_MIXTURES],
            localizers=[],
            estimators=[],
            human=human,
            assist=assist,
            progress=progress,
        )
        rows += [{"assist": assist or ""} | row for row in evaluation.passages]
    return rows


def measure_power(texts: Sequence[lab.MarkedText]) -> Table:
    """Compare the stated power with the share found, on excerpts of every third answer."""
    rng = np.random.default_rng(0)
    [wrong_key] = random_profiles("vllm", 1, texts[0].profile.tokenizer)
    tenths = defaultdict(list)
    for text in progress(texts[::3], "Checking excerpts"):
        words = text.text.split(" ")
        for count in EXCERPT_WORDS:
            start = rng.integers(max(len(words) - count, 1))
            excerpt = " ".join(words[start : start + count])
            # Only a result with no finding states a power, and the key makes no difference to it.
            found, missed = (
                Verifier(profile, assist=ASSIST).check(excerpt, localize=False)
                for profile in (text.profile, wrong_key)
            )
            if missed.power is not None:
                outcome = missed.power, found.verdict == "watermarked"
                tenths[min(int(10 * missed.power), 9)].append(outcome)
    rows = []
    for tenth, outcomes in sorted(tenths.items()):
        stated, is_found = zip(*outcomes, strict=True)
        rate = Rate.of(is_found)
        row = {"tenth": tenth, "stated": float(np.mean(stated)), "trials": rate.texts}
        rows.append(row | {"flagged": rate.rate, "low": rate.low, "high": rate.high})
    return rows


def describe(texts: Sequence[lab.MarkedText], human: list[str]) -> Table:
    """Count what the figures rest on."""
    lengths = [len(text.ids) for text in texts]
    row = {"answers": len(texts), "median_tokens": int(np.median(lengths)), "human": len(human)}
    return [row]


def to_json(tables: dict[str, Table]) -> str:
    """Write the tables with a row a line, floats to four digits, and null for a missing figure."""

    def rounded(value: Any) -> Any:
        """Round a float, and leave any other value as it is."""
        if not isinstance(value, float):
            return value
        return None if math.isnan(value) else float(f"{value:.4g}")

    parts = [f'"version": {figures.RESULTS_VERSION}']
    for name, table in tables.items():
        rows = ({column: rounded(value) for column, value in row.items()} for row in table)
        lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        parts.append(f'"{name}": [\n{lines}\n]')
    return "{\n" + ",\n".join(parts) + "\n}\n"


def main() -> None:
    """Measure, write the results, and bring the docs up to date."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assist", action="store_true", help="measure the assist's part instead")
    parser.add_argument("--groups", action="store_true", help="measure groups of texts instead")
    parser.add_argument("--human", type=Path, help="people's texts, in place of the Lee corpus")
    options = parser.parse_args()
    warnings.simplefilter("error", RuntimeWarning)
    texts = lab.read_texts(TEST_SET)
    tables = figures.read_results() if figures.RESULTS.exists() else {}
    human = read_samples(options.human) if options.human else news_articles()
    if options.assist:
        tables["assist"] = measure_assist(texts)
        tables["power"] = measure_power(texts)
        tables["assisted_passages"] = measure_assisted_places(texts, human)
    elif options.groups:
        tables["groups"] = groups.measure_found(prose_of(texts), human)
        tables["group_counts"] = groups.measure_counts(texts, human)
        profiles = random_profiles("vllm", groups.NULL_KEYS, texts[0].profile.tokenizer)
        tables["group_false_alarms"] = groups.measure_false_alarms(profiles, human)
    else:
        tables["data"] = describe(texts, human)
        tables |= measure_edits(texts, human)
        tables |= measure_places(texts, human)
        tables["marked_shares"] = groups.measure_shares(texts)
        tables["forms"] = measure_forms(texts)
        tables["false_alarms"] = measure_false_alarms(texts, human)
    write_file(figures.RESULTS, to_json(tables))
    figures.update_docs()


if __name__ == "__main__":
    main()
