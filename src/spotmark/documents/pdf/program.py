"""This module holds what the programs that read PDFs and pictures have in common.

Each takes a file on standard input. Its arguments are the language for text recognition, and the
seconds that are left for reading the file.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any

from spotmark.documents.paragraphs import Run, inline_spans
from spotmark.errors import InputError
from spotmark.text import limits

_SECONDS_TO_FINISH = 8  # Text recognition leaves these for starting up and for laying out the text.


def run(extract: Callable[[bytes, str, float], dict[str, Any]]) -> None:
    """Limit the memory of this process and of any that it starts, read, and write the result."""
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS set no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the document.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MAX_READING_MEMORY,) * 2)
    language, seconds = sys.argv[1:]
    deadline = time.monotonic() + float(seconds) - _SECONDS_TO_FINISH
    try:
        result = extract(sys.stdin.buffer.read(), language, deadline)
    except InputError as error:
        result = {"error": str(error)}
    json.dump(result, sys.stdout)


def require_few_pages(count: int) -> None:
    """Raise InputError if a file has too many pages."""
    if count > limits.MAX_PAGES:
        limit = f"{limits.MAX_PAGES:,} pages"
        raise InputError(f"It is over the limit of {limit}. Split it and check the parts.")


def output_of(
    pages: list[list[Run]], not_checked: list[str], ocr_language: str | None
) -> dict[str, Any]:
    """Return a file's text, its styled spans, where its pages start, and how it was read."""
    texts = ["".join(run.text for run in runs) for runs in pages]
    return {
        "text": "".join(texts),
        "spans": inline_spans([run for runs in pages for run in runs]),
        "page_starts": [0, *accumulate(map(len, texts[:-1]))],
        "not_checked": not_checked,
        "ocr_language": ocr_language,
    }


def describe_pages(numbers: list[int]) -> str:
    """Write rising page numbers as ranges, such as "pages 1–3, 7"."""
    ranges = []
    # Consecutive numbers all differ from their positions in the list by the same amount.
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        ranges.append(f"{first}–{rest[-1]}" if rest else str(first))
    return f"{'pages' if len(numbers) > 1 else 'page'} {', '.join(ranges)}"
