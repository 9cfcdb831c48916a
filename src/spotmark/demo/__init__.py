"""The bundled sample. `scripts/make_demo.py` writes its files; its key protects nothing."""

import json
from pathlib import Path

from spotmark.documents import read_source
from spotmark.report.document import Document
from spotmark.text.files import read_text
from spotmark.verifier import Verifier

_FOLDER = Path(__file__).parent


def check_sample() -> tuple[Document, str]:
    """The sample, checked now, and an account of how it was made."""
    source = read_source(_FOLDER / "sample.txt")
    result = Verifier.from_file(_FOLDER / "spotmark.toml").check(source.text)
    truth = json.loads(read_text(_FOLDER / "truth.json"))
    spans = [(start, end) for start, end in truth["spans"]]
    return Document(name="sample.txt", source=source, result=result, truth=spans), truth["story"]
