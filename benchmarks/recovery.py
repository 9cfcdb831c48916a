"""What is left of a mark once a text has been saved, typeset or disguised."""

import json
import tempfile
from pathlib import Path

import numpy as np
from forms import FORMS, saved_by_libreoffice
from trials import GPT2, Data, print_table

import spotmark


def on_forms(data: Data) -> None:
    lines = (data.folder / "engine-texts.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["format"].endswith(("gumbel", "key"))]
    texts = [row["text"] for row in rows]
    profiles = [
        spotmark.Profile(row["format"].split("-")[0], row["config"], row["tokenizer"])
        for row in rows
    ]
    versions = {
        name: list(map(form, texts)) for name, form in {"as generated": str, **FORMS}.items()
    }
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name, f"{i}.txt") for i in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, encoding="utf-8-sig")
        for kind in "docx", "html", "pdf":
            saved = saved_by_libreoffice(files, kind, Path(name))
            versions[f"LibreOffice's .{kind}"] = list(map(spotmark.read_document, saved))

    def found(texts: list[str], readings: str) -> tuple[int, float]:
        results = [
            spotmark.Verifier(profile, readings=readings).check(text, localize=False)
            for profile, text in zip(profiles, texts, strict=True)
        ]
        count = sum(result.verdict == "watermarked" for result in results)
        return count, float(np.median([result.log10_p for result in results]))

    clean = found(texts, "as_written")[1]

    def row(name: str) -> list[object]:
        (plain, plain_p), (count, p) = (found(versions[name], r) for r in ("as_written", "auto"))
        return [name, plain, f"{plain_p:.1f}", count, f"{p:.1f}", f"{p / clean:.0%}"]

    columns = (
        f"Form | Found as written, of {len(texts)} | Median log10 p | Found | Median | Of clean"
    )
    print_table(columns, map(row, versions))


def on_false_alarms(data: Data) -> None:
    rng, p_values = np.random.default_rng(0), []
    for form in FORMS.values():
        texts = [form(text[:1200]) for text in data.texts]
        for key in rng.integers(2**63, size=20).tolist():
            verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": key}, GPT2))
            p_values += [result.p_value for result in verifier.check_many(texts, localize=False)]
    rates = (f"{np.mean(np.less_equal(p_values, level)):.5f}" for level in (0.01, 0.001))
    print_table("Trials | Flagged at 0.01 | Flagged at 0.001", [[f"{len(p_values):,}", *rates]])
