"""Reading the logs, samples and prompts that `audit`, `calibrate` and `lab` take.

They are read as a scan reads them, except that a file of plain text has one sample a line.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from spotmark.documents import file_types
from spotmark.documents.document import Document
from spotmark.errors import InputError, SpotmarkWarning, errors_at
from spotmark.records import format_of, json_lines, read_file
from spotmark.records.chats import decoded, turns_in
from spotmark.records.inputs import find_inputs
from spotmark.records.records import ReadOptions, Record
from spotmark.records.storage import InputFile
from spotmark.text.files import decode, file_stamp, read_bytes
from spotmark.text.limits import MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES, as_text

# Where an answer is looked for, in this order, unless the user names a column.
ANSWER_COLUMNS = "text", "response", "choices", "answer", "completion", "messages", "conversations"


class Sample(NamedTuple):
    """One row of a table or a log, one line of plain text, or one document."""

    place: str  # The file and the line or row, for messages.
    cells: tuple[Any, ...]  # Of the text columns. Each may hold a text or a chat.
    fields: dict[str, Any]  # Of the kept columns. Empty for a line or a document.
    error: str | None  # Why the row could not be read.

    def require_readable(self) -> None:
        """Raise InputError with the cause if the row could not be read."""
        if self.error is not None:
            raise InputError(self.error)


def read_samples(path: Path, *, of_prompts: bool = False) -> list[str]:
    """Read the texts in a file, of which each assistant's turn in a chat is one, or its prompts.

    A row that cannot be read raises InputError.
    """
    first, *others = ("prompt", "text") if of_prompts else (*ANSWER_COLUMNS, "prompt")
    options = ReadOptions(text_columns=(first,), other_text_columns=(*others,), text_option=None)
    texts: list[str] = []
    for sample in read_rows(str(path), options, of_prompts=of_prompts):
        with errors_at(sample.place):
            sample.require_readable()
            if of_prompts:
                texts.append(as_text(decoded(sample.cells[0]), "Its prompt"))
            else:
                texts += [turn.text for turn in turns_in(sample.cells[0])]
    return texts


def read_rows(name: str, options: ReadOptions, *, of_prompts: bool = False) -> Iterator[Sample]:
    """Read the rows of a file, a folder, a pattern or a URL. Raise InputError if there are none.

    The files alone decide how they are parsed, whatever the options. A kept column that a row
    lacks is None. With `of_prompts`, blank lines between all lines of plain text draw no warning.
    """
    samples = _read_input(name, replace(options, is_scan=False), of_prompts)
    if (first := next(samples, None)) is None:
        raise InputError(f"{name}: It holds no text.")
    return chain([first], samples)


def _read_input(name: str, options: ReadOptions, of_prompts: bool) -> Iterator[Sample]:
    """Yield the rows of one input: its lines if it is plain text, and else what a scan reads."""
    # A row of JSON may have null under one name for its text, and the text under another.
    json_options = replace(options, kept_columns=options.kept_columns + options.other_text_columns)
    path = Path(name)
    stamp = file_stamp(path)  # None for a pattern or a URL.
    is_file = stamp is not None and not path.is_dir()  # It may be a pipe.
    named = InputFile(name, name, 0, str(stamp))
    is_table = is_file and path.is_file() and format_of(named, options) != "documents"
    lines = _plain_lines(name) if is_file and not is_table else None
    if lines is None:
        for file in [named] if is_file else _files_in(name):
            is_json = format_of(file, options) == "jsonl"
            file_options = json_options if is_json else options
            with errors_at(file.name):
                by_lines = is_json and json_lines.has_rows_on_lines(file)
                for chunk in read_file(file, file_options):
                    yield from _as_samples(chunk.records(), file_options, by_lines)
    elif lines and lines[0][1].startswith('{"'):
        encoded = [(number, line.encode()) for number, line in lines]
        records = json_lines.parse_lines(named, encoded, json_options)
        yield from _as_samples(records, json_options, by_lines=True)
    elif lines:
        _warn_if_lines_belong_together(name, lines, of_prompts)
        yield from (Sample(f"{name}: Line {number}", (line,), {}, None) for number, line in lines)


def _files_in(name: str) -> list[InputFile]:
    """List the files of a folder, a pattern or a URL, and warn of those that are passed over."""
    inputs = find_inputs([name])
    if inputs.side_files:
        first, *others = inputs.side_files
        more = f" and {len(others):,} more" if others else ""
        message = f"Passed over what only describes a data set: {first.name}{more}."
        warnings.warn(message, SpotmarkWarning, stacklevel=1)
    return inputs.files


def _plain_lines(name: str) -> list[tuple[int, str]] | None:
    """Return a file's numbered lines, less blank ones, or None if it is not plain text."""
    with errors_at(name):
        content = read_bytes(Path(name), (MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES))
        if file_types.detect_file_type(content, Path(name).name) != "text":
            return None
        lines = map(str.strip, re.split("\r\n?|\n", decode(content)))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def _warn_if_lines_belong_together(
    name: str, lines: list[tuple[int, str]], of_prompts: bool
) -> None:
    """Warn if a file that is read a line at a time seems to hold paragraphs, or JSON."""
    # Blank lines may part an answer's paragraphs, but between all prompts they are just spacing.
    gaps = [after - before > 1 for (before, _), (after, _) in pairwise(lines)]
    if (any(gaps) and not (of_prompts and all(gaps))) or '{"' in lines[0][1]:
        message = (
            f"Each line of {name} is taken as one plain text. For longer ones, use JSON Lines."
        )
        warnings.warn(message, SpotmarkWarning, stacklevel=1)


def _as_samples(records: list[Record], options: ReadOptions, by_lines: bool) -> Iterator[Sample]:
    """Turn records into samples, in which the kept columns have their names."""
    for record in records:
        fields = dict(zip(options.kept_columns, record.kept, strict=False))
        cells = record.content, *map(fields.get, options.other_text_columns)
        content = next((cell for cell in cells if cell is not None), None)
        if isinstance(content, Document):
            content = content.text
        place = f"{record.file}: Line {record.position}" if by_lines else record.place
        yield Sample(place, (content, *record.more), fields, record.error)
