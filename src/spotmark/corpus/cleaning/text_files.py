"""Make clean copies of JSON, CSV and WET files. Every byte that is kept stays as it was."""

import codecs
import gzip
import re
from collections.abc import Iterator
from typing import IO

from spotmark.corpus.cleaning.changes import Changes, spans_of
from spotmark.corpus.cleaning.deletions import Cut, byte_spans, cut_bytes, with_gaps, without
from spotmark.errors import InputError
from spotmark.records import delimited, json_lines, json_values, streams
from spotmark.records.delimited import as_stored
from spotmark.records.records import Columns
from spotmark.records.storage import InputFile
from spotmark.text.limits import MAX_ROW_BYTES

_WARC_LENGTH = re.compile(rb"(?im)^(Content-Length:[ \t]*)(\d+)")
_WARC_PAGE = re.compile(rb"(?im)^WARC-Type:[ \t]*conversion\s*$")
_WARC_DIGEST = re.compile(rb"(?im)^WARC-(Block|Payload)-Digest:.*\n")


def copy_json_lines(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    """Copy a JSON Lines file, dropping or cutting its flagged lines, or the rows of an array."""
    with streams.opened(file) as (stream, _), streams.written_like(file, out) as copy:
        if json_values.OPENING.match(stream.peek()):
            _copy_json_values(file, stream, copy, changes)
            return
        number = 1
        while line := stream.readline(MAX_ROW_BYTES):
            if number != changes.next_position:
                copy.write(line)
            elif changes.drops:
                changes.take()
                if number == 1 and line.startswith(codecs.BOM_UTF8):
                    copy.write(codecs.BOM_UTF8)
            else:
                copy.write(_cut_json(file, line, changes))
            if line.endswith(b"\n"):
                number += 1


def _copy_json_values(
    file: InputFile, stream: IO[bytes], copy: IO[bytes], changes: Changes
) -> None:
    """Copy an array of rows, or indented objects. A row that is dropped takes one comma with it."""
    is_first_dropped = False  # Whether the rows so far of this array were all dropped.
    for number, (before, row) in enumerate(json_values.split_rows(stream), 1):
        is_flagged = number == changes.next_position
        is_dropped = is_flagged and changes.drops
        is_comma = before.strip() == b","
        if not (is_comma and (is_dropped or is_first_dropped)):
            copy.write(before)
        is_first_dropped = is_dropped and (is_first_dropped or not is_comma)
        if is_dropped:
            changes.take()
        else:
            copy.write(_cut_json(file, row, changes) if is_flagged else row)


def _cut_json(file: InputFile, stored: bytes, changes: Changes) -> bytes:
    """Take the next flagged row, which is this JSON object, and return it cut."""
    row = json_lines.parse(file, stored)
    cuts = changes.take_cuts(row, Columns.among(row, changes.settings.read_options))
    return cut_bytes(stored, cuts, json_lines.encoding_of_line(file, stored))


def copy_delimited(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    """Copy a CSV or TSV file, dropping or cutting its flagged rows."""
    with (
        delimited.opened(file, changes.settings.read_options) as (table, _),
        streams.written_like(file, out) as copy,
    ):
        assert table is not None
        copy.write(as_stored(table.opening))
        for row in table.rows():
            if row.number != changes.next_position:
                copy.write(as_stored(row.written))
            elif changes.drops:
                changes.take()
            else:
                cells = dict(zip(table.names, table.decoded_cells(row), strict=False))
                copy.write(_cut_row(table, row, changes.take_cuts(cells, table.columns)))


def _cut_row(table: delimited.DelimitedTable, row: delimited.TableRow, cuts: list[Cut]) -> bytes:
    """Apply cuts to a row as it is stored. A cell gets quotes if it would be misread without."""
    written = as_stored(row.written)
    cells = zip(table.names, row.cells, _cell_offsets(table, row), strict=False)
    for name, cell, offsets in reversed(list(cells)):  # From the end, so that offsets stay right.
        cell_cuts = [cut.one_step_down() for cut in cuts if cut.path[0] == name]
        if not cell_cuts:
            continue
        start, end = offsets[0], offsets[-1]
        in_cell = byte_spans(as_stored(cell), cell_cuts, table.encoding_of(row))
        spans = [(offsets[first] - start, offsets[last] - start) for first, last in in_cell]
        left = without(written[start:end], spans)
        is_bare = written[start - 1 : start] != b'"'
        would_be_misread = left.startswith(b'"') or (len(row.cells) == 1 and not left.strip())
        if is_bare and would_be_misread and row.quoting == "standard":
            left = b'"' + left.replace(b'"', b'""') + b'"'
        written = written[:start] + left + written[end:]
    return written


def _cell_offsets(table: delimited.DelimitedTable, row: delimited.TableRow) -> Iterator[list[int]]:
    """For each cell, list where each of its bytes begins in the stored row, and where it ends."""
    written = as_stored(row.written)
    index = 0
    for cell in row.cells:
        while table.skips_spaces and row.quoting == "standard" and written.startswith(b" ", index):
            index += 1
        is_quoted = row.quoting != "none" and written.startswith(b'"', index)
        if is_quoted:
            index += 1
        offsets = [index]
        for byte in as_stored(cell):
            is_doubled = is_quoted and written.startswith(b'""', index)
            is_escaped = row.quoting == "backslash" and written.startswith(b"\\", index)
            index += 2 if is_doubled or is_escaped else 1
            if written[index - 1 : index] != bytes([byte]):
                raise InputError(f"The quoting of the row on line {row.number:,} is irregular.")
            offsets.append(index)
        yield offsets
        index += 2 if is_quoted else 1


def copy_crawl(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    """Copy a WET file, dropping or cutting its flagged pages. A cut page loses its digests."""
    # Each record is packed by itself, as in a crawl, so that a reader can start at any.
    packs_records = file.name.lower().endswith(".gz")
    with (
        streams.opened(file) as (stream, _),
        streams.written_like(file, out, packed=not packs_records) as copy,
    ):
        pages = 0
        for header, content, ending in _warc_records(stream):
            is_page = bool(_WARC_PAGE.search(header))
            if is_page:
                pages += 1
            if is_page and pages == changes.next_position:
                if changes.drops:
                    changes.take()
                    continue
                spans = with_gaps(content.decode("utf-8", "replace"), spans_of(changes.take()))
                content = cut_bytes(content, [Cut((), spans)], "utf-8")
                if not content:
                    changes.counts["emptied"] += 1
                header = _WARC_LENGTH.sub(rb"\g<1>%d" % len(content), _WARC_DIGEST.sub(b"", header))
            record = header + content + ending
            copy.write(gzip.compress(record, 3, mtime=0) if packs_records else record)


def _warc_records(stream: IO[bytes]) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each record's header, content and closing blank lines. warcio would respell them."""
    line = stream.readline(MAX_ROW_BYTES)
    while line:
        header = line
        while line.strip():
            line = stream.readline(MAX_ROW_BYTES)
            header += line
        length = _WARC_LENGTH.search(header)
        if length is None or int(length[2]) > MAX_ROW_BYTES:
            raise InputError("It has a record with no length, or with too great a one.")
        content = stream.read(int(length[2]))
        ending = b""
        while (line := stream.readline(MAX_ROW_BYTES)).isspace():
            ending += line
        yield header, content, ending
