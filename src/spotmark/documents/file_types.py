"""This module detects a file's type, from its content where possible: names are often wrong."""

import re
from pathlib import PurePath
from typing import Literal, TypeAlias

from spotmark.documents.document import FileKind
from spotmark.errors import InputError

FileType: TypeAlias = FileKind | Literal["archive"]

ENCRYPTED = "It is encrypted. Open it with its password, and save a copy without."
_SAVE_AS = "Save its text as .docx, .odt, PDF, HTML or plain text."
_PICTURE = re.compile(  # PNG, JPEG, GIF, TIFF, WebP and BMP.
    rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP|BM.{4}\0{4}.{5}\0{3}"
)
_BY_SUFFIX: dict[str, FileKind] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".tex", ".latex", ".ltx"), "latex"),
    **dict.fromkeys((".eml", ".mbox", ".mht", ".mhtml"), "mail"),
    ".ipynb": "notebook",
    ".fodt": "odt",
}
_BY_OPENING: dict[FileKind, str] = {
    "html": r"(?is)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)\b",
    "latex": r"(\s*%.*\n)*+\s*\\(documentclass|PassOptionsToPackage)\b",
    "notebook": r'\s*\{\s*"(cells"\s*:\s*\[|nbformat")',
    "odt": r"\s*<\?xml[^>]*>\s*<office:document\b",
}
_MAIL = re.compile(
    rb"(?i)[\xef\xbb\xbf\r\n]*(?:(?:From |[\w-]+: )(?:[^\r\n]+(?:\r?\n|\r))*?)?MIME-Version:"
)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
# The first bytes of files that are not read, with what to tell the user.
_UNSUPPORTED = {
    b"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    b"\xfd7zXZ": "It is compressed with xz. Unpack it first.",
    b"ARROW1": "It is a table of many texts. Use `spotmark scan --input-format arrow`.",
    b"WARC/1.": "It is a web crawl of many pages. Use `spotmark scan --input-format wet`.",
    _OLD_OFFICE: f"It is an old Office file, such as .doc or Outlook's .msg. {_SAVE_AS}",
}


def detect_file_type(content: bytes, name: str) -> FileType:
    """Return the type of a file, from its first bytes or else from the suffix of its name.

    Any ZIP file is an "archive" until it is opened. A type that is not read raises `InputError`.
    """
    suffix = PurePath(name).suffix.lower()
    if content.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in content[:1024]):
        return "pdf"
    if content.startswith(b"PK\x03\x04"):
        return "archive"
    if _PICTURE.match(content):
        return "picture"
    if content[:100].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{\\rtf"):
        return "rtf"
    if content.startswith(_OLD_OFFICE) and "EncryptedPackage".encode("utf-16-le") in content:
        raise InputError(ENCRYPTED)
    for signature, message in _UNSUPPORTED.items():
        if content.startswith(signature):
            raise InputError(message)
    if b"<?mso-application" in content[:200]:
        raise InputError(f"It is an Office file in the XML of 2003. {_SAVE_AS}")
    if _MAIL.match(content, 0, 20_000):
        return "mail"
    if suffix in (".gdoc", ".url", ".webloc", ".lnk"):
        raise InputError(f"It is only a link to a document. {_SAVE_AS}")
    if suffix in (".pdf", ".docx", ".odt", ".epub", ".rtf"):
        state = "damaged, or is another kind of file" if content else "empty"
        raise InputError(f"It is named {suffix}, but it is {state}.")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    # The openings are ASCII. Dropping all other bytes and NULs finds them in UTF-16 too.
    opening = content[:2000].decode("ascii", "ignore").replace("\0", "")
    return next((kind for kind, regex in _BY_OPENING.items() if re.match(regex, opening)), "text")
