"""Mails with their attachments, and saved web pages, which have the same form."""

import email
import email.policy
import re
from collections.abc import Callable, Iterator
from email.message import Message

from spotmark.errors import InputError
from spotmark.text.files import decode
from spotmark.text.readers.extract import LARGE_PICTURES, Extract, join_extracts
from spotmark.text.readers.web_page import read_markup

_LARGE_PICTURE = 30_000  # Bytes. A logo under a signature has fewer.
_PADDED_BREAK = re.compile(rb"=[ \t]+(?=\r?\n)")  # RFC 2045 lets a mail server pad lines.
_BODIES = "text/plain", "text/html", "multipart/"
_FURNITURE = "text/css", "font/", "application/pgp-signature", "application/pkcs7-signature"


def read_mail(content: bytes, read_embedded: Callable[[bytes, str], Extract]) -> Extract:
    content = _PADDED_BREAK.sub(
        b"=", content if b"\n" in content else content.replace(b"\r", b"\n")
    )
    try:
        message = email.message_from_bytes(content, policy=email.policy.default)
        return join_extracts(_shown(message, read_embedded))
    except RecursionError:
        raise InputError("It is a mail whose parts are nested too deeply to read.") from None


def _shown(part: Message, read_embedded: Callable[[bytes, str], Extract]) -> Iterator[Extract]:
    kind, name = part.get_content_type(), part.get_filename() or ""
    if part.is_multipart():
        inner = [each for each in part.get_payload() if isinstance(each, Message)]
        if kind == "multipart/alternative":  # A mail program shows the last that it can.
            inner = [e for e in inner if e.get_content_type().startswith(_BODIES)][-1:] or inner
        for each in inner:
            yield from _shown(each, read_embedded)
        return
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    if kind.startswith("image/") and part.get_content_disposition() != "attachment":
        yield Extract("", not_checked=(LARGE_PICTURES,) * (len(content) > _LARGE_PICTURE))
    elif kind in ("text/plain", "text/html") and not name:
        text = _text_of(part, content)
        yield read_markup(text) if kind == "text/html" else Extract(_unflowed(part, text))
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
