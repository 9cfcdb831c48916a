"""The bundled sample. `scripts/make_demo.py` writes its files; its key protects nothing."""

import json
from pathlib import Path

from spotmark.documents import load_document
from spotmark.report.document import CheckedDocument
from spotmark.text.files import read_text
from spotmark.verifier import Verifier

_FOLDER = Path(__file__).parent


def check_sample() -> tuple[CheckedDocument, str]:
    """The sample, checked now, and an account of how it was made."""
    source = load_document(_FOLDER / "sample.txt")
    result = Verifier.from_file(_FOLDER / "spotmark.toml").check(source)
    truth = json.loads(read_text(_FOLDER / "truth.json"))
    spans = [(start, end) for start, end in truth["spans"]]
    return CheckedDocument(name="sample.txt", source=source, result=result, truth=spans), truth[
        "story"
    ]
