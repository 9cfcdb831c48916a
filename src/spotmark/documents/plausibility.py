"""A last guard against a silent miss: whether a reader's text is plausibly all of a file's.

It knows no format, so that it also catches the faults that nobody has met yet. It only ever adds to
`not_checked`.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO

from spotmark.documents.document import Document
from spotmark.text.repairs.encodings import decode_mojibake
from spotmark.text.rewriting import Rewritten

MOST_OF_THE_TEXT = "most of the words that are stored in the file, which its reader did not find"
NO_LANGUAGE = "text that is in no language, such as encoded data or letters in a wrong code page"

_MOST_SEARCHED = 2_000_000  # Bytes of a file, or of its unpacked XML.
_MOST_PROBES = 200
_FEWEST_CHARACTERS = 300  # A mark needs about so many.
_LEAST_SHARE_OF_NONSENSE = 0.3
# Their bytes are compressed, and what can be seen in them is no part of their text.
_OPAQUE_KINDS = "pdf", "picture"
_SLIDE_TEMPLATE = re.compile(r"ppt/\w+(Layout|Master)s/")  # Its prompts are never shown.

_TAG = re.compile(r"<!\[CDATA\[|<[^<>]*+>")
_CJK = "\u3040-\u30ff\u4e00-\u9fff"
_PROSE = re.compile(rf"(?<!\w)(?:[^\W\d_]{{1,20}}+[,.]? ){{8,}}+|[{_CJK}]{{12,}}+")
_UTF16_LATIN = re.compile(rb"(?:[ -~]\0){40,}")
_NONSENSE = re.compile(
    r"(?<![^\s\"',:=])(?![a-z/]*+\.\w)[A-Za-z0-9+/]{50,}+"  # Base64, hex, or words run together.
    r"|(?:(?<!\S)[^\W\d_] {1,3}){20,}+"  # L e t t e r s  a p a r t.
    r"|(?:(?<!\S)[À-ÿ¨¸]{3,}+[ ,.]{1,2}(?:[À-ÿ]{1,2} )?){3,}+"  # Cyrillic or Greek as Latin-1.
    r"|(?:[\ufffd\ue000-\uf8ff?]++[ ,.]{0,2}){4,}+"  # Characters that were lost, or a symbol font.
    r"|(?:=[0-9A-F]{2}|%[0-9A-F]{2}){6,}+"  # Quoted-printable, and a URL's escapes.
)


def unread_parts(content: bytes, document: Document) -> tuple[str, ...]:
    """Return the entries that a document's `not_checked` needs, beyond those that it has."""
    parts = []
    # Where a reader has named a part, that explains the missing words.
    is_explained = document.not_checked or document.kind in ("text", *_OPAQUE_KINDS)
    if not is_explained and _lacks_most_words(content, document.text):
        parts.append(MOST_OF_THE_TEXT)
    if _is_much_nonsense(document.text):
        parts.append(NO_LANGUAGE)
    return tuple(parts)


def _lacks_most_words(content: bytes, text: str) -> bool:
    """Return whether the prose that is in a file, but not in its text, is over twice that text."""
    least = max(2 * len(text), _FEWEST_CHARACTERS)
    if least > _MOST_SEARCHED:
        return False
    runs = list(
        dict.fromkeys(run for part in _stored_texts(content) for run in _PROSE.findall(part))
    )
    stored = sum(map(len, runs))
    if stored < least:
        return False
    read = " ".join(text.split())
    probes = runs[:: len(runs) // _MOST_PROBES + 1]
    missing = sum(len(run) for run in probes if run[len(run) // 3 :][:20].strip() not in read)
    return stored * missing / sum(map(len, probes)) >= least


def _stored_texts(content: bytes) -> Iterator[str]:
    """Yield a crude view of a file's text: its bytes, or if it is a ZIP, its XML without tags."""
    if not content.startswith(b"PK"):
        opening = content[:_MOST_SEARCHED]
        yield opening.decode(errors="replace")
        yield from (run.decode("utf-16-le") for run in _UTF16_LATIN.findall(opening))
        return
    room = _MOST_SEARCHED
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(BytesIO(content)) as archive:
        for member in archive.infolist():
            if _SLIDE_TEMPLATE.match(member.filename):
                continue
            if room > 0 and member.filename.lower().endswith(("xml", "html", "htm")):
                with archive.open(member) as stream:
                    markup = stream.read(room)
                room -= len(markup)
                yield _TAG.sub("", markup.decode(errors="replace"))


def _is_much_nonsense(text: str) -> bool:
    """Return whether a good part of a text is in no language, even once a reading has mended it."""
    text = text[:_MOST_SEARCHED]
    if not text.isascii():
        text = Rewritten(text).edited(decode_mojibake(text)).text
    nonsense = len(text) - len(_NONSENSE.sub("", text))
    return nonsense >= max(_FEWEST_CHARACTERS, _LEAST_SHARE_OF_NONSENSE * len(text))
