"""What a report tells a reviewer, where it could mislead."""

import re
from dataclasses import replace

import pytest
from constructed import PLAIN, constructed
from documents import WORD, run, word_file
from playwright.sync_api import expect
from rich.console import Console
from submissions import word
from support import MODEL, PROSE_AFTER, PROSE_BEFORE, marked_prose, profile_of, random_profile

import spotmark
from spotmark.documents import parse_document
from spotmark.report.chart import CHANCE, bars
from spotmark.report.document import CheckedDocument
from spotmark.report.files import FileRow, ranked, remarks, tally
from spotmark.report.html import render_html
from spotmark.report.numbering import Numbering
from spotmark.report.terminal import print_report
from spotmark.report.wording import findings

TWINS = str.maketrans("aeo", "аео")
LINE, LAST = (f"<w:p>{run(words)}</w:p>" for words in "AZ")
NOTES = f'<w:footnotes xmlns:w="{WORD}"><w:footnote>{LINE}{LAST}</w:footnote></w:footnotes>'


def checked(content, name="a.txt", profiles=None, **options):
    verifier = spotmark.Verifier(profiles or [profile_of("vllm")])
    source = parse_document(content if isinstance(content, bytes) else content.encode(), name)
    return CheckedDocument(name=name, source=source, result=verifier.check(source), **options)


@pytest.fixture
def shown(browser, tmp_path):
    def show(document, width=900):
        (tmp_path / "report.html").write_text(render_html([document]), encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 650})
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return show


def test_the_first_block_has_the_date_and_the_places_and_no_statistics(shown, document):
    page = shown(checked(document, reference="Case 7"))
    first = page.inner_text("header")
    assert re.search(r"\d+ \w+ 20\d\d · Reference: Case 7", first)
    assert re.search(r"How much\s+at least \d+%, and .*\s+Where\s+line 3", first)
    assert not re.search(r"\bp =|token", first)
    assert "does not measure editing" in page.inner_text("main")


def test_the_terminal_shows_only_the_rounded_p_value(capsys):
    plain = checked(PROSE_BEFORE)
    print_report(Console(), replace(plain, result=replace(plain.result, log10_p=-2.796)))
    assert re.search(r"p = 0\.002\b", capsys.readouterr().out)


def test_a_near_miss_is_not_called_chance(document):
    plain = checked(PROSE_BEFORE)

    def said(p_log10, **options):
        one = replace(plain, result=replace(plain.result, log10_p=p_log10), **options)
        return render_html([one])

    assert "at most once in 500 times" in said(-2.796)
    assert "no better than" in said(-0.3)
    assert "no better than" not in said(-2.796) + said(0, coarse=True)


@pytest.mark.slow
def test_each_passage_has_its_own_profiles_evidence(shown, writer, answer, rng):
    other = random_profile("sglang", rng, MODEL, name="<old>")
    [second] = marked_prose(writer, other, ["My aunt"], length=80)
    text = f"{second}\n\n{PROSE_BEFORE}\n\n{answer}\n\n{PROSE_AFTER}"
    both = checked(text, profiles=[profile_of("vllm"), other], show_tokens=True)
    assert {bar.place for bar in bars(both) if bar.level > CHANCE} == {1, 2}
    page = shown(both)
    marks = page.locator(".place").all()
    assert [mark.get_attribute("data-label") for mark in marks] == ["1, <old>:", "2, vllm:"]
    shade = "e => getComputedStyle(e.querySelector('mark')).backgroundColor"
    assert len({mark.evaluate(shade) for mark in marks}) == 2
    assert all(mark.locator('i[data-score="1.0"]').count() > 10 for mark in marks)
    expect(page.locator(".legend")).to_be_hidden()
    page.get_by_label("Show each token’s score").check()
    expect(page.locator(".legend")).to_contain_text("the chance, from 0 to 1")


