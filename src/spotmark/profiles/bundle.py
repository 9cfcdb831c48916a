"""This module gathers what profiles need into a bundle: a folder that works with no network.

A bundle is an ordinary `spotmark.toml`, all of whose paths lead into its own folder.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import tomlkit
import yaml

from spotmark._base.secrets import KEY_FOLDER, make_secret_folder
from spotmark._base.writing import write_file
from spotmark.assist import is_url
from spotmark.errors import ConfigError, TokenizerMismatchError, needs_extra
from spotmark.formats.fields import own_part
from spotmark.profiles import DEFAULT_PATH, file
from spotmark.profiles.file import ProfileEntry
from spotmark.profiles.profile import build_format
from spotmark.text.tokenizer import load_tokenizer, output_width

# The fields of an engine's config that may name a file, and the suffix that its copy gets.
_FILE_FIELDS = {"key_file": ".key", "sampling_table": ".table"}


def write_bundle(
    config: Path, entries: list[ProfileEntry], out: Path, *, keys: Path | None, assists: bool
) -> list[ProfileEntry]:
    """Write a bundle of some entries of the file `config`, and return the entries that it has.

    `out` must not exist, and appears whole or not at all. Keys are copied only if `keys` names a
    folder for them, which is the bundle's own `spotmark-keys` or a new one outside it. Local assist
    models are copied if `assists` is true, and otherwise the bundle's profiles do without them.
    """
    has_keys_inside = keys == out / KEY_FOLDER
    if keys and not has_keys_inside and keys.resolve().is_relative_to(out.resolve()):
        raise ConfigError("--keys-to needs a folder outside the bundle. Or use --with-keys.")
    for folder in filter(None, (out, keys)):
        if folder.exists() or folder.is_symlink():
            raise ConfigError(f"{folder} exists, and nothing is overwritten. Name a new folder.")
    for folder in filter(None, (out, None if has_keys_inside else keys)):
        if not folder.parent.is_dir():
            raise ConfigError(f"There is no folder {folder.parent} to make {folder.name} in.")

    with ExitStack() as stack:
        draft = stack.enter_context(_new_folder(out.with_name(f".spotmark-draft-{uuid4().hex}")))
        if keys:
            keys = draft / KEY_FOLDER if has_keys_inside else keys
            make_secret_folder(stack.enter_context(_new_folder(keys, mode=0o700)))
        models: dict[str | Path, str] = {}
        bundled = []
        for entry, stem in zip(entries, _file_stems(entries), strict=True):
            try:
                copy = _bundle_entry(entry, stem, config, draft)
                source = entry.assist_source(config.parent)
                if source is not None and not is_url(source):
                    if assists and source not in models:
                        models[source] = f"./assists/{stem}"
                        _copy_model(source, draft / models[source])
                    copy = replace(copy, assist=models.get(source))
                if keys:
                    _copy_key(entry, copy, config.parent, keys)
            except ConfigError as error:
                raise type(error)(f"Profile {entry.name!r}: {error}") from None
            bundled.append(copy)
        tables = [{n: v for n, v in asdict(each).items() if v is not None} for each in bundled]
        write_file(
            draft / DEFAULT_PATH, tomlkit.dumps({"version": file.VERSION, "profile": tables})
        )
        _require_no_key(config, draft)
        draft.rename(out)  # It fails if someone has put files there meanwhile.
    return bundled


@contextmanager
def _new_folder(path: Path, mode: int = 0o777) -> Iterator[Path]:
    """Make a folder that did not exist, and remove it again if the block fails."""
    path.mkdir(mode)
    try:
        yield path
    except BaseException:
        shutil.rmtree(path)
        raise


def _file_stems(entries: list[ProfileEntry]) -> list[str]:
    """Name each profile's files, in letters that any file system and a Kubernetes Secret allow."""
    stems: list[str] = []
    for entry in entries:
        stem = re.sub(r"[^a-z0-9_-]", "_", entry.name.lower())[:64]
        while stem in stems:
            stem += "_"
        stems.append(stem)
    return stems


