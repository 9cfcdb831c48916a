"""Logged requests: reading them to send again, and the settings that decide on a mark."""

import json
import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from spotmark.assist.prompts import Messages, messages_in, split_reasoning
from spotmark.audit.answers import kind_of
from spotmark.errors import InputError, SpotmarkWarning, errors_at
from spotmark.records.records import ReadOptions
from spotmark.records.samples import read_rows
from spotmark.report.formatting import listed, quoted

# How the next token is drawn. A request with none of these gets the server's defaults.
SAMPLING_FIELDS = (
    *("temperature", "top_p", "top_k", "min_p", "use_beam_search"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)
_FORMAT_FIELDS = (
    *("response_format", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)
# Only known fields are sent again, since a gateway's log may hold credentials and addresses.
REPLAYED_FIELDS = (
    *SAMPLING_FIELDS,
    *_FORMAT_FIELDS,
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
    *("max_tokens", "max_completion_tokens", "min_tokens", "stop", "seed", "logit_bias"),
    *("reasoning_effort", "chat_template_kwargs", "watermarking", "watermark"),
)
# Where a row may have its request: a plain log, OpenAI's batch input, and LiteLLM's log.
REQUEST_COLUMNS = "request", "body", "model_parameters"
# These have no say in an answer's words, so they are left out with no warning.
_BOOKKEEPING = (
    *("model", "messages", "stream", "stream_options", "n", "user", "metadata", "store"),
    *("logprobs", "top_logprobs", "return_token_ids", "max_retries", "extra_body"),
)
_PROMPT_COLUMNS = "messages", "prompt", "request", "text", "body"

OPTED_OUT = "opted out"
GREEDY = "temperature 0"
BEAM_SEARCH = "beam search"
NO_TEMPERATURE = "no temperature"
TOOLS = "tools"
STRUCTURED = "structured output"


class Request(NamedTuple):
    """One prompt that an audit is to send."""

    kind: str  # Its category, such as prose or code.
    prompt: Messages
    logged: Mapping[str, Any] | None = None  # The body that was once sent, if the file has it.


def requests_in(path: Path) -> list[Request]:
    """Read the different prompts in a file. If it logs requests, they keep their own settings."""
    options = ReadOptions(
        text_columns=("prompt",),
        other_text_columns=_PROMPT_COLUMNS,
        text_option=None,
        kept_columns=("kind", *_PROMPT_COLUMNS, *REQUEST_COLUMNS, *REPLAYED_FIELDS),
    )
    requests: dict[str, Request] = {}
    unknown = set[str]()
    is_a_log = False
    for sample in read_rows(str(path), options, of_prompts=True):
        with errors_at(sample.place):
            sample.require_readable()
            cells = *map(sample.fields.get, _PROMPT_COLUMNS), *sample.cells
            written = next(filter(None, cells), None)
            prompt, _ = split_reasoning(messages_in(written))
            if not prompt:
                raise InputError("It has no 'prompt' and no 'messages'.")
            fields = request_fields(sample.fields)
            for name, value in (fields or {}).items():
                if name in SAMPLING_FIELDS and not isinstance(value, int | float):
                    raise InputError(f"Its {name} is not a number such as 0.7.")
        is_a_log = is_a_log or fields is not None
        unknown |= _holder_of(sample.fields).keys() - {*REPLAYED_FIELDS, *_BOOKKEEPING}
        body = {"messages": _messages_as_sent(written, prompt), **(fields or {})}
        identity = json.dumps(body, default=str)
        requests.setdefault(identity, Request(kind_of(sample.fields), prompt, json.loads(identity)))
    if unknown:
        names = listed([quoted(name[:40]) for name in sorted(unknown)], 8)
        message = f"These fields of the requests in {path} are not sent again: {names}."
        message += " If one is a setting that shapes the answer, --request can add it."
        warnings.warn(message, SpotmarkWarning, stacklevel=1)
    if is_a_log:
        return list(requests.values())
    return list({each.prompt: each._replace(logged=None) for each in requests.values()}.values())


def request_fields(row: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the settings of the request in a row, or None if the row does not tell them."""
    holder = _holder_of(row)
    fields = {}
    for name in REPLAYED_FIELDS:
        value = holder.get(name, _parsed(row.get(name)))
        if value not in (None, "") and not (isinstance(value, float) and math.isnan(value)):
            fields[name] = value
    return fields if fields or holder else None


def _holder_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the object in which a row has its request, with any `extra_body` unpacked."""
    for name in REQUEST_COLUMNS:
        if isinstance(holder := _parsed(row.get(name)), Mapping):
            extra = holder.get("extra_body")
            return {**holder, **extra} if isinstance(extra, Mapping) else dict(holder)
    return {}


def _parsed(cell: Any) -> Any:
    """Return the value that a cell of text spells as JSON, as in CSV, or else the cell itself."""
    if isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            return json.loads({"True": "true", "False": "false"}.get(cell, cell))
    return cell


def _messages_as_sent(written: Any, prompt: Messages) -> list[dict[str, Any]]:
    """Return a row's messages with their tool calls and pictures, up to its last answer."""
    messages = _parsed(written)
    if isinstance(messages, Mapping):
        messages = messages.get("messages")
    if not (isinstance(messages, list) and all(isinstance(each, Mapping) for each in messages)):
        return [turn._asdict() for turn in prompt]
    # A table gives every message all the fields that any has, with null for those that it lacked.
    return [{n: v for n, v in each.items() if v is not None} for each in messages[: len(prompt)]]


def settings_label(fields: Mapping[str, Any]) -> str:
    """Name the settings of a request that decide whether, and how well, its answer is marked.

    >>> settings_label({"temperature": 0.7, "tools": [{}]}), settings_label({"top_k": 1})
    ('temperature 0.7, tools', 'temperature 0')
    """
    switch = fields.get("watermark")
    is_off = isinstance(switch, Mapping) and switch.get("enabled") is False
    if is_off or fields.get("watermarking") is False:
        return OPTED_OUT
    temperature = fields.get("temperature")
    if temperature == 0 or fields.get("top_k") == 1:
        return GREEDY
    if fields.get("use_beam_search"):
        return BEAM_SEARCH
    is_named = isinstance(temperature, int | float)
    parts = [f"temperature {temperature:.2g}" if is_named else NO_TEMPERATURE]
    if fields.get("tools") or fields.get("functions"):
        parts.append(TOOLS)
    if any(fields.get(name) not in (None, {"type": "text"}) for name in _FORMAT_FIELDS):
        parts.append(STRUCTURED)
    return ", ".join(parts)
