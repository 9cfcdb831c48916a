"""A program: a PDF on standard input, and its text as JSON, through pypdfium2."""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from spotmark.documents.extract import EMBEDDED, Run, hidden_text, spans_of
from spotmark.documents.pdf import annotations
from spotmark.documents.pdf.headers_footers import without_furniture
from spotmark.documents.pdf.lines import lines_of
from spotmark.documents.pdf.order import in_reading_order, joined, usual_pitch
from spotmark.errors import InputError
from spotmark.text import limits

_STAMP = 100  # Characters. A scan with no more has nothing worth checking.


def _read(content: bytes) -> dict[str, Any]:
    document = pdfium.PdfDocument(content)
    if len(document) > limits.MAX_PAGES:
        raise InputError(
            f"It is over the limit of {limits.MAX_PAGES:,} pages. Split it and check the parts."
        )
    is_scripted = document.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND)
    document.init_forms()
    pages, typed, unread, characters, hidden = [], [], defaultdict[str, list[int]](list), 0, 0
    for number, page in enumerate(document, 1):
        text = page.get_textpage()
        fields, has_comments = annotations.annotations(page)
        characters += text.count_chars() + sum(map(len, fields))
        if characters > limits.MAX_CHARACTERS:
            raise InputError(f"Its text is {limits.TOO_LONG}")
        lines = lines_of(text)
        hidden += sum(line.hidden for line in lines)
        legible, is_garbled = annotations.legible(lines)
        found = {
            annotations.GARBLED: is_garbled,
            annotations.COMMENTS: has_comments,
            **annotations.pictures(page, text),
        }
        for what in filter(found.get, found):
            unread[what].append(number)
        pages.append(legible)
        typed.append([Run(f"\n{field}\n\n") for field in fields])
        page.close()
    ordered = [in_reading_order(lines) for lines in without_furniture(pages)]
    pitch = usual_pitch(ordered)
    runs = [joined(lines, pitch) + own for lines, own in zip(ordered, typed, strict=True)]
    texts = ["".join(run.text for run in page) for page in runs]
    scanned = set(unread.get(annotations.SCANNED, ()))
    stamps = all(len(text) <= _STAMP * (n in scanned) for n, text in enumerate(texts, 1))
    if stamps and annotations.GARBLED not in unread:
        raise InputError(
            "It is a scanned PDF, or one with no text in it. Run text recognition (OCR) on it, or "
            "ask for the original."
        )
    return {
        "text": "".join(texts),
        "spans": spans_of([run for page in runs for run in page]),
        "page_starts": [0, *accumulate(map(len, texts[:-1]))],
        "not_checked": [
            *(what.format(_as_ranges(numbers)) for what, numbers in unread.items()),
            *hidden_text(hidden),
            *[EMBEDDED] * bool(document.count_attachments()),
            *["its XFA form, which only Adobe's programs show"] * is_scripted,
        ],
    }


def _as_ranges(pages: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(pages), lambda p: p[1] - p[0])]
    ranges = ", ".join(f"{run[0]}" + f"–{run[-1]}" * (len(run) > 1) for run in runs)
    return f"page{'s' * (len(pages) > 1)} {ranges}"


def _main() -> None:
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS set no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the document.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MAX_READING_MEMORY,) * 2)
    try:
        found = _read(sys.stdin.buffer.read())
    except InputError as error:
        found = {"error": str(error)}
    except pdfium.PdfiumError as error:
        found = {"error": "It is a damaged or incomplete PDF. Ask for another copy."}
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            advice = "Open it with its password, and save a copy without."
            found = {"error": f"It is an encrypted PDF. {advice}"}
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    _main()
