"""PDF files, each read in a process of its own.

A PDF does not say how far it unpacks, and PDFium is not thread-safe. A process can be held to
limits, and a crash ends nothing else.
"""

import importlib.util
import json
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

from spotmark.errors import InputError
from spotmark.text import limits

_LIMITS = limits.MAX_PAGES, limits.MAX_CHARACTERS, limits.MAX_PDF_MEMORY
_CAUSES = {
    "encrypted": "It is an encrypted PDF. Open it with its password, and save a copy without.",
    "damaged": "It is a damaged or incomplete PDF. Ask for another copy.",
    "pages": f"It is over the limit of {limits.MAX_PAGES:,} pages. Split it and check the parts.",
    "characters": f"Its text is {limits.TOO_LONG}",
    "crashed": f"It is damaged, or unpacks to over the limit of {limits.MAX_PDF_MEMORY / 1e9} GB.",
    "slow": f"Reading it took over the limit of {limits.MAX_PDF_SECONDS} seconds. Split it.",
}


def read_pdf(content: bytes) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """The text, where each page starts in it, and the numbers of the pages that are scans."""
    if importlib.util.find_spec("pypdfium2") is None:
        raise ModuleNotFoundError(name="pypdfium2")
    script = Path(__file__).with_name("pdf_pages.py")
    try:
        done = subprocess.run(
            [sys.executable, "-P", script, *map(str, _LIMITS)],
            input=content,
            capture_output=True,
            timeout=limits.MAX_PDF_SECONDS,
            check=True,
        )
        found = json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        found = {"error": "slow"}
    except subprocess.CalledProcessError:
        found = {"error": "crashed"}
    if "error" in found:
        raise InputError(_CAUSES[found["error"]])
    pages, scanned = found["pages"], tuple(found["scanned"])
    if not any(page.strip() for number, page in enumerate(pages, 1) if number not in scanned):
        raise InputError(
            "It is a scanned PDF, or one with no text in it. Run text recognition (OCR) on it, or "
            "ask for the original."
        )
    return "".join(pages), (0, *accumulate(map(len, pages[:-1]))), scanned
