"""This module has `spotmark init`, which adds a profile to spotmark.toml."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spotmark._base.secrets import KEY_FOLDER
from spotmark._base.writing import folder_lock, write_file
from spotmark.cli import common
from spotmark.errors import ConfigError
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark.formats.base import Format
    from spotmark.text.tokenizer import Tokenizer

_TOKENIZER_FOLDER = "spotmark-tokenizers"


def init(
    tokenizer: Annotated[
        str,
        typer.Option(
            help="The model's tokenizer: a hub NAME or NAME@REVISION, a folder or a file."
        ),
    ],
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format", help=f"{common.FORMAT_NAMES}, or another package's. By default, gumbel."
        ),
    ] = None,
    engine_config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The engine's config, in JSON or YAML. Without it, a key is made."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The profile's name. By default, its format's.")
    ] = None,
    context_width: Annotated[
        int | None, typer.Option(help="With a fresh key: tokens of context (4).")
    ] = None,
    vocab_size: Annotated[
        int | None, typer.Option(help="For a format that needs it: the model's vocab_size.")
    ] = None,
    dual_key: Annotated[
        bool,
        typer.Option(
            "--dual-key",
            help="With a fresh vllm or sglang key: make it dual. In vLLM, repeated requests then "
            "get varied answers, at a slight cost in evidence.",
        ),
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(
            help="Required for a green list or hf-synthid: where the model runs. cpu, a card such "
            "as A100, or its number of threads."
        ),
    ] = None,
    sampling_table: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For hf-synthid: a table exported from a GPU."),
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(help="That the model usually samples with, if you know it.")
    ] = None,
    top_p: Annotated[float | None, typer.Option(help="The same for top-p.")] = None,
    assist: common.ProfileAssistOption = None,
    system_prompt: common.SystemPromptOption = None,
    active_from: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The key's first day of service.")
    ] = None,
    active_until: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Its last, if it is retired.")
    ] = None,
    config: common.ConfigOption = DEFAULT_PATH,
) -> None:
    """Add a profile, from an engine's config or a fresh key."""
    from spotmark.formats.devices import DEVICE_CHOICES
    from spotmark.formats.registry import VARIETY, format_named
    from spotmark.profiles import file
    from spotmark.profiles.keys import new_key_files, server_options
    from spotmark.profiles.profile import as_date, build_format, loaded

    if engine_config is not None:
        common.require_config_file(engine_config)
        if format_name is None:
            raise ConfigError(
                "A config does not say which engine it is for. Add --format vllm, say."
            )
        if context_width is not None or dual_key:
            raise ConfigError("--context-width and --dual-key are for a fresh key only.")
    format_class = format_named(format_name or "gumbel")
    name = name or format_class.name
    file.require_profile_name(name)
    if not config.parent.is_dir():
        raise ConfigError(f"There is no folder {config.parent} to hold {config.name}.")

    key_path = Path(engine_config or config.parent / KEY_FOLDER / f"{name}.json")
    entry = file.ProfileEntry(
        name=name,
        format=format_class.name,
        engine_config=file.relative_to_file(key_path, config),
        device=device,
        sampling_table=file.relative_to_file(sampling_table, config) if sampling_table else None,
        temperature=temperature,
        top_p=top_p,
        active_from=as_date("--active-from", active_from),
        active_until=as_date("--active-until", active_until),
    )
    entry = file.with_assist_options(entry, assist, system_prompt, config)
    # All checks come first, so that a refusal leaves no file behind.
    if vocab_size is not None and not format_class.needs_vocab_size:
        raise ConfigError(f"The {entry.format} format needs no --vocab-size.")
    if device is not None and not format_class.draws_on_the_device:
        raise ConfigError(f"The {entry.format} format is the same on every device: drop --device.")
    if device is not None and sampling_table is not None:
        raise ConfigError("An exported table stands for its device. Drop --device or the table.")
    given = {} if engine_config is None else file.read_engine_config(key_path)
    copy_path = config.parent / _TOKENIZER_FOLDER / f"{name}.json"
    loaded_tokenizer, tokenizer_fields = _open_tokenizer(tokenizer, copy_path, config)
    entry = replace(entry, **tokenizer_fields, tokenizer_fingerprint=loaded_tokenizer.fingerprint)
    if vocab_size is not None or (format_class.needs_vocab_size and "vocab_size" not in given):
        vocab_size = _choose_vocab_size(vocab_size, tokenizer, loaded_tokenizer, format_class)
    _warn_of_other_model(tokenizer, given)
    for field, value in {"vocab_size": vocab_size, "device": device}.items():
        if value is not None and str(given.get(field, value)) != str(value):
            option = "--" + field.replace("_", "-")
            raise ConfigError(
                f"{option} is {value}, but {key_path} has another {field!r}. Drop one."
            )
    fresh = None
    if engine_config is None:
        fresh = format_class.fresh_config(4 if context_width is None else context_width, vocab_size)
        if dual_key:
            fresh |= format_class.second_key()
    if fresh is None or "vocab_size" not in fresh:
        entry = replace(entry, vocab_size=vocab_size)
    if build_format(entry.format, entry.config(config.parent, fresh), key_path.parent).assumes_cpu:
        raise ConfigError(
            f"The {entry.format} format finds nothing unless it knows the device that the model "
            f"runs on. Add --device with {DEVICE_CHOICES}"
        )
    fmt = loaded(entry.open(config, fresh)).keyed

    is_converted = entry.tokenizer == file.relative_to_file(copy_path, config)
    with folder_lock(config.resolve().parent), ExitStack() as stack:
        text = file.with_entry(config, entry)
        if fresh is not None:
            request = repr((config.name, entry, context_width, dual_key, vocab_size))
            stack.enter_context(new_key_files(key_path, entry.format, fresh, request))
        if is_converted and not copy_path.exists():
            copy_path.parent.mkdir(exist_ok=True)
            write_file(copy_path, loaded_tokenizer.definition)
        write_file(config, text)
    common.warn_if_others_can_read(fmt.key_file or key_path)
    if fmt.caveat:
        common.say(f"Warning: {fmt.caveat}")

    if is_converted:
        print(visible_line(f"Converted the tokenizer, and saved it as {copy_path}."))
    print(visible_line(f"Added profile {name!r} ({entry.format}) to {config}."))
    if fresh is not None:
        print(visible_line(f"Its key is in {key_path}. Keep that file secret, and back it up."))
        if options := server_options(key_path, entry.format):
            print(visible_line(f"Start the engine with: {options}"))
    if device is not None:
        print(visible_line(f"It reads text that was generated on this device: {device}."))
    if entry.assist is not None:
        print(visible_line(f"Checks will have {entry.assist} read each text, as the assist."))
    if entry.format in VARIETY and not fmt.routes_by_chance:
        advice = VARIETY[entry.format]
        print(f"Under this key, identical requests get few different answers. {advice}")
    print("Text that was decoded greedily, or at temperature 0, may carry no mark.")
    flag = "" if config == DEFAULT_PATH else f" --config {config}"
    print(visible_line(f"Next: spotmark check{flag} FILE"))
    if entry.format.startswith(("vllm", "sglang")):
        print(visible_line(f"To see that a server marks: spotmark audit{flag} --endpoint URL"))


