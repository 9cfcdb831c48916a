"""This module runs pandoc and the readers of PDFs and pictures, each in a process of its own.

Another process can be held to limits on time and memory, and its crash ends nothing else.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import time
from functools import cache

from spotmark.documents.document import Document
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.formatting import Formatting, InlineSpan

_TOO_MUCH_MEMORY = f"takes over the limit of {limits.MAX_READING_MEMORY / 1e9} GB to read"
_PANDOC_OUT_OF_MEMORY = 251  # An exit status.


def read_pdf(content: bytes, ocr_language: str, deadline: float) -> Document:
    """Read a PDF by running `spotmark.documents.pdf` on it.

    A PDF does not say how far it unpacks, and PDFium is not thread-safe.
    """
    return _read_pages("spotmark.documents.pdf", content, ocr_language, deadline)


def read_picture(content: bytes, ocr_language: str, deadline: float) -> Document:
    """Read the text in a picture by running `spotmark.documents.ocr` on it."""
    return _read_pages("spotmark.documents.ocr", content, ocr_language, deadline)


def _read_pages(program: str, content: bytes, ocr_language: str, deadline: float) -> Document:
    """Run one of those programs. It ends text recognition by the deadline, a monotonic time."""
    for module in "pypdfium2", "PIL":
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(name=module)
    search_path = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-P", "-m", program, ocr_language, str(deadline - time.monotonic())]
    # Each thread of NumPy's would take some of the limited memory, and Tesseract's only wait.
    threads = {"OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = _run(command, content, os.environ | threads | {"PYTHONPATH": search_path})
    if process.returncode:
        raise InputError(f"It is damaged, or {_TOO_MUCH_MEMORY}.")
    read = json.loads(process.stdout)
    if "error" in read:
        raise InputError(read["error"])
    return Document(
        read["text"],
        Formatting(spans=[InlineSpan(*span) for span in read["spans"]]),
        tuple(read["page_starts"]),
        tuple(read["not_checked"]),
        ocr_language=read["ocr_language"],
    )


def convert_to_html(source: str, source_format: str) -> str:
    """Convert markup to HTML with pandoc. In its sandbox it opens no file that the markup names."""
    if (pandoc := shutil.which("pandoc")) is None:
        raise InputError("Reading it needs pandoc 2.15 or later on the path. Install that.")
    if len(source) > limits.MAX_MARKUP_BYTES:
        megabytes = limits.MAX_MARKUP_BYTES // 10**6
        raise InputError(f"It is over the limit of {megabytes} MB of markup.")
    memory_limit = "+RTS", f"-M{limits.MAX_READING_MEMORY}", "-RTS"
    options = "--sandbox", "--wrap=none", "--to=html", *_plain_code_and_tex(pandoc)
    process = _run([pandoc, *memory_limit, *options, f"--from={source_format}"], source.encode())
    if process.returncode == _PANDOC_OUT_OF_MEMORY:
        raise InputError(f"It {_TOO_MUCH_MEMORY}. Split it.")
    if process.returncode:  # pandoc's own message would quote the text.
        line = re.search(rb"Error at .*?line (\d+)", process.stderr)
        where = f", at line {int(line[1])}" if line else ""
        raise InputError(f"It is damaged, or pandoc cannot follow it{where}. Save it as a PDF.")
    return process.stdout.decode()


@cache
def _plain_code_and_tex(pandoc: str) -> tuple[str, str]:
    """Return this pandoc's options for leaving code without colours, and formulas as TeX.

    Versions 3.8 and 3.11 each renamed one. Earlier versions refuse the new names.
    """
    printed = _run([pandoc, "--version"], b"").stdout
    version = tuple(map(int, re.findall(rb"\d+", printed)[:2]))
    return (
        "--syntax-highlighting=none" if version >= (3, 8) else "--no-highlight",
        "--math-method=mathjax" if version >= (3, 11) else "--mathjax",
    )


def _run(
    command: list[str], stdin: bytes, env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a command and capture its output. Raise `InputError` if it takes too long."""
    timeout = limits.MAX_READING_SECONDS
    try:
        return subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, env=env)
    except subprocess.TimeoutExpired:
        raise InputError(limits.too_slow()) from None
