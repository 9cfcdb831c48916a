"""This program takes a PDF on standard input, and writes its text or an error as JSON.

It also finds what a viewer shows beyond that text: form fields, comments, pictures and shapes.
"""

import ctypes
import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from spotmark.documents.document import EMBEDDED, describe_hidden_text
from spotmark.documents.paragraphs import Run, inline_spans
from spotmark.documents.pdf.layout import lay_out
from spotmark.documents.pdf.lines import PageLine, extract_lines
from spotmark.errors import InputError
from spotmark.text import limits

# Entries of `not_checked`, in which {} stands for the pages.
_SCANNED = "any text in the pictures that fill {}"
_PICTURED = "any text in large pictures on {}"
_OUTLINED = "any text that is drawn as shapes on {}"
_GARBLED = "text on {} in a font that does not say what its letters are; run text recognition (OCR)"
_COMMENTS = "comments and stamps on {}"

_MOST_ON_A_SCAN = 400  # Characters. A scan may have a header or a portal's stamp as real text.
_MOST_IN_A_STAMP = 100  # Characters. A scan with no more has nothing worth checking.
_LARGE_AREA = 200**2  # 200 points make 7 cm.
_MOST_STROKES = 2000  # A hundred letters that are drawn as shapes take about as many.
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd\U000f0000-\U0010ffff]")
_LONG_WORD = re.compile(r"[A-Za-z]{5,}")
_VOWEL = re.compile("[aeiouyAEIOUY]")
_TEXT_FIELDS = raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX


def _main() -> None:
    """Limit the memory of this process, read the PDF, and write the result."""
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS set no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the document.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MAX_READING_MEMORY,) * 2)
    try:
        result = _extract(sys.stdin.buffer.read())
    except InputError as error:
        result = {"error": str(error)}
    except pdfium.PdfiumError as error:
        result = {"error": "It is a damaged or incomplete PDF. Ask for another copy."}
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            advice = "Open it with its password, and save a copy without."
            result = {"error": f"It is an encrypted PDF. {advice}"}
    json.dump(result, sys.stdout)


def _extract(content: bytes) -> dict[str, Any]:
    """Return a PDF's text, its styled spans, where its pages start, and what was not read."""
    pdf = pdfium.PdfDocument(content)
    if len(pdf) > limits.MAX_PAGES:
        limit = f"{limits.MAX_PAGES:,} pages"
        raise InputError(f"It is over the limit of {limit}. Split it and check the parts.")
    has_xfa_form = pdf.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND)
    pdf.init_forms()
    page_lines = []
    page_fields = []
    unread: defaultdict[str, list[int]] = defaultdict(list)  # The page numbers for each entry.
    characters = hidden_characters = 0
    for number, page in enumerate(pdf, 1):
        text_page = page.get_textpage()
        fields, has_comments = _read_annotations(page)
        characters += text_page.count_chars() + sum(map(len, fields))
        if characters > limits.MAX_CHARACTERS:
            raise InputError(f"Its text is {limits.TOO_LONG}")
        lines = extract_lines(text_page)
        hidden_characters += sum(line.hidden_characters for line in lines)
        legible, is_garbled = _drop_garbled_lines(lines)
        has = {_GARBLED: is_garbled, _COMMENTS: has_comments} | _find_pictures(page, text_page)
        for entry in filter(has.get, has):
            unread[entry].append(number)
        page_lines.append(legible)
        page_fields.append([Run(f"\n{field}\n\n") for field in fields])
        page.close()
    pages = [runs + fields for runs, fields in zip(lay_out(page_lines), page_fields, strict=True)]
    texts = ["".join(run.text for run in runs) for runs in pages]
    stamp_lengths = dict.fromkeys(unread.get(_SCANNED, ()), _MOST_IN_A_STAMP)
    has_text = any(len(text) > stamp_lengths.get(number, 0) for number, text in enumerate(texts, 1))
    if not has_text and _GARBLED not in unread:
        raise InputError(
            "It is a scanned PDF, or one with no text in it. Run text recognition (OCR) on it, or "
            "ask for the original."
        )
    not_checked = [entry.format(_describe_pages(numbers)) for entry, numbers in unread.items()]
    not_checked += describe_hidden_text(hidden_characters)
    if pdf.count_attachments():
        not_checked.append(EMBEDDED)
    if has_xfa_form:
        not_checked.append("its XFA form, which only Adobe's programs show")
    return {
        "text": "".join(texts),
        "spans": inline_spans([run for runs in pages for run in runs]),
        "page_starts": [0, *accumulate(map(len, texts[:-1]))],
        "not_checked": not_checked,
    }


