"""Scans, screenshots and photographs, read by the real Tesseract."""

import json
import shutil
import textwrap
import time
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pypdfium2
import pytest
import scans
from documents import drawn, pdf_file, saved
from PIL import Image, ImageFilter, ImageOps
from playwright.sync_api import sync_playwright
from support import CHAT_MODEL, MODEL, PROSE_BEFORE, assert_holds_level, random_profile, shared

from spotmark import ConfigError, InputError, Profile, Verifier, read_document
from spotmark.documents import parse_document, subprocesses
from spotmark.text.readings import find_readings

pytestmark = pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")

TEXT = (
    "The ferry left the harbour before dawn, and the few passengers on board stood at the rail to "
    "watch the lights of the town grow small behind them."
)
GERMAN = (
    "Die Fähre verließ den Hafen früh am Morgen, und die wenigen Gäste sahen vom Deck aus zu, wie "
    "die Lichter der Stadt immer kleiner wurden. Später gab es Kaffee, und der Kapitän erzählte "
    "von seinen Reisen nach Norden, die er als junger Mann gemacht hatte."
)
MARKDOWN = (
    "Here is what I would pack for a week of walking in the hills, whatever the forecast says "
    "about the weather on the day that you leave home.\n\n"
    "1. **Strong boots**: They keep your feet dry on wet ground.\n"
    "2. **Paper maps:** They work when the battery is empty.\n\n"
    "Some smaller things are also useful:\n\n"
    "- a whistle for calling others\n- plasters for your heels\n- matches in a dry box"
)


def picture(text=TEXT):
    """Some lines at 200 dpi."""
    lines = textwrap.wrap(text, 55)
    operators = drawn(lines)
    pdf = pdf_file(operators).replace(b"/Courier", b"/Helvetica/Encoding/WinAnsiEncoding")
    page = pypdfium2.PdfDocument(pdf)[0].render(200 / 72, grayscale=True).to_pil()
    return page.crop((100, 110, 960, 190 + 36 * len(lines)))


def png(text=TEXT):
    return saved_as(picture(text), "PNG")


def saved_as(image, kind, **options):
    return saved(image, format=kind, **options)


def joined(*pdfs):
    whole = pypdfium2.PdfDocument.new()
    for pdf in pdfs:
        whole.import_pages(pypdfium2.PdfDocument(pdf))
    return saved(whole)


def assert_is_read(content, text=TEXT, **options):
    source = parse_document(content, **options)
    assert (source.text.split(), source.not_checked) == (text.split(), ())
    return source


def test_a_picture_is_read_and_says_how():
    source = assert_is_read(png())
    assert (source.kind, source.ocr_language) == ("picture", "eng")


@pytest.mark.slow
def test_every_format_and_way_of_saving_gives_the_same_text():
    plain = picture()
    lying = Image.Exif()
    lying[0x0112] = 6  # The camera was on its side.
    shadow = np.asarray(plain) * np.linspace(0.35, 1, plain.width)
    photograph = Image.fromarray(shadow.astype(np.uint8)).rotate(90, expand=True)
    light_on_nothing = Image.merge("LA", [Image.new("L", plain.size, 255), ImageOps.invert(plain)])
    for content in (
        saved_as(photograph, "JPEG", exif=lying),
        saved_as(ImageOps.invert(plain), "WEBP"),
        saved_as(plain.rotate(4, Image.Resampling.BICUBIC, expand=True, fillcolor=255), "GIF"),
        saved_as(plain, "BMP"),
        saved_as(light_on_nothing, "PNG"),
        saved_as(Image.fromarray(np.asarray(plain).astype(np.uint16) * 257), "TIFF"),
    ):
        assert_is_read(content)


@pytest.mark.slow
def test_each_page_of_a_tiff_is_read_however_it_lies():
    texts = [TEXT.replace("ferry", ship) for ship in ("ferry", "liner", "steamer")]
    first, *rest = (picture(text).rotate(90 * i, expand=True) for i, text in enumerate(texts))
    content = saved_as(first, "TIFF", save_all=True, append_images=rest)
    source = assert_is_read(content, " ".join(texts))
    assert len(source.page_starts) == 3


@pytest.mark.slow
def test_a_pdf_is_read_where_it_is_typed_scanned_and_pictured():
    pdf = pypdfium2.PdfDocument(pdf_file(drawn(["Above the picture."]), drawn(["The end."])))
    image = pypdfium2.PdfImage.new(pdf)
    image.set_bitmap(pypdfium2.PdfBitmap.from_pil(picture(TEXT.replace("ferry", "liner"))))
    image.set_matrix(pypdfium2.PdfMatrix().scale(470, 103).translate(50, 600))
    page = pdf[0]
    page.insert_obj(image)
    page.gen_content()
    content = joined(scans.as_pdf([picture().rotate(270, expand=True)]), saved(pdf))
    expected = f"{TEXT} Above the picture. {TEXT.replace('ferry', 'liner')} The end."
    source = assert_is_read(content, expected)
    assert (source.ocr_language, len(source.page_starts)) == ("eng", 3)
    assert parse_document(pdf_file(drawn(["Typed."]))).ocr_language is None


@pytest.mark.slow
def test_a_screenshot_gives_back_its_markdown():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        content = scans.screenshot(
            browser, MARKDOWN, *scans.SCREENS["dark screenshot, dense screen"]
        )
    source = parse_document(content)
    readings = find_readings(source.text, len, source.formatting).alternatives
    assert MARKDOWN in [reading.rewritten.text.strip() for reading in readings]


