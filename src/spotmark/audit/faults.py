"""What can be wrong between a profile and a server, each with what would mend it."""

import json
import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from spotmark.audit.variants import Match, Subject
from spotmark.profiles import DEFAULT_PATH
from spotmark.profiles.file import current_entry

_PROFILE_FIELDS = "device", "vocab_size"


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """One cause of missed marks: what was found, and how to fix it."""

    cause: str  # Its name, for programs.
    finding: str
    fix: str
    changes: Mapping[str, Any] | None = None  # From the audited profile. No key is among them.


ON_REQUEST = Fault(
    cause="on_request",
    finding="The server marks only the requests that ask for it.",
    fix='Add "default_enabled": true to SGLang\'s config, or "enforce": true to vLLM\'s.',
)
NO_MARK = Fault(
    cause="no_mark",
    finding="The server seems not to mark at all: nothing that was tried matches, and repeated "
    "answers vary freely. A different dual key, or another kind of watermark, would look the same.",
    fix="Start the server with --watermark-config. SGLang also needs --enable-watermark. "
    "If it has a config already, compare that with the profile's.",
)


NO_KEY = replace(NO_MARK, finding="The server refuses a request for its mark: it has none.")
UNKNOWN = replace(
    NO_MARK,
    cause="unknown",
    finding="Nothing that was tried matches. The answers are unmarked or under a different key, "
    "and a log cannot show which.",
    fix="Audit the server itself, with --endpoint.",
)


def greedy(evidence: str) -> Fault:
    """Return the fault that the server decodes greedily. `evidence` says what shows it."""
    return Fault(
        cause="greedy",
        finding=f"Decoding is greedy, or nearly so, which leaves no choice to mark. {evidence}",
        fix="Sample at a temperature above 0, such as 0.7, and a top_k other than 1. If requests "
        "name none, look at the server's defaults and the model's generation_config.json.",
    )


def other_key(evidence: str) -> Fault:
    """Return the fault that the server marks with another key. `evidence` says what shows it."""
    return Fault(
        cause="other_key",
        finding=f"The server seems to mark with a different key. {evidence}",
        fix="Save the config that the server really runs with as a new FILE, and run: spotmark "
        "rotate --engine-config FILE --on DAY, for the day on which it changed. Or restart the "
        "server with this profile's config.",
    )


def partly_marked(count: int) -> Fault:
    """Return the fault that `count` answers have no mark at all, though the rest do."""
    return Fault(
        cause="partly_marked",
        finding=f"The {count:,} answers that were not found show no mark even when taken together, "
        "as weakly marked ones would. So part of the traffic seems not to be marked with this key.",
        fix="Look for a replica with another config or none, and for requests that opt out or are "
        "at temperature 0.",
    )


def second_key(share: float, subject: Subject) -> Fault:
    """Return the fault that a second key seems to choose this share of the tokens."""
    return Fault(
        cause="dual_key",
        finding=f"About {min(share, 1):.0%} of the tokens in marked answers were not chosen by "
        "this key. The server probably has a second one.",
        fix=_add_a_profile(subject, ["it has the server's key_b and any mixing_probability"], {}),
    )


def other_tokenizer(subject: Subject, model: str | None, match: Match | None) -> Fault:
    """Return the fault that the server, which runs `model`, tokenizes unlike the profile.

    `match` is a profile under which the server's own token ids carry a mark, if any.
    """
    finding = "The server's token ids are not those that the profile's tokenizer gives."
    return Fault(
        cause="tokenizer",
        finding=f"{finding} Its own ids do carry the mark." if match else finding,
        fix=_add_a_profile(subject, [], {"tokenizer": model or "THE/SERVERS-MODEL"}),
        changes={"tokenizer": model} if model else None,
    )


def misread(subject: Subject, match: Match, tried: int, in_part: bool) -> Fault:
    """Return the fault that the answers are marked under another profile, or other settings.

    `match` is the one that fitted, of `tried` in all. `in_part` says that the audited profile does
    find some of the answers.
    """
    keyed = match.profile.keyed
    which = "Some answers" if in_part else "The answers"
    if match.variant is None:
        return Fault(
            cause="other_profile",
            finding=f"{which} carry the mark of profile {match.profile.name!r}.",
            fix=f"Restart every replica with {subject.config_path}, or audit that profile.",
        )
    audited = subject.profile.keyed
    changes = dict(match.variant.changes)
    differences = {
        "format": keyed.name != audited.name,
        "dual_key": keyed.routes_by_chance != audited.routes_by_chance
        or match.variant.key_change is not None,
        "context_width": keyed.context_width != audited.context_width
        or "seeding_scheme" in changes,
        "device": "device" in changes,
    }
    cause = next((name for name in differences if differences[name]), "vocab_size")
    if cause != "format":
        same = {"algorithm": "gumbel", **subject.config}
        changes = {name: value for name, value in changes.items() if same.get(name) != value}
    in_profile = {"format": keyed.name} if cause == "format" else {}
    in_profile |= {name: changes[name] for name in _PROFILE_FIELDS if name in changes}
    steps = [f'"{n}" is {json.dumps(value)}' for n, value in changes.items() if n not in in_profile]
    if match.variant.key_change:
        steps.append(f"the key {match.variant.key_change}")
    stale = sorted(set(subject.config) - {"key", "keys", *changes, *_PROFILE_FIELDS})
    if steps and stale and cause == "format":
        steps.append(f"it has no {', '.join(stale)}")
    dual = ", with dual key" if keyed.routes_by_chance else ""
    device = f", on {changes['device']}" if "device" in changes else ""
    # `init` requires a device, even where the match rests on the CPU's by default.
    init_fields = in_profile | {"device": "cpu"} if keyed.assumes_cpu else in_profile
    return Fault(
        cause=cause,
        finding=f"{which} are marked with this secret, but in the {keyed.name} format at "
        f"context width {keyed.context_width}{dual}{device}. The chance of so good a match "
        f"among the {tried} tried is below 1e{math.ceil(match.log10_p)}.",
        fix=_add_a_profile(subject, steps, init_fields),
        changes=in_profile | changes,
    )


def _add_a_profile(subject: Subject, steps: list[str], fields: Mapping[str, Any]) -> str:
    """Return advice to add a profile, since editing this one would hide the text that it finds.

    `steps` say how the engine's config differs, and `fields` how the profile does.
    """
    entry = current_entry(subject.file, subject.profile.name)
    name = f"{entry.name[:50]}-as-served"
    config_path = subject.config_path
    advice = "Leave this profile and its config as they are, so that earlier text is still found. "
    if steps:
        config_path = config_path.with_name(f"{name}{config_path.suffix}")
        advice += f"Copy {subject.config_path} to {config_path} with `cp -p`, "
        advice += f"and in the copy see that {', that '.join(steps)}. "
    options = {
        "name": name,
        "format": entry.format,
        "engine_config": config_path,
        "tokenizer": entry.tokenizer_source(subject.file.parent),
        "config": None if subject.file == DEFAULT_PATH else subject.file,
    }
    if "format" not in fields:
        table = subject.file.parent / entry.sampling_table if entry.sampling_table else None
        options |= {"vocab_size": entry.vocab_size, "device": entry.device, "sampling_table": table}
    command = " ".join(
        f"--{option.replace('_', '-')} {shlex.quote(str(value))}"
        for option, value in {**options, **fields}.items()
        if value is not None
    )
    advice += "Add a profile for the server as it runs now, and audit that with --profile: "
    return f"{advice}spotmark init {command}"
