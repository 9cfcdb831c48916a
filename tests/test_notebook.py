"""A result as a notebook shows it."""

import copy
import dataclasses
import pickle

import pytest
from support import KEY, PROSE_BEFORE, accessibility_faults

import spotmark
from spotmark.text.display import visible

MARKUP = "</div><script>document.title='run'</script><img src=x> &amp; $x$ ž 😀 שלום\r\n\x1b  a"
NOTEBOOK = """<html lang="en"><title>Notebook</title><body style="{}"><main>
<div id="own"><h1>Title</h1><p>A <mark>cell</mark> <b>b</b></p><div>c</div></div>{}</main>"""
STYLES = """[...document.querySelectorAll("html, body, main, #own, #own *")].map(element => {
    const style = getComputedStyle(element)
    return [style.color, style.background, style.font, style.margin, style.padding].join()
})"""


@pytest.mark.parametrize("theme", ["", "background:#111;color:#eee"])
def test_the_text_is_shown_as_text_and_the_page_is_left_alone(browser, verifier, document, theme):
    text = f"\n{MARKUP}\n\n{document}"
    result = verifier.check(text)
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.set_content(NOTEBOOK.format(theme, ""))
    before = page.evaluate(STYLES)
    page.set_content(NOTEBOOK.format(theme, result._repr_html_()))
    assert page.evaluate(STYLES) == before
    assert page.text_content(".spotmark-text") == visible(text, keep_direction=True)
    passages = [text[passage.start : passage.end].strip() for passage in result.passages]
    assert page.locator(".spotmark mark").all_text_contents() == passages != []
    assert page.locator("script, img, style, link").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert accessibility_faults(page) == []


def test_only_the_html_has_the_text_and_nothing_has_the_key(verifier, document):
    result = verifier.check(document)
    words = PROSE_BEFORE[:20]
    html = result.to_html()
    assert (words in html, str(KEY) in html, html.isascii()) == (True, False, True)
    stored = pickle.dumps(result)
    assert words.encode() not in stored
    assert words not in f"{result!r} {result.to_json(tokens=True)} {dataclasses.asdict(result)}"
    for twin in pickle.loads(stored), copy.deepcopy(result):
        assert twin == result
        assert words not in twin.to_html()
        assert "Watermark found" in twin.to_html()
        assert twin.to_html(document) == html


def test_each_of_many_results_shows_its_own_text(verifier, document):
    texts = [document, "", " \n", MARKUP, f"\u200b{PROSE_BEFORE}\u200b \n"]
    for text, result in zip(texts, verifier.check_many(iter(texts)), strict=True):
        assert result.to_html() == verifier.check(text).to_html() == result.to_html(text)


def test_a_result_with_no_places_in_a_text_shows_its_verdict(verifier, writer, answer):
    ids = writer.encode(answer)
    stream = verifier.stream()
    stream.feed(ids)
    for result in (
        verifier.check(answer, localize=False),
        verifier.check(token_ids=ids),
        stream.result(),
    ):
        assert "Watermark found" in result.to_html()
        assert "spotmark-text" not in result.to_html()
        with pytest.raises(spotmark.InputError, match="no places"):
            result.to_html(answer)


def test_another_text_is_refused(verifier, answer):
    with pytest.raises(spotmark.InputError, match="not the text"):
        verifier.check(answer).to_html(answer[1:])
