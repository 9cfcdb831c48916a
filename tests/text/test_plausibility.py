"""The guard against readers that give too little, or text that is no language."""

import base64
import io
import json
import quopri
import zipfile

import pytest
from submissions import word
from support import PROSE_AFTER, PROSE_BEFORE, ROOT

from spotmark.documents import parse_document
from spotmark.documents.document import Document
from spotmark.documents.plausibility import MOST_OF_THE_TEXT, NO_LANGUAGE, unread_parts

PROSE = f"{PROSE_BEFORE} {PROSE_AFTER}"
RUSSIAN = "Зелёные парки нужны каждому городу, и жители это хорошо понимают. " * 8


def with_unknown_part(docx, text):
    stream = io.BytesIO(docx)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("word/future.xml", f"<a><b>{text[:200]}</b><b>{text[200:]}</b></a>")
    return stream.getvalue()


def test_words_that_a_reader_does_not_know_of_are_named():
    assert parse_document(with_unknown_part(word("Title"), PROSE)).not_checked == (
        MOST_OF_THE_TEXT,
    )
    assert parse_document(with_unknown_part(word(PROSE), PROSE)).not_checked == ()
    assert parse_document(word("Title")).not_checked == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_any_reader_that_loses_most_of_a_file_is_caught(encoding):
    content = b"\1\2" + PROSE.encode(encoding)
    assert unread_parts(content, Document("Title", kind="rtf")) == (MOST_OF_THE_TEXT,)
    assert unread_parts(content, Document(PROSE.replace(". ", ".\n"), kind="rtf")) == ()


@pytest.mark.parametrize(
    "text",
    [
        base64.encodebytes(PROSE.encode()).decode(),
        json.dumps({"body": base64.b64encode(PROSE.encode()).decode()}),
        PROSE.encode().hex(),
        " ".join(PROSE),
        "".join(filter(str.isalpha, PROSE)),
        RUSSIAN.encode("cp1251").decode("latin-1"),
        RUSSIAN.encode("ascii", "replace").decode(),
        quopri.encodestring(RUSSIAN.encode()).decode(),
        "".join(chr(0xF000 + ord(c)) if c.isalpha() else c for c in PROSE),
    ],
    ids=lambda text: ascii(text[:8]),
)
def test_text_that_is_no_language_is_named(text):
    assert parse_document(text.encode(), "a.txt").not_checked == (NO_LANGUAGE,)


def test_real_text_of_every_kind_passes():
    rows = map(json.loads, (ROOT / "benchmarks/data/test.jsonl").read_text("utf-8").splitlines())
    mendable = RUSSIAN.encode().decode("latin-1")
    links = "\n".join(f"https://example.org/{'path/' * 12}{n}.html" for n in range(20))
    for text in [*(row["text"] for row in rows), RUSSIAN, mendable, links, "城市需要树木。" * 80]:
        assert unread_parts(text.encode(), Document(text, kind="html")) == (), text[:40]