def _read_annotations(page: Any) -> tuple[list[str], bool]:
    """Return what was typed into a page's fields or onto it, and whether it also has comments."""
    typed = []
    has_comments = False
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if subtype == raw.FPDF_ANNOT_WIDGET and page.formenv:
            if raw.FPDFAnnot_GetFormFieldType(page.formenv, annotation) in _TEXT_FIELDS:
                typed.append(_get_string(raw.FPDFAnnot_GetFormFieldValue, page.formenv, annotation))
        elif subtype == raw.FPDF_ANNOT_WIDGET:  # Merging files can leave fields without their form.
            typed.append(_get_string(raw.FPDFAnnot_GetStringValue, annotation, b"V"))
        elif subtype == raw.FPDF_ANNOT_FREETEXT:
            typed.append(_get_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
        elif subtype in (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_FILEATTACHMENT):
            has_comments = True
        elif subtype != raw.FPDF_ANNOT_LINK:
            has_comments |= bool(_get_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
        raw.FPDFPage_CloseAnnot(annotation)
    return [text for text in typed if text], has_comments


def _get_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function that fills a buffer with UTF-16, and return the string."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return "\n".join(buffer.raw[:-2].decode("utf-16-le", "replace").splitlines()).strip()


def _find_pictures(page: Any, text_page: Any) -> dict[str, bool]:
    """Return whether a page is a scan, or else has large pictures or letters drawn as shapes.

    A picture with text over it does not count: it is a background, or a scan that was recognized.
    """
    drawn = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]))
    boxes = [image.get_bounds() for image in drawn if image.type == raw.FPDF_PAGEOBJ_IMAGE]
    areas = [(right - left) * (top - bottom) for left, bottom, right, top in boxes]
    characters = text_page.count_chars()
    if characters < _MOST_ON_A_SCAN and sum(areas) > 0.3 * page.get_width() * page.get_height():
        return {_SCANNED: True}
    large = (box for box, area in zip(boxes, areas, strict=True) if area > _LARGE_AREA)
    is_pictured = any(len(text_page.get_text_bounded(*box)) < _MOST_ON_A_SCAN for box in large)
    strokes = sum(max(raw.FPDFPath_CountSegments(shape), 0) for shape in drawn)
    return {_PICTURED: is_pictured, _OUTLINED: strokes > _MOST_STROKES + 2 * characters}


def _drop_garbled_lines(lines: list[PageLine]) -> tuple[list[PageLine], bool]:
    """Return the lines that are mostly real characters, and whether much of the page is nonsense.

    A font may give no letters, or the wrong ones. Then many words come out with no vowel.
    """
    kept = [ln for ln in lines if len(_UNMAPPED.findall(ln.text)) <= max(1, len(ln.text) / 3)]
    dropped = sum(len(line.text) for line in lines) - sum(len(line.text) for line in kept)
    words = {word for line in kept for word in _LONG_WORD.findall(line.text)}
    without_vowel = sum(not _VOWEL.search(word) for word in words)
    return kept, dropped >= 20 or without_vowel >= max(5, len(words) / 12)


def _describe_pages(numbers: list[int]) -> str:
    """Write rising page numbers as ranges, such as "pages 1–3, 7"."""
    ranges = []
    # Consecutive numbers all differ from their positions in the list by the same amount.
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        ranges.append(f"{first}–{rest[-1]}" if rest else str(first))
    return f"{'pages' if len(numbers) > 1 else 'page'} {', '.join(ranges)}"


if __name__ == "__main__":
    _main()
