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


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\u2029"])
def test_long_lines_stand_alone_and_short_ones_in_groups_that_no_blank_line_divides(newline):
    long, short = "a line that is long enough by itself\n", "a short line\n"
    parts = ["Title\n \n", short, long, long, short * 2, short * 2, short + "\n", "The end"]
    parts = [part.replace("\n", newline) for part in parts]
    bounds = by_characters("".join(parts)).paragraphs()
    assert np.diff(bounds).tolist() == list(map(len, parts))


@pytest.mark.parametrize("turn", ["Me: go on\n", "[10:01] Ann: ok\n", "**User:** no\n", "我：好\n"])
def test_a_speakers_turn_is_never_grouped(turn):
    parts = ["1. One\n- B: c\n", turn, "2. Two\n", turn, turn]
    assert np.diff(by_characters("".join(parts)).paragraphs()).tolist() == list(map(len, parts))
