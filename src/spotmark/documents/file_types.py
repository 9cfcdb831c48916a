"""This module detects a file's type, from its content where possible: names are often wrong."""

import re
from pathlib import PurePath
from typing import Literal, TypeAlias

from spotmark.documents.document import FileKind
from spotmark.errors import InputError
from spotmark.text.files import detect_encoding

# Besides the kinds, there are wrappers, whose kind is known only once they are opened.
FileType: TypeAlias = FileKind | Literal["archive", "compound", "emlx", "flat_xml"]

ENCRYPTED = "It is encrypted. Open it with its password, and save a copy without."
SAVE_AS = "Save its text as .docx, .odt, PDF, HTML or plain text."
_PICTURE = re.compile(  # PNG, JPEG, GIF, TIFF, WebP and BMP.
    rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP|BM.{4}\0{4}.{5}\0{3}"
)
_BY_SUFFIX: dict[str, FileType] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".tex", ".latex", ".ltx"), "latex"),
    **dict.fromkeys((".eml", ".mbox", ".mht", ".mhtml"), "mail"),
    ".ipynb": "notebook",
    **dict.fromkeys((".fodt", ".fodp", ".fods"), "flat_xml"),
    **dict.fromkeys((".srt", ".vtt", ".ass", ".ssa"), "subtitles"),
}
_BY_OPENING: dict[FileType, str] = {
    "html": r"(?is)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)\b",
    "latex": r"(\s*%.*\n)*+\s*\\(documentclass|PassOptionsToPackage)\b",
    "notebook": r'\s*\{\s*"(cells"\s*:\s*\[|nbformat")',
    "subtitles": r"\s*(WEBVTT\s|\[Script Info\]|\d+\s+\d+:\d\d:\d\d[,.]\d+ *--> *\d)",
    "flat_xml": r"\s*<\?xml[^>]*>\s*<office:document\b",
}
_MAIL = re.compile(
    rb"(?i)[\xef\xbb\xbf\r\n]*(?:(?:From |[\w-]+: )(?:[^\r\n]+(?:\r?\n|\r))*?)?MIME-Version:"
)
# Apple's Mail saves a mail after a line that gives its length.
_EMLX = re.compile(rb"\d{1,10} *\r?\n[\w-]+: ")
_SUFFIX = re.compile(r"\.[a-z\d]{1,10}")
_COMPOUND = b"\xd0\xcf\x11\xe0"
_UNPACK = "Unpack it first."
_SAVE_PICTURE = "Save it as PNG or JPEG."
_TRANSCRIBE = "Ask for its script or its subtitles."
# The first bytes of files that are not read, with what to tell the user. Each has a byte that
# text does not, or is too long to open a text by chance.
_UNREAD_KINDS = {
    rb"\x1f\x8b": f"It is compressed with gzip. {_UNPACK}",
    rb"\xfd7zXZ": f"It is compressed with xz. {_UNPACK}",
    rb"BZh\d1AY&SY": f"It is compressed with bzip2. {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"It is compressed with Zstandard. {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"It is a 7z archive. {_UNPACK}",
    rb"Rar!\x1a\x07": f"It is a RAR archive. {_UNPACK}",
    rb"MSCF\0": f"It is a cabinet archive. {_UNPACK}",
    rb".{257}ustar(\0|  \0)": f"It is a tar archive. {_UNPACK}",
    rb"PK\x05\x06": "It is an empty archive.",
    rb"ARROW1": "It is a table of many texts. Use `spotmark scan --input-format arrow`.",
    rb"PAR1\x15": "It is a Parquet table of many texts. Use `spotmark scan`.",
    rb"WARC/1\.": "It is a web crawl of many pages. Use `spotmark scan --input-format wet`.",
    rb"SQLite format 3\0": "It is an SQLite database. Export it as CSV, for `spotmark scan`.",
    rb"\0...ftypavi[fs]": f"It is an AVIF picture. {_SAVE_PICTURE}",
    rb"\0...ftyp(hei|hev|mif1|msf1)": f"It is a HEIC picture. {_SAVE_PICTURE}",
    rb"\xff\x0a|\0\0\0\x0cJXL ": f"It is a JPEG XL picture. {_SAVE_PICTURE}",
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": f"It is a JPEG 2000 picture. {_SAVE_PICTURE}",
    rb"8BPS\0": f"It is a Photoshop picture. {_SAVE_PICTURE}",
    rb"\x01\0\0\0.{36} EMF|\xd7\xcd\xc6\x9a": f"It is a Windows metafile. {_SAVE_PICTURE}",
    rb"\0...ftypM4[AB]|ID3[\2-\4]|\xff[\xf1-\xf3\xf9-\xfb].{,999}\0"
    rb"|fLaC[\0\x80]|RIFF....WAVE|FORM....AIF|#!AMR\n": f"It is an audio recording. {_TRANSCRIBE}",
    rb"\0...(ftyp|moov)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|\0\0\x01\xba": (
        f"It is a video. {_TRANSCRIBE}"
    ),
    rb"OggS\0|\x30\x26\xb2\x75": f"It is an audio recording or a video. {_TRANSCRIBE}",
    rb"\x7fELF|MZ.{58}..\0\0|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|\0asm": (
        "It is a program, and not a document."
    ),
    rb"wOF[F2](\0\x01|OTTO)|OTTO\0|\0\x01\0\0\0": "It is a font, and not a document.",
    rb"%!PS-Adobe": "It is a PostScript file. Save it as a PDF.",
    rb"AT&TFORM": "It is a DjVu file. Save it as a PDF.",
    rb".{60}BOOKMOBI": "It is a Kindle e-book. Save it as EPUB.",
    rb"\xdb\xa5\x2d\0": f"It is a file of Word 95 or earlier. {SAVE_AS}",
    rb"\xffWPC": f"It is a WordPerfect file. {SAVE_AS}",
    rb"\xe4\x52\x5c\x7b\x8c\xd8": f"It is a OneNote file. {SAVE_AS}",
    rb"!BDN....SM": "It is an Outlook mailbox. Save its mails as .msg or .eml files.",
    rb"\x78\x9f\x3e\x22": "It is Outlook's winmail.dat. Ask for the mail again, as HTML.",
}
_BINARY_SUFFIXES = (
    *(".pdf", ".docx", ".odt", ".epub", ".rtf", ".pptx", ".odp", ".xlsx", ".ods"),
    *(".heic", ".avif", ".7z", ".rar", ".pages", ".mp3", ".mp4", ".exe"),
)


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
    if content.startswith(_COMPOUND):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise InputError(ENCRYPTED)
        return "compound"
    for signature, message in _UNREAD_KINDS.items():
        if re.match(signature, content, re.DOTALL):
            raise InputError(message)
    if b"<?mso-application" in content[:200]:
        raise InputError(f"It is an Office file in the XML of 2003. {SAVE_AS}")
    if _EMLX.match(content) and (suffix == ".emlx" or content.rstrip().endswith(b"</plist>")):
        return "emlx"
    if _MAIL.match(content, 0, 20_000):
        return "mail"
    if suffix in (".gdoc", ".gslides", ".gsheet", ".url", ".webloc", ".lnk"):
        raise InputError(f"It is only a link to a document. {SAVE_AS}")
    if suffix in _BINARY_SUFFIXES:
        state = "damaged, or is another kind of file" if content else "empty"
        raise InputError(f"It is named {suffix}, but it is {state}.")
    if suffix not in _BY_SUFFIX and _is_binary(content):
        named = f"It is named {suffix}, and is" if _SUFFIX.fullmatch(suffix) else "It is"
        raise InputError(f"{named} not plain text: it is damaged, or of a kind that is not read.")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    # The openings are ASCII. Dropping all other bytes and NULs finds them in UTF-16 too.
    opening = content[:2000].decode("ascii", "ignore").replace("\0", "")
    return next((kind for kind, regex in _BY_OPENING.items() if re.match(regex, opening)), "text")


def _is_binary(content: bytes) -> bool:
    """Return whether a file opens with NUL bytes that UTF-16 and UTF-32 do not account for."""
    opening = content[:4096]
    if b"\0" not in opening:
        return False
    encoding = detect_encoding(opening)
    return not encoding or "\0" in opening.decode(encoding, "replace")
