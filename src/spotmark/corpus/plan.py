"""A scan's plan: stored before any row, so that a rerun does the same scan or none."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from spotmark.corpus.settings import ScanSettings
from spotmark.errors import ConfigError
from spotmark.records import Piece
from spotmark.records.storage import InputFile, without_parent_steps
from spotmark.version import __version__

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class ProfileMark:
    """Enough to tell that a profile has changed, and no more."""

    name: str
    key: str
    calibration: str
    tokenizer: str | None
    first_pass_tokenizer: str | None


@dataclass(frozen=True, kw_only=True)
class Plan:
    version: int = VERSION
    spotmark_version: str = __version__
    settings: ScanSettings
    profiles: tuple[ProfileMark, ...]
    shard_bytes: int
    pieces: tuple[Piece, ...]

    def to_json(self) -> bytes:
        # The standard encoder can write a file name that is not valid Unicode.
        return json.dumps(msgspec.to_builtins(self)).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Plan":
        try:
            stored = json.loads(content)
            if stored["version"] != VERSION:
                raise ConfigError("A newer spotmark started the scan in --out.")
            for file in (file for piece in stored["pieces"] for file in piece["files"]):
                if "/../" in file["url"] and "://" not in file["url"]:
                    file["url"] = without_parent_steps(file["url"])
            return msgspec.convert(stored, cls)
        except ConfigError:
            raise
        except (ValueError, TypeError, KeyError):
            raise ConfigError("The plan in --out is damaged. Scan into a new folder.") from None

    def differences(
        self, settings: ScanSettings, profiles: Sequence[ProfileMark], files: Sequence[InputFile]
    ) -> Iterator[str]:
        """Why a scan of these would not give this plan's rows.

        Another release may finish a scan: its p-values are as valid, and each row names it.
        """
        for name, before, now in _changed_fields(self.settings, settings):
            yield f"--{name.replace('_', '-')} was {before or 'unset'}, and is now {now or 'unset'}"
        if self.settings == settings:  # Otherwise tokenizers may differ for that reason alone.
            yield from profile_differences(self.profiles, profiles)
        known = {file.url: file for piece in self.pieces for file in piece.files}
        for file in files:
            if (before := known.pop(file.url, None)) is None:
                yield f"{file.name} is new"
            elif (before.size, before.stamp) != (file.size, file.stamp):
                yield f"{file.name} has changed"
        yield from (f"{file.name} is no longer an input" for file in known.values())


def profile_differences(before: Sequence[ProfileMark], now: Sequence[ProfileMark]) -> Iterator[str]:
    names = [", ".join(profile.name for profile in each) for each in (before, now)]
    if names[0] != names[1]:
        yield f"the profiles were {names[0]}, and are now {names[1]}"
        return
    for old, new in zip(before, now, strict=True):
        for name, *values in _changed_fields(old, new):
            if name == "calibration" and all(each.startswith("builtin-") for each in values):
                continue  # It comes with the release.
            what = "key or config" if name == "key" else name.replace("_", " ")
            yield f"profile {new.name!r} has another {what}"


def _changed_fields(before: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    old = asdict(before)
    return ((name, old[name], value) for name, value in asdict(now).items() if value != old[name])
