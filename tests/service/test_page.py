"""The web page, in a real browser."""

import csv
import re
from pathlib import Path

import pypdfium2
import pytest
from pages import check, choose, download, drop, press
from playwright.sync_api import expect
from servers import suspended
from submissions import MARKED, forty_files
from support import PROSE_AFTER, PROSE_BEFORE, accessibility_faults

from spotmark.service.tokens import revoke_token

SMALL_WINDOWS = [(390, 720), (1366, 657)]


def test_paste_read_and_download(page, server, document, answer, cli):
    text = f"<img src=x onerror=alert(1)><script>alert(1)</script>\n\n{document}"
    page.get_by_label("Reference").fill("Case <7>")
    expect(check(page, text)).to_have_text("Watermark found")
    assert answer[100:200] in page.locator(".place").text_content()
    assert page.locator(".text").text_content() == text
    assert page.locator(".chart a").first.bounding_box()["width"] > 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    expected = server.check(server.tokens["full"], text=text, report=True, reference="Case <7>")
    assert download(page, "the report").read_text(encoding="utf-8") == expected.json()["report"]
    assert "Reference: Case &lt;7&gt;" in expected.json()["report"]
    page.get_by_text("What is a receipt?").click()
    for name in "signed receipt", "the document that", "public keys":
        download(page, name)
    command = page.inner_text("code").replace('"', "").split()
    assert cli(*command[1:]).status == 0
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        assert accessibility_faults(page) == []


@pytest.mark.slow
@pytest.mark.parametrize("level", ["full", "verdict"])
def test_three_of_forty_are_on_the_first_screen(page, server, answer, cli, level):
    page.get_by_label("Access token").fill(server.tokens[level])
    choose(page, forty_files(answer))
    expect(check(page)).to_have_text("Watermark found in 3 of 40 files", timeout=60_000)
    for name in MARKED:
        expect(page.get_by_role("link", name=name)).to_be_in_viewport()
    expect(page.locator("#files header")).to_contain_text("for the number of files: 3.")
    rows = page.locator("#files tbody tr")
    expect(rows.nth(3)).to_contain_text(re.compile("essay-2.png.*Not checked.*a picture"))
    expect(rows.nth(4)).to_contain_text(re.compile("essay-7.pdf.*not all was checked.*pages"))
    assert accessibility_faults(page) == []
    listed = download(page, "the table").read_text(encoding="utf-8-sig").splitlines()
    rows = list(csv.reader(listed))
    shared = "Watermark found, with text that it shares with 37 other files"  # All have one prose.
    assert len(rows) == 41
    assert sorted(row[:3:2] for row in rows[1:4]) == [[name, shared] for name in MARKED]

    for name in MARKED:
        page.get_by_role("link", name=name).click()
        expect(page.locator("article:visible .name")).to_contain_text(name)
        expect(page.locator("article:visible h1")).to_be_in_viewport()
        assert download(page, "the report").name == f"{name}.report.html"
        assert download(page, "signed receipt").name == f"{name}.receipt.jws"
        page.get_by_role("link", name="All files").click()
    page.go_back()
    expect(page.locator("article:visible .name")).to_contain_text(MARKED[-1])


def test_only_the_files_that_were_checked_count_against_a_finding(page, verifier, answer, cli):
    openings = (answer[:length] for length in range(20, len(answer)))
    weak = next(each for each in openings if 1e-4 < verifier.check(each).p_value <= 1e-3)
    for other, is_too_weak in (b"\x89PNG", False), (b"Words.", True):
        choose(page, {"=weak.txt": weak.encode()} | {f"{n}.txt": other for n in range(10)})
        check(page)
        status = page.locator("#status")
        expect(status).to_have_text("Watermark found in 1 of 11 files.", timeout=60_000)
        assert ("too weak for so many" in page.inner_text("#files")) == is_too_weak
    assert '"\'=weak.txt"' in download(page, "the table").read_text(encoding="utf-8")


