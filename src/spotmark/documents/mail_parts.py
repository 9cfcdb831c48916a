"""Take mails and mailboxes apart, and undo the encodings in which their parts were sent."""

import codecs
import copy
import email
import email.policy
import quopri
import re
from collections.abc import Iterator
from email.message import EmailMessage, Message
from typing import Any, cast

MAIL_SEPARATOR = re.compile(rb"From \S+ +\w{3} \w{3} ")  # Opens each mail of a mailbox.
BODY_NAMES = {"text/plain": "body.txt", "text/html": "body.html"}
_MAIL_TYPES = "message/rfc822", "message/global"
_BETWEEN_MAILS = re.compile(rb"(?:\r?\n|\r)(?=%s)" % MAIL_SEPARATOR.pattern)
# A mailbox puts one more ">" before such a line of a mail, lest it be taken for a separator.
_FROM_LINE = re.compile(rb"(?<![^\r\n])(?=>*From )")
_FROM_ESCAPE = re.compile(rb"(?<![^\r\n])>(?=>*From )")
_TRANSFER_HEADER = "Content-Transfer-Encoding"
_HEADER_LINE = re.compile(rb"[\w-]+:")
_LINE_PADDING = re.compile(rb"(?<![ \t])[ \t]++(?=[\r\n]|\Z)")
_LONGEST_HEADER = 2000  # Python takes more than linear time to parse a header.
# Names of character sets that mails use and Python does not know.
_CHARSET_NAMES = {
    "windows-874": "cp874",
    "iso-8859-8-i": "iso8859-8",
    "x-sjis": "cp932",
    "windows-31j": "cp932",
    "x-gbk": "gbk",
    "x-euc-jp": "euc_jp",
    "x-mac-roman": "mac_roman",
    "x-mac-cyrillic": "mac_cyrillic",
}
# Senders name the first and mean the second, which has more characters.
_WIDER_CHARSETS = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "big5": "cp950",
    "iso2022_jp": "iso2022_jp_ext",
}
_NO_CHARSETS = "punycode", "idna", "unicode-escape", "raw-unicode-escape"  # But Python has them.
_MOST_DAMAGE = 0.1  # The share of the characters beyond ASCII that a right charset may not fit.


class _Part(EmailMessage):
    """This is a part of a mail, which the parser does not take apart while it is still encoded."""

    def get_content_maintype(self) -> str:
        """Return the first half of the content type, which tells the parser what to do."""
        is_encoded = transfer_encoding(self) in ("base64", "quoted-printable")
        if is_encoded and self.get_content_type() in _MAIL_TYPES:
            return "application"
        return super().get_content_maintype()


class _Policy(email.policy.EmailPolicy):
    """This is Python's usual way to parse mail, but it reads only the start of a huge header."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        """Parse a header. A subject is kept whole, since a clean copy searches it for keys."""
        if name.lower() != "subject":
            value = value[:_LONGEST_HEADER]
        return super().header_fetch_parse(name, value)


def is_mailbox(content: bytes) -> bool:
    """Return whether this is a mailbox, or one mail as a mailbox stores it."""
    return content.lstrip(b"\xef\xbb\xbf\r\n").startswith(b"From ")


def split_mailbox(content: bytes) -> list[bytes]:
    """Split a mailbox into its mails. Any other content gives a list of one."""
    content = content.lstrip(b"\xef\xbb\xbf\r\n")
    return _BETWEEN_MAILS.split(content) if is_mailbox(content) else [content]


def escape_from_lines(body: bytes) -> bytes:
    """Return a part's body as a mailbox stores it."""
    return _FROM_LINE.sub(b">", body)


def parse_mails(content: bytes) -> Iterator[Message]:
    """Parse one mail, or each mail of a mailbox, into its tree of parts."""
    for stored in split_mailbox(content):
        unescaped = _FROM_ESCAPE.sub(b"", stored) if is_mailbox(stored) else stored
        yield email.message_from_bytes(unescaped, _Part, policy=_Policy())


def all_parts(content: bytes) -> list[Message]:
    """List every part of a mail or a mailbox, at any depth, whether or not a reader is shown it."""
    return [part for mail in parse_mails(content) for part in mail.walk()]


def name_of(part: Message) -> str:
    """Return a part's file name. For a body or a mail, see that its suffix tells its kind."""
    if part.get_content_type() in _MAIL_TYPES:
        return (part.get_filename() or "forwarded").removesuffix(".eml") + ".eml"
    return part.get_filename() or BODY_NAMES.get(part.get_content_type(), "")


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
    is_mail_in_base64 = (
        part.get_content_type() in _MAIL_TYPES and transfer_encoding(part) == "base64"
    )
    if is_mail_in_base64 and _HEADER_LINE.match(stored_body(part)):
        return stored_body(part)  # Some programs say so and do not encode it.
    if transfer_encoding(part) != "quoted-printable":
        return stored_body(part, undo=transfer_encoding(part))
    # RFC 2045 lets a server pad lines. Python's decoder allows neither that nor CR as a line end.
    unpadded = _LINE_PADDING.sub(b"", stored_body(part))
    return quopri.decodestring(re.sub(rb"\r(?!\n)", b"\n", unpadded))


def declared_charset(part: Message, body: bytes) -> str | None:
    """Return the character encoding that a part names, as a mail program takes it, if it fits.

    Saved pages name no encoding, and some mails a wrong one.
    """
    name = part.get_content_charset() or ""
    try:
        name = codecs.lookup(_CHARSET_NAMES.get(name, name)).name
        if name in _NO_CHARSETS:
            return None
        if not body.isascii() and _fits(body, "utf-8", 0):  # No other text is valid UTF-8.
            return "utf-8"
        names = _WIDER_CHARSETS.get(name, name), name
        fitting = (
            each for damage in (0, _MOST_DAMAGE) for each in names if _fits(body, each, damage)
        )
        return next(fitting, None)
    except (LookupError, ValueError):
        return None


def _fits(body: bytes, charset: str, most_damage: float) -> bool:
    """Return whether a body is text in a charset, but for a share of what is beyond ASCII."""
    text = body.decode(charset, "replace")
    damaged = text.count("\ufffd") - body.count("\ufffd".encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return damaged <= most_damage * beyond_ascii and "\0" not in text
