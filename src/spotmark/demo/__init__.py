"""The bundled sample. `scripts/make_demo.py` writes its files; its key protects nothing."""

import json
from pathlib import Path

from spotmark.documents import load_document
from spotmark.report.document import CheckedDocument
from spotmark.verifier import Verifier

_FOLDER = Path(__file__).parent


def check_sample() -> tuple[CheckedDocument, str]:
    """Check the sample, and return it with an account of how it was made."""
    source = load_document(_FOLDER / "sample.txt")
    result = Verifier.from_file(_FOLDER / "spotmark.toml").check(source)
    truth = json.loads((_FOLDER / "truth.json").read_bytes())
    spans = [(start, end) for start, end in truth["spans"]]
    return CheckedDocument("sample.txt", source, result, truth=spans), truth["story"]
