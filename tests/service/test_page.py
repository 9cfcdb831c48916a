"""The web page, in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import accessibility_faults

DROP = """text => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "dropped.txt"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture
def page(browser, server):
    page = browser.new_page(viewport={"width": 360, "height": 700})
    messages, requests = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(server.url)
    yield page
    page.close()
    expected = (
        "responded with a status of 4|Blocked script .*frame.html"  # The last is Playwright's.
    )
    assert [each for each in messages if not re.search(expected, each)] == []
    assert all(url.removeprefix("blob:").startswith(server.url) for url in requests)


def check(page):
    page.get_by_role("button", name="Check", exact=True).click()
    return page.frame_locator("#report")


def test_paste_read_and_download(page, server, document, answer, cli):
    page.get_by_label("Access token").fill(server.tokens["full"])
    text = f"<img src=x onerror=alert(1)><script>alert(1)</script>\n\n{document}"
    page.get_by_label("Paste the text").fill(text)
    report = check(page)
    expect(report.locator("h1")).to_have_text("Watermark found")
    assert answer[100:200] in report.locator("mark").text_content()
    assert report.locator(".text").text_content() == text
    assert report.locator(".chart a").first.bounding_box()["width"] > 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    report.locator("td a").click()
    expect(report.locator("mark")).to_be_in_viewport()

    for link in page.locator("#result a").all():
        with page.expect_download() as started:
            link.click()
        started.value.save_as(Path(started.value.suggested_filename).absolute())
    expected = server.check(server.tokens["full"], text=text, report=True).json()["report"]
    assert Path("report.html").read_text(encoding="utf-8") == expected
    Path("jwks.json").write_text(server.client.get("/.well-known/jwks.json").text)
    assert (
        cli("receipts", "verify", "receipt.jws", "checked.txt", "--keys", "jwks.json").status == 0
    )

    page.get_by_label("Paste the text").press("a")
    expect(page.locator("#result")).to_be_hidden()


def test_errors_uploads_and_drops(page, server, document):
    alert = page.get_by_role("alert")
    check(page)
    expect(alert).to_contain_text("Enter your access token")
    page.get_by_label("Access token").fill(server.tokens["verdict"])
    check(page)
    expect(alert).to_have_text("Paste a text, or choose a file.")

    def choose(name, content):
        page.set_input_files("#file", {"name": name, "mimeType": "a/b", "buffer": content})
        return check(page)

    choose("<b>scan.png", b"\x89PNG\0")
    expect(alert).to_contain_text("<b>scan.png: It is a picture")
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        assert accessibility_faults(page) == []
    report = choose("essay.txt", document.encode("utf-16"))
    expect(report.locator("h1")).to_have_text("Watermark found")
    expect(report.locator("mark")).to_have_count(0)
    expect(alert).to_be_empty()

    page.evaluate(DROP, "Too short.")
    expect(check(page).locator(".name")).to_contain_text("dropped.txt")
