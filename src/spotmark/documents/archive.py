"""The ZIP archives of XML that Word files, OpenDocument files and e-books are."""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from urllib.parse import unquote

from lxml import etree

from spotmark.errors import InputError, MissingExtraError
from spotmark.text.limits import MAX_MARKUP_BYTES, MAX_UNPACKED_BYTES


class Archive:
    """Names are matched as office programs match them: in any case, and with either slash."""

    def __init__(self, content: bytes) -> None:
        self._file, self._markup_read = zipfile.ZipFile(BytesIO(content)), 0
        members = self._file.infolist()
        self._members = {_plain(each.filename): each for each in members}
        if any(each.flag_bits & 1 for each in members):
            raise InputError("It is an encrypted archive. Unpack it with its password first.")
        # zipfile unpacks no more than a member declares, so the declared sizes can be trusted.
        if sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"Unpacked, it is over the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")

    def __contains__(self, name: str) -> bool:
        return _plain(name) in self._members

    def read(self, name: str) -> bytes:
        member = self._members[_plain(name)]
        self._markup_read += member.file_size
        if self._markup_read > MAX_MARKUP_BYTES:  # Parsed, XML takes ten times its size.
            raise InputError(
                f"It is over the limit of {MAX_MARKUP_BYTES // 10**6} MB of XML. Split it."
            )
        return self._file.read(member)

    def xml(self, name: str) -> Any:
        return parse_xml(self.read(name))


def parse_xml(content: bytes) -> Any:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(content.lstrip(), parser)


def beside(name: str, reference: str) -> str:
    """The member that a reference in another one means."""
    return posixpath.join(posixpath.dirname(name), unquote(reference))


def tag_of(element: Any) -> str:
    """Without its namespace, which differs between versions of a format."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Any, name: str) -> str:
    """The same for an attribute's name. Empty if it, or the element, is missing."""
    for key, value in () if element is None else element.items():
        if key.rpartition("}")[2] == name:
            return str(value)
    return ""


@contextmanager
def damage_in(kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MissingExtraError, ModuleNotFoundError, MemoryError):
        raise
    except Exception:  # A bad archive, bad XML and a missing part share no base class.
        raise InputError(f"It is a damaged {kind}. Ask for another copy.") from None


def _plain(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()
