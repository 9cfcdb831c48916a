"""Tables and text boxes are numbered as a reader counts them, apart from the paragraphs."""

import pytest
from documents import open_document, run, word_file

from spotmark.documents import parse_document
from spotmark.report.numbering import Numbering

PROSE = "An opening paragraph, so that tables are not nearly all of the text."


class Word:
    name = "a.docx"

    def file(self, body):
        return word_file(body)

    def p(self, text, box=None):
        shape = f"<w:pict><w:txbxContent>{box}</w:txbxContent></w:pict>"
        return f"<w:p>{run(text)}{f'<w:r>{shape}</w:r>' if box else ''}</w:p>"

    def table(self, *cells):
        return f"<w:tbl>{''.join(f'<w:tr><w:tc>{cell}</w:tc></w:tr>' for cell in cells)}</w:tbl>"


class OpenDocument:
    name = "a.odt"

    def file(self, body):
        return open_document(body)

    def p(self, text, box=None):
        return f"<p>{text}{f'<frame><text-box>{box}</text-box></frame>' if box else ''}</p>"

    def table(self, *cells):
        rows = (f"<table-row><table-cell>{cell}</table-cell></table-row>" for cell in cells)
        return f"<table>{''.join(rows)}</table>"


class Html:
    name = "a.html"

    def file(self, body):
        return f"<html>{body}".encode()

    def p(self, text, box=None):
        return f"<p>{text}</p>{f'<svg><foreignObject>{box}</foreignObject></svg>' if box else ''}"

    def table(self, *cells):
        return f"<table>{''.join(f'<tr><td>{cell}</td></tr>' for cell in cells)}</table>"


@pytest.fixture(params=[Word, OpenDocument, Html])
def kind(request):
    return request.param()


def places(kind, *parts):
    """Name the place of each digit in a file that has a paragraph and then these parts."""
    source = parse_document(kind.file(kind.p(PROSE) + "".join(parts)), kind.name)
    starts = [source.text.index(digit) for digit in "123456789" if digit in source.text]
    return [Numbering(source).place(start, start + 1) for start in starts]


@pytest.mark.parametrize("empty_paragraphs", [0, 1])
def test_neighbouring_tables_are_counted_apart(kind, empty_paragraphs):
    p, table = kind.p, kind.table
    found = places(kind, table(p("1"), p("2")), p("") * empty_paragraphs, table(p("3")), p("4"))
    assert found == ["table 1", "table 1", "table 2", "paragraph 2"]


def test_what_is_within_a_table_does_not_split_it(kind):
    p, table = kind.p, kind.table
    outer = table(p("1"), table(p("2")), p("3", box=p("4")), p("5"))
    found = places(kind, outer, table(p("6")))
    assert found == ["table 1", "table 1", "table 1", "text box 1", "table 1", "table 2"]


def test_text_boxes_shift_no_paragraph_and_no_table(kind):
    p, table = kind.p, kind.table
    boxes = p("1", box=p("2") + table(p("3"))), p("", box=p("4"))
    found = places(kind, *boxes, p("5"), table(p("6")))
    assert found == ["paragraph 2", *["text box 1"] * 2, "text box 2", "paragraph 3", "table 1"]


def test_a_page_that_is_laid_out_in_a_text_box_has_paragraphs(kind):
    assert places(kind, kind.p("", box=kind.p(PROSE * 9) + kind.p("1"))) == ["paragraph 3"]


@pytest.mark.parametrize(
    ("kind", "items"),
    [
        (Html(), "<ul><li>2</li></ul>"),
        (OpenDocument(), "<list><list-item><p>2</p></list-item></list>"),
    ],
)
def test_a_list_in_a_cell_is_part_of_its_table(kind, items):
    found = places(kind, kind.table(kind.p("1"), items, kind.p("3")), kind.p("4"))
    assert found == ["table 1", "table 1", "table 1", "paragraph 2"]


@pytest.mark.parametrize("shape", ["<rect><p>A label</p></rect>", "<image><p/></image>"])
def test_a_shape_does_not_split_its_paragraph(shape):
    found = places(OpenDocument(), f"<p>1 {shape} 2</p><p>3</p>")
    assert found == ["paragraph 2", "paragraph 2", "paragraph 3"]


def test_tables_of_joined_files_are_counted_apart():
    word = Word()
    chunk = ("aFChunk", "chunk.html", "<table><td>2</table>")
    source = parse_document(word_file(word.p(PROSE) + word.table(word.p("1")), [chunk]))
    numbering = Numbering(source)
    assert [numbering.label(n) for n in range(len(numbering.starts))] == ["¶1", "Tab. 1", "Tab. 2"]
