"""Walking a folder on this machine, for every command that reads one."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple


class Entry(NamedTuple):
    """Something found in a folder. A link has the type of what it leads to."""

    path: Path
    type: Literal["file", "folder", "hidden_folder", "other"]  # The last: a broken link or a pipe.
    error: OSError | None = None  # Why a folder could not be listed.


def walk(
    folder: Path, is_ignored: Callable[[str], bool], ancestors: tuple[str, ...] = ()
) -> Iterator[Entry]:
    """Yield a folder and then all that is under it, depth first and in natural order.

    A name for which `is_ignored` is true is passed over. A hidden folder is yielded but not
    entered. Links are followed, unless they lead back to one of the `ancestors`, which are the
    real paths of the folders on the way here.
    """
    real_path = os.path.realpath(folder)
    if real_path in ancestors:
        return
    try:
        paths = sorted(folder.iterdir(), key=lambda path: natural_sort_key(path.name))
    except OSError as error:
        yield Entry(folder, "folder", error)
        return
    yield Entry(folder, "folder")
    # Path's own tests would raise for a name that is too long.
    for path in (path for path in paths if not is_ignored(path.name)):
        if os.path.isfile(path):  # noqa: PTH113
            yield Entry(path, "file")
        elif not os.path.isdir(path):  # noqa: PTH112
            yield Entry(path, "other")
        elif path.name.startswith("."):
            yield Entry(path, "hidden_folder")
        else:
            yield from walk(path, is_ignored, (*ancestors, real_path))


def natural_sort_key(name: str) -> str:
    """Return a key that sorts names as a file manager does: in any case, and numbers by value.

    >>> sorted(["b", "A10", "a9"], key=natural_sort_key)
    ['a9', 'A10', 'b']
    """
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
