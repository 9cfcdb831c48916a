"""Read mails with their attachments, and saved web pages, which have the same form."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.message import Message
from itertools import groupby
from typing import cast
from urllib.parse import unquote

from spotmark.documents.document import Document, join_documents
from spotmark.documents.embedded_pictures import LARGEST_ICON_BYTES, UNREAD_PICTURE, PictureReader
from spotmark.documents.file_types import detect_file_type
from spotmark.documents.html import parse_html
from spotmark.documents.mail_parts import (
    BODY_NAMES,
    declared_charset,
    decoded_body,
    name_of,
    parse_mails,
)
from spotmark.errors import InputError
from spotmark.text.files import decode

_IGNORED_TYPES = re.compile("text/(css|calendar)|font/|application/(pgp|pkcs7)-signature")
# The plain form of a body has addresses and list numbers that its rich form does not show.
_ADDRESS_OR_WORD = re.compile(
    r"(?:https?://|mailto:|cid:)\S+|([\u2e80-\u9fff]|[^\W\d_\u2e80-\u9fff]+)"
)
_SHARED_WORDS = 5  # In a row, to show that two forms have a stretch in common.
_FEWEST_OWN_WORDS = 20  # Fewer are a notice such as "View this in your browser".


def read_mail(
    content: bytes, read_embedded: Callable[[bytes, str], Document], pictures: PictureReader
) -> Document:
    """Read one mail, or all of a mailbox, as one document. `read_embedded` reads an attachment."""
    try:
        mails = parse_mails(content)
        return join_documents(
            _MailReader(each, read_embedded, pictures).read(each) for each in mails
        )
    except RecursionError:
        raise InputError("It is a mail whose parts are nested too deeply to read.") from None


class _MailReader:
    """This reads the parts of one mail."""

    def __init__(
        self,
        mail: Message,
        read_embedded: Callable[[bytes, str], Document],
        pictures: PictureReader,
    ) -> None:
        """Index the mail's pictures by the addresses with which its HTML may point to them."""
        self._read_embedded = read_embedded
        self._pictures = pictures
        self._linked: dict[str, Message] = {}
        self._unread: dict[Message, tuple[str, ...]] = {}  # For each picture that was met.
        for part in mail.walk():
            if part.get_content_maintype() == "image":
                if part["Content-ID"]:
                    self._linked["cid:" + str(part["Content-ID"]).strip("<> ")] = part
                if part["Content-Location"]:
                    self._linked[unquote(str(part["Content-Location"]))] = part

    def read(self, part: Message) -> Document:
        """Read a part, and the parts within it."""
        content_type = part.get_content_type()
        if part.is_multipart():
            inner = [self.read(cast(Message, each)) for each in part.get_payload()]
            is_choice = content_type == "multipart/alternative" and inner
            return _join_forms(inner) if is_choice else join_documents(inner)
        is_inline = part in self._unread or part.get_content_disposition() != "attachment"
        if content_type.startswith("image/") and is_inline:
            return self._read_picture(part)
        if _IGNORED_TYPES.match(content_type):
            return Document("")
        body = decoded_body(part)
        if content_type not in BODY_NAMES or part.get_filename():
            name = name_of(part) or content_type
            return self._read_embedded(_in_utf8(part, body, name), name)
        encoding = declared_charset(part, body)
        text = re.sub(
            r"\r\n?", "\n", body.decode(encoding, "replace") if encoding else decode(body)
        )
        if content_type == "text/html":
            return parse_html(text, self._pictures, self._read_linked)
        return Document(_unflow(part, text))

    def _read_linked(self, address: str) -> Document:
        """Read a picture that the HTML shows, if the mail has it."""
        part = self._linked.get(unquote(address))
        return UNREAD_PICTURE if part is None else self._read_picture(part)

    def _read_picture(self, part: Message) -> Document:
        """Read a picture that is shown within the mail, where it is first met."""
        if part in self._unread:
            return Document("", not_checked=self._unread[part])
        body = decoded_body(part)
        picture = self._pictures.read(body) if len(body) > LARGEST_ICON_BYTES else Document("")
        self._unread[part] = picture.not_checked
        return picture


def _in_utf8(part: Message, body: bytes, name: str) -> bytes:
    """Convert an attached text from its declared charset, which its reader would not know."""
    with suppress(InputError):
        is_text = part.get_content_maintype() == "text"
        if is_text and detect_file_type(body, name) in ("text", "html", "latex"):
            encoding = declared_charset(part, body)
            return body.decode(encoding, "replace").encode(errors="replace") if encoding else body
    return body


def _join_forms(forms: list[Document]) -> Document:
    """Return the form of a body that a mail program shows, and then what only the others say."""
    # It shows the last form, which is the richest. Here a stub gives way to the one before.
    least = max(len(form.text.strip()) for form in forms) / 2
    shown = [form for form in forms if len(form.text.strip()) >= least][-1]
    known: set[tuple[str, ...]] = set()
    parts = [shown]
    for form in shown, *(form for form in forms if form is not shown):
        words = [word for word in _ADDRESS_OR_WORD.finditer(form.text) if word[1]]
        lowered = [word[0].lower() for word in words]
        phrases = list(zip(*(lowered[i:] for i in range(_SHARED_WORDS)), strict=False))
        if form is not shown:
            own = list(_own_stretches(form.text, words, [phrase in known for phrase in phrases]))
            parts += [form] if own == [form.text.strip()] else map(Document, own)
            parts.append(Document("", not_checked=form.not_checked))
        known.update(phrases)
    return join_documents(parts)


def _own_stretches(text: str, words: list[re.Match[str]], is_known: list[bool]) -> Iterator[str]:
    """Yield the long stretches of a text whose words are in no known phrase.

    `is_known` says of each word whether the phrase that starts with it is known.
    """

    def is_shared(i: int) -> bool:
        """Return whether word `i` is in a known phrase."""
        return any(is_known[max(i - _SHARED_WORDS + 1, 0) : i + 1])

    for shared, group in groupby(range(len(words)), is_shared):
        indices = list(group)
        if not shared and len(indices) >= _FEWEST_OWN_WORDS:
            first, last = indices[0], indices[-1]
            start = words[first].start() if first else 0
            end = words[last + 1].start() if last + 1 < len(words) else len(text)
            yield text[start:end].strip()


def _unflow(part: Message, text: str) -> str:
    """Join the lines of a part that was sent with `format=flowed`.

    By RFC 3676, a line that ends in a space goes on in the next, if that is quoted as deeply. A
    space that opens a line, or follows its quote marks, was added by the sender.
    """
    if str(part.get_param("format")).lower() != "flowed":
        return text
    deletes_space = str(part.get_param("delsp")).lower() == "yes"
    pieces: list[str] = []
    open_depth = None  # The depth of quoting of a line that goes on.
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        opens_signature = words == "-- "
        if depth != open_depth or opens_signature:
            pieces += "\n", ">" * depth, " " if depth and words else ""
        open_depth = depth if words.endswith(" ") and not opens_signature else None
        pieces.append(words[:-1] if deletes_space and open_depth is not None else words)
    return "".join(pieces[1:])
