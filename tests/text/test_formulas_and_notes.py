"""Formulas that a model wrote as TeX, and the marks and numbers that were put among its words."""

import math
import re
import subprocess

import numpy as np
import pytest
from documents import marked_markdown, needs_pandoc, open_document, run, word_file
from support import CHAT_MODEL, MODEL, PROSE_BEFORE, assert_holds_level, random_profile, shared

import spotmark
from spotmark.corpus.cleaning.deletions import without
from spotmark.documents import parse_document
from spotmark.records.spellings import strip_markup
from spotmark.text.readings import find_readings

MATHML = "<msup><mi>x</mi><mn>2</mn></msup><mo>≤</mo><mi>α</mi>"
TEX = r"x^2 \leq \alpha"
ANNOTATED = (
    f"<math><semantics><mrow>{MATHML}</mrow>"
    f'<annotation encoding="application/x-tex">{TEX}</annotation></semantics></math>'
)
DRAWN = '<span class="katex-html" aria-hidden="true">x<span>2</span><svg></svg>≤α\u200b</span>'
KATEX = f'<span class="katex"><span class="katex-mathml">{ANNOTATED}</span>{DRAWN}</span>'
TYPESET = [
    KATEX,
    ANNOTATED,
    f"<math>{MATHML}</math>",
    f'<span data-math="{TEX}"><span class="katex">{DRAWN}</span></span>',
    f"<mjx-container><svg><text>α</text></svg><math>{MATHML}</math></mjx-container>",
    f'<span class="MathJax"><nobr>x2≤α</nobr></span><script type="math/tex">{TEX}</script>',
    f'<span class="mwe-math-element"><span hidden>{ANNOTATED}</span><img src="a"></span>',
]


def page(body):
    return parse_document(f"<html>{body}".encode())


def readings_of(document):
    readings = find_readings(document.text, len, document.formatting).alternatives
    assert sum(math.exp(reading.log_weight) for reading in readings) == pytest.approx(1)
    return [reading.rewritten.text for reading in readings]


@pytest.mark.parametrize(
    "formula",
    TYPESET,
    ids=["KaTeX", "annotated", "bare", "attribute", "MathJax 3", "MathJax 2", "MediaWiki"],
)
def test_a_formula_is_shown_once_and_read_as_tex(formula):
    document = page(f"<p>So <b>if {formula}</b> holds.")
    assert (document.text, document.not_checked) == ("So if x2≤α holds.", ())
    assert {f"So if ${TEX}$ holds.", rf"So if \( {TEX} \) holds."} <= set(readings_of(document))


def test_tex_is_put_back_within_markdown():
    document = page(
        f'<h2>On {KATEX}</h2><p><b>{KATEX}</b> or <i>so</i></p><div class="katex-display">{KATEX}'
    )
    assert f"## On ${TEX}$\n\n**${TEX}$** or *so*\n\n$${TEX}$$" in readings_of(document)


@needs_pandoc
@pytest.mark.parametrize("suffix", ["docx", "odt"])
def test_a_word_processors_formulas_are_read_as_tex(suffix, tmp_path):
    text = (
        r"Take $\frac{a + b}{2} \geq \sqrt{ab}$ and $f(x, y) = -x_{n+1}^2$ with $\hat{y} \in "
        r"\mathbb{R}$ or $\sqrt[3]{8}$ for $5 \text{ kg}$, then $\sin \theta$." + "\n\n"
        r"$$\sum_{i=1}^n i \times \pi$$"
    )
    file = tmp_path / f"a.{suffix}"
    subprocess.run(["pandoc", "--from=markdown", "-o", file], input=text.encode(), check=True)
    document = parse_document(file.read_bytes())
    assert ("\\" not in document.text, document.not_checked) == (True, ())
    assert text in readings_of(document)


def test_a_formulas_element_hides_no_prose_and_adds_none():
    assert PROSE_BEFORE.strip() in page(f'<span class="katex">{ANNOTATED} {PROSE_BEFORE}').text
    assert page("<math><mi>x</mi><p>One<p>Two").text == "x\n\nOne\n\nTwo"
    unseen = page(f'<span data-math="{PROSE_BEFORE}">x</span>')
    assert readings_of(unseen) == ["x"]
    assert page("<math>" + "<mrow>" * 3000 + "<mi>x").text == "x"


