from collections import Counter

import numpy as np
import pytest
from scipy import stats

from spotmark.corpus.tally import bin_of, discovery_threshold

ALPHA = 0.01


def threshold_of(p_values, rate):
    histogram = Counter(bin_of(p, ALPHA) for p in p_values[p_values <= ALPHA])
    return discovery_threshold(histogram, len(p_values), ALPHA, rate)


def test_it_keeps_nearly_the_rows_that_scipy_keeps_and_no_other(rng):
    p_values = np.concatenate([rng.random(20_000), 10 ** -rng.uniform(2, 9, 500), [0.0]])
    threshold, rows = threshold_of(p_values, 0.05)
    exact = stats.false_discovery_control(p_values, method="by") <= 0.05
    assert rows == (p_values <= threshold).sum()
    assert exact[p_values <= threshold].all()
    assert rows >= 0.98 * exact.sum()


@pytest.mark.parametrize("copies", [1, 50])
def test_with_nothing_marked_it_seldom_keeps_a_row(rng, copies):
    kept = [threshold_of(rng.random(500 // copies).repeat(copies), 0.1)[1] for _ in range(1000)]
    assert np.count_nonzero(kept) <= stats.binom.ppf(0.999, 1000, 0.1)


def test_it_holds_under_the_dependence_that_breaks_the_rule_for_independent_rows(rng):
    """With chance c / k, k of m rows have p just under c * k / m. Each row's p is still valid."""
    rows, rate, trials = 1000, 0.1, 1000
    counts = np.arange(1, 51)
    chances = 0.8 * rate / counts
    false = 0
    for count in rng.choice([0, *counts], trials, p=[1 - chances.sum(), *chances]):
        p_values = np.ones(rows)
        p_values[:count] = 0.8 * rate * count / rows
        false += threshold_of(p_values, rate)[1] > 0
    assert chances.sum() > 3 * rate  # What Benjamini and Hochberg's rule would give.
    assert false <= stats.binom.ppf(0.999, trials, rate)
