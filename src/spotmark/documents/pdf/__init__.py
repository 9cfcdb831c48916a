"""PDF files, each read in a process of its own: one does not say how far it unpacks, and PDFium
is not thread-safe."""

import importlib.util
import json
import os
import sys

from spotmark.documents.document import Document
from spotmark.documents.programs import TOO_LARGE, run_reader
from spotmark.errors import InputError
from spotmark.text.formatting import Formatting, Inline


def read_pdf(content: bytes) -> Document:
    if importlib.util.find_spec("pypdfium2") is None:
        raise ModuleNotFoundError(name="pypdfium2")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = run_reader([sys.executable, "-P", "-m", __name__], content, environment)
    if done.returncode:
        raise InputError(f"It is damaged, or {TOO_LARGE}.")
    if "error" in (found := json.loads(done.stdout)):
        raise InputError(found["error"])
    formatting = Formatting(spans=[Inline(*span) for span in found["spans"]])
    return Document(
        found["text"], formatting, tuple(found["page_starts"]), tuple(found["not_checked"])
    )
