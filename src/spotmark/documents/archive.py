"""This module reads the ZIP archives of XML that Office and OpenDocument files and e-books are."""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from spotmark.errors import InputError, MissingExtraError
from spotmark.text.limits import MAX_MARKUP_BYTES, MAX_UNPACKED_BYTES


class Relationship(NamedTuple):
    """A relationship points from a part to another part, or to a hyperlink's URL."""

    type: str
    target: str


class Archive:
    """An archive is a ZIP file in memory, which is read within the limits on size.

    Names are matched as office programs match them: in any case, and with either slash.
    """

    def __init__(self, content: bytes) -> None:
        """Open the archive, and refuse it if it is encrypted or would unpack to too much."""
        self._file = zipfile.ZipFile(BytesIO(content))
        self._bytes_read = 0
        members = self._file.infolist()
        self._members = {_normalize_name(member.filename): member for member in members}
        # No office program writes these, and zipfile would unpack them past their declared size.
        if any(member.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA) for member in members):
            raise InputError("It is an archive that is packed with bzip2 or LZMA. Unpack it first.")
        if any(member.flag_bits & 1 for member in members):
            raise InputError("It is an encrypted archive. Unpack it with its password first.")
        # zipfile unpacks no more than a member declares, so the declared sizes can be trusted.
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"Unpacked, it is over the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")

    def __contains__(self, name: str) -> bool:
        """Return whether the archive has a member of this name."""
        return _normalize_name(name) in self._members

    def read(self, name: str) -> bytes:
        """Return a member's bytes, which count towards the limit for the whole archive."""
        member = self._members[_normalize_name(name)]
        self._bytes_read += member.file_size
        if self._bytes_read > MAX_MARKUP_BYTES:  # Parsed, XML takes ten times its size.
            megabytes = MAX_MARKUP_BYTES // 10**6
            raise InputError(f"It is over the limit of {megabytes} MB of XML. Split it.")
        return self._file.read(member)

    def read_picture(self, name: str) -> bytes:
        """Return a picture's bytes, which do not count towards the limit on XML."""
        with reporting_damage("picture"):
            return self._file.read(self._members[_normalize_name(name)])

    def xml(self, name: str) -> Any:
        """Parse a member as XML, and return its root element."""
        return parse_xml(self.read(name))


def parse_xml(content: bytes) -> Any:
    """Return the root element of some XML. Entities are not expanded, and comments are dropped."""
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(content.lstrip(), parser)


def resolve_path(name: str, reference: str) -> str:
    """Return the name of the member that a relative URL in the member `name` points to."""
    return posixpath.join(posixpath.dirname(name), unquote(reference))


def read_relationships(archive: Archive, part: str) -> dict[str, Relationship]:
    """Return a part's relationships by their ids. The part "" stands for the whole archive."""
    name = resolve_path(part, f"_rels/{posixpath.basename(part)}.rels")
    relationships = {}
    for element in archive.xml(name) if name in archive else ():
        type_name = element.get("Type", "").rpartition("/")[2]
        target = element.get("Target", "")
        resolved = target if type_name == "hyperlink" else resolve_path(part, target)
        relationships[element.get("Id")] = Relationship(type_name, resolved)
    return relationships


def tag_of(element: Any) -> str:
    """Return an element's tag without its namespace, which differs between a format's versions."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Any, name: str) -> str:
    """Return the attribute of this name in any namespace, or "" if it or the element is missing."""
    for key, value in () if element is None else element.items():
        if key.rpartition("}")[2] == name:
            return str(value)
    return ""


@contextmanager
def reporting_damage(file_type: str) -> Iterator[None]:
    """Turn any error of parsing into an `InputError` that says that the file is damaged."""
    try:
        yield
    except (InputError, MissingExtraError, ModuleNotFoundError, MemoryError):
        raise
    except Exception:  # A bad archive, bad XML and a missing part share no base class.
        raise InputError(f"It is a damaged {file_type}. Ask for another copy.") from None


def _normalize_name(name: str) -> str:
    """Return a member's name in lower case, with forward slashes and none at its start."""
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()
