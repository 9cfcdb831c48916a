import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spotmark
from spotmark import lab

IDS = np.arange(1000, 1400)


def test_each_edit_touches_its_share():
    assert (lab.substitute(IDS, 0.25, vocab_size=2000, rng=0) != IDS).sum() == 100
    longer = lab.insert(IDS, 0.25, vocab_size=1000, rng=0)
    assert (len(longer), longer[longer >= 1000].tolist()) == (500, IDS.tolist())
    shorter = lab.delete(IDS, 0.25, rng=0)
    assert (len(shorter), sorted(set(shorter) & set(IDS))) == (300, shorter.tolist())


def test_the_largest_pivots_are_replaced():
    edited = lab.replace_largest([1, 1, 1, 1], [0.2, 0.9, 0.1, 0.8], 2, vocab_size=2)
    assert edited.tolist() == [1, 0, 1, 0]


def test_a_paste_keeps_both_texts():
    document, pasted = lab.paste(IDS, range(50), rng=1)
    assert (document[pasted].tolist(), document[~pasted].tolist()) == (IDS.tolist(), [*range(50)])
    assert lab.true_marks(IDS, document, 4).sum() == 396


def test_an_edit_erases_one_context_of_marks():
    for edited, erased in (np.insert(IDS, 100, 7), 6), (np.delete(IDS, 100), 5):
        assert (~lab.true_marks(IDS, edited, 5)).sum() == 5 + erased


@given(st.lists(st.integers(0, 2), max_size=30), st.lists(st.integers(0, 2), max_size=30))
def test_true_marks_follow_the_first_occurrence_of_their_context(original, edited):
    before, after = ("".join(map(str, ids)) for ids in (original, edited))
    expected = [
        t >= 2 and 0 <= before.find(after[t - 2 : t]) == before.find(after[t - 2 : t + 1])
        for t in range(len(after))
    ]
    assert lab.true_marks(original, edited, 2).tolist() == expected
    anywhere = [t >= 2 and after[t - 2 : t + 1] in before for t in range(len(after))]
    assert lab.true_marks(original, edited, 2, keyed=[True] * len(original)).tolist() == anywhere


@pytest.mark.slow
def test_a_round_trip_rewords_and_keeps_paragraphs():
    model = "google/flan-t5-small"
    text = "The house is small. We bought bread at the market this morning.\n\nIt rained all day."
    back = lab.RoundTrip(model, model, device="cpu")(text)
    assert back != text
    assert "market" in back.split("\n\n")[0]
    assert back.count("\n\n") == 1


def test_metrics():
    truth, scores = [1, 1, 1, 0, 0, 0, 0], [9, 5, 2, 6, 4, 4, 1]
    tuned = lab.best_at_fpr(scores, truth, 0.5)  # The two 4s cannot be parted.
    assert (tuned.tpr, tuned.fpr, tuned.iou, tuned.mfdr) == (2 / 3, 1 / 4, 2 / 4, 1 / 3)
    assert lab.token_metrics([0, 0], [1, 0]).missed == 1
    assert math.isnan(lab.token_metrics([1], [0]).tpr)
    assert lab.relative_rmse([0.6, 0.2, 0.3], [0.5, 0.25, 0]) == pytest.approx(0.2)
    with pytest.raises(spotmark.InputError, match="shape"):
        lab.token_metrics([1], [1, 0])


def test_a_token_that_was_sampled_without_the_key_is_no_true_mark():
    """The context 1, 2 comes twice, and only the first time does the key choose what follows."""
    original = [1, 2, 3, 1, 2, 4]
    assert lab.true_marks(original, [1, 2, 3], width=2).tolist() == [False, False, True]
    assert lab.true_marks(original, [1, 2, 4], width=2).tolist() == [False, False, False]
    assert lab.true_marks(original, [1, 2, 4], width=2, keyed=[True] * 6)[2]
