"""Token classes and boilerplate, against plain loops."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spotmark.stats.prior.boilerplate import frequent_phrases, in_boilerplate, phrase_digests
from spotmark.stats.prior.classes import TokenClassifier

TOKENS = st.lists(st.sampled_from([0, 399, 400, 7000, 2**32 - 1]), max_size=25)


def ids(tokens):
    return np.array(tokens, dtype=np.uint32)


def plain_class(tokens, t):
    repeats = [
        size
        for size in range(1, 5)
        for end in range(size - 1, t)
        if tokens[end + 1 - size : end + 1] == tokens[t + 1 - size : t + 1]
    ]
    length, rank = max(repeats, default=0), sum(tokens[t] >= e for e in (400, 1500, 6000, 18_000))
    return 5 * length + rank if length < 2 else 8 + length


@given(tokens=TOKENS, cut=st.integers(0, 25))
def test_classes_match_a_plain_loop_however_they_are_fed(tokens, cut):
    classifier = TokenClassifier()
    found = [*classifier.classes(ids(tokens[:cut])), *classifier.classes(ids(tokens[cut:]))]
    assert found == [plain_class(tokens, t) for t in range(len(tokens))]


def plain_digest(phrase):
    digest = 0
    for token in phrase:
        digest = ((digest ^ digest >> 32) + token + 1) * 0x9E3779B97F4A7C15 % 2**64
    return digest >> 24


@given(tokens=TOKENS, width=st.integers(1, 5))
def test_digests_are_as_documented(tokens, width):
    expected = [plain_digest(tokens[t - width : t + 1]) for t in range(width, len(tokens))]
    assert phrase_digests(ids(tokens), width).tolist() == expected


def test_boilerplate_is_what_documents_share_and_not_what_one_repeats():
    documents = [ids([1, 2, 3, 7, 8, 9, 7, 8, 9]), ids([5, 1, 2, 3, 6]), ids([4])]
    phrases = frequent_phrases(documents, width=2)
    found = in_boilerplate(ids([7, 8, 9, 1, 2, 3, 1, 2, 4]), 2, phrases)
    assert np.flatnonzero(found).tolist() == [5]
