"""`spotmark.toml`: profiles without their secrets. The format is in docs/profiles.md."""

import datetime
import json
import os
import re
import tomllib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomlkit

from spotmark._base.checks import require_whole
from spotmark._base.secrets import KEY_FOLDER, SecretFinder, quote_unless_secret
from spotmark._base.writing import write_file
from spotmark.errors import ConfigError, InputError
from spotmark.formats.fields import watermark_config
from spotmark.profiles.calibration import Calibration
from spotmark.profiles.profile import Profile, as_date, in_service, newest
from spotmark.text.files import read_text

VERSION = 1
_HEADER = f"# Safe to commit: each key stays in its engine_config file.\nversion = {VERSION}\n"


@dataclass(frozen=True, kw_only=True)
class ProfileEntry:
    """One `[[profile]]` table. Paths are relative to the file."""

    name: str
    format: str
    tokenizer: str | None = None
    tokenizer_revision: str | None = None
    tokenizer_fingerprint: str | None = None
    engine_config: str
    # What the engine takes from its model, and so leaves out of its config:
    vocab_size: int | None = None
    device: str | None = None
    sampling_table: str | None = None
    active_from: datetime.date | None = None
    active_until: datetime.date | None = None
    temperature: float | None = None
    top_p: float | None = None

    def in_service(self, day: datetime.date) -> bool:
        return in_service(day, self.active_from, self.active_until)

    def config_path(self, folder: Path) -> Path:
        return folder / Path(self.engine_config).expanduser()

    def config(self, folder: Path, fresh: dict[str, Any] | None = None) -> dict[str, Any]:
        """The engine's, with what it leaves out."""
        config = dict(fresh or read_engine_config(self.config_path(folder)))
        if self.vocab_size is not None:
            config["vocab_size"] = self.vocab_size
        if self.device is not None:
            config["device"] = self.device
        if self.sampling_table is not None:
            config["sampling_table"] = (folder / Path(self.sampling_table).expanduser()).absolute()
        return config

    def tokenizer_source(self, folder: Path) -> str | Path | None:
        """Return the tokenizer's path if it has one, and otherwise its hub name and revision."""
        if self.tokenizer is None:
            return None
        local = folder / Path(self.tokenizer).expanduser()
        if local.exists() or self.tokenizer.startswith("."):
            return local.absolute()
        if self.tokenizer_revision:
            return f"{self.tokenizer.partition('@')[0]}@{self.tokenizer_revision}"
        return self.tokenizer

    def open(self, path: Path, fresh: dict[str, Any] | None = None) -> Profile:
        """The profile that this is in the file at `path`, with its calibration if it has one.

        `fresh` is a config that is not yet in its own file.
        """
        folder, calibration = path.parent, calibration_path(path, self.name)
        config_path = self.config_path(folder)
        return Profile(
            self.format,
            self.config(folder, fresh),
            self.tokenizer_source(folder),
            self.name,
            tokenizer_fingerprint=self.tokenizer_fingerprint,
            config_folder=config_path.parent,
            calibration=calibration if calibration.exists() else None,
            active_from=self.active_from,
            active_until=self.active_until,
            temperature=self.temperature,
            top_p=self.top_p,
        )


def calibration_path(path: Path, name: str) -> Path:
    """Where the profile file at `path` keeps a profile's calibration."""
    return path.with_name(f"{path.stem}-calibration") / f"{quote(name, safe=' ')}.json"


def save_calibration(path: Path, name: str, calibration: Calibration) -> Path:
    (file := calibration_path(path, name)).parent.mkdir(exist_ok=True)
    write_file(file, calibration.to_json())
    return file


def require_profile_file(path: Path) -> None:
    if not path.exists():
        raise ConfigError(
            f"There is no {path}. Name yours with --config, or make one with `spotmark init`."
        )


def read_entries(path: Path) -> list[ProfileEntry]:
    require_profile_file(path)
    return _parse(_read(path), path)


def current_entry(path: Path, name: str | None) -> ProfileEntry:
    """The one with this name, or else the one that is in service today."""
    entries, today = read_entries(path), datetime.date.today()
    names = ", ".join(each.name for each in entries) or "none yet"
    if name is not None:
        for entry in (each for each in entries if each.name == name):
            return entry
        raise ConfigError(f"{path} has no profile {quote_unless_secret(name)}. It has: {names}.")
    if len(current := newest(entries, today) or entries) != 1:
        raise ConfigError(f"Choose a profile with --profile: {names}.")
    return current[0]


def load_profiles(path: Path, names: Collection[str] = ()) -> list[Profile]:
    """The profiles with these names, or all. The keys of the others need not be at hand."""
    entries = {entry.name: entry for entry in read_entries(path)}
    if unknown := [name for name in names if name not in entries]:
        raise ConfigError(
            f"{path} has no profile {quote_unless_secret(unknown[0])}. "
            f"It has: {', '.join(entries)}."
        )
    profiles = []
    for entry in (entry for name, entry in entries.items() if name in names or not names):
        try:
            profiles.append(entry.open(path))
        except ConfigError as error:
            raise ConfigError(f"Profile {entry.name!r}: {error}") from None
    if not profiles:
        raise ConfigError(f"{path} has no [[profile]]. Add one with `spotmark init`.")
    return profiles


def key_files(path: Path) -> list[Path]:
    """List the files that may hold a key of the profile file at `path`, in service or not."""
    files = sorted((path.parent / KEY_FOLDER).glob("[!.]*"))
    for entry in read_entries(path):
        config = entry.config_path(path.parent)
        files.append(config)
        with suppress(ConfigError):  # A retired key need not be at hand.
            key_file = watermark_config(read_engine_config(config)).get("key_file")
            if isinstance(key_file, str):
                files.append(config.parent / key_file)
    return list(dict.fromkeys(files))


