"""Answers and prompts from files: lines of text or JSON, and whatever `scan` reads."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from spotmark.assist.prompts import Messages, as_messages, messages_in
from spotmark.audit.answers import NO_KIND, Purpose, Reply
from spotmark.errors import InputError, SpotmarkWarning, needs_extra
from spotmark.records.chats import BETWEEN_STRINGS, as_prompt, strings_in
from spotmark.text.limits import MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES, as_text
from spotmark.text.samples import LineRow, read_rows
from spotmark.text.token_ids import as_token_ids

VERSION_FIELD, VERSION = "spotmark_answers", 1
_LINES = ".txt", ".text", ".md", ".log", ".json", ".jsonl", ".ndjson"
_TEXT_FIELDS = "text", "response", "choices", "answer", "completion", "messages", "conversations"
_MOST_KIND_CHARACTERS = 40
_MOST_TURNS = 20  # Of a prompt, so that a long chat does not cost the square of its length.


class LogColumns(NamedTuple):
    """Those that the user named."""

    text: tuple[str, ...] = ()
    prompt: str | None = None
    kind: str | None = None


def answers_in(name: str, columns: LogColumns) -> list[Reply]:
    """In a chat log, each of the assistant's turns is one. A few bad rows do not stop it."""
    path, answers, size = Path(name), [], 0
    is_lines = path.suffix.lower() in _LINES or (not path.suffix and not path.is_dir())
    is_simple = is_lines and not any(columns) and not re.search(r"://|[*?]", name)
    bad, rows = list[str](), 0
    for place, row in _lines(path) if is_simple else _table(name, columns):
        try:
            own = list(answers_of(_whole(row)))
        except InputError as error:
            own = [Reply(text="", purpose="unread")]
            bad.append(f"{place}: {error}")
        answers += own
        rows, size = rows + 1, size + sum(len(each.text) for each in own)
        if size > MAX_SAMPLES_BYTES:
            raise InputError(f"{name}: It is {TOO_MANY_SAMPLES}")
    if bad and 2 * len(bad) >= rows:
        raise InputError(bad[0])
    if bad:
        message = f"Rows left out: {len(bad):,} of {rows:,}. The first is {bad[0]}"
        warnings.warn(message, SpotmarkWarning, stacklevel=1)
    return answers


def _whole(row: LineRow) -> dict[str, Any]:
    if isinstance(row, InputError):
        raise row
    return row


def prompts_in(path: Path) -> list[tuple[str, Messages]]:
    """Each different prompt, after its kind."""
    kinds: dict[Messages, str] = {}
    for place, line in _lines(path, of_prompts=True):
        try:
            row, fields = _whole(line), ("messages", "prompt", "request", "text")
            written = next(filter(None, map(row.get, fields)), None)
            if not (messages := as_messages(written)):
                raise InputError("It has no 'prompt' and no 'messages'.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        kinds.setdefault(messages, _kind(row))
    return [(kind, messages) for messages, kind in kinds.items()]


def _lines(path: Path, *, of_prompts: bool = False) -> Iterator[tuple[str, LineRow]]:
    rows = read_rows(path, of_prompts=of_prompts)
    return ((f"{path}: Line {number}", row) for number, row in rows)


def _table(name: str, columns: LogColumns) -> Iterator[tuple[str, LineRow]]:
    """As rows of JSON Lines would have it."""
    with needs_extra("corpus"):
        from spotmark.corpus.samples import rows_in

    usual = "prompt", "kind", "token_ids", "temperature", "request", "purpose", VERSION_FIELD
    fields = {each: each for each in usual} | {"kind": columns.kind or "kind"}
    unlabelled = bool(columns.kind)
    for place, record in rows_in(name, columns.text, columns.prompt, (*fields.values(),)):
        if record.error is not None:
            yield place, InputError(record.error)
            continue
        row = dict(zip(fields, record.kept, strict=True)) if record.kept else {}
        row |= {"prompt": record.prompt} if columns.prompt else {}
        unlabelled &= row.get("kind") is None
        yield place, row | {"text": (record.content, *record.more)}
    if unlabelled:
        raise InputError(f"{name}: No row has a value in the --kind-column {columns.kind!r}.")


def answers_of(row: Mapping[str, Any]) -> Iterator[Reply]:
    """A tuple for the text is the cells of several columns."""
    names = [name for name in _TEXT_FIELDS if name in row]
    if not names:
        raise InputError("It has no 'text', 'messages' or 'response'. Name its --text-column.")
    if row.get(VERSION_FIELD) not in (None, VERSION):
        raise InputError("A later spotmark wrote it.")
    content = next((row[name] for name in names if row[name] is not None), None)
    request = row["request"] if isinstance(row.get("request"), Mapping) else row
    is_ours = row.get(VERSION_FIELD) and row.get("purpose") in get_args(Purpose)
    temperature = request.get("temperature")
    common = Reply(
        text="",
        prompt=_prompt(row.get("prompt") or request.get("messages")),
        kind=_kind(row),
        purpose=row["purpose"] if is_ours else "answer",
        temperature=temperature if isinstance(temperature, int | float) else None,
    )
    turns = [
        (list(strings), cell)
        for cell in (content if isinstance(content, tuple) else [content])
        for _, strings in groupby(strings_in(cell), lambda string: string.turn)
    ]
    for strings, cell in turns:
        words = as_text(BETWEEN_STRINGS.join(each.text for each in strings), "Its text")
        prompt = (
            _prompt(as_prompt(list(islice(reversed(strings[0].earlier), _MOST_TURNS))[::-1]))
            or common.prompt
        )
        ids = _token_ids(row, cell) if len(turns) == 1 else ()
        yield replace(common, text=words, prompt=prompt, token_ids=ids)
    if not turns:
        yield common


def _prompt(written: Any) -> Messages:
    with suppress(InputError):  # It could only have helped.
        return messages_in(written)
    return ()


def _kind(row: Mapping[str, Any]) -> str:
    kind = "" if row.get("kind") is None else " ".join(str(row["kind"]).split())
    return kind[:_MOST_KIND_CHARACTERS] or NO_KIND


def _token_ids(row: Mapping[str, Any], cell: Any) -> tuple[int, ...]:
    """A row's own, or those of a logged reply."""
    with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
        if (ids := row.get("token_ids")) is None:
            return ids_of_choice((cell["choices"] if isinstance(cell, Mapping) else cell)[0])
        return tuple(as_token_ids(json.loads(ids) if isinstance(ids, str) else ids).tolist())
    return ()


def ids_of_choice(choice: Mapping[str, Any]) -> tuple[int, ...]:
    """Under vLLM's name for them, or SGLang's."""
    ids = choice.get("token_ids") or choice.get("response_token_ids") or []
    return tuple(as_token_ids(ids).tolist())
