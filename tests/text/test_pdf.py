"""PDFs: what a viewer shows is read in its order, or is named."""

import re
import textwrap
from itertools import chain, zip_longest

import pytest
from documents import drawn, pdf_file
from support import PROSE_BEFORE

from spotmark.documents import parse_document
from spotmark.text.readings import find_readings
from spotmark.text.tokenizer import load_tokenizer

TEXT = " ".join([re.sub("[^A-Za-z,. ]", "", PROSE_BEFORE)] * 3)
LINES = textwrap.wrap(TEXT, 26, break_on_hyphens=False)[:36]
WORDS = " ".join(LINES).split()


def read(*pages, **options):
    return parse_document(pdf_file(*pages, **options))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("by_row", [True, False])
def test_columns_are_read_one_after_the_other(count, by_row):
    rows, title = 36 // count, "A title that goes right across all of the columns below it"
    columns = [drawn(LINES[i * rows :][:rows], 50 + 175 * i, 740) for i in range(count)]
    body = chain(*zip_longest(*columns)) if by_row else chain(*columns)
    assert read([*body, *drawn([title])]).text.split() == title.split() + WORDS


def test_a_page_is_read_from_the_top_however_it_was_drawn():
    lines = drawn(LINES)
    for operators in lines[::-1], lines[24:] + lines[:12] + lines[12:24]:
        assert read(operators).text.split() == WORDS


def test_a_table_is_read_by_rows():
    names = [f"The name of thing {i}" for i in range(8)]
    uses = [f"What one does with it {i}" for i in range(8)]
    cells = chain(*zip(drawn(names), drawn(uses, 300), strict=True))
    assert read(list(cells)).text.splitlines() == list(map("{} {}".format, names, uses))


def test_a_cell_of_several_lines_is_read_whole():
    cells = [drawn(LINES[2 * i :][:2], 50 + 175 * (i % 3), 740 - 30 * (i // 3)) for i in range(18)]
    assert read(list(chain(*cells))).text.split() == WORDS


def test_running_heads_and_line_numbers_are_not_the_text():
    pages = [
        [
            *drawn([f"Journal of Ponds, page {n + 1}"], y=815),
            *chain(
                *zip(
                    drawn(range(12 * n + 1, 12 * n + 13), 20), drawn(LINES[12 * n :]), strict=False
                )
            ),
            *drawn([f"- {n + 1} -"], 280, 30),
        ]
        for n in range(3)
    ]
    assert read(*pages).text.split() == WORDS


def test_a_last_short_line_is_no_page_number():
    assert read(drawn(LINES) + drawn(["x = 1"], y=100)).text.split() == [*WORDS, "x", "=", "1"]


@pytest.mark.parametrize("entries", ["/Widget/FT/Tx/T(a)/V", "/FreeText/DA(/F 9 Tf)/Contents"])
def test_what_was_typed_onto_a_page_is_read(entries):
    source = read(drawn(["Answer below."]), annotation=f"/Subtype{entries}(One line.\\rAnother.)")
    assert (source.text.split("\n")[2:4], source.not_checked) == (["One line.", "Another."], ())


def test_a_comment_is_named():
    source = read(drawn(LINES), annotation="/Subtype/Text/Contents(See me.)")
    assert source.not_checked == ("comments and stamps on page 1",)


@pytest.mark.parametrize("shift", [0xF000, -29, 1], ids=["private", "glyph numbers", "scrambled"])
def test_letters_that_extract_as_nonsense_are_named_with_the_advice_of_ocr(
    shift, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", str(tmp_path))  # Tesseract would read them.
    letters = {chr(code): chr(code + shift) for code in range(ord("A"), ord("z") + 1)}
    [unread] = read(drawn(LINES), letters=letters).not_checked
    assert "page 1" in unread
    assert "OCR" in unread


def test_letters_that_are_drawn_as_shapes_are_named():
    shapes = [f"{x} 99 m {x} 109 l {x + 3} 104 l h f" for x in range(50, 550)] * 3
    assert "as shapes" in read(drawn(LINES) + shapes).not_checked[0]


@pytest.mark.parametrize("stand_ins", ["ƟƩŌ", "\ue001\ue002\ue003", "\x1c\x1b\x0e"])
def test_a_ligature_is_read_as_the_letters_that_make_words(stand_ins):
    words = "The na#onal sta#on is o@en a be$er op#on a@er a li$le #me."
    text = read(drawn([words]), letters=dict(zip("#$@", stand_ins, strict=True))).text
    tokenizer = load_tokenizer("distilbert/distilgpt2")
    last = find_readings(text, tokenizer.count_tokens).alternatives[-1]
    assert (
        last.rewritten.text
        == "The national station is often a better option after a little time.\n"
    )


def test_white_letters_in_place_of_spaces_are_read_as_spaces():
    filler = ") Tj 1 g (i) Tj 0 g ("
    source = read(drawn([line.replace(" ", filler) for line in LINES]))
    assert source.text.split() == WORDS
    assert "hidden text" in source.not_checked[0]
