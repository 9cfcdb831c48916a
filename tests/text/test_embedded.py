"""Text in odd places within documents: pictures, symbols, outputs, and markup that is extreme."""

import base64
import json
import shutil
import zipfile
from email.message import EmailMessage
from io import BytesIO

import docx
import numpy as np
import pytest
from documents import archive, open_document, run, saved, word_file
from PIL import Image, ImageDraw, ImageFont

from spotmark.documents import parse_document
from spotmark.documents.document import LARGE_PICTURES
from spotmark.text.readings import find_readings

needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
LINES = (
    "The harbour was quiet when the boats came home",
    "and the whole town went down to meet them",
)


def picture(*lines):
    """Return a PNG of some lines. Its paper has a grain, so that the file is no icon."""
    image = Image.fromarray(np.random.default_rng(0).integers(252, 256, (300, 900), np.uint8))
    font = ImageFont.load_default(32)
    ImageDraw.Draw(image).multiline_text((30, 90), "\n".join(lines), 0, font, spacing=14)
    return saved(image, format="PNG")


def book(chapter, **members):
    package = '<package><item id="1" href="text/a.xhtml"/><itemref idref="1"/></package>'
    container = '<container><rootfile full-path="book.opf"/></container>'
    files = {"META-INF/container.xml": container, "book.opf": package, "text/a.xhtml": chapter}
    return archive(files | members)


def in_word(png):
    document = docx.Document()
    document.add_paragraph("Before")
    document.add_picture(BytesIO(saved(Image.new("L", (900, 300)), format="PNG")), width=900_000)
    document.add_picture(BytesIO(picture()))
    document.add_paragraph("After")
    with zipfile.ZipFile(BytesIO(saved(document))) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    return archive(parts | {"word/media/image2.png": png})


def in_open_document(png):
    frame = '<frame width="16cm" height="2.1in"><image href="a.png"/></frame>'
    return open_document(f"<p>Before</p><p>{frame}</p><p>After</p>", **{"a.png": png})


def in_open_slides(png):
    frame = '<frame width="16cm" height="2.1in"><image href="a.png"/></frame>'
    page = f"<page><p>Before</p>{frame}<p>After</p></page>"
    content = f"<document><body><presentation>{page}</presentation></body></document>"
    media_type = "application/vnd.oasis.opendocument.presentation"
    return archive({"mimetype": media_type, "content.xml": content, "a.png": png})


def in_powerpoint(png):
    def related(kind, target):
        return f'<rels><rel Id="a" Type="/{kind}" Target="{target}"/></rels>'

    before, after = (f"<sp><txBody><p><t>{t}</t></p></txBody></sp>" for t in ("Before", "After"))
    return archive(
        {
            "_rels/.rels": related("officeDocument", "presentation.xml"),
            "presentation.xml": '<p xmlns:r="r"><sldIdLst><sldId r:id="a"/></sldIdLst></p>',
            "_rels/presentation.xml.rels": related("slide", "a.xml"),
            "a.xml": f'<sld>{before}<pic><blip embed="a"/></pic>{after}</sld>',
            "_rels/a.xml.rels": related("image", "a.png"),
            "a.png": png,
        }
    )


def in_page(png):
    source = "data:image/png;base64," + base64.b64encode(png).decode()
    return f'<html><p>Before<p><img src="{source}"><p>After'.encode()


def in_book(png):
    return book(
        '<p>Before</p><svg><image xlink:href="../a.png"/></svg><p>After</p>', **{"a.png": png}
    )


def in_mail(png):
    message = EmailMessage()
    message.set_content('<p>Before<p><img src="cid:a@b"><p>After', subtype="html")
    message.add_related(png, "image", "png", cid="<a@b>")
    return bytes(message)


HOLDERS = [in_word, in_open_document, in_open_slides, in_powerpoint, in_page, in_book, in_mail]


@needs_tesseract
@pytest.mark.slow
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_pictures_text_is_read_in_its_place(holder):
    document = parse_document(holder(picture(*LINES)))
    assert document.text.split() == f"Before {' '.join(LINES)} After".split()
    assert (document.ocr_language, document.not_checked) == ("eng", ())


@needs_tesseract
@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "unread"),
    [((), (LARGE_PICTURES,)), (("Harbour Works",), ())],
    ids=["no print", "logo"],
)
def test_a_picture_with_no_prose_adds_no_text(lines, unread):
    document = parse_document(in_page(picture(*lines)))
    assert (document.text, document.not_checked) == ("Before\n\nAfter", unread)
    assert document.ocr_language is None


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_picture_that_cannot_be_read_is_named(holder):
    document = parse_document(holder(b"<svg>" + b"no bitmap " * 2000))
    assert (document.text, document.not_checked) == ("Before\n\nAfter", (LARGE_PICTURES,))


