"""This module makes a standard mail of Outlook's .msg file.

Each property of a message is a stream that is named for its number and type (MS-OXMSG).
"""

import struct
from email.message import EmailMessage
from mimetypes import guess_type

import compressed_rtf

from spotmark.documents.compound import CompoundFile
from spotmark.text.files import decode

PROPERTIES = "__properties_version1.0"  # Every message has this stream.
# The numbers of properties.
_PLAIN_BODY = "1000"
_RTF_BODY = "1009"
_HTML_BODY = "1013"
_ATTACHED_DATA = "3701"
_SHORT_NAME = "3704"
_LONG_NAME = "3707"
_MEDIA_TYPE = "370E"
_CONTENT_ID = "3712"
_MESSAGE_CODE_PAGE = 0x3FFD0003
_INTERNET_CODE_PAGE = 0x3FDE0003


def to_mail(file: CompoundFile) -> bytes:
    """Return an Outlook message as a standard mail, with its bodies and its attachments."""
    return _Outlook(file).mail().as_bytes()


class _Outlook:
    """This reads the properties of a message, and of the messages that are attached to it."""

    def __init__(self, file: CompoundFile) -> None:
        """Prepare to read this file."""
        self._file = file
        self._numbers: dict[tuple[str, ...], dict[int, int]] = {}  # By a folder and a tag.

    def mail(self, folder: tuple[str, ...] = ()) -> EmailMessage:
        """Return the message in a folder of the file."""
        mail = EmailMessage()
        mail.set_content(self._text(folder, _PLAIN_BODY))
        html = self._text(folder, _HTML_BODY) or self._binary(folder, _HTML_BODY)
        if isinstance(html, bytes) and html:
            html = self._decode(html, folder, _INTERNET_CODE_PAGE)
        if html:
            mail.add_alternative(html, subtype="html")
        elif rtf := self._binary(folder, _RTF_BODY):
            mail.add_alternative(compressed_rtf.decompress(rtf), "application", "rtf")
        for name in sorted(self._file.names(folder)):
            if name.startswith("__attach_version1.0_"):
                self._attach(mail, (*folder, name))
        return mail

    def _attach(self, mail: EmailMessage, folder: tuple[str, ...]) -> None:
        """Add the attachment in a folder of the file to a mail."""
        inner = *folder, f"__substg1.0_{_ATTACHED_DATA}000D"
        if self._file.has(PROPERTIES, inner):
            mail.add_attachment(self.mail(inner))
            return
        name = self._text(folder, _LONG_NAME) or self._text(folder, _SHORT_NAME) or "unnamed"
        name = " ".join(name.split())
        # An embedded object or a link has no data. Bytes that no reader takes get it named.
        data = self._binary(folder, _ATTACHED_DATA) or b"\0"
        is_picture = (self._text(folder, _MEDIA_TYPE) or guess_type(name)[0] or "")[:6] == "image/"
        if is_picture and self._text(folder, _CONTENT_ID):  # It is shown within the body.
            mail.add_attachment(data, "image", "unknown", filename=name, disposition="inline")
        else:
            mail.add_attachment(data, "application", "octet-stream", filename=name)

    def _text(self, folder: tuple[str, ...], number: str) -> str:
        """Return a property that is text, in Unicode or in the message's code page, or ""."""
        if wide := self._file.read(f"__substg1.0_{number}001F", folder):
            return wide.decode("utf-16-le", "replace").replace("\0", "")
        narrow = self._file.read(f"__substg1.0_{number}001E", folder)
        return self._decode(narrow, folder, _MESSAGE_CODE_PAGE) if narrow else ""

    def _binary(self, folder: tuple[str, ...], number: str) -> bytes:
        """Return a property that is bytes, which are none if it is missing."""
        return self._file.read(f"__substg1.0_{number}0102", folder)

    def _decode(self, data: bytes, folder: tuple[str, ...], code_page_tag: int) -> str:
        """Decode text in the code page that a property names, or else in the one that fits."""
        data = data.rstrip(b"\0")
        if folder not in self._numbers:
            table = self._file.read(PROPERTIES, folder)
            # After a header, each property has 16 bytes: a tag, flags and a value.
            self._numbers[folder] = dict(struct.iter_unpack("<I4xI4x", table[len(table) % 16 :]))
        try:
            return data.decode(f"cp{self._numbers[folder][code_page_tag]}")
        except (LookupError, UnicodeError):
            return decode(data)
