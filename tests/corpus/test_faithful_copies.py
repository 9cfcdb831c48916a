"""Everything but the marked text reads back equal, whatever the types, values and dialect."""

import csv
import datetime
import decimal
import io
import json
import mailbox
import re
from email.message import EmailMessage
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import left_by, unspaced
from hypothesis import assume, given
from hypothesis import strategies as st
from support import CHAT_MODEL, PROSE_AFTER, PROSE_BEFORE, shared

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning.changes import Changes
from spotmark.corpus.cleaning.cleaner import _COPIERS
from spotmark.corpus.plan import ScanSettings
from spotmark.records import Piece, format_of, read_piece
from spotmark.records.inputs import find_inputs

MARKED = 'The "marked" part\\ stands here,\nand must go: é.'
FRENCH = "Le café de la gare était fermé à Noël."
modes = st.sampled_from(["drop", "cut"])
latin = st.text(st.sampled_from("ab é\"\\,;\t\n|{}[]:'"), max_size=12)


def copied(path, mode, passages, **settings):
    """Copy a file, given the passages that a scan would have found in each row, from 0."""
    settings = ScanSettings(**settings)
    [file] = find_inputs([str(path)]).files
    piece = Piece(kind=format_of(file, settings.read_options), files=(file,), size=file.size)
    records = [
        record for chunk in read_piece(piece, settings.read_options) for record in chunk.records()
    ]
    rows = [
        {"position": records[n].position, "passages": own, "undecided": []}
        for n, own in passages.items()
    ]
    changes = Changes(rows.__iter__, mode == "drop", settings, SecretFinder([]))
    _COPIERS[piece.kind](file, out := io.BytesIO(), changes)
    return out.getvalue()


