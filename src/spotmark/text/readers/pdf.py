"""PDF files, each read in a process of its own.

A PDF does not say how far it unpacks, and PDFium is not thread-safe. A process can be held to
limits, and a crash ends nothing else.
"""

import importlib.util
import json
import subprocess
import sys
from itertools import accumulate, groupby
from pathlib import Path

from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.readers.extract import Extract

_LIMITS = limits.MAX_PAGES, limits.MAX_CHARACTERS, limits.MAX_PDF_MEMORY
_STAMP = 100  # Characters. A scan with no more has nothing worth checking.
_CAUSES = {
    "encrypted": "It is an encrypted PDF. Open it with its password, and save a copy without.",
    "damaged": "It is a damaged or incomplete PDF. Ask for another copy.",
    "pages": f"It is over the limit of {limits.MAX_PAGES:,} pages. Split it and check the parts.",
    "characters": f"Its text is {limits.TOO_LONG}",
    "crashed": f"It is damaged, or unpacks to over the limit of {limits.MAX_PDF_MEMORY / 1e9} GB.",
    "slow": f"Reading it took over the limit of {limits.MAX_PDF_SECONDS} seconds. Split it.",
}


def read_pdf(content: bytes) -> Extract:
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
    pages, scanned = found["pages"], found["scanned"]
    if not any(len(page) > _STAMP * (number in scanned) for number, page in enumerate(pages, 1)):
        raise InputError(
            "It is a scanned PDF, or one with no text in it. Run text recognition (OCR) on it, or "
            "ask for the original."
        )
    starts = 0, *accumulate(map(len, pages[:-1]))
    return Extract("".join(pages), starts, (_as_ranges(scanned),) if scanned else ())


def _as_ranges(pages: list[int]) -> str:
    """
    >>> _as_ranges([1, 2, 3, 7])
    'any text in the pictures that fill pages 1–3, 7'
    """
    runs = [[n for _, n in run] for _, run in groupby(enumerate(pages), lambda p: p[1] - p[0])]
    ranges = ", ".join(f"{run[0]}" + f"–{run[-1]}" * (len(run) > 1) for run in runs)
    return f"any text in the pictures that fill page{'s' * (len(pages) > 1)} {ranges}"
