"""A file again in its own format, with flagged rows dropped or cut, and the rest as they were."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from spotmark.corpus.cutting import Cutter
from spotmark.corpus.readers import arrow, crawl, delimited, json_lines, streams
from spotmark.corpus.readers.records import MAX_ROW_BYTES, Column, Columns
from spotmark.corpus.settings import InputKind, ScanSettings
from spotmark.corpus.storage import InputFile
from spotmark.text.files import decode
from spotmark.text.readers.kinds import kind_of

_GROUP_BYTES = 64_000_000


def cleaned_document(file: InputFile, cutter: Cutter) -> bytes | None:
    """Only plain text can be cut. It is then saved as UTF-8."""
    with file.open() as stream:
        content = stream.read()
    is_plain = kind_of(content, PurePath(file.name).suffix.lower()) == "text"
    cells = {"": decode(content)} if is_plain else None
    changed = cutter.cleaned(cells, Columns(Column("")))
    return cells[""].encode() if changed and cells else None if changed is None else content


def _json_lines(file: InputFile, out: IO[bytes], cutter: Cutter, settings: ScanSettings) -> None:
    with streams.opened(file) as (stream, _), streams.written_like(file, out) as copy:
        number = 1
        while line := stream.readline(MAX_ROW_BYTES):
            if number == cutter.next_position:
                row = json_lines.parse(line)
                if (changed := cutter.cleaned(row, Columns.among(row, settings))) is not False:
                    written = json.dumps(row, ensure_ascii=line.isascii())
                    end = line[len(line.rstrip(b"\r\n")) :]
                    copy.write(
                        (written.encode(errors="backslashreplace") + end) if changed else b""
                    )
                    number += 1
                    continue
            copy.write(line)
            number += line.endswith(b"\n")


def _delimited(file: InputFile, out: IO[bytes], cutter: Cutter, settings: ScanSettings) -> None:
    with delimited.opened(file, settings) as (table, _), streams.written_like(file, out) as copy:
        assert table is not None
        copy.write(table.opening.encode(errors="surrogateescape"))
        for number, cells, written in table.rows():
            if number == cutter.next_position and not isinstance(cells, str):
                row = dict(zip(table.names, map(delimited.decoded, cells), strict=False))
                before = dict(row)
                if (changed := cutter.cleaned(row, table.columns)) is None:
                    continue
                for name in (name for name in row if row[name] != before[name]):
                    at = table.names.index(name)
                    cells[at] = delimited.encoded_like(row[name], cells[at])
                written = _as_row(cells, written, table.delimiter) if changed else written
            copy.write(written.encode(errors="surrogateescape"))


def _as_row(cells: list[str], before: str, delimiter: str) -> str:
    """A row that had no quoting gets none."""
    line = before.rstrip("\r\n")
    is_bare = (
        delimiter == "\t" and line.count("\t") == len(cells) - 1 and not set("\r\n") & set(line)
    )
    if is_bare and not any(each[:1] == each[-1:] == '"' for each in line.split("\t")):
        return "\t".join(cells) + before[len(line) :]
    # A table of one column shows no delimiter, so a cell of it may be cut at any.
    text = io.StringIO()
    csv.writer(
        text, delimiter=delimiter, quoting=csv.QUOTE_ALL if len(cells) == 1 else csv.QUOTE_MINIMAL
    ).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + before[len(line) :]


def _parquet(file: InputFile, out: IO[bytes], cutter: Cutter, settings: ScanSettings) -> None:
    import pyarrow.parquet as pq

    with file.open() as stream:
        table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        codec = table.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
        batches = table.iter_batches(arrow.MOST_ROWS_AT_ONCE, use_threads=False)
        with pq.ParquetWriter(out, table.schema_arrow, compression=codec) as writer:
            group, size = list[pa.RecordBatch](), 0
            most_rows = table.metadata.row_group(0).num_rows
            for batch in _cleaned_batches(batches, cutter, settings):
                group.append(batch)
                size += batch.nbytes
                if size > _GROUP_BYTES or sum(map(len, group)) >= most_rows:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))


def _arrow(file: InputFile, out: IO[bytes], cutter: Cutter, settings: ScanSettings) -> None:
    with arrow.opened(file) as (schema, batches, is_stream, _):
        writer = (pa.ipc.new_stream if is_stream else pa.ipc.new_file)(out, schema)
        for batch in _cleaned_batches(batches, cutter, settings):
            writer.write_batch(batch)
        writer.close()


def _cleaned_batches(
    batches: Iterable[pa.RecordBatch], cutter: Cutter, settings: ScanSettings
) -> Iterator[pa.RecordBatch]:
    """Only the cells that are cut pass through Python, so every other keeps its exact value."""
    first = 1
    for batch in batches:
        columns, done, pieces = Columns.among(batch.schema.names, settings), 0, []
        while (at := cutter.next_position - first) < len(batch):
            row = batch.slice(int(at), 1)
            cells = {
                c.name: arrow.values(row, Column(c.name))[0]
                for c in (columns.content, *columns.more)
            }
            pieces.append(batch.slice(done, int(at) - done))
            if changed := cutter.cleaned(cells, columns):
                for name, cell in cells.items():
                    field = batch.schema.field(name)
                    row = row.set_column(
                        batch.schema.get_field_index(name), field, pa.array([cell], field.type)
                    )
            pieces += [row] * (changed is not None)
            done = int(at) + 1
        first += len(batch)
        yield from filter(len, [*pieces, batch.slice(done)])


def _crawl(file: InputFile, out: IO[bytes], cutter: Cutter, settings: ScanSettings) -> None:
    from warcio.warcwriter import WARCWriter

    # Each record is packed by itself, as in a crawl, so that a reader can start at any.
    by_record = file.name.lower().endswith(".gz")
    with (
        streams.opened(file) as (stream, _),
        streams.written_like(file, out, packed=not by_record) as copy,
    ):
        writer = WARCWriter(copy, gzip=by_record)
        for position, record in crawl.records_in(stream):
            if position == cutter.next_position:
                content = record.raw_stream.read()
                cells: dict[str, Any] = crawl.fields_of(record, content)
                if (changed := cutter.cleaned(cells, Columns.among(cells, settings))) is None:
                    continue
                if changed:
                    content = cells["text"].encode()
                    for name in "WARC-Block-Digest", "WARC-Payload-Digest":
                        record.rec_headers.remove_header(name)
                record.raw_stream, record.length = io.BytesIO(content), len(content)
            writer.write_record(record)


COPIERS: dict[InputKind, Callable[[InputFile, IO[bytes], Cutter, ScanSettings], None]] = {
    "jsonl": _json_lines,
    "csv": _delimited,
    "parquet": _parquet,
    "arrow": _arrow,
    "wet": _crawl,
}
