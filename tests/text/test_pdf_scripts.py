"""PDFs with right-to-left text and with note numbers, as real programs print them."""

import shutil

import pytest
from documents import drawn, needs_libreoffice, pdf_file
from forms import saved_by_libreoffice
from playwright.sync_api import sync_playwright

from spotmark import read_document
from spotmark.documents import parse_document

PARAGRAPHS = {
    "rtl": [
        "لا يزال الأولاد يلعبون خلال المساء، والسلام على أهل البلاد.",
        "صدر الإصدار 3.12 من لغة Python في عام 2023 (بعد انتظار طويل).",
        "הילדים שיחקו בגינה (ליד הבית) עד השעה 18:30, ואז חזרו.",
        "התקנו את Visual Studio Code על 25% מהמחשבים בכיתה.",
    ],
    "ltr": [
        "The sign at the door said ברוכים הבאים to all of the guests who came.",
        "She wrote صباح الخير at the top of the letter, and then put down her pen.",
    ],
}
NOTES = (
    "<p>The harbour froze.<sup>1</sup> Ships<sup>2,3</sup>, it is said,<sup>14</sup> stayed in.</p>"
    "<p>It covers 10<sup>3</sup> km<sup>2</sup> in all. 12 ships left.</p>"
)


def page_of(direction):
    body = "".join(f'<p dir="{direction}">{each}</p>' for each in PARAGRAPHS[direction])
    return f'<meta charset="utf-8"><body style="font-family: \'DejaVu Sans\'">{body}'


def lines_of(text):
    return [line for line in text.splitlines() if line]


@pytest.mark.slow
def test_what_chromium_prints_is_read_as_it_was_written():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for direction, paragraphs in PARAGRAPHS.items():
            page.set_content(page_of(direction))
            assert lines_of(parse_document(page.pdf()).text) == paragraphs
        page.set_content(NOTES)
        first, *rest = lines_of(parse_document(page.pdf()).text)
    assert first == "The harbour froze. Ships, it is said, stayed in."
    assert "".join("".join(rest).split()) == "Itcovers103km2inall.12shipsleft."


@pytest.mark.slow
@needs_libreoffice
def test_what_libreoffice_saves_is_read_as_it_was_written(tmp_path):
    pages = [tmp_path / f"{direction}.html" for direction in PARAGRAPHS]
    for page in pages:
        page.write_text(page_of(page.stem), encoding="utf-8")
    for pdf in saved_by_libreoffice(pages, "pdf", tmp_path):
        assert read_document(pdf).split() == " ".join(PARAGRAPHS[pdf.stem]).split()


def test_letters_that_are_drawn_from_the_left_are_read_from_the_right():
    letters = dict(zip("abcdefg", "שלוםעיר", strict=True))
    source = parse_document(pdf_file(drawn([".gfe 120 dcba"]), letters=letters))
    assert source.text == "שלום 120 עיר.\n"


def test_a_raised_number_after_a_sentence_is_left_out():
    line = "BT /F 10 Tf 50 700 Td (It froze.) Tj /F 6 Tf 4 Ts (12) Tj "
    line += "/F 10 Tf 0 Ts ( So 3 left.) Tj ET"
    assert parse_document(pdf_file([line])).text == "It froze. So 3 left.\n"