@pytest.mark.slow
def test_a_wrong_language_is_named_and_the_right_one_is_read():
    [unread] = parse_document(png(GERMAN)).not_checked
    assert "language eng but seems to be deu" in unread
    assert assert_is_read(png(GERMAN), GERMAN, ocr_language="deu").ocr_language == "deu"


@pytest.mark.slow
def test_an_attached_picture_is_read_with_its_mail():
    mail = EmailMessage()
    mail.set_content("See the picture.")
    mail.add_attachment(png(), "image", "png", filename="answer.png")
    source = assert_is_read(mail.as_bytes(), f"See the picture. {TEXT}", name="a.eml")
    assert source.ocr_language == "eng"


def test_pages_that_are_not_reached_in_time_are_named():
    content = joined(pdf_file(drawn(textwrap.wrap(TEXT))), scans.as_pdf([picture()] * 2))
    source = subprocesses.read_pdf(content, "eng", deadline=time.monotonic())
    [unread] = source.not_checked
    assert ("pages 2–3" in unread, "60 seconds" in unread) == (True, True)
    assert (source.text.split(), source.ocr_language) == (TEXT.split(), None)


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    with pytest.raises(InputError, match=r"the language xyz; .* tesseract-ocr-xyz"):
        parse_document(png(), ocr_language="eng+xyz")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"scanned PDF.* needs Tesseract on the path"):
        parse_document(scans.as_pdf([picture()]))


@pytest.mark.parametrize("language", ["", "de", "../eng", "-psm", "eng deu", 7])
def test_a_language_must_have_the_form_of_a_name(language):
    with pytest.raises(ConfigError, match="such as eng"):
        parse_document(b"Text.", ocr_language=language)


@pytest.mark.slow
def test_a_picture_without_text_is_refused_with_the_cause():
    noise = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    clouds = Image.fromarray(noise).resize((400, 400), Image.Resampling.BICUBIC)
    for content, cause in (saved_as(clouds, "PNG"), "no printed text"), (png()[:999], "damaged"):
        with pytest.raises(InputError, match=cause):
            parse_document(content)


@pytest.mark.slow
def test_a_font_that_does_not_say_its_letters_is_recognized():
    letters = {chr(code): chr(code + 0xF000) for code in range(ord("A"), ord("z") + 1)}
    assert_is_read(pdf_file(drawn(textwrap.wrap(TEXT, 55)), letters=letters))


@pytest.mark.slow
def test_a_picture_that_is_hard_to_read_says_so():
    blurred = picture().resize((200, 44)).filter(ImageFilter.GaussianBlur(0.8)).resize((860, 188))
    page = Image.new("L", (860, 376))
    page.paste(picture())
    page.paste(blurred, (0, 188))
    [unread] = parse_document(saved_as(page, "PNG")).not_checked
    assert "passed over a part" in unread


@pytest.mark.slow
@pytest.mark.usefixtures("operator")
def test_the_commands_take_the_language_and_say_that_it_was_used(cli):
    Path("in").mkdir()
    Path("in/brief.png").write_bytes(png(GERMAN))
    Path("in/typed.txt").write_text(TEXT, encoding="utf-8")
    language = "--ocr-language", "deu"
    alone = cli("check", "in/brief.png", *language, "--html", "report.html")
    for output in alone.out, Path("report.html").read_text(encoding="utf-8"):
        assert "text recognition (OCR) in the language deu" in " ".join(output.split())
    assert "weaken a mark: in/brief.png." in " ".join(cli("check", "in", *language).out.split())
    assert (
        json.loads(cli("check", "in/brief.png", *language, "--json").out)["ocr_language"] == "deu"
    )

    scan = "scan", "in", "--out", "out", "--output-format", "parquet", "--workers", "1"
    assert cli(*scan, *language).status == 0
    rows = pq.read_table("out").to_pylist()
    assert [(row["ocr_language"], row["not_checked"]) for row in rows] == [
        ("deu", None),
        (None, None),
    ]
    assert "--ocr-language was deu" in cli(*scan).err


@pytest.mark.slow
def test_the_shared_pdf_whose_font_has_no_letters_is_found():
    verifier = Verifier(Profile("vllm", {"key": 20261225}, CHAT_MODEL))
    result = verifier.check(read_document(shared("inputs/pdf-unmapped-font.pdf")))
    assert (result.verdict, result.not_checked) == ("watermarked", ())


@pytest.mark.slow
def test_unmarked_scans_hold_the_level():
    """Recognition, and the readings of its text, never depend on the key."""
    text = " ".join(PROSE_BEFORE.encode("ascii", "ignore").decode().split()[:110])
    pdf = pdf_file(drawn(textwrap.wrap(text.translate(dict.fromkeys(b"()\\")), 60)))
    document = parse_document(scans.as_pdf(scans.scanned_pages(pdf)))
    assert (document.ocr_language, len(document.text.split()) > 60) == ("eng", True)
    rng = np.random.default_rng(0)
    profiles = (random_profile("vllm", rng, MODEL) for _ in range(400))
    results = [Verifier(p, test="sum").check(document, localize=False) for p in profiles]
    assert_holds_level([result.p_value for result in results])
