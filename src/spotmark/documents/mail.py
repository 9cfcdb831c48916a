"""Mails with their attachments, and saved web pages, which have the same form."""

import email
import email.policy
import re
from collections.abc import Callable, Iterator
from email.message import Message

from spotmark.documents.document import Document
from spotmark.documents.extract import LARGE_PICTURES, join_documents
from spotmark.documents.web_page import read_markup
from spotmark.errors import InputError
from spotmark.text.files import decode

_LARGE_PICTURE = 30_000  # Bytes. A logo under a signature has fewer.
_PADDED_BREAK = re.compile(rb"=[ \t]+(?=\r?\n)")  # RFC 2045 lets a mail server pad lines.
_NEXT_MAIL = re.compile(rb"\n(?=From \S+ +\w{3} \w{3} )")
_FURNITURE = (
    "text/css",
    "text/calendar",
    "font/",
    "application/pgp-signature",
    "application/pkcs7-signature",
)


def read_mail(content: bytes, read_embedded: Callable[[bytes, str], Document]) -> Document:
    """One mail, or a mailbox of them."""
    content = content if b"\n" in content else content.replace(b"\r", b"\n")
    content = _PADDED_BREAK.sub(b"=", content).lstrip(b"\xef\xbb\xbf\r\n")
    mails = _NEXT_MAIL.split(content) if content.startswith(b"From ") else [content]
    try:
        messages = (email.message_from_bytes(each, policy=email.policy.default) for each in mails)
        return join_documents(part for each in messages for part in _shown(each, read_embedded))
    except RecursionError:
        raise InputError("It is a mail whose parts are nested too deeply to read.") from None


def _shown(part: Message, read_embedded: Callable[[bytes, str], Document]) -> Iterator[Document]:
    kind, name = part.get_content_type(), part.get_filename() or ""
    if part.is_multipart():
        inner = [each for each in part.get_payload() if isinstance(each, Message)]
        shown = [join_documents(_shown(each, read_embedded)) for each in inner]
        if kind == "multipart/alternative":
            # A mail program shows the last form, which is the richest, unless that is a stub.
            least = max((len(each.text) for each in shown), default=0) / 2
            shown = [each for each in shown if len(each.text) >= least][-1:]
        yield from shown
        return
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    if kind.startswith("image/") and part.get_content_disposition() != "attachment":
        yield Document("", not_checked=(LARGE_PICTURES,) * (len(content) > _LARGE_PICTURE))
    elif kind in ("text/plain", "text/html") and not name:
        text = _text_of(part, content)
        yield read_markup(text) if kind == "text/html" else Document(_unflowed(part, text))
    elif not kind.startswith(_FURNITURE):
        yield read_embedded(content, name or kind)


def _text_of(part: Message, content: bytes) -> str:
    try:
        return content.decode(part.get_content_charset() or "").replace("\r\n", "\n")
    except (LookupError, ValueError):  # Saved pages name no encoding, and mails a wrong one.
        return decode(content).replace("\r\n", "\n")


def _unflowed(part: Message, text: str) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, and one may open with a spare."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    kept = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    return text.replace("\n ", "\n").replace(" \n", kept)
