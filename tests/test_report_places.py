"""How much and where, as the outputs show it."""

import csv
import re
from dataclasses import replace

import pytest
from constructed import PLAIN, UNDECIDED, constructed
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from support import accessibility_faults

from spotmark.documents import typed_document
from spotmark.report import files, places
from spotmark.report.document import SharedText
from spotmark.report.html import render_html
from spotmark.report.provenance import provenance
from spotmark.report.terminal import print_report
from spotmark.result import Extent
from spotmark.stats.localization.passages import SENTENCE_LEVEL

ESSAY = [UNDECIDED, -0.1, UNDECIDED, 0, -0.2, UNDECIDED, PLAIN, -8, UNDECIDED, 0, PLAIN]


def test_neighbouring_passages_are_one_place_with_the_least_p_value():
    document = constructed(ESSAY)
    assert [(row.where, row.passages, row.evidence) for row in places.rows(document)] == [
        ("lines 2–5", "3", "tentative"),
        ("lines 8–10", "2", "firm, p = 1.0e-8"),
    ]
    assert places.findings(document) == {
        "How much": "at least 44%, and at most about 82%",
        "Where": "lines 8–10; tentatively lines 2–5",
        "Undecided": "text in lines 1, 3, 6 and 9, which may or may not carry the mark",
    }


def test_the_caveat_gives_the_level_at_which_sentences_are_tested():
    bound, exception, *_ = places.caveats(constructed(ESSAY))
    assert re.search(rf"A whole sentence .* up to 1 time in {1 / SENTENCE_LEVEL:g}\.", bound)
    assert "inside a model's sentence, or run on to it" in exception


def test_a_line_with_a_firm_and_a_tentative_place_is_not_called_both():
    document = constructed([-8, PLAIN, 0])
    one_line = replace(document, source=typed_document(document.text.replace("\n", " ")))
    assert places.findings(one_line)["Where"] == "line 1; tentatively other text in line 1"


@pytest.mark.parametrize(("count", "ending"), [(4, "7"), (5, "2 more")])
def test_a_single_place_that_is_left_over_is_named(count, ending):
    document = constructed([-8, PLAIN] * count)
    assert files.FileRow.of(document).where == f"lines 1, 3, 5 and {ending}"


def test_the_table_counts_the_files_that_share_text_if_it_cannot_name_them():
    document = replace(constructed(ESSAY), shared=SharedText(count=10, was_discounted=False))
    table = files.render_csv([files.FileRow.of(document)], "").decode("utf-8-sig")
    [row] = csv.DictReader(table.splitlines())
    assert row["shared_with"] == "10 other files"


def test_a_bar_with_undecided_text_is_not_solid():
    document = constructed([*[-8] * 8, *[UNDECIDED] * 8, *[-8] * 8])
    pattern = r'<a href="#[^"]*-stretch-\d+" (class="found)?'
    solid = "".join("#" if each else "." for each in re.findall(pattern, render_html([document])))
    assert re.fullmatch(r"#+\.+#+\.", solid)  # The last line break lies outside the place.


def test_the_passages_of_a_text_are_said_to_come_from_the_sentence_model():
    document = constructed(ESSAY)
    assert "a sentence model, and a test of each sentence" in provenance(document)["Passages"]
    without_text = replace(document, source=typed_document(""))
    assert provenance(without_text)["Passages"].endswith(": the edit model")


def test_passages_of_different_profiles_are_different_places():
    document = constructed([-5, UNDECIDED, -5])
    first, second = document.passages
    result = replace(document.result, passages=[first, replace(second, profile="old")])
    assert [place.profile for place in replace(document, result=result).places] == ["vllm", "old"]


def test_a_finding_with_no_passage_still_says_where_the_mark_may_be():
    document = constructed([UNDECIDED, UNDECIDED, PLAIN, PLAIN])
    findings = places.findings(document)
    assert findings["How much"] == "an unknown share, and at most about 50%"
    assert "no sentence" in findings["Where"]
    assert "lines 1–2" in findings["Undecided"]
    assert files.FileRow.of(document).extent_and_places.endswith("too weak to place")


@given(shares=st.lists(st.integers(0, 5_000_000), min_size=2, max_size=2).map(sorted))
def test_an_extent_is_rounded_outwards(shares):
    low, high = (characters / 5_000_000 for characters in shares)
    words = places.describe_extent(Extent(low=low, high=high))
    least = re.search(r"at least ([\d.]+)%", words)
    most = re.search(r"at most about (\d+)%", words)
    assert 100 * low - 1.001 < (float(least[1]) if least else 0) <= 100 * low + 1e-6
    assert 100 * high - 1e-6 <= (float(most[1]) if most else 100) < 100 * high + 1


def test_the_table_has_an_extent_only_for_a_finding_and_corrects_every_p_value():
    documents = [constructed(ESSAY), constructed([PLAIN] * 5, -2), constructed([PLAIN] * 5, -0.1)]
    rows = [*map(files.FileRow.of, documents), files.FileRow(name="b", not_checked="A picture.")]
    table = list(csv.DictReader(files.render_csv(rows, "").decode("utf-8-sig").splitlines()))
    assert [row["p_value_among_files"] for row in table] == ["3.0e-12", "", "0.03", "1"]
    extents = [(row["extent_low"], row["extent_high"], row["extent"]) for row in table]
    assert extents == [("0.44", "0.82", "at least 44%, and at most about 82%"), *[("", "", "")] * 3]
    assert float(table[0]["share_in_passages"]) == pytest.approx(0.445, abs=0.005)


def test_the_terminal_tells_the_stretches_apart_without_colour(capsys):
    print_report(Console(), constructed(ESSAY))
    shown = capsys.readouterr().out
    assert re.findall(r"⟦(\d )?Sentence (\d+)", shown) == [
        *[("1 ", "2"), ("", "4"), ("", "5")],
        *[("2 ", "8"), ("", "10")],
    ]
    assert re.findall(r"⟨Sentence (\d+)", shown) == ["1", "3", "6", "9"]
    assert "Between ⟨ and ⟩: undecided" in shown


def test_the_terminal_abridges_a_long_place(capsys):
    print_report(Console(), constructed([0, UNDECIDED] * 300 + [0]))
    shown = capsys.readouterr().out
    assert len(shown) < 5000
    assert (shown.count("⟦"), shown.count("⟨")) == (shown.count("⟧"), shown.count("⟩"))


@pytest.mark.parametrize("media", ["screen", "print"])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_undecided_text_has_a_pattern_and_a_legend(browser, scheme, media):
    document = constructed(ESSAY)
    page = browser.new_page()
    page.emulate_media(color_scheme=scheme, media=media)
    pattern = "all => all.map(e => getComputedStyle(e).backgroundImage.includes('gradient'))"
    for content, undecided in (
        (render_html([document]), ".text .undecided"),
        (document.result.to_html(document.text), "[title=Undecided]"),
    ):
        page.set_content(content)
        words = "".join(page.locator(undecided).all_text_contents())
        assert re.findall(r"Sentence (\d+)", words) == ["1", "3", "6", "9"]
        assert set(page.locator(undecided).evaluate_all(pattern)) == {True}
        assert set(page.locator("mark").evaluate_all(pattern)) == {False}
        for sentence in "Hatched: undecided text", "polish or translate", "1 time in 25":
            assert sentence in page.inner_text("body")
    page.set_content(render_html([constructed(ESSAY, -3.2, among=40)]))
    assert accessibility_faults(page) == []