def _open_tokenizer(source: str, copy: Path, config: Path) -> "tuple[Tokenizer, dict[str, Any]]":
    """Load a tokenizer, and return it with the fields by which a profile finds it again.

    If it has to be converted, the fields point to `copy`, where the caller then saves it.
    """
    from spotmark.profiles.file import relative_to_file
    from spotmark.text.conversion import convert_tokenizer, needs_converting
    from spotmark.text.hub import fetch_file, parse_hub_name
    from spotmark.text.tokenizer import Tokenizer, load_tokenizer

    if needs_converting(source):
        tokenizer = Tokenizer(convert_tokenizer(source))
        if copy.exists() and load_tokenizer(copy).fingerprint != tokenizer.fingerprint:
            raise ConfigError(f"{copy} holds another tokenizer. Choose another --name.")
        return tokenizer, {"tokenizer": relative_to_file(copy, config)}
    tokenizer = load_tokenizer(source)
    if place := parse_hub_name(source):
        commit = fetch_file(place, "tokenizer.json").parent.name  # The cache has a folder for each.
        return tokenizer, {"tokenizer": place.name, "tokenizer_revision": commit}
    return tokenizer, {"tokenizer": relative_to_file(Path(source), config)}


def _warn_of_other_model(source: str, arguments: dict[str, Any]) -> None:
    """Warn if a server's arguments name another hub model than the tokenizer's `source`."""
    from spotmark.text.hub import parse_hub_name

    served = arguments.get("tokenizer") or arguments.get("model") or arguments.get("model-path")
    ours = parse_hub_name(source)
    theirs = parse_hub_name(served) if isinstance(served, str) else None
    if ours and theirs and "/" in theirs.name and ours.name != theirs.name:
        common.say(f"Warning: the server runs {theirs.name}. Is {ours.name} the same tokenizer?")


def _choose_vocab_size(
    stated: int | None, source: str, tokenizer: "Tokenizer", format_class: "type[Format]"
) -> int:
    """Return the vocabulary size for a profile, and refuse to guess a model's.

    That is the stated size if there is one, and otherwise the model's or the tokenizer's.
    """
    from spotmark.text.tokenizer import output_width

    size = max(tokenizer.vocabulary().values()) + 1
    model_size = output_width(source)
    if stated is not None:
        if stated < size or (model_size and stated not in (size, model_size)):
            of_model = f", and its model {model_size}" if model_size else ""
            common.say(
                f"Warning: --vocab-size is {stated}, but the tokenizer has {size} tokens"
                f"{of_model}. A wrong size finds nothing."
            )
        return stated
    # spotmark embeds `inverse` itself, with whatever size the profile has.
    if model_size is None and (format_class.counts_the_tokenizer or format_class.name == "inverse"):
        return size
    if model_size is None:
        raise ConfigError(
            "No model's config.json is with this tokenizer, and a wrong size finds nothing. Pass "
            f"the model's vocab_size as --vocab-size. It is {size}, the tokenizer's, or more."
        )
    if not format_class.counts_the_tokenizer:
        return model_size
    if model_size != size:
        common.say(
            f"Warning: the tokenizer's size, {size}, is taken, as the library does by default. If "
            f"it was given the model's, nothing will be found: pass --vocab-size {model_size}."
        )
    return size
