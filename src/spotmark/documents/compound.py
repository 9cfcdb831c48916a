"""This module opens the compound files in which Outlook and older Office programs save.

A compound file is a tree of *streams*, as a folder is of files.
"""

from collections import defaultdict
from io import BytesIO

import olefile

from spotmark.errors import InputError
from spotmark.text.limits import MAX_PARTS

_MAX_STREAMS = 50 * MAX_PARTS  # An attachment has one for each of its properties.


class CompoundFile:
    """This is a compound file in memory, whose streams are each to be read once.

    Names are matched in any case.
    """

    def __init__(self, content: bytes) -> None:
        """Open the file, and index its streams by their folders and names."""
        self._file = olefile.OleFileIO(BytesIO(content))
        self._bytes_left = len(content)
        self._names: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        paths = self._file.listdir(storages=True)
        if len(paths) > _MAX_STREAMS:
            raise InputError(f"It is over the limit of {_MAX_STREAMS:,} parts.")
        for *folder, name in paths:
            self._names[tuple(map(str.lower, folder))].add(name.lower())

    def names(self, folder: tuple[str, ...] = ()) -> set[str]:
        """Return the names of the streams and folders within a folder, in lower case."""
        return self._names[tuple(map(str.lower, folder))]

    def has(self, name: str, folder: tuple[str, ...] = ()) -> bool:
        """Return whether a folder has a stream of this name."""
        return name.lower() in self.names(folder)

    def read(self, name: str, folder: tuple[str, ...] = ()) -> bytes:
        """Return a stream's bytes, which are none if it is missing."""
        if not self.has(name, folder):
            return b""
        data: bytes = self._file.openstream([*folder, name]).read()
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise ValueError("Its streams overlap, since they hold more than the file does.")
        return data


def integer(data: bytes | memoryview, position: int, size: int = 4) -> int:
    """Return the unsigned little-endian number at a position. Past the end, it is 0."""
    return int.from_bytes(data[position : position + size], "little")
