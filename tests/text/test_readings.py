"""Recovering the model's own tokens, and paying for the attempt."""

import math
import re
import unicodedata
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from forms import FORMS, wrapped
from hypothesis import given
from hypothesis import strategies as st
from support import (
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    assert_holds_level,
    gumbel_max_texts,
    keyed_of,
    random_profile,
)

import spotmark
from spotmark.text.readings import find_readings
from spotmark.text.rewriting import Rewritten
from spotmark.text.tokenizer import load_tokenizer

PIECES = [
    "\r\n",
    "\n",
    "-\n",
    "\n> ",
    "  ",
    "\u200b",
    "\u00ad\n",
    "\u00a0",
    "ﬃ",
    "\u0301",
    "’",
    "…",
]
PIECES += [
    "а",
    "word",
    "a line of some length that\ngoes on",
    "\ufeff",
    "\u200c",
    "می",
    "\ud83d",
    "—",
]
ODD_TEXT = st.lists(st.text(max_size=5) | st.sampled_from(PIECES), max_size=40).map("".join)


def readings(text):
    return find_readings(text, load_tokenizer(MODEL).count_tokens)


@pytest.fixture(scope="module", autouse=True)
def _keep_the_tokenizer_loaded(verifier):
    verifier.check("")


@pytest.mark.parametrize(
    ("arrived", "written"),
    [
        ("The ﬁrst oﬃce", "The first office"),
        (unicodedata.normalize("NFD", "Café, й, 한국어, が"), "Café, й, 한국어, が"),
        ("Не is а сору оf thе ѕрасе", "He is a copy of the space"),
        ("Мoсквa — стoлицa, a нe сeлo", "Москва - столица, а не село"),
        ("Thе word сор means litter: мусор", "The word cop means litter: мусор"),
        ("ｗide and 𝐛𝐨ld", "wide and bold"),
        ("exam\u00adple\u2060 of exam\u00ad\nple\U000e0041", "example of example"),
        ("“It’s well–known” – or…", '"It\'s well-known" - or...'),
        ("ａｌｍｏｓｔ ａｌｌ\u2800ⅰn\u3164a\tli\x7fne", "almost all in a line"),
        (f"\t{PROSE_BEFORE}\n\n    {PROSE_AFTER}", f"{PROSE_BEFORE}\n\n{PROSE_AFTER}"),
        ("Ｉｔ＇ｓ　５，　ｓｏ．　ⓐⓑⓒ ½", "It's 5, so. abc ½"),
        ("⼈⼝和⼤⼩，ＡＩ（新）", "人口和大小，AI（新）"),
        ("1.  One  thing\n2.  Two", "1.  One thing\n2.  Two"),
        (
            "This is a long exam-\nple of a very well-\nknown thing.",
            "This is a long example of a very well-known thing.",
        ),
        (
            "Steps that you can\ntake at once today:\n1. Begin at the very\n   start.\nShort.\nEnd",
            "Steps that you can take at once today:\n1. Begin at the very start.\nShort.\nEnd",
        ),
        (
            "这是一个很长的句子它被分成了两\n行但本来是一行。",
            "这是一个很长的句子它被分成了两行但本来是一行。",
        ),
    ],
)
def test_the_last_reading_is_what_was_written(arrived, written):
    first, *_, last = readings(arrived).alternatives
    assert (first.rewritten.text, last.rewritten.text) == (arrived, written)


@pytest.mark.parametrize(
    "text",
    [
        "Он сказал, что у нас с iPhone и Windows всё хорошо, а сор вынесут.",
        "Ο κόσμος είναι ΜΕΓΑΣ. TNFα and 5 μm.",
        "می\u200cخواهم کتاب\u200cها را بخوانم\u200f.",
        "क्\u200dष ภาษา\u200bไทย 👩\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3",
        "He wrote 10 m² (½ of it), x₁ and ①™. 他说：好，（是）！",
        "Łódź, Ōsaka and İstanbul are cities; Gdańsk și Brașov too.",
        "Roses are red,\nViolets are blue.\n\n- one thing here\n- another thing",
        "```\nfor item in things\n    print(item)\n```",
        PROSE_BEFORE.replace("’", "'").replace("—", ", "),
    ],
)
def test_real_writing_is_not_repaired(text):
    found = readings(text)
    assert [(each.name, each.log_weight) for each in found.alternatives] == [("as_written", 0)]
    assert found.hidden_characters == {}


@given(ODD_TEXT)
def test_weights_sum_to_one_and_every_reading_leads_back(text):
    found = readings(text).alternatives
    assert sum(math.exp(each.log_weight) for each in found) == pytest.approx(1)
    assert len(found) <= 11
    for each in (each.rewritten for each in found if each.rewritten.text):
        ends = each.original_ends(np.arange(1, len(each.text) + 1))
        assert ends[0] > 0
        assert (np.diff(ends) >= 0).all()
        assert ends[-1] == len(text)


@given(st.lists(st.tuples(st.text("ab", max_size=2), st.text("xy", max_size=3)), max_size=8))
def test_offsets_match_a_plain_walk(changes):
    text, edits, expected = "", [], []
    for old, new in changes:
        edits.append((len(text) + 1, len(text) + 1 + len(old), new))
        same_length = range(len(text) + 2, len(text) + 2 + len(old))
        expected.append(len(text) + 1)
        text += "." + old
        expected += same_length if len(new) == len(old) else [len(text)] * len(new)
    edited = Rewritten(text + ".").edited(edits)
    ends = edited.original_ends(np.arange(1, len(edited.text) + 1))
    assert ends.tolist() == [*expected, len(text) + 1]


