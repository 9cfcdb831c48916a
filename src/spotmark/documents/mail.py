"""Read mails with their attachments, and saved web pages, which have the same form."""

import copy
import email
import email.policy
import quopri
import re
from collections.abc import Callable, Iterator
from email.message import Message
from typing import cast

from spotmark.documents.document import LARGE_PICTURES, Document, join_documents
from spotmark.errors import InputError
from spotmark.text.files import decode

MAIL_SEPARATOR = re.compile(rb"From \S+ +\w{3} \w{3} ")  # Opens each mail of a mailbox.
_BODY_NAMES = {"text/plain": "body.txt", "text/html": "body.html"}
_BETWEEN_MAILS = re.compile(rb"(?:\r?\n|\r)(?=%s)" % MAIL_SEPARATOR.pattern)
_TRANSFER_HEADER = "Content-Transfer-Encoding"
_LINE_PADDING = re.compile(rb"(?<![ \t])[ \t]++(?=[\r\n]|\Z)")
_LARGE_PICTURE_BYTES = 30_000  # A logo under a signature has fewer.
_IGNORED_TYPES = re.compile("text/(css|calendar)|font/|application/(pgp|pkcs7)-signature")


def read_mail(content: bytes, read_embedded: Callable[[bytes, str], Document]) -> Document:
    """Read one mail, or all of a mailbox, as one document. `read_embedded` reads an attachment."""
    try:
        return join_documents(_read_part(mail, read_embedded) for mail in _parse_mails(content))
    except RecursionError:
        raise InputError("It is a mail whose parts are nested too deeply to read.") from None


def split_mailbox(content: bytes) -> list[bytes]:
    """Split a mailbox into its mails. Any other content gives a list of one."""
    content = content.lstrip(b"\xef\xbb\xbf\r\n")
    return _BETWEEN_MAILS.split(content) if content.startswith(b"From ") else [content]


def _parse_mails(content: bytes) -> Iterator[Message]:
    """Parse one mail, or each mail of a mailbox, into its tree of parts."""
    for stored in split_mailbox(content):
        mail = email.message_from_bytes(stored, policy=email.policy.default)
        for part in mail.walk():
            # The parser takes an attached mail in base64 for a mail whose text is that base64.
            if part.get_content_type() == "message/rfc822" and transfer_encoding(part) == "base64":
                [inner] = cast(list[Message], part.get_payload())
                if not inner.keys():
                    part.set_payload(stored_body(inner))
        yield mail


def all_parts(content: bytes) -> list[Message]:
    """List every part of a mail or a mailbox, at any depth, whether or not a reader is shown it."""
    return [part for mail in _parse_mails(content) for part in mail.walk()]


def name_of(part: Message) -> str:
    """Return a part's file name. For a body, make up one whose suffix tells its kind of file."""
    return part.get_filename() or _BODY_NAMES.get(part.get_content_type(), "")


def transfer_encoding(part: Message) -> str:
    """Return the name of the encoding in which a part is sent, such as "base64"."""
    return str(part.get(_TRANSFER_HEADER, "")).strip().lower()


def stored_body(part: Message, undo: str = "binary") -> bytes:
    """Return the body of an innermost part as the file has it, or with one encoding undone."""
    part = copy.copy(part)
    del part[_TRANSFER_HEADER]  # Python's decoder goes by this header, and only if it is unpadded.
    part.set_raw(_TRANSFER_HEADER, undo)
    return cast(bytes, part.get_payload(decode=True))


def decoded_body(part: Message) -> bytes:
    """Return the body of an innermost part with its transfer encoding undone."""
    if transfer_encoding(part) != "quoted-printable":
        return stored_body(part, undo=transfer_encoding(part))
    # RFC 2045 lets a server pad lines. Python's decoder allows neither that nor CR as a line end.
    unpadded = _LINE_PADDING.sub(b"", stored_body(part))
    return quopri.decodestring(re.sub(rb"\r(?!\n)", b"\n", unpadded))


def _read_part(part: Message, read_embedded: Callable[[bytes, str], Document]) -> Document:
    """Read what a mail program shows of a part, and of the parts within it."""
    # Only here is lxml needed: a clean copy searches mails for keys without it.
    from spotmark.documents.html import parse_html

    content_type = part.get_content_type()
    if part.is_multipart():
        shown = [_read_part(cast(Message, inner), read_embedded) for inner in part.get_payload()]
        if content_type == "multipart/alternative":
            # A mail program shows the last form, which is the richest, unless that is a stub.
            least = max((len(form.text.strip()) for form in shown), default=0) / 2
            shown = [form for form in shown if len(form.text.strip()) >= least][-1:]
        return join_documents(shown)
    body = decoded_body(part)
    if content_type.startswith("image/") and part.get_content_disposition() != "attachment":
        is_large = len(body) > _LARGE_PICTURE_BYTES
        return Document("", not_checked=(LARGE_PICTURES,) if is_large else ())
    if content_type in _BODY_NAMES and not part.get_filename():
        encoding = declared_charset(part, body)
        text = re.sub(r"\r\n?", "\n", body.decode(encoding) if encoding else decode(body))
        return parse_html(text) if content_type == "text/html" else Document(_unflow(part, text))
    if _IGNORED_TYPES.match(content_type):
        return Document("")
    return read_embedded(body, part.get_filename() or content_type)


def declared_charset(part: Message, body: bytes) -> str | None:
    """Return the character encoding that a part names, if its body is valid in that encoding."""
    try:
        body.decode(part.get_content_charset() or "")
    except (LookupError, ValueError):  # Saved pages name no encoding, and mails a wrong one.
        return None
    return part.get_content_charset()


def _unflow(part: Message, text: str) -> str:
    """Join the lines of a part that was sent with `format=flowed`.

    By RFC 3676, a line that ends in a space goes on in the next, and a space that opens a line
    was added by the sender.
    """
    if str(part.get_param("format")).lower() != "flowed":
        return text
    joiner = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    return text.replace("\n ", "\n").replace(" \n", joiner)
