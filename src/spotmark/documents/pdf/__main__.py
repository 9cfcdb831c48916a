"""This program takes a PDF on standard input, and writes its text or an error as JSON.

It also finds what a viewer shows beyond that text: form fields, comments, pictures and shapes.
"""

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from spotmark.documents.document import EMBEDDED, describe_hidden_text
from spotmark.documents.paragraphs import Run
from spotmark.documents.pdf import pictures
from spotmark.documents.pdf.layout import lay_out
from spotmark.documents.pdf.lines import PageLine, extract_lines
from spotmark.documents.pdf.pictures import GARBLED, OUTLINED, PICTURED, SCANNED
from spotmark.documents.pdf.program import describe_pages, output_of, require_few_pages, run
from spotmark.errors import InputError
from spotmark.text import limits

_COMMENTS = "comments and stamps on {}"  # An entry of `not_checked`, as those of `pictures` are.
_MOST_IN_A_STAMP = 100  # Characters. A scan with no more has nothing worth checking.
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd\U000f0000-\U0010ffff]")
_LONG_WORD = re.compile(r"[A-Za-z]{5,}")
_VOWEL = re.compile("[aeiouyAEIOUY]")
_TEXT_FIELDS = raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX


def _extract(content: bytes, language: str, deadline: float) -> dict[str, Any]:
    """Open a PDF and read it. Raise InputError if PDFium cannot."""
    try:
        return _read(pdfium.PdfDocument(content), language, deadline)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            advice = "Open it with its password, and save a copy without."
            raise InputError(f"It is an encrypted PDF. {advice}") from None
        raise InputError("It is a damaged or incomplete PDF. Ask for another copy.") from None


def _read(pdf: Any, language: str, deadline: float) -> dict[str, Any]:
    """Return a PDF's text, its styled spans, where its pages start, and what was not read."""
    require_few_pages(len(pdf))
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
        has = {GARBLED: is_garbled, _COMMENTS: has_comments} | pictures.find_pictures(
            page, text_page
        )
        for entry in filter(has.get, has):
            unread[entry].append(number)
        page_lines.append(legible)
        page_fields.append([Run(f"\n{field}\n\n") for field in fields])
        page.close()
    comments = unread.pop(_COMMENTS, [])
    recognized, problems = _recognize(pdf, page_lines, unread, language, deadline)
    pages = [runs + fields for runs, fields in zip(lay_out(page_lines), page_fields, strict=True)]
    lengths = [sum(len(run.text) for run in runs) for runs in pages]
    stamp_lengths = dict.fromkeys(unread.get(SCANNED, ()), _MOST_IN_A_STAMP)
    has_text = any(length > stamp_lengths.get(n, 0) for n, length in enumerate(lengths, 1))
    if not (has_text or recognized or GARBLED in unread):
        cause = next((f", and {problem}" for _, problem in problems), "")
        raise InputError(f"It is a scanned PDF, or one with no text in it{cause}.")
    not_checked = [
        f"{entry.format(describe_pages(numbers))} ({problem})"
        for (entry, problem), numbers in problems.items()
    ]
    if comments:
        not_checked.append(_COMMENTS.format(describe_pages(comments)))
    not_checked += describe_hidden_text(hidden_characters)
    if pdf.count_attachments():
        not_checked.append(EMBEDDED)
    if has_xfa_form:
        not_checked.append("its XFA form, which only Adobe's programs show")
    return output_of(pages, not_checked, language if recognized else None)


def _recognize(
    pdf: Any,
    page_lines: list[list[PageLine]],
    unread: dict[str, list[int]],
    language: str,
    deadline: float,
) -> tuple[bool, dict[tuple[str, str], list[int]]]:
    """Put the text that can be recognized on the `unread` pages into `page_lines`.

    Return whether there was any, and the page numbers for each entry and problem that is left.
    Scans come first, since the time may not be enough for all.
    """
    if not unread:
        return False, {}
    from spotmark.documents.ocr.recognition import Recognizer  # Most PDFs need not wait for it.

    recognizer = Recognizer(language, deadline)
    problems = defaultdict(list)
    read_whole: set[int] = set()
    has_added = False
    for entry in SCANNED, GARBLED, PICTURED, OUTLINED:
        for number in unread.get(entry, ()):
            if number in read_whole:
                continue
            page = pdf[number - 1]
            own = page_lines[number - 1]
            if entry == PICTURED:
                lines, met = pictures.recognize_pictures(recognizer, page, own)
            else:
                is_garbled = entry == GARBLED
                lines, met = pictures.recognize_page(recognizer, page, own, is_garbled=is_garbled)
                if lines is not own:
                    read_whole.add(number)
            page.close()
            page_lines[number - 1] = lines
            has_added |= lines is not own
            for problem in dict.fromkeys(met):
                problems[entry, problem].append(number)
    return has_added, problems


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


def _drop_garbled_lines(lines: list[PageLine]) -> tuple[list[PageLine], bool]:
    """Return the lines that are mostly real characters, and whether much of the page is nonsense.

    A font may give no letters, or the wrong ones. Then many words come out with no vowel.
    """
    kept = [ln for ln in lines if len(_UNMAPPED.findall(ln.text)) <= max(1, len(ln.text) / 3)]
    dropped = sum(len(line.text) for line in lines) - sum(len(line.text) for line in kept)
    words = {word for line in kept for word in _LONG_WORD.findall(line.text)}
    without_vowel = sum(not _VOWEL.search(word) for word in words)
    return kept, dropped >= 20 or without_vowel >= max(5, len(words) / 12)


if __name__ == "__main__":
    run(_extract)
