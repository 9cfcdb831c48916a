"""Word and OpenDocument files as other programs save them, and with text in odd places."""

import pytest
from documents import WORD, archive, open_document, run, word_file

import spotmark
from spotmark.documents import parse_document

HELLO = f"<w:p>{run('Hello')}</w:p>"
WORDS = [f"word{n}" for n in range(30)]
WHITE, TINY = run("i", '<w:color w:val="FEFEFE"/>'), run("q", '<w:sz w:val="2"/>')


@pytest.mark.parametrize(
    "options",
    [
        {"namespace": "http://purl.oclc.org/ooxml/wordprocessingml/main"},
        {"related": [("hyperlink", "#_top", None)]},
        {"related": [("image", "NULL", None), ("styles", "gone.xml", None)]},
        {"main": "text/document2.xml"},
    ],
)
def test_what_word_opens_is_not_called_damaged(options):
    assert parse_document(word_file(HELLO, **options)).text == "Hello"


def test_text_in_other_parts_is_read_or_named():
    diagram = "<model><pt><t><p><r><t>In a diagram</t></r></p></t></pt></model>"
    related = [
        ("diagramData", "diagrams/data1.xml", diagram),
        ("aFChunk", "chunk.html", "<p>In a chunk"),
        ("comments", "comments.xml", f'<w:comments xmlns:w="{WORD}">{HELLO}</w:comments>'),
        ("header", "header1.xml", f'<w:hdr xmlns:w="{WORD}">{HELLO}</w:hdr>'),
        ("footer", "footer1.xml", f'<w:ftr xmlns:w="{WORD}">{HELLO * 50}</w:ftr>'),
    ]
    drawings = '<w:drawing><relIds r:dm="r0"/></w:drawing><w:pict><textpath string="Art"/></w:pict>'
    formula = "<oMath><r><t>x+1</t></r></oMath>"
    source = parse_document(word_file(f"<w:p>{formula}<w:r>{drawings}</w:r></w:p>", related))
    assert source.text == "x+1\n\nIn a diagram\n\nArt\n\nIn a chunk"
    assert source.not_checked == ("its comments", "its headers and footers")


@pytest.mark.parametrize(
    "content",
    [
        word_file(f"<w:p>{WHITE.join(map(run, WORDS))}</w:p>"),
        word_file(f"<w:p>{(TINY + run(' ')).join(map(run, WORDS))}</w:p>"),
        ("<html>" + '<span style="color:#fff">i</span>'.join(WORDS)).encode(),
        ("<html>" + '<b style="font-size:0">q</b> '.join(WORDS)).encode(),
    ],
    ids=["white in Word", "tiny in Word", "white in HTML", "tiny in HTML"],
)
def test_letters_that_cannot_be_seen_are_left_out_and_named(content):
    source = parse_document(content)
    assert source.text == " ".join(WORDS)
    assert source.not_checked[0].startswith(f"{len(WORDS) - 1} characters of hidden text")


def test_white_text_that_can_be_seen_is_read():
    white = '<w:color w:val="FFFFFF"/>'
    shaded = run("dark", f'{white}<w:shd w:fill="000080"/>')
    body = f"<w:p>{run('A banner', white)}</w:p><w:p>{run('On ')}{shaded}</w:p>"
    assert parse_document(word_file(body)).text == "A banner\n\nOn dark"


def test_a_list_within_a_list_starts_again():
    levels = "".join(f'<w:lvl w:ilvl="{n}"><w:numFmt w:val="decimal"/></w:lvl>' for n in (0, 1))
    numbering = (
        f'<w:numbering xmlns:w="{WORD}"><w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>'
    )
    place = '<w:pPr><w:numPr><w:ilvl w:val="{}"/><w:numId w:val="1"/></w:numPr></w:pPr>'
    body = "".join(f"<w:p>{place.format(level)}{run('a')}</w:p>" for level in (0, 1, 1, 0, 1))
    text = parse_document(word_file(body, [("numbering", "numbering.xml", numbering)])).text
    assert text == "1. a\n1. a\n2. a\n2. a\n1. a"


def test_an_opendocument_file_is_read_as_libreoffice_shows_it():
    source = parse_document(
        open_document(
            "<tracked-changes><p>Deleted</p></tracked-changes><h>Title</h>"
            '<p>One<s c="2"/>two<note><note-citation>1</note-citation><note-body><p>Note</p>'
            "</note-body></note><annotation><p>Comment</p></annotation> three<line-break/>four"
            "<frame><text-box><p>Box</p></text-box></frame></p>"
            "<list><list-item><p>Item</p></list-item></list>"
        )
    )
    assert source.text == "Title\n\nOne  two three\nfour\n\n- Item\n\nNote\n\nBox"
    assert (source.kind, source.not_checked) == ("odt", ("its comments",))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (open_document("<p>"), "damaged OpenDocument"),
        (open_document("", **{"META-INF/manifest.xml": "<encryption-data/>"}), "encrypted"),
        (archive({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "damaged"),
        (word_file("", main="xl/workbook.bin"), "xlsb"),
    ],
    ids=range(4),
)
def test_what_is_no_text_document_is_refused_with_its_cause(content, cause):
    with pytest.raises(spotmark.InputError, match=cause):
        parse_document(content)
