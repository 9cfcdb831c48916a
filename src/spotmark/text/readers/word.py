"""The text that Word shows of a .docx file with its changes accepted, through python-docx."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from typing import Any

import docx
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from spotmark.errors import InputError
from spotmark.text.limits import MAX_MARKUP_BYTES, MAX_UNPACKED_BYTES
from spotmark.text.readers.extract import Extract, Paragraph, join_paragraphs

_PARAGRAPH, _RUN, _VALUE = qn("w:p"), qn("w:r"), qn("w:val")
_DELETED_END = "/".join(map(qn, ("w:pPr", "w:rPr", "w:del")))
# Tracked deletions, and the second copy that a text box has for older programs.
_UNSHOWN = {
    qn("w:del"),
    qn("w:moveFrom"),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_UNREAD = {
    "(//wp:extent[@cy > 2500000]/..//pic:pic)[1]": "any text in its large pictures",  # Over 7 cm.
    "(//w:altChunk | //w:object | //w:subDoc)[1]": "other documents that are embedded in it",
}
_NOT_PARSED = "word/media/", "word/embeddings/", "word/fonts/"


def read_word(content: bytes) -> Extract:
    try:
        _require_word_file(zipfile.ZipFile(BytesIO(content)))
        document = docx.Document(BytesIO(content))
        parts = {
            each.reltype.rpartition("/")[2]: each.target_part
            for each in document.part.rels.values()
            if not each.is_external
        }
        notes = [parse_xml(parts[name].blob) for name in ("footnotes", "endnotes") if name in parts]
        styles = list(parts["styles"].element.iter(qn("w:style"))) if "styles" in parts else []
        lists = _Lists(parts["numbering"].element if "numbering" in parts else None, styles)
        hiding = {style.get(qn("w:styleId")) for style in styles if _hides(style)}
        roots = document.element, *notes
        text = join_paragraphs(
            [each for root in roots for each in _paragraphs(root, lists, hiding)]
        )
        unread = tuple(what for path, what in _UNREAD.items() if document.element.xpath(path))
    except InputError:
        raise
    except Exception:  # A bad archive, bad XML and a missing part share no base class.
        raise InputError(
            "It is a damaged Word file or archive, or a kind of Word file other than .docx, such "
            "as a template. Open it, and save it again as .docx."
        ) from None
    if not text and "image" in parts:
        raise InputError("It has pictures but no text. Run text recognition (OCR) on them.")
    return Extract(text, not_checked=unread)


def _require_word_file(archive: zipfile.ZipFile) -> None:
    """zipfile unpacks no more than a member declares, so the declared sizes can be trusted."""
    members = archive.infolist()
    if any(each.flag_bits & 1 for each in members):
        raise InputError("It is an encrypted archive. Unpack it with its password first.")
    if not any(each.filename.startswith("word/") for each in members):
        raise InputError(
            "It is an archive, an OpenDocument file, a spreadsheet or slides, and not a Word file. "
            "Save its text as .docx, PDF, HTML or plain text."
        )
    pictures = [each for each in members if each.filename.startswith(_NOT_PARSED)]
    unpacked = sum(each.file_size for each in members)
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"Unpacked, it is over the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")
    # Parsed, XML takes ten times its size. A name can lie, so each picture's first bytes are read.
    unpacked -= sum(each.file_size for each in pictures if _is_binary(archive.open(each).read(4)))
    if unpacked > MAX_MARKUP_BYTES:
        raise InputError(
            f"It is over the limit of {MAX_MARKUP_BYTES // 10**6} MB of XML. Split it."
        )


def _is_binary(opening: bytes) -> bool:
    return opening.strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff")[:1] not in (b"<", b"")


def _shown(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost descendants with these tags, in order."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSHOWN:
            yield from _shown(child, *tags)


def _paragraphs(parent: Any, lists: "_Lists", hiding: set[str]) -> Iterator[Paragraph]:
    """Each paragraph, and then those of any text box that is anchored in it."""
    runs: list[Any] = []
    for paragraph, following in pairwise([*_shown(parent, _PARAGRAPH), None]):
        assert paragraph is not None
        for run in _shown(paragraph, _RUN):
            hidden = _hides(run)
            by_style = hiding and {run.style, paragraph.style} & hiding
            if hidden is False or not (hidden or by_style):
                runs.append(run)
        if following is None or paragraph.find(_DELETED_END) is None:
            yield Paragraph("".join(run.text for run in runs), lists.marker(paragraph))
            for run in runs:
                yield from _paragraphs(run, lists, hiding)
            runs = []


def _hides(run_or_style: Any) -> bool | None:
    """None if it does not say."""
    properties = run_or_style.rPr
    return None if properties is None or properties.vanish is None else properties.vanish.val


class _Lists:
    """Bullets and numbers, which Word keeps outside the text."""

    def __init__(self, numbering: Any, styles: list[Any]) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._by_style = {style.get(qn("w:styleId")): _list_of(style) for style in styles}
        self._formats: dict[tuple[str, str], str | None] = {}
        if numbering is not None:
            kinds = {e.get(qn("w:abstractNumId")): e for e in numbering.iter(qn("w:abstractNum"))}
            for each in numbering.iter(qn("w:num")):
                for level in kinds.get(_value(each, "w:abstractNumId"), [])[:16]:
                    place = each.get(qn("w:numId")), level.get(qn("w:ilvl"))
                    self._formats[place] = _value(level, "w:numFmt")

    def marker(self, paragraph: Any) -> str:
        place = _list_of(paragraph) or self._by_style.get(paragraph.style)
        if place is None or self._formats.get(place) in (None, "none"):
            return ""
        self._counts[place] += 1
        return "- " if self._formats[place] == "bullet" else f"{self._counts[place]}. "


def _list_of(element: Any) -> tuple[str, str] | None:
    """A paragraph's or a style's list, and its level there."""
    found = element.find(f"{qn('w:pPr')}/{qn('w:numPr')}")
    if found is None:
        return None
    return _value(found, "w:numId") or "", _value(found, "w:ilvl") or "0"


def _value(element: Any, child: str) -> str | None:
    found = element.find(qn(child))
    return None if found is None else str(found.get(_VALUE))