def _bundle_entry(entry: ProfileEntry, stem: str, config: Path, draft: Path) -> ProfileEntry:
    """Copy a profile's tokenizer and calibration, and return its entry for the bundle."""
    suffix = ".yaml" if entry.engine_config.lower().endswith((".yaml", ".yml")) else ".json"
    copy = replace(
        entry,
        engine_config=f"{KEY_FOLDER}/{stem}{suffix}",
        sampling_table=entry.sampling_table and f"{KEY_FOLDER}/{stem}.table",
        system_prompt=entry.read_system_prompt(config),
        system_prompt_file=None,
    )
    if (calibration := file.calibration_path(config, entry.name)).exists():
        target = file.calibration_path(draft / DEFAULT_PATH, entry.name)
        target.parent.mkdir(exist_ok=True)
        write_file(target, calibration.read_bytes())
    if (source := entry.tokenizer_source(config.parent)) is None:
        return copy

    tokenizer = load_tokenizer(source)
    if entry.tokenizer_fingerprint not in (None, tokenizer.fingerprint):
        raise TokenizerMismatchError(
            f"It was made with tokenizer {entry.tokenizer_fingerprint}, but {source} is now "
            f"{tokenizer.fingerprint}. Point it at the tokenizer that the text was generated with."
        )
    # With ./ before it, a folder that goes missing is never looked for on the hub.
    place = f"./tokenizers/{tokenizer.fingerprint}"
    if not (folder := draft / place).exists():
        folder.mkdir(parents=True)
        write_file(folder / "tokenizer.json", tokenizer.definition)
        if width := output_width(source):  # The rest of a model's config may hold a key.
            write_file(folder / "config.json", json.dumps({"vocab_size": width}))
    return replace(
        copy, tokenizer=place, tokenizer_revision=None, tokenizer_fingerprint=tokenizer.fingerprint
    )


def _copy_model(source: str | Path, folder: Path) -> None:
    """Save an assist's weights and tokenizer, and nothing else that lies with them."""
    with needs_extra("generate"):
        import transformers

        from spotmark._base.models import load_model, quieten

    quieten()
    loader = transformers.AutoModelForCausalLM
    model, tokenizer = load_model(loader, str(source), "assist model", "cpu", "auto")
    model.generation_config = transformers.GenerationConfig()  # transformers keeps its key there.
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _copy_key(entry: ProfileEntry, copy: ProfileEntry, folder: Path, keys: Path) -> None:
    """Save the watermark's part of an engine's config in `keys`, with the files that it names.

    The rest of a server's arguments stays behind, since it may hold other secrets.
    """
    original = entry.config_path(folder)
    before = build_format(entry.format, entry.config(folder), original.parent)
    target = keys / Path(copy.engine_config).name
    fields = own_part(entry.config(folder))
    for name, suffix in _FILE_FIELDS.items():
        if isinstance(path := fields.get(name), str | Path):
            content = (original.parent / path).read_bytes()
            write_file(target.with_suffix(suffix), content, mode=0o600, overwrite=False)
            fields[name] = target.with_suffix(suffix).name
    dump = yaml.safe_dump if target.suffix == ".yaml" else json.dumps
    write_file(target, dump(fields), mode=0o600, overwrite=False)

    # Another package's format may name files in fields of its own.
    after = build_format(entry.format, file.read_engine_config(target), keys)
    ids = np.arange(2, 300, dtype=np.uint32) % 251
    if not np.array_equal(before.draw(ids).values, after.draw(ids).values):
        raise ConfigError("A copy of its key would not read the same mark. Copy it by hand.")


def _require_no_key(config: Path, draft: Path) -> None:
    """Refuse a bundle in whose settings there is a key, as there may be in a model's config."""
    finder = file.secret_finder(config)
    for path in draft / DEFAULT_PATH, *draft.glob("assists/*/*config.json"):
        if finder.finds(path.read_bytes()):
            raise ConfigError(
                f"The bundle's {path.relative_to(draft)} would hold a key. Take it out of the "
                "file that this is made from."
            )