def secret_finder(path: Path) -> SecretFinder:
    """Make a finder of all the keys that are at hand for the profile file at `path`."""
    contents = []
    for file in key_files(path):
        with suppress(ConfigError):
            contents.append(_read(file))
    return SecretFinder(contents)


def files_named_by(path: Path) -> list[Path]:
    """List the profile file at `path` and what its profiles are read from, as far as is known."""
    files = [path]
    with suppress(ConfigError, OSError, RuntimeError):  # The last is for an unknown ~user.
        for entry in read_entries(path):
            files.append(calibration_path(path, entry.name))
            for name in filter(None, (entry.sampling_table, entry.tokenizer)):
                local = path.parent / Path(name).expanduser()
                files += local, local / "tokenizer.json"
        files += key_files(path)
    return files


def with_entry(path: Path, entry: ProfileEntry, succeeds: str | None = None) -> str:
    """The file's text with one more profile. What is there stays, comments included.

    The profile that it `succeeds` serves until its first day.
    """
    text = _read(path) if path.exists() else _HEADER
    if succeeds is not None:
        document: Any = tomlkit.parse(text)
        [old] = (table for table in document["profile"] if table["name"] == succeeds)
        old["active_until"] = entry.active_from
        text = tomlkit.dumps(document)
    uses = "active_from", "active_until", "temperature", "top_p", "tokenizer_revision"
    use = {name: getattr(entry, name) for name in uses}
    for other in _parse(text, path):
        if other.name == entry.name:
            raise ConfigError(
                f"{path} already has a profile {entry.name!r}. Edit it there, or choose another "
                "--name."
            )
        if replace(other, name=entry.name, **use) == entry:
            raise ConfigError(
                f"Profile {other.name!r} already reads {entry.engine_config}. Each key needs a "
                "file of its own. If that one was overwritten, restore it to find its texts."
            )
    table = {name: value for name, value in asdict(entry).items() if value is not None}
    text = f"{text.rstrip()}\n\n[[profile]]\n{tomlkit.dumps(table)}"
    _parse(text, path)  # Profiles written as an inline array cannot be appended to.
    return text


def require_profile_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ConfigError("A profile's name is up to 64 letters, digits, spaces and any of . _ -")


def relative_to_file(target: Path, path: Path) -> str:
    """How the file at `path` names `target`: relatively, if they could be moved together."""
    target, folder = Path(os.path.normpath(target.absolute())), path.parent.resolve()
    return (target.relative_to(folder) if target.is_relative_to(folder) else target).as_posix()


def _read(path: Path) -> str:
    try:
        return re.sub("\r\n?", "\n", read_text(path))
    except InputError as error:
        raise ConfigError(f"{quote_unless_secret(path)}: {error}") from None


def read_engine_config(path: Path) -> dict[str, Any]:
    text = _read(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _from_yaml(text, path)
    try:
        config = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path} is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno}). "
            "If it is YAML, its name must end in .yaml."
        ) from None
    except ConfigError:
        raise
    except (ValueError, RecursionError):
        config = None
    if not isinstance(config, dict):
        raise ConfigError(f'{path} must hold one JSON object, such as {{"key": ...}}.')
    return config


def _from_yaml(text: str, path: Path) -> dict[str, Any]:
    """As vLLM and SGLang read their --config."""
    import yaml

    try:
        config = yaml.safe_load(text)
    except Exception as error:  # Of many kinds, and their messages quote the file.
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise ConfigError(f"{path} is not valid YAML{where}.") from None
    if not isinstance(config, dict):
        raise ConfigError(f"{path} must hold the server's arguments, such as watermark-config.")
    return config


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for name, value in pairs:
        if config.setdefault(name, value) != value:
            raise ConfigError(f"The config gives {quote_unless_secret(name)} two values.")
    return config


def _parse(text: str, path: Path) -> list[ProfileEntry]:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    if document.pop("version", VERSION) != VERSION:
        raise ConfigError(
            f"The 'version' of {path} is not {VERSION}, the only one that this spotmark reads."
        )
    tables = document.pop("profile", [])
    if document:
        field = quote_unless_secret(next(iter(document)))
        raise ConfigError(f"{path} has an unknown field {field} outside any [[profile]].")
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ConfigError(f"In {path}, each profile must start with [[profile]], brackets doubled.")
    entries = [_entry(table, f"Profile {i} of {path}") for i, table in enumerate(tables, 1)]
    names = [entry.name for entry in entries]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"{path} has two profiles named {repeated!r}. Rename one.")
    return entries


def _entry(table: dict[str, Any], where: str) -> ProfileEntry:
    known = [field.name for field in fields(ProfileEntry)]
    for name, value in table.items():
        if name not in known:
            raise ConfigError(
                f"{where} has an unknown field {quote_unless_secret(name)}. A profile takes "
                f"{', '.join(known)}; its key belongs in the engine_config file."
            )
        if name in ("active_from", "active_until"):
            table[name] = as_date(f"{where}: {name!r}", value)
        elif name == "vocab_size":
            require_whole(f"{where}: {name!r}", value, 2, 2**32)
        elif name == "device" and isinstance(value, int):
            table[name] = str(value)
        elif name in ("temperature", "top_p"):
            continue  # The profile checks them.
        elif not (isinstance(value, str) and value.strip() and min(value) >= " "):
            raise ConfigError(
                f"{where}: {name!r} must be one line of text in quotes. In a path, use / for \\."
            )
    for field in fields(ProfileEntry):
        if field.default is MISSING and field.name not in table:
            raise ConfigError(f"{where} has no {field.name!r}.")
    return ProfileEntry(**table)
