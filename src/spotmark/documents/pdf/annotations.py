"""What a viewer shows of a page, beyond the text that its content spells out."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pypdfium2 import raw

from spotmark.documents.pdf.lines import PageLine

SCANNED = "any text in the pictures that fill {}"
PICTURED = "any text in large pictures on {}"
OUTLINED = "any text that is drawn as shapes on {}"
GARBLED = "text on {} in a font that does not say what its letters are; run text recognition (OCR)"
COMMENTS = "comments and stamps on {}"

_STAMP_CHARACTERS = 400  # A scan may have a header or a portal's stamp as real text.
_LARGE = 200  # Points, which make 7 cm.
_OUTLINES = 2000  # Strokes. A hundred letters take about as many.
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd\U000f0000-\U0010ffff]")
_LONG_WORD = re.compile(r"[A-Za-z]{5,}")
_VOWEL = re.compile("[aeiouyAEIOUY]")
_WRITTEN_FIELDS = raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX


def annotations(page: Any) -> tuple[list[str], bool]:
    """What was typed into its fields or onto it, and whether it also has comments."""
    typed, has_comments, form = [], False, page.formenv
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        each = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(each)
        entry = partial(raw.FPDFAnnot_GetStringValue, each)
        if kind == raw.FPDF_ANNOT_WIDGET and form:
            if raw.FPDFAnnot_GetFormFieldType(form, each) in _WRITTEN_FIELDS:
                typed.append(_string(partial(raw.FPDFAnnot_GetFormFieldValue, form, each)))
        elif kind == raw.FPDF_ANNOT_WIDGET:  # Merging files can leave fields without their form.
            typed.append(_string(partial(entry, b"V")))
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            typed.append(_string(partial(entry, b"Contents")))
        elif kind in (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_FILEATTACHMENT):
            has_comments = True
        elif kind != raw.FPDF_ANNOT_LINK:
            has_comments |= bool(_string(partial(entry, b"Contents")))
        raw.FPDFPage_CloseAnnot(each)
    return list(filter(None, typed)), has_comments


def _string(fill: Callable[[Any, int], int]) -> str:
    buffer = ctypes.create_string_buffer(size := fill(None, 0))
    fill(ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return "\n".join(buffer.raw[:-2].decode("utf-16-le", "replace").splitlines()).strip()


def pictures(page: Any, text: Any) -> dict[str, bool]:
    """A picture with text over it is a background, or a scan that has been recognized."""
    drawn = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]))
    boxes = [each.get_bounds() for each in drawn if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    if text.count_chars() < _STAMP_CHARACTERS and area > 0.3 * page.get_width() * page.get_height():
        return {SCANNED: True}
    large = (box for box in boxes if (box[2] - box[0]) * (box[3] - box[1]) > _LARGE**2)
    strokes = sum(max(raw.FPDFPath_CountSegments(each), 0) for each in drawn)
    return {
        PICTURED: any(len(text.get_text_bounded(*box)) < _STAMP_CHARACTERS for box in large),
        OUTLINED: strokes > _OUTLINES + 2 * text.count_chars(),
    }


def legible(lines: list[PageLine]) -> tuple[list[PageLine], bool]:
    """The lines that are more letters than not, and whether much of the page is nonsense.

    A font may give no letters, or the wrong ones. Then many words come out with no vowel.
    """
    kept = [line for line in lines if not _is_unmapped(line.text)]
    lost = sum(len(line.text) for line in lines) - sum(len(line.text) for line in kept)
    words = [word for line in kept for word in _LONG_WORD.findall(line.text)]
    unsayable = len({word for word in words if not _VOWEL.search(word)})
    return kept, lost >= 20 or unsayable >= max(5, len(set(words)) / 12)


def _is_unmapped(text: str) -> bool:
    return len(_NO_LETTER.findall(text)) > max(1, len(text) / 3)
