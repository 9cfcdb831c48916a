"""The HTML report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from spotmark.demo import check_sample
from spotmark.report.document import Document
from spotmark.report.html import render_html

HOSTILE = "</div><script>document.title='run'</script><img src=x> &amp; x != y ž 😀 中文 =1+1"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


def show(browser, documents, width=900):
    page = browser.new_page(viewport={"width": width, "height": 700})
    page.requests = []
    page.on("request", page.requests.append)
    page.set_content(render_html(documents))
    return page


@pytest.mark.parametrize("show_tokens", [False, True])
def test_each_character_is_shown_once_as_text(browser, verifier, document, show_tokens):
    text = f"\n{HOSTILE}\n{document}"
    result = verifier.check(text)
    page = show(
        browser, [Document(name=HOSTILE, text=text, result=result, show_tokens=show_tokens)]
    )
    assert page.text_content(".text") == text
    assert HOSTILE in page.text_content(".name")
    marked = [text[each.start : each.end].strip() for each in result.passages]
    assert page.locator("mark").all_text_contents() == marked != []
    assert (page.locator("u").count() > 0) == show_tokens
    assert page.locator("script, img").count() == 0
    assert page.requests == []


def test_several_documents_fit_a_phone_and_link_to_their_passages(browser, verifier):
    sample, _ = check_sample()
    texts = ["", "x" * 500]
    others = [Document(name="y" * 200, text=text, result=verifier.check(text)) for text in texts]
    page = show(browser, [*others, sample], width=360)
    assert page.locator("h1").all_text_contents()[1:] == [
        "Too little text to tell",
        "Watermark found",
    ]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(f"mark{page.get_attribute('td a', 'href')}").count() == 1
