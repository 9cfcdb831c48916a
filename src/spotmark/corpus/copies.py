"""What a scan records of its clean copies, so that none goes out of date unnoticed."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from spotmark.corpus.folder import SUMMARY, Folder
from spotmark.errors import ConfigError
from spotmark.records.storage import absolute, locate, open_url, sizes_in

VERSION = 2  # Version 1 had only `cleaning`.
STALE = "stale"  # A copy's records have a file of this name from when the scan gains files.


@dataclass(frozen=True, kw_only=True)
class CopyPlan:
    """What a clean copy is made of. It is stored before any of the copy's files."""

    version: int = VERSION
    cleaning: dict[str, Any]  # The mode and the threshold.
    folder: str | None = None
    tasks: list[str] | None = None  # For each, a hash of where its files go and what they lose.


def records_of(url: str) -> str:
    """Return the name of the scan's own folder that has the records of the copy at a URL."""
    return f"clean-{hashlib.sha256(url.encode()).hexdigest()[:12]}"


def read_copy_plan(out: Folder, records: str) -> CopyPlan | None:
    """Return a copy's stored plan, if there is one. A damaged one matches no other."""
    if (stored := out.read_own(f"{records}/plan.json")) is None:
        return None
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(stored, type=CopyPlan)
    return CopyPlan(cleaning={})


def mark_copies_stale(out: Folder) -> None:
    """Record that the scan is about to gain files which its clean copies lack."""
    for records in _all_records(out):
        plan = read_copy_plan(out, records)
        if plan is not None and out.read_own(f"{records}/{STALE}") is None:
            folder = plan.folder or _folder_in_summary(out, records)
            out.write_own(f"{records}/{STALE}", json.dumps(folder).encode())


def _folder_in_summary(out: Folder, records: str) -> str | None:
    """Return the folder of a copy whose plan is too old to name it, if the summary does."""
    with (
        suppress(OSError, ValueError, KeyError, TypeError),
        open_url(f"{out.url}/{SUMMARY}") as file,
    ):
        url = absolute(*locate(json.load(file)["clean"]["folder"])).rstrip("/")
        if records_of(url) == records:
            return url
    return None


def stale_copies(out: Folder) -> list[str]:
    """List the folders of the clean copies that are out of date, and have not been removed."""
    folders = []
    for records in _all_records(out):
        if (marker := out.read_own(f"{records}/{STALE}")) is None:
            continue
        if (folder := json.loads(marker)) is None:
            folders.append(f"the folder that {out.url}/_scan/{records} was made for")
        elif _may_hold_files(folder):
            folders.append(folder)
    return folders


def _all_records(out: Folder) -> list[str]:
    """List the scan's own folders that each have the records of one copy."""
    return [name for name in out.own_names() if name.startswith("clean-")]


def _may_hold_files(url: str) -> bool:
    """Return whether a folder has anything in it, or cannot be looked at."""
    with suppress(OSError, ConfigError):
        return bool(sizes_in(url))
    return True