def test_an_answer_full_of_formulas_keeps_its_evidence(verifier):
    answer = marked_markdown(verifier.profiles[0], "_ _ _" + rf" \( {TEX} \) _ _ _" * 30)
    result = verifier.check(page(answer.replace(rf"\( {TEX} \)", KATEX)))
    assert result.reading == "formulas"
    assert result.log10_p < 0.85 * verifier.check(answer).log10_p < -10


@pytest.mark.parametrize("name", ["katex-page.html", "maths.docx"])
def test_the_shared_formulas_give_their_right_results(name):
    verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": 20261225}, CHAT_MODEL))
    assert verifier.check(spotmark.read_document(shared(f"inputs/documents/{name}"))).log10_p < -10


@pytest.mark.slow
def test_formulas_and_note_marks_hold_the_level():
    body = re.sub(r"[,.] ", f" <math>{MATHML}</math>.<sup>3</sup> ", PROSE_BEFORE)
    document = page(body)
    assert len(readings_of(document)) > 4
    rng = np.random.default_rng(0)
    profiles = (random_profile("vllm", rng, MODEL) for _ in range(400))
    results = [spotmark.Verifier(p, test="sum").check(document, localize=False) for p in profiles]
    assert_holds_level(np.array([each.p_value for each in results]), levels=(0.3, 0.1, 0.01))


RAISED = '<w:vertAlign w:val="superscript"/>'
ODT_STYLE = '<styles><style name="T"><text-properties text-position="super 58%"/></style></styles>'


@pytest.mark.parametrize(
    "content",
    [
        "<html>It is so.<sup>12</sup> And 5 m<sup>2</sup> more.",
        '<html>It is so. <a href="#n">[1]</a><a href="#m">[2]</a> And 5 m<sup>2</sup> more.',
        '<html>It is so.<span style="vertical-align:super">1, 2</span> And 5 m2 more.',
        '<html>It is so. <span data-testid="webpage-citation-pill"><a href="a">The Post</a> '
        "<i>+2</i></span> And 5 m2 more.",
        word_file(f"<w:p>{run('It is so.')}{run('7', RAISED)}{run(' And 5 m2 more.')}</w:p>"),
        open_document(
            '<p>It is so.<span style-name="T">7</span> And 5 m2 more.</p>',
            **{"styles.xml": ODT_STYLE},
        ),
    ],
    ids=["raised", "links", "styled", "chip", "Word", "OpenDocument"],
)
def test_note_marks_are_shown_and_one_reading_is_without_them(content):
    document = parse_document(content if isinstance(content, bytes) else content.encode())
    assert document.text != "It is so. And 5 m2 more."
    assert readings_of(document)[:2] == [document.text, "It is so. And 5 m2 more."]


def test_an_answer_with_a_note_after_each_sentence_keeps_its_evidence(verifier):
    answer = marked_markdown(verifier.profiles[0], "_ _ _ _ _" + ", _ _ _ _ _" * 20)
    result = verifier.check(page(answer.replace(",", "<sup>4</sup>,")))
    assert result.log10_p < 0.9 * verifier.check(answer).log10_p < -10


@pytest.mark.parametrize(
    "block",
    [
        '<pre><span class="linenos"> 9</span>if x:\n<span class="linenos">10</span>  y = <b>1</b>',
        '<pre><span style="user-select:none">1 </span>if x:\n<i class="a"></i>  y = 1',
        '<table><tr><td class="linenos"><pre>1\n2</pre><td><pre>if x:\n  y = 1</pre></table>',
        '<pre><ol class="linenums"><li>if x:<li>  y = 1</ol></pre>',
        '<pre class="line-numbers">if x:\n  y = <span class="number">1</span></pre>',
    ],
)
def test_the_line_numbers_of_a_block_of_code_are_left_out(block):
    assert page(block).text == "if x:\n  y = 1"


@pytest.mark.parametrize("formula", [*TYPESET, f'<script type="math/tex">{TEX}</script>'])
def test_deleting_what_a_formula_shows_deletes_all_its_forms(formula):
    kept = f"<!-- <math> --><p>Keep {formula} here.</p>"
    markup = f"{kept}<p>Then {formula} goes.</p>"
    text, origins = strip_markup(markup)
    left = without(markup, origins[text.index("Then") :])
    assert left == f"{kept}<p></p>"


def test_prose_in_a_formulas_element_is_not_deleted_with_it():
    words = "These words are a person's, and they go on for a while, long after the formula ends."
    markup = f'<p>See <span class="katex">{ANNOTATED} {words} {words}</span></p>'
    text, origins = strip_markup(markup)
    assert words in without(markup, origins[: text.index("These")])
