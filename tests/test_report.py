"""The HTML report, in a real browser."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PROSE_BEFORE, accessibility_faults

import spotmark
from spotmark.demo import check_sample
from spotmark.documents import typed_document
from spotmark.report.chart import CHANCE, bars
from spotmark.report.document import CheckedDocument
from spotmark.report.html import render_html
from spotmark.report.provenance import provenance
from spotmark.report.wording import findings
from spotmark.text.display import visible

HOSTILE = "</div><script>document.title='run'</script><img src=x> &amp; x != y ž 😀 中文 =1+1"
ODD = st.lists(st.text() | st.sampled_from(["\r\n", "\u200b", "ﬁ", "e\u0301", "שלום", HOSTILE]))


@pytest.fixture(scope="module")
def page(browser):
    page = browser.new_page()
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    return page


def checked(verifier, text, name="a.txt", **options):
    return CheckedDocument(
        name=name, source=typed_document(text), result=verifier.check(text), **options
    )


def show(page, *documents, width=900, scheme="light"):
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.set_content(render_html(documents))


@settings(max_examples=25)
@given(before=ODD.map("".join), inside=ODD.map("".join), show_tokens=st.booleans())
def test_each_character_is_shown_once_as_text(page, verifier, answer, before, inside, show_tokens):
    text = f"\n{before}\n{answer[:300]}{inside}{answer[300:]}".replace(". ", ".\r\n")
    document = checked(verifier, text, HOSTILE, show_tokens=show_tokens)
    show(page, document)
    assert page.text_content(".text") == visible(text, keep_direction=True)
    assert HOSTILE in page.text_content(".name")
    for selector, spans in (
        ("mark", document.passage_spans),
        (".undecided", document.undecided_spans),
    ):
        expected = "".join(visible(text, *span, keep_direction=True) for span in spans)
        assert "".join(page.locator(f".text {selector}").all_text_contents()) == expected
    assert page.locator("mark").count() > 0
    assert (page.locator("u").count() > 0) == show_tokens
    assert page.locator("script, img").count() == 0
    assert page.requests == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_accessible_and_fits_a_phone(page, verifier, document, scheme):
    others = [checked(verifier, text, "y" * 200) for text in ("", "x" * 500, PROSE_BEFORE)]
    detailed = checked(verifier, "שלום עולם\n\n" + document, show_tokens=True)
    show(page, *others, detailed, check_sample()[0], width=360, scheme=scheme)
    assert page.locator("h1").all_text_contents()[2:] == [
        "Watermark found",
        *["Too little text to tell"] * 2,
        "No watermark found",
    ]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert accessibility_faults(page) == []


def test_the_chart_and_the_table_lead_to_the_text_by_keyboard(browser, verifier, answer, tmp_path):
    document = checked(verifier, f"{PROSE_BEFORE}\n\n" * 20 + answer, show_tokens=True)
    (tmp_path / "report.html").write_text(render_html([document]), encoding="utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    for key in *["Tab"] * 4, "Enter", "Tab", "Enter":  # Past the chart, to the first place.
        page.keyboard.press(key)
    assert answer[100:200] in page.text_content(".place:target")
    page.locator(".chart a.found").last.press("Enter")
    assert answer.endswith(page.text_content(":target"))

    score = "getComputedStyle(document.querySelector('mark u').parentNode, '::after').content"
    assert page.evaluate(score) == "none"
    page.get_by_label("Show each token’s score").press("Space")
    assert re.fullmatch(r'"[01]\.\d"', page.evaluate(score))


def test_without_tokens_nothing_finer_than_a_stretch_is_given(verifier, document):
    plain = checked(verifier, document)
    assert not re.search("<u>|<i |pivot", render_html([plain]))
    found = bars(plain)
    assert [bar.start for bar in found] == [0, *(bar.end for bar in found[:-1])]
    assert found[-1].end == len(document)
    assert all(bar.level <= CHANCE for bar in found if not bar.place)
    inside = [bar for bar in found if bar.place]
    assert len(inside) <= 150 / 40
    assert max(bar.level for bar in inside) > CHANCE


def test_it_says_what_was_left_out_and_what_placed_the_passages(verifier, answer):
    twice = checked(verifier, f"{answer}\n\n{PROSE_BEFORE}\n\n{answer}")
    assert re.fullmatch(r"some text repeats a passage.*\(line 5\)", findings(twice)["Repeated"])
    other = checked(spotmark.Verifier(verifier.profiles, localizer="spot"), answer)
    assert "spot" not in provenance(other)["Passages"]
    assert provenance(other)["Token marks"] == "spot localizer"


def test_it_says_how_to_repeat_the_check_and_where_the_pages_are(page, verifier, document):
    plain = checked(verifier, document.replace("e", "е"))
    starts = 0, 100, len(PROSE_BEFORE) + 300
    source = replace(
        plain.source, kind="pdf", page_starts=starts, not_checked=("page 1 is a picture",)
    )
    show(page, replace(plain, source=source))
    assert page.locator("td").all_text_contents()[:2] == ["1", "pages 2–3"]
    words = page.text_content("main")
    for fact in source.sha256, "page 1 is a picture", "U+0435 cyrillic small", "who used the model":
        assert fact in words


def test_without_passages_it_still_says_that_look_alikes_accuse_no_one(verifier, document):
    text = document.replace("e", "е")
    result = verifier.check(text, localize=False)
    report = render_html([CheckedDocument(name="a", source=typed_document(text), result=result)])
    assert "which part of the text" in report
    assert "do not show who put them in" in report
