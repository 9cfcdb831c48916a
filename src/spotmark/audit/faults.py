"""What can be wrong between a profile and a server, each with what would mend it."""

import json
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from spotmark.audit import requests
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
UNKNOWN = Fault(
    cause="unknown",
    finding="Nothing that was tried matches. The answers are unmarked or under a different key, "
    "and a log cannot show which.",
    fix="Take the watermark config that the server ran with when it wrote this log, add it with "
    "spotmark init --name NAME --engine-config FILE and this profile's --format and --tokenizer, "
    "and audit the log again with --profile NAME. If it had no config, it did not mark. If you "
    "cannot tell, ask the server itself: spotmark audit --endpoint URL.",
)
OPTED_OUT = Fault(
    cause="opted_out",
    finding="The requests themselves turn the mark off, so they say nothing of the server.",
    fix="Take the field watermarking (for SGLang, watermark) out of the requests: out of the file "
    'of --request, if you gave one. To overrule it, add "enforce": true to vLLM\'s config.',
)
_DEFAULTS = (
    "Look at the model's generation_config.json, at vLLM's --override-generation-config, and at "
    "any gateway's settings for this route, such as temperature under LiteLLM's litellm_params."
)


def greedy(evidence: str) -> Fault:
    """Return the fault that the server decodes greedily. `evidence` says what shows it."""
    return Fault(
        cause="greedy",
        finding=f"Decoding is greedy, or nearly so, which leaves no choice to mark. {evidence}",
        fix="Sample at a temperature above 0, such as 0.7, and a top_k other than 1. Requests that "
        f"name none get a default. {_DEFAULTS}",
    )


def greedy_default(*, is_gateway: bool, n_skipped: int) -> Fault:
    """Return the fault that only requests with sampling settings of their own are marked.

    The server's own counter showed that it skipped the mark `n_skipped` times meanwhile.
    """
    whose = (
        "of this gateway's route, or of the server behind it," if is_gateway else "of the server"
    )
    finding = (
        f"Requests that name no temperature are not marked, though others are. So the default "
        f"temperature {whose} is 0, or nearly so."
    )
    if n_skipped:
        finding += f" Its own counter shows that it skipped the mark on {n_skipped:,} meanwhile."
    return Fault(
        cause="greedy_default",
        finding=finding,
        fix=f"Set a default temperature above 0, such as 0.7. {_DEFAULTS}",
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


def partly_marked(unmarked_settings: Sequence[str]) -> Fault:
    """Return the fault that some answers have no mark at all, such as those with some settings."""
    finding = "Part of the traffic seems not to be marked with this key at all."
    fix = (
        "Look for a replica with another config or none, and for requests that opt out or are at "
        "temperature 0. --kind-column breaks a log down by replica, route or customer."
    )
    if unmarked_settings:
        finding += f" No mark shows where the requests have: {'; '.join(unmarked_settings)}."
        fixes = dict.fromkeys(_fix_for_settings(label, fix) for label in unmarked_settings)
        fix = " ".join(fixes)
    return Fault(cause="partly_marked", finding=finding, fix=fix)


def _fix_for_settings(label: str, otherwise: str) -> str:
    """Return what would mark the requests with this `settings_label`, if it explains their lack."""
    if label == requests.OPTED_OUT:
        return 'Have requests not opt out, or add "enforce": true to the engine\'s config.'
    if label in (requests.GREEDY, requests.BEAM_SEARCH):
        return "Have requests sample, at a temperature above 0 and a top_k other than 1."
    if label.startswith(requests.NO_TEMPERATURE):
        return f"Where requests name no temperature, the default may be 0. {_DEFAULTS}"
    if requests.TOOLS in label or requests.STRUCTURED in label:
        return (
            "A tool call or a fixed format may leave the model too little choice to mark. If these "
            "answers have free text, see whether they take another route or replica."
        )
    return otherwise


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
