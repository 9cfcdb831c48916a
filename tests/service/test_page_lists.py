"""A reviewer's work on the web page: archives, folders, the clipboard, and the saved record."""

import csv
import io
import re
import shlex
import zipfile
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pages import check, choose, download, drop, press
from playwright.sync_api import expect
from submissions import class_of_eighty, zipped
from support import PROSE_AFTER, PROSE_BEFORE, accessibility_faults, marked_prose, profile_of

from spotmark.report.wording import NOT_COMPARED

pytestmark = pytest.mark.slow


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def record(page):
    with zipfile.ZipFile(download(page, "Download everything")) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def finishes(page, headline):
    expect(page.locator("#status")).to_have_text(f"{headline}.", timeout=90_000)


def names(page):
    return sorted(page.locator("#files tbody bdi").all_inner_texts())


@pytest.fixture(scope="module")
def weak(verifier, answer):
    """Flagged, but not among ten files, and not as text that they share."""
    openings = (answer[:length] for length in range(20, len(answer)))
    return next(each for each in openings if 1e-4 < verifier.check(each).p_value <= 3e-4).encode()


def test_a_class_goes_from_its_zip_to_a_saved_record(page, server, writer, cli):
    prompts = ["The council met on", "Farmers in the north say", "The museum will open"]
    essays = class_of_eighty(marked_prose(writer, profile_of("vllm"), prompts))
    Path("class.zip").write_bytes(
        zipped(essays | {"__MACOSX/._Essay.docx": b"", "a.gz": b"\x1f\x8b"})
    )
    page.get_by_label("Reference").fill("Term 1")
    page.set_input_files("#file", "class.zip")
    check(page)
    finishes(page, "Watermark found in 3 of 81 files")
    assert names(page) == sorted(f"class.zip/{path}" for path in [*essays, "a.gz"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert accessibility_faults(page) == []

    saved = record(page)
    config = str(server.folder / "spotmark.toml")
    cli("check", "class.zip", "--config", config, "--csv", "own.csv", "--reference", "Term 1")
    assert saved["results.csv"] == Path("own.csv").read_bytes()
    assert sum(name.endswith(".report.html") for name in saved) == 81
    assert sum(name.endswith(".receipt.jws") for name in saved) == 80
    flagged = [name for name in saved if re.fullmatch(r"flagged/.*\.docx", name)]
    assert len(flagged) == 3
    zipfile.ZipFile("watermark-record.zip").extractall()
    for name in flagged:
        assert b"this is one of 80 that were checked" in saved[f"{name}.report.html"]
        verified = cli("receipts", "verify", f"{name}.receipt.jws", name, "--keys", "jwks.json")
        assert "watermarked, by profile" in verified.out
    assert page.evaluate("[localStorage.length, sessionStorage.length]") == [0, 1]  # The token.


@pytest.mark.parametrize("way", ["picker", "drop"])
def test_a_folder_gives_a_row_for_each_path(page, tmp_path, way):
    files = {"A/Essay.txt": b"One.", "B/Essay.txt": b"Two.", "B/.DS_Store": b"\0"}
    for path, content in (files | {"C/late.zip": zipped({"<b>.txt": b"Three."})}).items():
        (tmp_path / "class" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "class" / path).write_bytes(content)
    if way == "drop":
        drop(page, tmp_path / "class")
    else:
        page.set_input_files("#folder", tmp_path / "class")
    expect(page.locator("#chosen")).to_contain_text("class/A/Essay.txt")
    expect(check(page)).to_contain_text("3 files")
    assert names(page) == ["class/A/Essay.txt", "class/B/Essay.txt", "class/C/late.zip/<b>.txt"]


@pytest.mark.parametrize("zip64", [False, True])
def test_an_archive_over_the_limit_for_a_request_is_sent_in_parts(page, rng, monkeypatch, zip64):
    def padded(size):
        return b"<html><p>Words.</p><!--" + rng.bytes(size // 2).hex().encode() + b"-->"

    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    files = {f"{n}/é.html": padded(1_200_000) for n in range(3)} | {"film.html": padded(3_100_000)}
    choose(page, {"all.zip": zipped(files, zipfile.ZIP_STORED)})
    check(page)
    finishes(page, "Nothing could be told from 4 files")
    assert names(page) == sorted(f"all.zip/{name}" for name in files)
    expect(page.locator("#files tr.inconclusive")).to_have_count(3)
    expect(page.locator("#files tr.not_checked")).to_contain_text("over the limit of 3 MB")


def test_a_formatted_answer_is_checked_with_its_formatting_until_it_is_edited(page, answer):
    def paste(html):
        other = page.context.browser.new_page()
        other.set_content(html)
        other.keyboard.press("Control+A")
        other.keyboard.press("Control+C")
        box.fill("")
        box.press("Control+V")
        other.close()

    def input_kind():
        check(page)
        finishes(page, "Watermark found")
        return page.locator(".provenance dd").first.inner_text().partition(",")[0]

    box = page.get_by_label("Paste the text")
    formatted = MarkdownIt().render(f"## Café news\n\n- **First:** this.\n- Then that.\n\n{answer}")
    paste(formatted)
    expect(page.locator("#formatted")).to_be_visible()
    assert input_kind() == "HTML"
    expect(page.locator(".text")).to_contain_text("Café news")
    box.press_sequentially(" Mine.")
    expect(page.locator("#formatted")).to_be_hidden()
    assert input_kind() == "plain text"

    # A Copy button may give the Markdown itself, and a page may put other words in its HTML.
    for plain in (
        f"## Café news\n\n- **First:** this.\n- Then that.\n\n{answer}",
        f"Other. {answer}",
    ):
        data = (
            f"setData('text/plain', {plain!r}), e.clipboardData.setData('text/html', {formatted!r})"
        )
        paste(
            f"a<script>document.oncopy = e => (e.preventDefault(), e.clipboardData.{data})</script>"
        )
        expect(box).to_have_value(plain)
        assert input_kind() == "plain text"


def test_results_outlast_typing_cancel_a_new_token_and_back(page, server, document, cli):
    choose(page, {"a.txt": document.encode(), "b.txt": PROSE_BEFORE.encode()})
    check(page)
    finishes(page, "Watermark found in 1 of 2 files")
    page.get_by_label("Reference").press("x")
    page.get_by_label("Access token").fill(server.tokens["passages"])
    expect(page.locator("#level")).to_contain_text("the passages")
    page.go_back()
    choose(page, {"c.txt": b"Third."})
    choose(page, {"b.txt": PROSE_BEFORE.encode(), "a.txt": b"Another of that name."})
    page.route("**/v1/check", lambda route: None)
    with page.expect_request("**/v1/check"):
        check(page)
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("The check was stopped.")
    expect(page.locator("#files tr.watermarked")).to_contain_text("a.txt")
    page.unroute("**/v1/check")
    check(page)
    finishes(page, "Watermark found in 1 of 4 files")
    assert names(page) == ["a (2).txt", "a.txt", "b.txt", "c.txt"]

    expect(page.locator("#outdated")).to_contain_text("since the check of 2 files")
    press(page, "Check those again")
    expect(page.locator("#outdated")).to_be_hidden()
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.dismiss()))
    page.evaluate("location.href = 'healthz'")
    press(page, "Clear the results")
    assert questions == ["beforeunload", "confirm"]
    assert {row["reference"] for row in rows_of(record(page)["results.csv"])} == {"x"}
    press(page, "Clear the results")
    expect(page.locator("#result")).to_be_hidden()


def test_only_what_failed_is_tried_again(page):
    def failing_once(route):
        sent.append(route.request)
        if len(sent) == 2:
            return route.fulfill(status=500, json={"error": {"message": "The service failed."}})
        return route.continue_()

    sent = []
    page.route("**/v1/check", failing_once)
    choose(page, {"a.txt": b"One.", "b.txt": b"Two.", "c.gz": b"\x1f\x8b"})
    check(page)
    expect(page.locator("#unfinished")).to_contain_text("failed on 1 file")
    press(page, "Try those again")
    expect(page.locator("#files tr.inconclusive")).to_have_count(2)
    assert len(sent) == 4


def test_added_files_change_a_finding_as_on_the_command_line(page, server, weak, cli):
    first = {"form.txt": weak}
    # These have the same words, and so much besides that they are not flagged themselves.
    more = {f"long-{n}.txt": weak + f"\n\n{PROSE_BEFORE} {PROSE_AFTER}".encode() for n in (1, 2)}
    choose(page, first)
    expect(check(page)).to_have_text("Watermark found")
    choose(page, more)
    check(page)
    expect(page.locator("#status")).to_contain_text("3 files")
    for name, content in (first | more).items():
        Path(name).write_bytes(content)
    cli(
        "check", *first, *more, "--config", str(server.folder / "spotmark.toml"), "--csv", "own.csv"
    )
    table = download(page, "the table").read_bytes()
    assert table == Path("own.csv").read_bytes()
    [row] = [row for row in rows_of(table) if row["file"] == "form.txt"]
    assert (row["verdict"], row["shared_with"]) == ("inconclusive", "long-1.txt and long-2.txt")


def test_a_comparison_that_fails_is_named_in_every_download(page, document, cli):
    def failing_after_two(route):
        sent.append(route.request)
        return route.abort() if len(sent) > 2 else route.continue_()

    choose(page, {"a.txt": document.encode()})
    expect(check(page)).to_have_text("Watermark found")
    sent = []
    page.route("**/v1/check", failing_after_two)
    choose(page, {"b.txt": b"Words."})
    check(page)
    expect(page.locator("#files tr.watermarked")).to_contain_text("not yet compared")
    saved = record(page)
    row = rows_of(saved["results.csv"])[0]
    assert (row["not_checked"], row["stands_among_files"]) == (NOT_COMPARED, "")
    assert b"Do not act on this alone" in saved["flagged/a.txt.report.html"]
    zipfile.ZipFile("watermark-record.zip").extractall()
    receipt = "flagged/a.txt.receipt.jws", "flagged/a.txt", "--keys", "jwks.json"
    assert NOT_COMPARED in " ".join(cli("receipts", "verify", *receipt).out.split())

    page.unroute("**/v1/check")
    press(page, "Try those again")
    finishes(page, "Watermark found in 1 of 2 files")
    assert NOT_COMPARED.encode() not in b"".join(record(page).values())
    page.route("**/v1/table", lambda route: route.abort())
    assert "flagged/a.txt.report.html" in record(page)
    expect(page.get_by_role("alert")).to_contain_text("but no table")


def test_a_wait_says_why_and_counts_down(page, server):
    page.get_by_label("Access token").fill(server.token("full", rate=1))
    choose(page, {"a.txt": b"One.", "b.txt": b"Two."})
    check(page)
    expect(page.locator("#wait")).to_contain_text("This token may check 1 a minute.")
    timer = page.get_by_role("timer")
    expect(timer).to_be_in_viewport()
    expect(timer).not_to_have_text(timer.inner_text())
    press(page, "Cancel")
    expect(page.locator("#wait")).to_be_hidden()
    expect(page.locator("#files tr.inconclusive")).to_contain_text("a.txt")


@pytest.mark.parametrize("name", ["Zoë’s résumé.txt", "-$(date) `id`.txt", "é.txt"])
def test_a_report_has_its_own_help_and_a_command_that_works(page, cli, name):
    Path(name).write_bytes(PROSE_BEFORE.encode())
    choose(page, {name: PROSE_BEFORE.encode()})
    expect(check(page)).to_have_text("No watermark found")
    page.get_by_text("Why was nothing found?").click()
    expect(page.get_by_text("It may come from another model.")).to_be_visible()
    assert ".md" not in page.inner_text("#result")
    page.get_by_text("What is a receipt?").click()
    for link in "signed receipt", "public keys", *["the document"] * (name != "é.txt"):
        download(page, link)
    command = page.inner_text("code")
    assert not set(command) & set("$`")
    assert cli(*shlex.split(command)[1:]).status == 0


def test_on_a_phone_each_button_and_link_can_be_tapped(page, document):
    choose(page, {"a.txt": document.encode(), "b.txt": b"Words."})
    check(page)
    page.get_by_role("link", name="a.txt").click()
    choose(page, {"c.txt": b"More."})
    controls = "button, #drop label, summary, nav a, table a, .actions a"
    boxes = [each.bounding_box() for each in page.locator(f":is({controls}):visible").all()]
    assert len(boxes) > 15
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44
    folder, remove = page.get_by_text("Choose a folder"), page.locator("#remove")
    above, below = folder.bounding_box(), remove.bounding_box()
    assert below["y"] - above["y"] - above["height"] >= 8
