from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spotmark
from spotmark.text.files import read_text
from spotmark.text.limits import MAX_FILE_BYTES

TEXTS = [
    "",
    "ab",
    "The café was “naïve” about it — it’s only 5 € for the two of them.\r\n",
    "An even é!",
    "\x1b[31mred\x1b[0m, and more words",
    '{"key": 12}\n',
    "A long and plain opening. " * 2000 + "Then one é.",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_every_usual_encoding_gives_the_same_text(text, encoding):
    assert read_text(BytesIO(text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("城市需要树木，因为树木可以改善空气，也给居民提供阴凉。", "gbk"),
        ("これは日本語の文章です。今日はいい天気ですね。", "shift_jis"),
        ("Он сказал, что у нас всё хорошо, а сор вынесут завтра утром.", "cp1251"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy a šel domů.", "cp1250"),
    ],
)
def test_other_languages_encodings_are_read(text, encoding):
    assert read_text(BytesIO(text.encode(encoding))) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_utf8_is_never_read_as_anything_else(text):
    assert read_text(BytesIO(text.encode())) == text


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7\n1 0 obj", b"PK\x03\x04\x14\x00\x00\x00\x08\x00", bytes(range(256))]
)
def test_what_is_not_plain_text_is_refused(content):
    with pytest.raises(spotmark.InputError, match="not plain text"):
        read_text(BytesIO(content))


def test_a_huge_file_is_refused_without_being_read_to_its_end():
    stream = BytesIO(b"a" * (2 * MAX_FILE_BYTES))
    with pytest.raises(spotmark.InputError, match="limit"):
        read_text(stream)
    assert stream.tell() == MAX_FILE_BYTES + 1
