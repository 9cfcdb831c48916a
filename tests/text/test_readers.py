"""Word files, web pages and PDFs."""

import zipfile
from contextlib import suppress
from io import BytesIO
from itertools import product
from statistics import mean

import docx
import pypdfium2
import pytest
from documents import archive, needs_libreoffice, saved
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from forms import OFFICE_FILTERS, saved_by_libreoffice
from PIL import Image
from support import PROSE_AFTER, PROSE_BEFORE, gumbel_max_texts

import spotmark
from spotmark.documents import load_document, parse_document
from spotmark.documents.document import LARGE_PICTURES
from spotmark.report.document import CheckedDocument
from spotmark.text import limits


def scan():
    return saved(Image.new("L", (200, 300)), format="PDF")


def blank_pdf(pages):
    document = pypdfium2.PdfDocument.new()
    for _ in range(pages):
        document.new_page(100, 100).close()
    return saved(document)


def among_prose(folder, marked_texts):
    files = [folder / f"{i}.txt" for i in range(len(marked_texts))]
    for file, text in zip(files, marked_texts, strict=True):
        file.write_text(f"{PROSE_BEFORE}\n\n" * 5 + f"{text}\n\n{PROSE_AFTER}", "utf-8-sig")
    return files


def word_overlap(file, verifier, marked):
    source = load_document(file, file.name)
    record = CheckedDocument(name="", source=source, result=verifier.check(source)).to_dict()
    assert record["verdict"] == "watermarked"
    quoted = (source.text[passage["start"] : passage["end"]] for passage in record["passages"])
    found, truth = set(" ".join(quoted).split()), set(marked.split())
    return len(found & truth) / len(found | truth)


@needs_libreoffice
@pytest.mark.parametrize("kind", ["docx", "odt", "html", "pdf"])
@pytest.mark.slow
def test_what_libreoffice_saves_has_its_passage_on_the_right_words(
    kind, verifier, answer, tmp_path
):
    cases = [(answer, verifier)]
    with suppress(pytest.skip.Exception):
        cases += list(gumbel_max_texts())
    texts = among_prose(tmp_path, [t for t, _ in cases])
    files = saved_by_libreoffice(texts, kind, tmp_path)
    overlaps = [word_overlap(f, v, text) for f, (text, v) in zip(files, cases, strict=True)]
    as_text = [word_overlap(f, v, text) for f, (text, v) in zip(texts, cases, strict=True)]
    # A passage leaves out weak sentences in plain text too. The reader must lose nothing more.
    assert mean(as_text) > 0.8
    assert mean(overlaps) > mean(as_text) - 0.02, overlaps


def test_a_browsers_pdf_gives_paragraphs_and_pages(browser, verifier, answer):
    page = browser.new_page()
    page.set_content(
        f'<body style="width:24em;text-align:justify"><p>{PROSE_BEFORE}<p>{PROSE_AFTER}'
        '<p style="break-before:page" id="answer">'
    )
    page.locator("#answer").evaluate("(p, text) => p.textContent = text", answer)
    whole = pypdfium2.PdfDocument(page.pdf())
    whole.import_pages(pypdfium2.PdfDocument(scan()), index=0)
    source = parse_document(saved(whole))
    assert source.text.count("\n\n") == 1
    record = CheckedDocument(name="", source=source, result=verifier.check(source)).to_dict()
    [passage] = record["passages"]
    assert passage["last_page"] == 3
    [unread] = record["not_checked"]
    assert unread.startswith("any text in the pictures that fill page 1 (")
    assert record["log10_p"] < 0.85 * verifier.check(answer).log10_p


@pytest.mark.parametrize(
    ("font", "spacing"),
    [
        *product(["DejaVu Serif"], [-1, 0, 2, 6]),
        ("DejaVu Sans", -1),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in product(["DejaVu Sans Mono", "STIXGeneral", "cmr10"], [0, 2, 6])
        ),
    ],
)
def test_a_page_of_two_lines_keeps_its_words_whole(browser, font, spacing):
    page, words = browser.new_page(), PROSE_BEFORE[:130].split()
    page.set_content(f"<p style='font-family:{font};letter-spacing:{spacing}px'>{' '.join(words)}")
    assert parse_document(page.pdf()).text.split() == words


def test_a_word_file_is_read_as_word_shows_it():
    document = docx.Document()
    document.add_heading("Title")
    paragraph = document.add_paragraph("Kept ")
    paragraph.add_run("unseen ").font.hidden = True
    for tag, words in ("w:del", "old"), ("w:ins", "new"):
        paragraph._p.append(
            parse_xml(f"<{tag} {nsdecls('w')}><w:r><w:t>{words}</w:t></w:r></{tag}>")
        )
    document.styles["Strong"].font.hidden = True
    paragraph.add_run("unseen", style="Strong")
    joined = f"<w:rPr {nsdecls('w')}><w:del/></w:rPr>"
    paragraph._p.get_or_add_pPr().append(parse_xml(joined))
    document.add_paragraph(" and more")
    for item in "One", "Two":
        document.add_paragraph(item, style="List Number")
    document.add_table(1, 1).cell(0, 0).text = "Cell"
    document.add_paragraph("Last", style="List Bullet")
    document.add_picture(BytesIO(saved(Image.new("L", (400, 400)), format="PNG")))
    source = parse_document(saved(document), "no name")
    assert source.not_checked == (LARGE_PICTURES,)
    assert source.text == "Title\n\nKept new and more\n\n1. One\n2. Two\n\nCell\n\n- Last"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_web_page_is_read_as_a_browser_shows_it(encoding):
    page = """<!DOCTYPE html><meta charset="iso-8859-1"><title>No</title><style>p{}</style>
    <h1>Café  “so”</h1><p>A <b>bo</b>ld\r\n <i>word</i> &lt;&amp;<br> next<!-- no --><p hidden>No
    <ol start=3><li>One<li><p>Two</p></ol><pre>\n a  b</pre><script>no</script>
    <div style="--display:none; visibility:hidden">No<b style="visibility:visible">End"""
    text = parse_document(page.encode(encoding)).text
    assert text == "Café “so”\n\nA bold word <&\nnext\n\n3. One\n4. Two\n\n a  b\n\nEnd"