@pytest.mark.slow
def test_without_tesseract_a_picture_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert parse_document(in_page(picture(*LINES))).not_checked == (LARGE_PICTURES,)


def test_words_emoji_and_symbols_are_read():
    forms = '<Choice><symEx char="1F680"/></Choice><Fallback><w:t>🚀</w:t></Fallback>'
    emoji = f"<w:r><AlternateContent>{forms}</AlternateContent></w:r>"
    symbols = '<w:r><w:sym w:char="2192"/><w:sym w:char="F0FC"/></w:r>'
    assert parse_document(word_file(f"<w:p>{run('Go ')}{emoji}{symbols}</w:p>")).text == "Go 🚀→"


@pytest.mark.parametrize("before", ["the", "the "])
def test_a_page_break_parts_two_words_by_one_space(before):
    page_break = '<w:r><w:br w:type="page"/></w:r>'
    body = f"<w:p>{page_break}{run(before)}{page_break}{run('end')}{page_break}</w:p>"
    assert parse_document(word_file(body)).text == "the end"


@pytest.mark.parametrize(
    ("output", "text", "unread"),
    [
        ({"data": {"text/latex": ["$x$ is", " so"], "text/plain": "<Latex>"}}, "$x$ is so", None),
        ({"data": {"application/json": {"a": ["One", 2, {"b": "Two"}]}}}, "One\n\nTwo", None),
        ({"data": {"image/svg+xml": "<svg><text>Drawn</text></svg>"}}, "Drawn", None),
        ({"data": {"text/x-rst": "Other", "text/plain": "<Rst>"}}, "Other", None),
        ({"data": {"text/html": "<div></div>", "text/plain": "Plain"}}, "Plain", None),
        ({"data": {"image/png": "AAAA", "text/plain": "A caption"}}, "A caption", "pictures"),
        ({"data": {"application/vnd.jupyter.widget-view+json": {}}}, "", "extensions"),
        ({"data": {"text/plain": r"'a\\n\tb\u200b'"}}, "a\\n\tb\u200b", None),
        ({"output_type": "pyout", "html": ["<p>Old"], "text": ["<HTML>"]}, "Old", None),
    ],
)
def test_each_kind_of_a_notebooks_output_is_read_or_named(output, text, unread):
    document = parse_document(json.dumps({"cells": [{"outputs": [output]}]}).encode())
    assert document.text == text
    assert [unread in each for each in document.not_checked] == [True] * bool(unread)


def test_literal_sections_of_xhtml_are_text():
    chapter = '<?xml version="1.0"?><html><p>If <![CDATA[a < b && <c> d]]> then</p></html>'
    for content in book(chapter), chapter.encode():
        assert parse_document(content).text == "If a < b && <c> d then"


@pytest.mark.parametrize(
    "hidden",
    [
        '<section display="none"><p>{}</p></section>',
        '<section display="condition" is-hidden="true"><p>{}</p></section>',
        '<section display="none"><p><frame><text-box><p>{}</p></text-box></frame></p></section>',
        '<p><hidden-paragraph is-hidden="true"/>{}</p>',
    ],
)
def test_what_opendocument_hides_is_left_out_and_named(hidden):
    shown = '<section display="condition"><p>Shown</p></section>'
    document = parse_document(open_document(hidden.format(LINES[0]) + shown))
    assert document.text == "Shown"
    assert document.not_checked[0].startswith(f"{len(LINES[0])} characters of hidden text")


def test_the_readings_of_a_deep_list_grow_only_with_its_length():
    document = parse_document(b"<html>" + b"<ul><li>an item" * 400)
    readings = find_readings(document.text, len, document.formatting).alternatives
    assert max(len(reading.rewritten.text) for reading in readings) < 6 * len(document.text)


@pytest.mark.parametrize("style", ["{}", "font-size:{}", "color:{}", "a:b{}"])
def test_a_long_style_is_read_at_once(style):
    """Were the time to grow with the square of the length, this would take hours."""
    page = f'<html><p style="{style.format("1" * 1_000_000)};font-weight:bold">Words'
    document = parse_document(page.encode())
    assert (document.text, document.formatting.spans[0].opening) == ("Words", "**")