@given(before=ODD_TEXT, between=ODD_TEXT, form=st.sampled_from(list(FORMS.values())))
def test_passages_are_ordered_disjoint_and_inside_the_text(verifier, answer, before, between, form):
    text = before + form(f"\n{answer[:400]}\n{PROSE_AFTER}\n") + between + form(answer[400:])
    result = verifier.check(text)
    edges = [0, *(edge for each in result.passages for edge in (each.start, each.end)), len(text)]
    assert result.verdict == "watermarked"
    assert all(a <= b for a, b in pairwise(edges))
    assert (
        "".join(map(text.__getitem__, map(slice, result.tokens.start, result.tokens.end))) == text
    )


@pytest.mark.parametrize("name", FORMS)
def test_a_passage_is_found_on_the_right_words(verifier, answer, name):
    before, marked, after = (FORMS[name](f"{t}\n\n") for t in (PROSE_BEFORE, answer, PROSE_AFTER))
    [passage] = verifier.check(before + marked + after).passages
    truth = len(before), len(before + marked)
    assert (passage.start, passage.end) == pytest.approx(truth, abs=len(marked) / 10)


def test_the_engines_texts_keep_their_evidence_in_every_form():
    cases = list(gumbel_max_texts())
    clean = np.array([verifier.check(text, localize=False).log10_p for text, verifier in cases])
    for name, form in FORMS.items():
        results = [verifier.check(form(text), localize=False) for text, verifier in cases]
        assert {result.verdict for result in results} == {"watermarked"}, name
        assert np.median([result.log10_p for result in results] / clean) >= 0.85, name


@pytest.mark.parametrize(
    ("choices", "forced"),
    [
        (
            re.findall(r" \w+", " the of a to in is on it he we so as by or at up"),
            "’s —",
        ),
        (list("оеаисрнлкувдмя"), " - и iPhone\u00a0"),
    ],
)
def test_what_the_model_wrote_itself_costs_only_the_correction(verifier, choices, forced):
    profile, tokenizer = verifier.profiles[0], load_tokenizer(MODEL)
    logits, text = np.full(50257, -np.inf, dtype=np.float32), "It began like this"
    logits[[each.ids[0] for each in tokenizer.tokenize(choices, offsets=False)]] = 0
    for step in range(1, 100):
        context = tokenizer.tokenize([text], offsets=False)[0].ids[-4:]
        text += tokenizer.decode(np.array([keyed_of(profile).choose(context, logits)]))[0]
        text += forced * (step % 12 == 0)
    result = verifier.check(text)
    alone = spotmark.Verifier(profile, readings="as_written").check(text)
    assert (result.verdict, result.reading) == ("watermarked", "as_written")
    assert 0 < result.log10_p - alone.log10_p <= math.log10(result.method.readings_tried)


def test_the_result_names_the_reading_and_what_was_hidden(verifier, answer):
    result = verifier.check(wrapped(answer, 60).replace("a", "а").replace(" t", " \u200bt"))
    assert result.reading.startswith("invisible+look_alikes+wrapping")
    assert result.hidden_characters["U+0430"] == answer.count("a")
    assert result.to_dict()["method"]["readings_tried"] >= 3
    by_ids = verifier.check(token_ids=[1, 2, 3])
    assert (by_ids.reading, by_ids.hidden_characters) == (None, None)


def test_unmarked_text_holds_the_level_in_every_form(rng):
    """With the exact test, so that a missing correction has no slack to hide in."""
    texts = [form(f"It's so. {PROSE_BEFORE[:250]}") for form in FORMS.values()]
    p_values = []
    for _ in range(150):
        verifier = spotmark.Verifier(random_profile("vllm", rng, MODEL), test="sum")
        p_values.append([each.p_value for each in verifier.check_many(texts, localize=False)])
    for one_form in np.transpose(p_values):
        assert_holds_level(one_form, levels=(0.4, 0.1, 0.01))


_PROSE_PARTS = ["It was so. " * 30, "and", " ", "  ", "    ", "\n", "\n\n", "> ", "- ", "A: ", "\0"]
_PROSE_PARTS += ["so.1 ", "so.[2] ", "so\\. ", "&amp;", '\\"', "1 a\n2 b\n3 c\n4 d\n5 e"]


@given(st.lists(st.sampled_from(_PROSE_PARTS), max_size=12).map("".join))
def test_the_quick_way_for_plain_prose_gives_what_the_long_way_does(text):
    with patch("spotmark.text.readings._is_plain_prose", return_value=False):
        slow = find_readings(text, len)
    quick, long = (
        (
            [(r.name, r.rewritten.text, r.log_weight) for r in found.alternatives],
            found.hidden_characters,
        )
        for found in (find_readings(text, len), slow)
    )
    assert quick == long


def test_a_sentence_that_nearly_fills_a_line_of_a_wrapped_paragraph_is_joined():
    lines = [
        "The little mill still fills its tills, it is said, with all",
        "manner of warm buns for the women who come on Mondays.",
        "We saw them there.",
    ]
    text = "Mills\n\n" + "\n".join(lines)
    alternatives = find_readings(text, len).alternatives
    assert "Mills\n\n" + " ".join(lines) in [each.rewritten.text for each in alternatives]