def test_the_list_and_the_report_advise_an_assist(page, verifier, answer):
    endings = (f"{PROSE_BEFORE} {answer[:length]}" for length in range(20, len(answer)))
    close = next(each for each in endings if 2e-3 < verifier.check(each).p_value <= 0.05)
    choose(page, {"close.txt": close.encode(), "other.txt": b"Words."})
    expect(check(page)).to_have_text("No watermark found in 1 of 2 files")
    expect(page.locator("#files header")).to_contain_text("no ground for suspicion")
    expect(page.locator("#files tr.not_found")).to_contain_text("an assist model may tell more")
    page.get_by_role("link", name="close.txt").click()
    expect(page.locator("article:visible header")).to_contain_text("no ground for suspicion")


def test_a_finding_that_is_too_weak_says_so_in_its_downloads(page, server, verifier, answer, cli):
    openings = (answer[:length] for length in range(20, len(answer)))
    weak = next(each for each in openings if 1e-4 < verifier.check(each).p_value <= 1e-3)
    page.get_by_label("Access token").fill(server.tokens["passages"])
    choose(page, {"weak.txt": weak.encode()} | {f"{n}.txt": b"Words." for n in range(10)})
    expect(check(page)).to_have_text("Watermark found in 1 of 11 files")
    assert "but too weak for so many" in download(page, "the table").read_text(encoding="utf-8")
    page.get_by_role("link", name="weak.txt").click()
    expect(page.locator("article:visible h1")).to_contain_text("but too weak for so many files")
    caution = "Do not act on this alone. It is one of 11 files"
    assert caution in download(page, "the report").read_text(encoding="utf-8")
    Path("weak.txt").write_bytes(weak.encode())
    Path("jwks.json").write_text(server.client.get("/.well-known/jwks.json").text)
    receipt = str(download(page, "signed receipt"))
    assert caution in cli("receipts", "verify", receipt, "weak.txt", "--keys", "jwks.json").out


def test_back_to_the_page_sends_no_earlier_file(page, server, document, tmp_path):
    (tmp_path / "a.txt").write_text(document, encoding="utf-8")
    page.set_input_files("#file", tmp_path / "a.txt")
    expect(check(page)).to_have_text("Watermark found")
    page.goto(f"{server.url}/healthz")
    page.go_back()
    expect(check(page, PROSE_BEFORE)).to_have_text("No watermark found")


def test_a_token_outlasts_a_reload_until_it_is_cleared_or_refused(page, server, document):
    field, level = page.get_by_label("Access token"), page.locator("#level")
    page.reload()
    expect(check(page, document)).to_have_text("Watermark found")
    field.fill("")
    page.reload()
    expect(level).to_contain_text("spotmark tokens create NAME")
    assert page.evaluate("sessionStorage.length") == 0

    page.goto(f"{server.url}/#token={server.token('verdict', 'reloader')}")
    expect(level).to_have_text("This token shows the verdict.")
    page.reload()
    expect(level).to_have_text("This token shows the verdict.")
    revoke_token(server.secrets, "reloader")
    page.reload()
    expect(level).to_contain_text(re.compile("was revoked.*spotmark tokens create NAME"))
    assert page.evaluate("sessionStorage.length") == 0


def test_a_token_stays_in_its_own_tab(browser, server):
    with browser.new_context() as context:
        first, second = context.new_page(), context.new_page()
        first.goto(f"{server.url}/#token={server.tokens['full']}")
        expect(first.locator("#level")).to_contain_text("shows everything")
        second.goto(first.url)
        expect(second.locator("#level")).to_contain_text("Enter your access token")
        assert context.storage_state() == {"cookies": [], "origins": []}


def test_the_page_works_where_storage_is_blocked(page, server, document):
    page.add_init_script(
        "Object.defineProperty(window, 'sessionStorage', {get() { throw new DOMException(); }})"
    )
    page.reload()
    page.get_by_label("Access token").fill(server.tokens["full"])
    expect(check(page, document)).to_have_text("Watermark found")


