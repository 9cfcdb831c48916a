"""Telling what kind of file it is: by its content where that tells, since names are often wrong."""

import re
from typing import Literal, TypeAlias

from spotmark.errors import InputError

FileKind: TypeAlias = Literal[
    "text", "html", "docx", "pdf", "odt", "rtf", "epub", "latex", "notebook", "mail"
]

READABLE = "Save its text as .docx, .odt, PDF, HTML or plain text."
_PLAIN_SUFFIXES = ".txt", ".text", ".md", ".markdown"
_BY_SUFFIX: dict[str, FileKind] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".tex", ".latex", ".ltx"), "latex"),
    **dict.fromkeys((".eml", ".mbox", ".mht", ".mhtml"), "mail"),
    ".ipynb": "notebook",
    ".fodt": "odt",
}
_BY_OPENING: dict[FileKind, re.Pattern[str]] = {
    "html": re.compile(
        r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)\b", re.I | re.S
    ),
    "latex": re.compile(r"(\s*%.*\n)*+\s*\\(documentclass|PassOptionsToPackage)\b"),
    "notebook": re.compile(r'\s*\{\s*"(cells"\s*:\s*\[|nbformat")'),
    "odt": re.compile(r"\s*<\?xml[^>]*>\s*<office:document\b"),
}
_MAIL = re.compile(
    rb"[\xef\xbb\xbf\r\n]*(?:(?:From |[\w-]+: )(?:[^\r\n]+(?:\r?\n|\r))*?)?MIME-Version:",
    re.IGNORECASE,
)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_NOT_READ = {
    b"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    b"\xfd7zXZ": "It is compressed with xz. Unpack it first.",
    b"ARROW1": "It is a table of many texts. Use `spotmark scan --input-format arrow`.",
    b"WARC/1.": "It is a web crawl of many pages. Use `spotmark scan --input-format wet`.",
    _OLD_OFFICE: f"It is an old Office file, such as .doc or Outlook's .msg. {READABLE}",
    **dict.fromkeys(
        (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*"),
        "It is a picture. Run text recognition (OCR) on it, or ask for the original.",
    ),
}


def kind_of(content: bytes, suffix: str) -> FileKind | Literal["archive"]:
    if content.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in content[:1024]):
        return "pdf"
    if content.startswith(b"PK\x03\x04"):
        return "archive"
    if content[:100].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{\\rtf"):
        return "rtf"
    if content.startswith(_OLD_OFFICE) and "EncryptedPackage".encode("utf-16-le") in content:
        raise InputError("It is encrypted. Open it with its password, and save a copy without.")
    if cause := next((why for sign, why in _NOT_READ.items() if content.startswith(sign)), None):
        raise InputError(cause)
    if b"<?mso-application" in content[:200]:
        raise InputError(f"It is an Office file in the XML of 2003. {READABLE}")
    if _MAIL.match(content, 0, 20_000):
        return "mail"
    if suffix in (".gdoc", ".url", ".webloc", ".lnk"):
        raise InputError(f"It is only a link to a document. {READABLE}")
    if suffix in (".pdf", ".docx", ".odt", ".epub", ".rtf"):
        state = "damaged, or is another kind of file" if content else "empty"
        raise InputError(f"It is named {suffix}, but it is {state}.")
    if suffix in _PLAIN_SUFFIXES or suffix in _BY_SUFFIX:
        return _BY_SUFFIX.get(suffix, "text")
    opening = content[:2000].decode("ascii", "ignore").replace("\0", "")
    return next((kind for kind, sign in _BY_OPENING.items() if sign.match(opening)), "text")
