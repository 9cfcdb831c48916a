"""This module reads and extends `spotmark.toml`, and reads the engine configs that it names.

That file lists the profiles without their secrets. docs/profiles.md describes it. Below, `path` is
that file's path unless a docstring says otherwise, and `folder` is the folder that holds it.
"""

import datetime
import json
import os
import re
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomlkit

from spotmark._base.secrets import KEY_FOLDER, SecretFinder, quote_unless_secret
from spotmark._base.writing import write_file
from spotmark.assist import NO_ASSIST, is_url, require_assist_name
from spotmark.errors import ConfigError, errors_at, require_whole
from spotmark.formats.fields import server_fields
from spotmark.profiles.calibration import Calibration
from spotmark.profiles.profile import Dated, Profile, as_date, newest
from spotmark.text.files import read_text

VERSION = 1
_HEADER = f"# Safe to commit: each key stays in its engine_config file.\nversion = {VERSION}\n"


@dataclass(frozen=True, kw_only=True)
class ProfileEntry(Dated):
    """An entry is one `[[profile]]` table of the file. Its paths are relative to the file."""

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
    assist: str | None = None
    system_prompt: str | None = None
    system_prompt_file: str | None = None

    def config_path(self, folder: Path) -> Path:
        """Return the path of the engine's config."""
        return folder / Path(self.engine_config).expanduser()

    def config(self, folder: Path, fresh: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the engine's config, or else `fresh`, with this entry's additions to it."""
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

    def assist_source(self, folder: Path) -> str | Path | None:
        """Return the assist's folder if it has one, and otherwise its URL or hub name, or None."""
        if self.assist is None or self.assist == NO_ASSIST:
            return None
        if is_url(self.assist):
            return self.assist
        local = folder / os.path.expanduser(self.assist)  # noqa: PTH111 - It keeps an unknown ~user.
        if local.exists() or self.assist.startswith((".", "~")):
            return local.resolve()
        return self.assist

    def read_system_prompt(self, path: Path) -> str | None:
        """Return the system prompt, from the entry or from its file. Refuse one with a key."""
        text = self.system_prompt
        if self.system_prompt_file is not None:
            text = _read_config_text(path.parent / Path(self.system_prompt_file).expanduser())
        if text is None:
            return None
        if not text.strip():
            raise ConfigError("The system prompt is empty.")
        # A new entry's config is not yet among the file's.
        configs = [self.config_path(path.parent), *(key_files(path) if path.exists() else [])]
        if _finder_of(configs).finds(text):
            raise ConfigError("The system prompt holds a key, which must not reach a model.")
        return text

    def open(self, path: Path, fresh: dict[str, Any] | None = None) -> Profile:
        """Read this entry's key and any calibration, and return the profile.

        `fresh` is a new config to use, which is not yet saved in its own file.
        """
        folder = path.parent
        calibration = calibration_path(path, self.name)
        return Profile(
            self.format,
            self.config(folder, fresh),
            self.tokenizer_source(folder),
            self.name,
            tokenizer_fingerprint=self.tokenizer_fingerprint,
            config_folder=self.config_path(folder).parent,
            calibration=calibration if calibration.exists() else None,
            active_from=self.active_from,
            active_until=self.active_until,
            temperature=self.temperature,
            top_p=self.top_p,
            assist=self.assist_source(folder),
            system_prompt=self.read_system_prompt(path),
        )


def calibration_path(path: Path, name: str) -> Path:
    """Return the path at which the profile with this name keeps its calibration."""
    return path.with_name(f"{path.stem}-calibration") / f"{quote(name, safe=' ')}.json"


def save_calibration(path: Path, name: str, calibration: Calibration) -> Path:
    """Save the calibration of the profile with this name, and return where it went."""
    file = calibration_path(path, name)
    file.parent.mkdir(exist_ok=True)
    write_file(file, calibration.to_json())
    return file


def require_profile_file(path: Path) -> None:
    """Raise ConfigError if the file does not exist."""
    if not path.exists():
        raise ConfigError(
            f"There is no {path}. Name yours with --config, or make one with `spotmark init`."
        )


def read_entries(path: Path) -> list[ProfileEntry]:
    """Read and validate all the file's entries. No key is read."""
    require_profile_file(path)
    return _parse_entries(_read_config_text(path), path)


def entries_named(path: Path, names: Collection[str]) -> list[ProfileEntry]:
    """Return the entries with these names, or all if no name is given. Refuse an unknown name."""
    entries = read_entries(path)
    known = [entry.name for entry in entries]
    for name in names:
        if name not in known:
            raise ConfigError(
                f"{path} has no profile {quote_unless_secret(name)}. "
                f"It has: {', '.join(known) or 'none yet'}."
            )
    return [entry for entry in entries if not names or entry.name in names]


def current_entry(path: Path, name: str | None) -> ProfileEntry:
    """Return the entry with this name, or with no name the one that is in service today."""
    entries = entries_named(path, [] if name is None else [name])
    current = newest(entries, datetime.date.today()) or entries
    if len(current) != 1:
        names = ", ".join(entry.name for entry in entries) or "none yet"
        raise ConfigError(f"Choose a profile with --profile: {names}.")
    return current[0]


def load_profiles(path: Path, names: Collection[str] = ()) -> list[Profile]:
    """Load the profiles with these names, or all. The keys of the others need not be at hand."""
    profiles = []
    for entry in entries_named(path, names):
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
            key_file = server_fields(read_engine_config(config)).get("key_file")
            if isinstance(key_file, str):
                files.append(config.parent / key_file)
    return list(dict.fromkeys(files))


def secret_finder(path: Path) -> SecretFinder:
    """Make a finder of all the keys that are at hand for the profile file at `path`."""
    return _finder_of(key_files(path))


def _finder_of(files: list[Path]) -> SecretFinder:
    """Make a finder of the keys in those of the files that can be read."""
    contents = []
    for file in files:
        with suppress(ConfigError, ValueError):  # The last is for YAML that contains itself.
            contents.append(_read_config_text(file))
            # YAML has many ways to spell a key, and no mark where it ends. JSON has one.
            contents.append(json.dumps(read_engine_config(file), default=str, skipkeys=True))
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
            if entry.system_prompt_file is not None:
                files.append(path.parent / Path(entry.system_prompt_file).expanduser())
        files += key_files(path)
    return files


def with_entry(path: Path, entry: ProfileEntry, succeeds: str | None = None) -> str:
    """Return the file's text with one more entry. What is there stays, comments included.

    If the entry `succeeds` another, the other's service ends on the new one's first day. An entry
    that repeats another's name or key file is refused.
    """
    text = _read_config_text(path) if path.exists() else _HEADER
    if succeeds is not None:
        document: Any = tomlkit.parse(text)
        [old] = (table for table in document["profile"] if table["name"] == succeeds)
        old["active_until"] = entry.active_from
        text = tomlkit.dumps(document)
    # Two profiles that differ only in these fields would find the same text.
    incidental = (
        *("name", "active_from", "active_until", "temperature", "top_p", "tokenizer_revision"),
        *("assist", "system_prompt", "system_prompt_file"),
    )
    incidental_values = {name: getattr(entry, name) for name in incidental}
    for other in _parse_entries(text, path):
        if other.name == entry.name:
            raise ConfigError(
                f"{path} already has a profile {entry.name!r}. Edit it there, or choose another "
                "--name."
            )
        if replace(other, **incidental_values) == entry:
            raise ConfigError(
                f"Profile {other.name!r} already reads {entry.engine_config}. Each key needs a "
                "file of its own. If that one was overwritten, restore it to find its texts."
            )
    table = {name: value for name, value in asdict(entry).items() if value is not None}
    text = f"{text.rstrip()}\n\n[[profile]]\n{tomlkit.dumps(table)}"
    _parse_entries(text, path)  # Profiles written as an inline array cannot be appended to.
    return text


def with_assist_options(
    entry: ProfileEntry, assist: str | None, system_prompt: Path | None, path: Path
) -> ProfileEntry:
    """Return an entry with the --assist and --system-prompt that were given, if any were.

    Those are relative to the working folder, and the entry's are relative to the file.
    """
    if assist == NO_ASSIST:
        entry = replace(entry, assist=None)
    elif assist is not None:
        require_assist_name(assist)
        if not is_url(assist) and Path(assist).exists():
            # With ./ before it, a folder that goes missing is never looked for on the hub.
            relative = relative_to_file(Path(assist), path)
            assist = relative if Path(relative).is_absolute() else f"./{relative}"
        elif assist.startswith((".", "/", "~")):
            raise ConfigError(f"There is no folder {assist} for --assist.")
        entry = replace(entry, assist=assist.strip())
    if system_prompt is not None:
        if not os.path.isfile(system_prompt):  # noqa: PTH113 - A name that is too long is no error.
            raise ConfigError("--system-prompt takes a file with the text, and there is none.")
        file = relative_to_file(system_prompt, path)
        entry = replace(entry, system_prompt=None, system_prompt_file=file)
    return entry


def require_profile_name(name: str) -> None:
    """Raise ConfigError unless the name is safe to use as a profile's, and so as a file's."""
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ConfigError("A profile's name is up to 64 letters, digits, spaces and any of . _ -")


def relative_to_file(target: Path, path: Path) -> str:
    """Return `target` relative to the file's folder if it is inside it, and otherwise absolute."""
    target = Path(os.path.normpath(target.absolute()))
    folder = path.parent.resolve()
    return (target.relative_to(folder) if target.is_relative_to(folder) else target).as_posix()


def _read_config_text(path: Path) -> str:
    """Read any config file as text with Unix line ends, or raise ConfigError."""
    with errors_at(quote_unless_secret(path), ConfigError):
        return re.sub("\r\n?", "\n", read_text(path))


def read_engine_config(path: Path) -> dict[str, Any]:
    """Read the engine's config at `path`, as YAML if its name says so, and otherwise as JSON."""
    text = _read_config_text(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _parse_yaml(text, path)
    try:
        config = json.loads(text, object_pairs_hook=_dict_without_conflicts)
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


def _parse_yaml(text: str, path: Path) -> dict[str, Any]:
    """Parse the YAML config from `path`, as vLLM and SGLang read their --config."""
    import yaml

    try:
        config = yaml.safe_load(text)
    except Exception as error:  # Of many kinds, and their messages quote the file.
        place = getattr(error, "problem_mark", None)
        where = f" (line {place.line + 1}, column {place.column + 1})" if place else ""
        raise ConfigError(f"{path} is not valid YAML{where}.") from None
    if not isinstance(config, dict):
        raise ConfigError(f"{path} must hold the server's arguments, such as watermark-config.")
    return config


def _dict_without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object's dict, and refuse a field that is given two different values."""
    config: dict[str, Any] = {}
    for name, value in pairs:
        if config.setdefault(name, value) != value:
            raise ConfigError(f"The config gives {quote_unless_secret(name)} two values.")
    return config


def _parse_entries(text: str, path: Path) -> list[ProfileEntry]:
    """Parse and validate the file's text."""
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
    entries = [_parse_entry(table, f"Profile {i} of {path}") for i, table in enumerate(tables, 1)]
    names = [entry.name for entry in entries]
    for name in names:
        if names.count(name) > 1:
            raise ConfigError(f"{path} has two profiles named {name!r}. Rename one.")
    return entries


def _parse_entry(table: dict[str, Any], where: str) -> ProfileEntry:
    """Validate one `[[profile]]` table. `where` names it in an error."""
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
        elif name == "system_prompt":
            if not isinstance(value, str):
                raise ConfigError(f"{where}: {name!r} must be text in quotes.")
        elif not (isinstance(value, str) and value.strip() and min(value) >= " "):
            raise ConfigError(
                f"{where}: {name!r} must be one line of text in quotes. In a path, use / for \\."
            )
    if "assist" in table:
        require_assist_name(table["assist"])
    if "system_prompt" in table and "system_prompt_file" in table:
        raise ConfigError(f"{where} has both 'system_prompt' and 'system_prompt_file'. Drop one.")
    for field in fields(ProfileEntry):
        if field.default is MISSING and field.name not in table:
            raise ConfigError(f"{where} has no {field.name!r}.")
    return ProfileEntry(**table)


def selected_profiles(
    config: Path, names: list[str], date: Any, say: Callable[[str], None]
) -> list[Profile]:
    """Load the profiles that some names and a day select. `say` is told which the day rules out.

    The key of a profile that is left out need not be at hand.
    """
    if (day := as_date("--date", date)) is None:
        return load_profiles(config, names)
    entries = read_entries(config)
    names = names or [entry.name for entry in entries]
    idle = [entry.name for entry in entries if entry.name in names and not entry.in_service(day)]
    if idle and set(names) == set(idle):
        raise ConfigError(f"Nothing is left to try. Not in service on {day}: {', '.join(idle)}.")
    if idle:
        say(f"Not tried, as not in service on {day}: {', '.join(idle)}.")
    return load_profiles(config, [name for name in names if name not in idle])
