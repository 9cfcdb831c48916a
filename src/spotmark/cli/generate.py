"""The command `spotmark generate`."""

from __future__ import annotations

import datetime
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spotmark.cli import common
from spotmark.errors import ConfigError, needs_extra
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.display import visible

if TYPE_CHECKING:
    from spotmark.profiles.profile import Profile


def generate(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="- is standard input.")],
    model: Annotated[
        str | None, typer.Option(help="A hub name or a folder. By default, the tokenizer's.")
    ] = None,
    config: common.ConfigOption = DEFAULT_PATH,
    profile: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    max_new_tokens: Annotated[int, typer.Option(help="The longest answer.")] = 300,
    min_new_tokens: Annotated[int, typer.Option(help="The shortest answer.")] = 0,
    temperature: Annotated[float, typer.Option(help="Lower gives a weaker mark.")] = 1.0,
    top_k: Annotated[int, typer.Option(help="Keep this many tokens; 0 keeps all.")] = 0,
    top_p: Annotated[float, typer.Option(help="Keep this much probability.")] = 1.0,
    chat: Annotated[bool, typer.Option(help="Use the model's chat template, if any.")] = True,
    seed: Annotated[int | None, typer.Option(help="Repeat an answer. Not the key.")] = None,
    device: common.DeviceOption = None,
    dtype: Annotated[
        Literal["float32", "float16", "bfloat16"] | None,
        typer.Option(help="The model's precision."),
    ] = None,
) -> None:
    """Print a watermarked answer from a Hugging Face model."""
    from spotmark.profiles.file import load_profiles
    from spotmark.text.files import read_text
    from spotmark.verifier import Verifier

    chosen = _choose(load_profiles(config, [profile] if profile else []))
    if model is None and (chosen.tokenizer is None or Path(chosen.tokenizer).is_file()):
        raise ConfigError(f"Profile {chosen.name!r} names no model. Give one with --model.")
    if prompt == "-":
        prompt = read_text(sys.stdin.buffer)
    with needs_extra("generate"):
        from spotmark.generation.writer import Sampling, Writer

    sampling = Sampling(
        max_new_tokens=max_new_tokens,
        min_new_tokens=min_new_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
    )
    common.quieten_models()
    writer = Writer(model or str(chosen.tokenizer), device=device, dtype=dtype)
    writer.require_tokenizer_of(chosen)
    [ids] = writer.complete([prompt], chosen, sampling, chat=chat, seed=seed)
    text = writer.decode(ids)
    if sys.stdout.isatty():
        print(visible(text))
    else:  # Windows would escape what its code page lacks, and change the line ends.
        sys.stdout.buffer.write(f"{text}\n".encode())
        sys.stdout.buffer.flush()
    if (
        Verifier(chosen, assist="none").check(token_ids=ids, localize=False).verdict
        != "watermarked"
    ):
        common.say(
            f"Warning: this answer ({len(ids)} tokens) is too short or too predictable for its "
            "mark to be found. Ask for more text, or raise --temperature."
        )


def _choose(profiles: list[Profile]) -> Profile:
    """Return the one profile that is in service and can mark text, or raise ConfigError."""
    from spotmark.profiles.profile import loaded, newest

    usable = newest([p for p in profiles if loaded(p).keyed.embeds], datetime.date.today())
    if len(candidates := usable or profiles) > 1:
        names = ", ".join(candidate.name for candidate in candidates)
        raise ConfigError(f"Choose a profile with --profile: {names}.")
    [chosen] = candidates
    if loaded(chosen).sampler() and not usable:
        raise ConfigError(
            f"Profile {chosen.name!r} is not in service today, so a check by date would miss its "
            "text. Use another, or change its active_from and active_until."
        )
    return chosen