def test_a_result_says_when_its_input_has_changed(page, document, tmp_path):
    expect(check(page, document)).to_have_text("Watermark found")
    page.get_by_label("Paste the text").press("a")
    expect(page.locator("#edited")).to_be_visible()
    expect(check(page, PROSE_BEFORE)).to_have_text("No watermark found")
    expect(page.locator("#edited")).to_be_hidden()

    (file := tmp_path / "a.txt").write_text(document, encoding="utf-8")
    page.set_input_files("#file", file)
    file.write_text(PROSE_BEFORE, encoding="utf-8")
    check(page)
    expect(page.get_by_role("alert")).to_contain_text("a.txt: It was changed or moved")


@pytest.mark.parametrize(("width", "height"), SMALL_WINDOWS)
def test_each_message_is_in_the_window_and_names_its_cause(page, server, tmp_path, width, height):
    page.set_viewport_size({"width": width, "height": height})

    def says(words):
        check(page)
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    says("Paste a text, or choose a file.")
    expect(page.locator("#length")).to_have_text("Up to 50,000 characters.")
    page.get_by_label("Paste the text").fill("a " * 25_001)
    says("has 50,002 characters")
    choose(page, {"<b>" + "scan" * 50 + ".png": b"\x89PNG\0"})
    says("scan.png: It is a picture")
    (tmp_path / "empty").mkdir()
    drop(page, tmp_path / "empty")
    expect(page.get_by_role("alert")).to_have_text("empty: It holds no file.")
    page.get_by_label("Access token").fill(server.token("full", name := f"gone{width}"))
    expect(page.locator("#level")).to_contain_text("shows everything")
    revoke_token(server.secrets, name)
    says("ask the service’s operator for a new one")
    expect(page.locator("#level")).to_contain_text("was revoked")
    page.get_by_label("Access token").fill("")
    says("Enter your access token")
    page.route("**/v1/**", lambda route: route.abort())
    says("could not be reached")


def test_hints_are_explained_and_half_a_date_is_refused(page, document):
    def with_two_profiles(route):
        route.fulfill(json=route.fetch().json() | {"profiles": ["vllm", "other"]})

    page.route("**/v1/info", with_two_profiles)
    expect(check(page, document)).to_have_text("Watermark found")
    page.get_by_text("Options", exact=True).click()
    expect(page.get_by_label("Profile")).to_have_accessible_description(re.compile("A profile is"))
    page.get_by_label("Day on which").press("2")
    check(page)
    expect(page.get_by_role("alert")).to_contain_text("the day is incomplete")


def test_back_retraces_every_link_in_a_report(page, document):
    check(page, f"{PROSE_BEFORE}\n\n" * 6 + document + f"{PROSE_AFTER}\n\n" * 6)
    mark, headline = page.locator(".place"), page.locator("#result h1")
    for _ in range(2):
        page.get_by_role("link", name="Place 1", exact=True).click()
        expect(mark).to_be_in_viewport()
        page.locator("nav").get_by_role("link", name="Summary").click()
        expect(headline).to_be_in_viewport()
    for place in mark, headline, mark, headline:
        page.go_back()
        expect(place).to_be_in_viewport()


def test_a_print_starts_with_the_report_and_loses_no_word(page, document):
    words = [f"word{n}" for n in range(1500)]
    expect(check(page, document + " ".join(words))).to_have_text("Watermark found")
    pages = [each.get_textpage().get_text_range() for each in pypdfium2.PdfDocument(page.pdf())]
    assert "Watermark found" in pages[0]
    assert re.findall(r"word\d+", " ".join(pages)) == words
    assert len(pages) > 2


def test_a_hung_check_can_be_cancelled(page, server, tmp_path):
    (tmp_path / "dropped.txt").write_text(PROSE_BEFORE, encoding="utf-8")
    drop(page, tmp_path / "dropped.txt")
    expect(page.locator("#chosen")).to_have_text("dropped.txt")
    assert len(page.context.pages) == 1
    with suspended(server.workers()[0]):
        check(page)
        press(page, "Cancel")
        expect(page.locator("#status")).to_have_text("The check was stopped.")
    expect(check(page)).to_have_text("No watermark found", timeout=30_000)
    expect(page.locator(".name")).to_contain_text("dropped.txt")
