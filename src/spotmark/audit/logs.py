"""Turning the rows of a log into a model's answers."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from spotmark.assist.prompts import REASONING_FIELDS, Messages, messages_in, split_reasoning
from spotmark.audit.answers import Purpose, Reply, kind_of
from spotmark.audit.requests import REPLAYED_FIELDS, REQUEST_COLUMNS, request_fields, settings_label
from spotmark.errors import InputError, SpotmarkWarning
from spotmark.records.chats import as_prompt, turns_in
from spotmark.records.log_walk import parse_json
from spotmark.records.records import ReadOptions
from spotmark.records.samples import ANSWER_COLUMNS, read_rows
from spotmark.text.limits import MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES
from spotmark.text.token_ids import as_token_ids

VERSION_FIELD = "spotmark_answers"
VERSION = 1
_OWN_FIELDS = VERSION_FIELD, "purpose", "settings", "seconds_a_token"
_OTHER_FIELDS = "token_ids", "messages", *REQUEST_COLUMNS, *REPLAYED_FIELDS, *_OWN_FIELDS
_MOST_TURNS = 20  # Of a prompt, so that a long chat does not cost the square of its length.


class LogColumns(NamedTuple):
    """The columns of a log that the user named. A kind is a label, such as a product's name."""

    text: tuple[str, ...] = ()
    prompt: str | None = None
    kind: str | None = None


def answers_in(name: str, columns: LogColumns) -> list[Reply]:
    """Read the answers in a log. In a chat, each of the assistant's turns is one.

    A row that cannot be read gives an empty answer whose purpose is "unread", and a warning. If
    half of the rows are so, or no row has a value in a column that was named, raise InputError.
    """
    sources = {"prompt": columns.prompt or "prompt", "kind": columns.kind or "kind"}
    options = ReadOptions(
        text_columns=columns.text or ("text",),
        other_text_columns=() if columns.text else ANSWER_COLUMNS,
        kept_columns=(*sources.values(), *_OTHER_FIELDS, *REASONING_FIELDS),
    )
    answers: list[Reply] = []
    failures: list[str] = []
    filled: dict[str, bool] = {}  # For each kept column, whether any row has a value in it.
    n_rows = size = 0
    for sample in read_rows(name, options):
        for column, value in sample.fields.items():
            filled[column] = filled.get(column) or value is not None
        renamed = {field: sample.fields.get(column) for field, column in sources.items()}
        try:
            sample.require_readable()
            row_answers = list(answers_of(sample.fields | renamed | {"text": sample.cells}))
        except InputError as error:
            row_answers = [Reply(text="", purpose="unread")]
            failures.append(f"{sample.place}: {error}")
        answers += row_answers
        n_rows += 1
        size += sum(len(answer.text) for answer in row_answers)
        if size > MAX_SAMPLES_BYTES:
            raise InputError(f"{name}: It is {TOO_MANY_SAMPLES}")
    if 2 * len(failures) >= n_rows:
        raise InputError(failures[0])
    for option, named in ("--prompt-column", columns.prompt), ("--kind-column", columns.kind):
        if named in filled and not filled[named]:
            raise InputError(f"{name}: No row has a value in the {option} {named!r}.")
    if failures:
        message = f"Rows left out: {len(failures):,} of {n_rows:,}. The first is {failures[0]}"
        warnings.warn(message, SpotmarkWarning, stacklevel=1)
    return answers


def answers_of(row: Mapping[str, Any]) -> Iterator[Reply]:
    """Yield an answer for each of the assistant's turns in a row, or one empty answer if none.

    The row's "text" is a cell with a text or a chat, or a tuple of the cells of several columns.
    """
    if row.get(VERSION_FIELD) not in (None, VERSION):
        raise InputError("A later spotmark wrote it.")
    request = row["request"] if isinstance(row.get("request"), Mapping) else row
    is_ours = row.get(VERSION_FIELD) and row.get("purpose") in get_args(Purpose)
    fields = request_fields(row)
    temperature = (fields or {}).get("temperature")
    settings = None if fields is None else settings_label(fields)
    if is_ours and isinstance(row.get("settings"), str):
        settings = row["settings"]
    pace = row.get("seconds_a_token") if is_ours else None
    asked, reasoning = split_reasoning(_prompt(row.get("prompt") or request.get("messages")))
    in_columns = (row[name] for name in REASONING_FIELDS if isinstance(row.get(name), str))
    empty = Reply(
        text="",
        prompt=asked,
        reasoning=reasoning or next(in_columns, ""),
        kind=kind_of(row),
        purpose=row["purpose"] if is_ours else "answer",
        temperature=temperature if isinstance(temperature, int | float) else None,
        settings=settings,
        seconds_a_token=pace if isinstance(pace, float) else None,
    )
    content = row.get("text")
    cells = content if isinstance(content, tuple) else [content]
    turns = [(turn, cell) for cell in cells for turn in turns_in(cell)]
    for turn, cell in turns:
        prompt = _prompt(as_prompt(turn.earlier(_MOST_TURNS))) or empty.prompt
        ids = _token_ids(row, cell) if len(turns) == 1 else ()
        reasoning = turn.reasoning or (empty.reasoning if len(turns) == 1 else "")
        yield replace(empty, text=turn.text, prompt=prompt, reasoning=reasoning, token_ids=ids)
    if not turns:
        yield empty


def _prompt(written: Any) -> Messages:
    """Return the messages of a logged prompt, or none if it cannot be read."""
    with suppress(InputError):  # It could only have helped.
        return messages_in(written)
    return ()


def _token_ids(row: Mapping[str, Any], cell: Any) -> tuple[int, ...]:
    """Return the row's token ids, or else those of the reply logged in its cell, or else none."""
    with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
        if (ids := row.get("token_ids")) is None:
            reply = parse_json(cell) if isinstance(cell, str) else cell
            return ids_of_choice((reply["choices"] if isinstance(reply, Mapping) else reply)[0])
        return tuple(as_token_ids(json.loads(ids) if isinstance(ids, str) else ids).tolist())
    return ()


def ids_of_choice(choice: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the token ids in one choice of a server's reply, under vLLM's name or SGLang's."""
    # LiteLLM's gateway moves the fields that OpenAI's replies lack.
    choice = {**choice, **(choice.get("provider_specific_fields") or {})}
    ids = choice.get("token_ids") or choice.get("response_token_ids") or []
    return tuple(as_token_ids(ids).tolist())