def test_old_html_with_unclosed_tags_is_an_ordinary_file():
    assert (
        parse_document(b"<p><font size=2><b>word " * 3000, "a.htm").text.split() == ["word"] * 3000
    )


def test_a_line_break_in_the_source_is_no_space_in_chinese():
    assert (
        parse_document("<p>城市需\n  要，树木\nand\ntrees".encode(), "a.html").text
        == "城市需要，树木 and trees"
    )


@pytest.mark.parametrize(
    ("markup", "unread"),
    [
        ("<div hidden>{}</div>", "hidden text"),
        ("<template>{}</template>", "hidden text"),
        ('<script>show("{}")</script>', "scripts"),
        ('<iframe srcdoc="{}"></iframe>', "frames"),
        ('<embed src="a.pdf">', "embedded"),
        ('<img src="a.png" height="900">', "pictures"),
        ('<img src="a.png">', "pictures"),
        ("<svg><text>{}</text></svg>", None),
        ('<input value="{}">', None),
        ("</body></html>{}", None),
    ],
)
def test_what_a_page_may_show_is_read_or_named(markup, unread):
    words = "these are the words of an answer that is somewhere in this long page of ours"
    source = parse_document(f"<html><body>{PROSE_BEFORE * 3}{markup.format(words)}".encode())
    assert (words in source.text) == (unread is None)
    assert [unread in each for each in source.not_checked] == [True] * bool(unread)


def test_a_page_may_declare_its_encoding():
    page = '<meta charset="windows-1251"><p>Привет'.encode("cp1251")
    assert parse_document(page, "a.HTM").text == "Привет"


def test_markdown_and_code_keep_the_models_own_marks(tmp_path):
    for name, text in ("a.md", "# Title\n\n**Bold**"), ("a.txt", "<html><p>Code</p>"):
        (tmp_path / name).write_text(text)
        assert spotmark.read_document(tmp_path / name) == text


@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [
        (scan, "", "scanned PDF"),
        (lambda: scan()[:200], "", "damaged or incomplete PDF"),
        (lambda: blank_pdf(limits.MAX_PAGES + 1), "", "3,000 pages"),
        (lambda: saved(docx.Document())[:5000], "", "damaged Word file"),
        (lambda: archive({"word/document.xml": "<no"}), "", "damaged Word file"),
        (lambda: archive({"content.xml": "<a/>"}), "", "not a Word file"),
        (lambda: archive({"word/document.xml": b" <" * 31_000_000}), "", "60 MB of XML"),
        (lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "", "encrypted"),
        (lambda: b"\xd0\xcf\x11\xe0", "", "old Office file"),
        (lambda: saved(Image.new("L", (9, 9)), format="PNG"), "", "picture"),
        (lambda: b"\x7fELF\0\0\1", "", "a program"),
        (lambda: "城市需要树木，居民方面。".encode() * 30 + b"\xff", "", "damaged"),
        (lambda: b"", "a.pdf", "empty"),
        (lambda: b'<?xml version="1.0"?><?mso-application progid="Word"?>', "", "XML of 2003"),
        (lambda: b"<div>" * 30_000, "a.html", "nested"),
        (lambda: b"<script>render()</script>", "a.html", "scripts"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(make, name, cause):
    with pytest.raises(spotmark.InputError, match=cause):
        parse_document(make(), name)


@needs_libreoffice
def test_an_encrypted_pdf_is_named_as_such(tmp_path, monkeypatch):
    locked = (
        'pdf:writer_pdf_Export:{"EncryptFile":{"type":"boolean","value":"true"},'
        '"DocumentOpenPassword":{"type":"string","value":"secret"}}'
    )
    monkeypatch.setitem(OFFICE_FILTERS, "pdf", locked)
    [file] = saved_by_libreoffice(among_prose(tmp_path, ["Text"]), "pdf", tmp_path)
    with pytest.raises(spotmark.InputError, match=r"0\.pdf: It is an encrypted PDF"):
        spotmark.read_document(file)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_part_whose_size_cannot_be_bounded_is_not_unpacked(method):
    stream = BytesIO(saved(docx.Document()))
    with zipfile.ZipFile(stream, "a") as file:
        file.writestr("word/more.xml", "<a/>", method)
    with pytest.raises(spotmark.InputError, match="bzip2 or LZMA"):
        parse_document(stream.getvalue())
