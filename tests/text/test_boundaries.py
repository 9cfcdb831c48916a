import re

import numpy as np
import pytest

from spotmark.text.boundaries import TextOutline


def by_characters(text):
    return TextOutline(text, np.arange(1, len(text) + 1))


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("an ir[regular verb en]ds", "verb"),
        ("cost 1,2[34.5 or 3].5 now", "or"),
        ("it[’s well-known, isn]'t it", "well-known,"),
        ("one.[\n\n two. ]three", "two."),
        ("cafe[\u0301 नमस्ते दुन]िया", "नमस्ते"),
        ("안녕[하세요 세계 여러]분", "세계"),
        ("这是[一个句]子", "一个句"),
        ("ภาษ[าไท]ย", "าไท"),
        ("it was lost[.\n\nTides rise.]", "Tides rise."),
        ("[whole]", "whole"),
        ("un[break]able", ""),
    ],
)
def test_a_range_is_cut_to_whole_words_in_scripts_that_have_them(marked, expected):
    text = re.sub(r"[][]", "", marked)
    start, end = by_characters(text).whole_words(marked.index("["), marked.index("]") - 1)
    assert text[start:end] == expected


@pytest.mark.parametrize(
    "marked",
    [
        "Tides rise. |Do they? |Yes! |Well… |no.",
        "He said “go.” |She left (at once.) |**Then what?** |Nothing.[12] |Quite.",
        "i think so. |you do not.|The space was lost.",
        "Dr. Lee paid 3.50, e.g. in coins. |It was vitamin C. |See example.com now.",
        "Steps:\n|1. Mix it. |Wait.\n|## 12. Bake\n\n|It was 12. |Then more.",
        "one\t|two",
        "It grew.¹ |Mine.12 |So it did.(Smith 2020, p. 3) |Yes; |no 😀 |and 2.5 more.",
        "It says |“the moon’s pull raises the tides twice a day”| and “I” agree.",
        "潮水上涨。|真的吗？|「是的！」|好。",
        "पानी बढ़ता है। |हाँ।",
        "هل هذا صحيح؟ |نعم۔ |لا",
        "น้ำขึ้นแล้ว |ฉันจะไป",
        "ဒီရေတက်သည်။|ဟုတ်ကဲ့။",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(marked):
    bounds = by_characters(marked.replace("|", "")).sentences()
    assert np.diff(bounds).tolist() == list(map(len, marked.split("|")))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\u2029"])
def test_every_line_ends_a_sentence(newline):
    parts = ["Title\n \n", "Ann: ok\n", "Ask the Dr.\n", "1.\n", "a line. \n", "The end"]
    parts = [part.replace("\n", newline) for part in parts]
    outline = by_characters("".join(parts))
    assert np.diff(outline.lines()).tolist() == list(map(len, parts))
    assert outline.sentences().tolist() == outline.lines().tolist()