def test_paragraphs_are_counted_as_a_reader_would(shown, answer):
    cut = answer.index(" ", len(answer) // 2)
    file = word(
        "Name\nClass",
        "",
        ["Mark", "Date"],
        PROSE_BEFORE,
        answer[:cut],
        answer[cut:].strip(),
        PROSE_AFTER,
    )
    document = checked(file, "a.docx")
    assert findings(document)["Where"] == "paragraphs 3–4"
    labels = shown(document).locator(".unit").evaluate_all("all => all.map(e => e.dataset.label)")
    assert labels == ["¶1", "Tab. 1", "¶2", "¶3", "¶4", "¶5"]


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.html", "<p>A<br>B<table><tr><td>C<td>D<tr><td>E</table><p>F<p>Z", "paragraphs 1–3"),
        ("a.html", "<p>A<table><tr><td><h2>B</h2><p>C<td>Z</table>", "paragraph 1 to table 1"),
        ("a.html", f"<table><td><p>{'A' * 99}<p>Z</table>", "paragraphs 1–2"),
        (
            "a.docx",
            word_file(f"{LINE}<w:tbl><w:tr><w:tc>{LINE * 2}</w:tc></w:tr></w:tbl>{LAST}"),
            "paragraphs 1–2",
        ),
        ("a.docx", word_file(LINE, [("footnotes", "f.xml", NOTES)]), "paragraph 1 to the notes"),
        ("a.eml", "MIME-Version: 1.0\n\nA\nB\n\n\nC\n \nZ", "paragraphs 1–3"),
        ("a.txt", "A\r\n\r\nZ", "lines 1–3"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_places_in_other_kinds_of_file(name, content, place):
    source = parse_document(content if isinstance(content, bytes) else content.encode(), name)
    assert Numbering(source).place(0, source.text.index("Z") + 1) == place


def test_a_disguise_is_named_and_shown(shown, answer):
    disguised = answer.translate(TWINS)
    page = shown(checked(f"{PROSE_BEFORE}\r\n\r\n{disguised}"))
    first = page.inner_text("header")
    assert "look-alike letters, in line 3" in first
    assert "found only after undoing look-alike letters" in first
    assert "".join(page.locator(".hidden").all_text_contents()) == re.sub("[^аео]", "", disguised)
    slight = checked(answer.replace("e", "е", 4))
    assert "only after" not in findings(slight)["Hidden"]


def test_a_row_names_a_disguise_that_hid_the_mark(answer):
    assert "after undoing look-alike" in FileRow.of(checked(answer.translate(TWINS))).result


def test_many_look_alikes_with_no_finding_are_shown_and_not_excused(shown):
    disguised = checked(PROSE_BEFORE.translate(TWINS))
    page = shown(disguised)
    count = len(re.findall("[aeo]", PROSE_BEFORE))
    assert page.inner_text("h1") == f"No watermark found, but it has {count} look-alike letters"
    assert len("".join(page.locator(".hidden").all_text_contents())) == count
    assert "editors" not in page.inner_text(".meaning")
    rows = [FileRow.of(checked(PROSE_BEFORE, "plain.txt")), FileRow.of(disguised)]
    assert ranked(rows)[0].name == "a.txt"
    assert list(remarks(rows)) == ["Many look-alike letters, which can hide a mark: a.txt."]
    for innocent in PROSE_BEFORE.replace("e", "е", 3), PROSE_BEFORE + " 𝑥𝑦𝑧" * 30:
        assert FileRow.of(checked(innocent)).result == "No watermark found"


def test_a_mark_is_not_called_hidden_while_another_profiles_shows(writer, answer, rng):
    other = random_profile("sglang", rng, MODEL)
    [second] = marked_prose(writer, other, ["My aunt"], length=45)
    profiles = [profile_of("vllm"), other]
    both = checked(f"{second}\n\n{answer.translate(TWINS)}", profiles=profiles)
    assert both.profiles == ["vllm", "sglang"]
    assert "does not show" not in findings(both)["Hidden"]
    one = checked(answer.translate(TWINS), profiles=profiles)
    assert "does not show" in findings(one)["Hidden"]


def test_a_file_that_was_mostly_unread_is_not_counted_as_short():
    short = constructed([PLAIN], 0, verdict="inconclusive")
    unread = constructed([PLAIN], 0, verdict="inconclusive", not_checked=("pages 2–9",))
    rows = [FileRow.of(short), FileRow.of(unread)]
    assert tally(rows) == "Too little was checked to tell: 1. Too little text to tell: 1."
    assert rows[1].result == "Too little was checked to tell"


@pytest.mark.parametrize("word", ["שלום", "مرحبا"])
@pytest.mark.parametrize("number", ["20481975", "3.14159", "12:30", "٢٠٤٨١", "5G"])
def test_token_scores_leave_a_number_in_order_in_right_to_left_text(shown, word, number):
    page = shown(checked(f"{word} {number} {word}", show_tokens=True))
    page.get_by_label("Show each token’s score").check()
    from_the_left = """(text, number) => {
        const walker = document.createTreeWalker(text, NodeFilter.SHOW_TEXT), found = [];
        for (let node; (node = walker.nextNode()); ) {
            for (let i = 0; i < node.length; i++) {
                const range = new Range();
                range.setStart(node, i);
                range.setEnd(node, i + 1);
                const x = range.getBoundingClientRect().x;
                if (number.includes(node.data[i])) found.push([x, node.data[i]]);
            }
        }
        return found.sort((a, b) => a[0] - b[0]).map(each => each[1]).join("");
    }"""
    assert page.locator(".text").evaluate(from_the_left, number) == number
    scores = page.locator("[data-score]").evaluate_all("all => all.map(e => e.dataset.score)")
    assert len(" ".join(scores).split()) == page.locator(".text i").count()


def test_links_lead_on_to_each_place_and_back(shown):
    between = [PLAIN] * 40
    page = shown(constructed([*between, -5, *between, -5, *between]))
    page.get_by_role("link", name="Place 1", exact=True).click()
    page.get_by_role("link", name="Next place").click()
    expect(page.locator(".place").last).to_be_in_viewport()
    page.evaluate("scrollTo(0, 1e6)")
    page.locator("nav").get_by_role("link", name="Summary").click()
    expect(page.locator("h1")).to_be_in_viewport()


@pytest.mark.parametrize("opening", ["\u202b", "\u202e", "\u200f", "\u202b\u2067"])
def test_direction_controls_do_not_turn_a_paragraph_around(shown, opening):
    page = shown(checked(f"{opening}שלום עולם.\u202c\n\nPlain."))
    gaps = """text => [0, 1].map(line => {
        const range = new Range(), node = text.querySelectorAll(".unit")[line].nextSibling;
        range.selectNode(node);
        return range.getClientRects()[0].left - text.getBoundingClientRect().left;
    })"""
    hebrew, plain = page.locator(".text").evaluate(gaps)
    assert (hebrew > 500, plain < 100) == (True, True)
    assert "\\u" not in page.inner_text(".text")


def test_a_phone_breaks_no_word_of_the_passage_table(shown, document):
    page = shown(checked(document, "a_very_long_name" * 12 + ".txt"), width=320)
    broken = """cell => [...cell.textContent.matchAll(/\\w+/g)].some(({index, 0: word}) => {
        const range = new Range();
        range.setStart(cell.firstChild, index);
        range.setEnd(cell.firstChild, index + word.length);
        return range.getClientRects().length > 1;
    })"""
    assert not page.locator("td a").evaluate(broken)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
