"""The routes behind the page's list of files: archives, rows and the table."""

import base64
import csv
import io
import json
import shutil
import textwrap
import zipfile

import pytest
from pages import check, choose, press
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect
from servers import bearer
from submissions import zipped
from support import PROSE_BEFORE


def upload(server, path, content, token=None, **data):
    headers = bearer(token or server.tokens["verdict"])
    return server.client.post(path, files={"file": ("a", content)}, data=data, headers=headers)


def test_an_archive_gives_each_file_or_its_fault(server):
    inner = zipped({"c.txt": b"Two."})
    files = {"A/a.txt": b"One.", "b.zip": inner, "d.txt": b" " * 3_000_001, "~$a.docx": b""}
    assert upload(server, "/v1/unpack", zipped(files)).json()["files"] == [
        {"path": "A/a.txt", "content": base64.b64encode(b"One.").decode()},
        {"path": "b.zip/c.txt", "content": base64.b64encode(b"Two.").decode()},
        {"path": "d.txt", "error": "It is over the limit of 3 MB."},
    ]
    for content, cause in (b"PK", "damaged"), (zipped({"a": b"a"}, zipfile.ZIP_BZIP2), "bzip2"):
        [member] = upload(server, "/v1/unpack", content).json()["files"]
        assert cause in member["error"]


def test_a_bomb_is_refused_and_an_archive_counts_against_the_rate(server):
    large = zipped({"a.txt": bytes(8_000_000)})
    for files, cause in (
        ({"a.txt": bytes(16_000_000)}, "limit of 15 MB"),
        ({"a.zip": large, "b.zip": large}, "limit of 15 MB"),
        ({f"{n}.txt": b"" for n in range(501)}, "over 500 files"),
    ):
        response = upload(server, "/v1/unpack", zipped(files))
        assert (response.status_code, cause in response.text) == (413, True)
    token = server.token("verdict", rate=1)
    assert upload(server, "/v1/unpack", zipped({"a": b""}), token).status_code == 200
    assert upload(server, "/v1/unpack", zipped({"a": b""}), token).status_code == 429
    assert server.check(token, "/v1/table", rows=[]).status_code == 429


@pytest.mark.parametrize("level", ["verdict", "passages"])
def test_the_table_holds_no_more_than_the_level(server, document, level):
    token = server.tokens[level]
    texts = {"=a.txt": document, "b.txt": PROSE_BEFORE}
    rows = [server.check(token, text=texts[n], listing={"name": n}).json()["row"] for n in texts]
    assert [row["log10_p"] for row in rows] == [-9, 0]
    table = server.check(server.tokens["full"], "/v1/table", rows=rows).json()["csv"]
    found, other = csv.DictReader(io.StringIO(table.removeprefix("\ufeff")))
    assert found["file"] == "'=a.txt"
    assert found["p_value"].startswith("at most ")
    assert (other["p_value"], other["profiles"]) == ("", "")
    for column in "passages", "share_in_passages", "where", "extent":
        assert bool(found[column]) == (level == "passages")


def test_a_bad_listing_or_row_is_refused_and_not_quoted(server):
    token = server.tokens["full"]
    for listing in "{secret", json.dumps({"name": "a", "shared": {"secret": 3}}), '{"secret": 1}':
        response = upload(server, "/v1/check", b"Words.", listing=listing)
        assert (response.status_code, "secret" in response.text) == (422, False)
    for change in {"outcome": "secret"}, {"log10_p": 400}, {"extent": {"low": 1e308, "high": 1}}:
        rows = [{"name": "a", "not_checked": "", **change}]
        assert server.check(token, "/v1/table", rows=rows).status_code == 422
    batch = {"documents": [{"text": "a"}], "listing": {"name": "a"}}
    assert server.check(token, "/v1/check/batch", **batch).status_code == 422


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs tesseract")
def test_the_page_says_that_text_was_recognized_and_takes_a_language(page, server):
    picture = Image.new("L", (900, 300), 255)
    lines = "\n".join(textwrap.wrap(PROSE_BEFORE, 60)[:6])
    ImageDraw.Draw(picture).text((20, 20), lines, font=ImageFont.load_default(26), spacing=12)
    picture.save(png := io.BytesIO(), "PNG")
    answer = upload(server, "/v1/check", png.getvalue(), ocr_language="eng").json()
    assert answer["ocr_language"] == "eng"

    page.get_by_label("Access token").fill(server.tokens["verdict"])
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Language of scans").fill("xyz")
    choose(page, {"a.png": png.getvalue(), "b.txt": b"Words."})
    check(page)
    expect(page.locator("#files tr.not_checked")).to_contain_text("a.png", timeout=30_000)
    page.get_by_label("Language of scans").fill("eng")
    press(page, "Check those again")
    expect(page.locator("#files tbody")).to_contain_text("by text recognition", timeout=30_000)
    page.get_by_role("link", name="a.png").click()
    expect(page.locator("article:visible header")).to_contain_text("text recognition")