def passage(before, **more):
    return [{"start": len(before), "end": len(before) + len(MARKED), **more}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("copies")


numbers = st.sampled_from(["1735689600.123456789", "1e400", "-0.0", "1.10", "1E+2", "9" * 30])
strings = st.builds(json.dumps, st.text(max_size=8)) | st.just(r'"\/\u00E9\ud83d"')
json_texts = st.recursive(
    numbers | strings | st.sampled_from(["null", "true", "NaN"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{' ,'.join(items)}]")
        | st.lists(inner, max_size=3).map(
            lambda items: "{" + ",".join(f'"text" : {each}' for each in items) + "}"
        )
    ),
    max_leaves=6,
)


@given(
    mode=modes,
    others=st.tuples(json_texts, json_texts),
    around=st.tuples(latin, latin),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    is_ascii=st.booleans(),
    depth=st.integers(0, 2),
)
def test_json_lines_keep_every_other_byte(folder, mode, others, around, encoding, is_ascii, depth):
    def content(marked):
        cell = f"x{around[0]}{marked}{around[1]}"
        if depth:
            cell = [{"role": "user", "content": MARKED}, {"role": "assistant", "content": cell}]
        if depth == 2:
            cell = json.dumps(cell, ensure_ascii=is_ascii)
        text = json.dumps(cell, ensure_ascii=is_ascii)
        row = f'{{ "a":{others[0]},"text":  {text}, "z":{others[1]}}}\r\n'
        return (("" if marked is None else row) + '{"text": "kept"}').encode(encoding)

    (folder / "a.jsonl").write_bytes(content(MARKED))
    column = "text.1.content" if depth else None
    copy = copied(folder / "a.jsonl", mode, {0: passage(f"x{around[0]}", column=column)})
    assert copy == content("" if mode == "cut" else None)


@given(
    mode=modes,
    cells=st.tuples(latin, latin, latin, latin),
    delimiter=st.sampled_from(",;\t|"),
    dialect=st.sampled_from(
        [
            {},
            {"quoting": csv.QUOTE_ALL},
            {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
        ]
    ),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_csv_keeps_every_other_cell(folder, mode, cells, delimiter, dialect, ending, encoding):
    def table(marked):
        row = [cells[0], f"x{cells[1]}{marked}{cells[2]}", cells[3]]
        return [["path", "text", "note"], *([] if marked is None else [row]), ["a", "kept", FRENCH]]

    options = {"delimiter": delimiter, "lineterminator": ending, **dialect}
    csv.writer(text := io.StringIO(), **options).writerows(table(MARKED))
    (folder / "a.csv").write_bytes(text.getvalue().encode(encoding))
    copy = copied(folder / "a.csv", mode, {0: passage(f"x{cells[1]}")}, quoting="standard")
    read = csv.reader(io.StringIO(copy.decode(encoding), newline=""), **options)
    assert list(read) == table("" if mode == "cut" else None)
    remaining = iter(text.getvalue().encode(encoding))
    assert all(byte in remaining for byte in copy), "Bytes are only ever deleted."


WHOLE = st.integers(-(2**63), 2**63 - 1)
PLAIN_TYPES = [
    (pa.int8(), st.integers(-128, 127)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.bool_(), st.booleans()),
    (pa.decimal128(30, 2), st.integers(-(10**25), 10**25).map(lambda n: decimal.Decimal(n) / 100)),
    (pa.timestamp("ns", "UTC"), WHOLE),
    (pa.timestamp("us"), WHOLE),
    (pa.duration("ns"), WHOLE),
    (pa.date32(), st.dates()),
    (pa.time64("ns"), st.integers(0, 86_399 * 10**9)),
    (pa.binary(), st.binary(max_size=5)),
    (pa.binary(2), st.binary(min_size=2, max_size=2)),
    (pa.large_string(), latin),
    (pa.string_view(), latin),
    (pa.dictionary(pa.int8(), pa.string()), latin),
]


def nested(inner):
    def wrap(pair):
        kind, values = pair[0], st.none() | pair[1]
        entries = st.lists(st.tuples(st.just("k"), values), max_size=1)
        return st.sampled_from(
            [
                (pa.list_(kind), st.lists(values, max_size=2)),
                (pa.large_list(kind), st.lists(values, max_size=2)),
                (pa.struct({"f": kind}), st.fixed_dictionaries({"f": values})),
                (pa.map_(pa.string(), kind), entries),
            ]
        )

    return inner.flatmap(wrap)


def write_table(table, path, form, codec):
    if form == "parquet":
        with pq.ParquetWriter(path, table.schema, compression=codec or "none") as writer:
            writer.write_table(table, 2)
            writer.add_key_value_metadata({"licence": "CC-BY"})
    else:
        opener = pa.ipc.new_file if form == "file" else pa.ipc.new_stream
        with opener(
            path, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
        ) as writer:
            writer.write_table(table, 2)


def read_table(content, form):
    if form == "parquet":
        return pq.ParquetFile(io.BytesIO(content)).read()
    return (pa.ipc.open_file if form == "file" else pa.ipc.open_stream)(content).read_all()


def without_dictionaries(kind):
    """Arrow compares a dictionary's indices, and not only its values."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_dictionaries(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, without_dictionaries(kind.item_type))
    if kind.num_fields:
        return pa.large_list(without_dictionaries(kind.value_type))
    return kind.value_type if pa.types.is_dictionary(kind) else kind


@given(
    data=st.data(),
    mode=modes,
    other=st.recursive(st.sampled_from(PLAIN_TYPES), nested, max_leaves=3),
    text_type=st.sampled_from(
        [pa.string(), pa.binary(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
    ),
    is_chat=st.booleans(),
    form=st.sampled_from(["parquet", "file", "stream"]),
    codec=st.sampled_from([None, "zstd", "lz4"]),
    flagged=st.sets(st.integers(0, 4), min_size=1),
)
def test_arrow_types_read_back_equal(
    folder, data, mode, other, text_type, is_chat, form, codec, flagged
):
    values = data.draw(st.lists(st.none() | other[1], min_size=5, max_size=5))
    is_chat &= text_type != pa.binary()
    if is_chat:
        turn = {"role": pa.string(), "content": text_type, "beside": other[0]}
        text_type = pa.list_(pa.struct(turn))
    schema = pa.schema({"other": other[0], "text": text_type}, {"source": "a crawl"})

    def table(marked):
        rows = [n for n in range(5) if marked is not None or n not in flagged]
        cells = [f"{n}: {marked if n in flagged else 'kept'}." for n in rows]
        if is_chat:
            cells = [
                [{"role": "assistant", "content": cell, "beside": values[n]}]
                for n, cell in zip(rows, cells, strict=True)
            ]
        return pa.table([[values[n] for n in rows], cells], schema=schema)

    assume(form != "parquet" or "string_view" not in str(schema))  # Arrow cannot slice those.
    # Under a null struct, pyarrow may put an index into an empty dictionary.
    assume("dictionary" not in str(other[0]) or "struct" not in str(other[0]))
    path = folder / ("a.parquet" if form == "parquet" else "a.arrow")
    write_table(table(MARKED), path, form, codec)
    column = "text.0.content" if is_chat else None
    copy = copied(path, mode, {n: passage("0: ", column=column) for n in sorted(flagged)})
    found = read_table(copy, form)
    assert found.schema.equals(read_table(path.read_bytes(), form).schema, check_metadata=True)
    plain = pa.schema({field.name: without_dictionaries(field.type) for field in schema})
    assert found.cast(plain).equals(table("" if mode == "cut" else None).cast(plain))
    assert b"stands here" not in copy
    if form == "parquet":
        was, now = pq.read_metadata(path), pq.read_metadata(io.BytesIO(copy))
        assert now.metadata == was.metadata
        if now.num_rows:
            assert now.row_group(0).column(0).compression == was.row_group(0).column(0).compression
    elif len(found):
        magic = {"zstd": b"\x28\xb5\x2f\xfd", "lz4": b"\x04\x22\x4d\x18"}
        compressed = path.read_bytes()
        assert all((magic[name] in copy) <= (magic[name] in compressed) for name in magic)


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_arrow_keeps_its_compression_categories_and_metadata(folder, codec):
    grades = pa.array(["low", "unused", "high"])
    grade = pa.DictionaryArray.from_arrays([2, 0, 2], grades, ordered=True)
    batch = pa.record_batch({"text": [MARKED, "a" * 100_000, "b"], "grade": grade})
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with pa.ipc.new_file(
        folder / "b.arrow", batch.schema, options=options, metadata={"a": "1"}
    ) as w:
        w.write_batch(batch, {"b": "2"})
    copy = copied(folder / "b.arrow", "drop", {0: passage("")})
    assert len(copy) < 5000
    reader = pa.ipc.open_file(copy)
    left, own = reader.get_batch_with_custom_metadata(0)
    assert (reader.metadata[b"a"], own[b"b"], left["grade"].dictionary) == (b"1", b"2", grades)


@pytest.mark.parametrize(
    ("unit", "value"), [("us", datetime.datetime(9999, 12, 31)), ("ns", 1_700_000_000_123_456_789)]
)
def test_sparks_timestamps_keep_their_range_or_their_precision(folder, unit, value):
    table = pa.table({"text": [MARKED, "kept"], "at": pa.array([value] * 2, pa.timestamp(unit))})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, folder / "b.parquet", **options)
    copy = io.BytesIO(copied(folder / "b.parquet", "drop", {0: passage("")}))
    assert pq.read_table(copy, coerce_int96_timestamp_unit=unit) == table[1:]
    assert pq.read_metadata(copy).schema[1].physical_type == "INT96"


def test_a_type_that_cannot_be_written_again_is_refused(scan, answer):
    table = pa.table({"text": [answer, "kept"], "kind": ["A", "B"]})
    pq.write_table(table, "a.parquet", store_schema=False)
    # In the footer's Thrift, this turns the annotation STRING of the column "kind" into ENUM.
    string, enum = b"kind%\x00L\x1c\x00", b"kind%\x08L\x4c\x00"
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(string, enum))
    done = scan("a.parquet", "--clean", "clean")
    assert (done.status, list(Path("clean").iterdir())) == (2, [])
    assert "'kind' cannot be written again" in done.err


@pytest.mark.parametrize("layout", ["openai", "anthropic"])
def test_only_the_marked_argument_of_a_tool_is_cut(scan, answer, layout):
    arguments = {"path": "notes/today.txt", "body": answer, "title": "A short title", "n": 1}
    turn = {"role": "assistant", "tool_calls": [{"function": {"arguments": json.dumps(arguments)}}]}
    if layout == "anthropic":
        turn = {"role": "assistant", "content": [{"type": "tool_use", "input": arguments}]}
    Path("a.jsonl").write_text(json.dumps({"text": [turn]}))
    assert scan("a.jsonl", "--clean", "clean", "--clean-mode", "cut").status == 0
    [turn] = json.loads(Path("clean/a.jsonl").read_text())["text"]
    if layout == "anthropic":
        left = turn["content"][0]["input"]
    else:
        left = json.loads(turn["tool_calls"][0]["function"]["arguments"])
    assert len(left["body"]) < len(answer) / 4
    assert left | {"body": answer} == arguments


@pytest.mark.parametrize("transfer", ["8bit", "quoted-printable", "base64"])
@pytest.mark.parametrize("mode", ["drop", "cut"])
def test_a_mailbox_loses_only_what_is_marked(scan, document, mode, transfer):
    box = mailbox.mbox("in.mbox")
    for body in PROSE_BEFORE, document, PROSE_AFTER:
        (mail := EmailMessage()).set_content(body, cte=transfer)
        box.add(mail)
    box.flush()
    done = scan("in.mbox", "--clean", "clean", "--clean-mode", mode)
    assert (done.status, done.summary["rows"], done.summary["watermarked"]) == (0, 3, 1)
    copy = mailbox.mbox("clean/in.mbox")
    kept = [copy.get_bytes(n, from_=True) for n in (0, len(copy) - 1)]
    assert kept == [box.get_bytes(n, from_=True) for n in (0, 2)]
    assert len(copy) == (3 if mode == "cut" else 2)
    if mode == "cut":
        left = copy[1].get_payload(decode=True).decode()
        assert left.split() == "".join(left_by(done.rows[1], document)).split()

    Path("in.mbox").rename("Inbox")
    unnamed = scan("Inbox", "--clean", "other", "--clean-mode", mode, out="again")
    assert (unnamed.status, "--input-format mbox" in unnamed.err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-8"])
def test_a_cut_document_keeps_its_encoding_and_line_ends(scan, document, encoding):
    Path("a.txt").write_bytes(f"\ufeff{document}".replace("\n", "\r\n").encode(encoding))
    [row] = scan("a.txt", "--clean", "clean", "--clean-mode", "cut").rows
    left = Path("clean/a.txt").read_bytes().decode(encoding)
    assert (left[0], set(re.findall("\r\n?|\n", left))) == ("\ufeff", {"\r\n"})
    assert unspaced(left[1:]) == unspaced(left_by(row, document.replace("\n", "\r\n")))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["drop", "cut"])
def test_the_reported_files_keep_all_but_their_marked_text(scan, mode):
    source = shared("inputs/cleaning")
    Path("watermark.json").write_text('{"key": 20261225}')
    toml = Path("spotmark.toml")
    toml.write_text(toml.read_text().replace("distilbert/distilgpt2", CHAT_MODEL))
    for path in sorted(set(source.iterdir()) - {source / "shared-disclaimer.jsonl"}):
        column = "messages" if path.stem == "nanoseconds" else "text"
        options = "--text-column", column, "--clean-mode", mode, "--clean", f"clean-{path.name}"
        done = scan(str(path), *options, out=f"out-{path.name}")
        assert (done.status, done.summary["watermarked"] > 0) == (0, True)
        content, copy = path.read_bytes(), Path(f"clean-{path.name}", path.name).read_bytes()
        assert len(copy) < len(content)
        if path.suffix in (".csv", ".jsonl"):
            remaining = iter(content)
            assert all(byte in remaining for byte in copy)
        elif path.suffix == ".parquet":
            was, now = (
                pq.read_table(io.BytesIO(each), coerce_int96_timestamp_unit="us").drop_columns(
                    column
                )
                for each in (content, copy)
            )
            kept = [n for n, row in enumerate(done.rows) if mode == "cut" or not row["passages"]]
            assert now.to_pylist() == [was.to_pylist()[n] for n in kept]
            assert pq.read_metadata(io.BytesIO(copy)).metadata == pq.read_metadata(path).metadata
