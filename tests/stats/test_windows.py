import itertools
import math

import numpy as np
import pytest
from scipy import stats as scipy_stats
from support import assert_holds_level, simulated_uniforms

from spotmark import stats
from spotmark._base.arrays import runs_of
from spotmark.stats.localization.windows import best_window


def test_winmax_finds_the_window_that_trying_every_one_does(rng):
    for n in rng.integers(1, 200, size=150):
        truth = abs(np.arange(n) - rng.integers(n)) < rng.choice([0, 3, 30])
        surprisals = -np.log1p(-simulated_uniforms(truth, rng).clip(max=1 - 1e-15))
        sums, (starts, ends) = np.append(0, surprisals.cumsum()), np.triu_indices(n + 1, 1)
        tails = scipy_stats.gamma.logsf(sums[ends] - sums[starts], ends - starts)
        if tails.min() < -1:
            best = tails.argmin()
            assert best_window(surprisals) == (
                pytest.approx(tails[best]),
                (starts[best], ends[best]),
            )


def plain_wiser(e, b, run=2, alpha=0.05, rho=0.5):
    n = len(e)
    blocks = [sum(e[at : at + b]) for at in range(0, n, b)]
    quantile = scipy_stats.gamma.ppf((1 - alpha) ** (1 / len(blocks)), b)
    runs, at = [], 0
    for kept, group in itertools.groupby(total > quantile for total in blocks):
        size = len(list(group))
        runs += [(at * b, min((at + size) * b, n))] * int(kept and size >= run)
        at += size
    margin, marked = int(b + 0.1 * n**0.6), [False] * n
    near = [e[t] for t in range(n) if any(s - margin <= t < f + margin for s, f in runs)]
    for start, end in runs:
        gains, middle = e - 1 - rho * (np.mean(near) - 1), (start + end) // 2
        lefts = range(max(start - margin, 0), min(start + b, middle) + 1)
        rights = range(max(end - b, middle), min(end + margin, n) + 1)
        left, right = max(itertools.product(lefts, rights), key=lambda w: gains[w[0] : w[1]].sum())
        marked[left:right] = [True] * (right - left)
    return marked


def test_wiser_matches_its_plain_twin(rng):
    found = 0
    for n in rng.integers(50, 500, size=25):
        pivots = simulated_uniforms(np.arange(n) // 70 % 3 == 1, rng).clip(max=1 - 1e-15)
        for block in None, 11:
            marked = stats.wiser(pivots, block=block).marked
            b = block or math.ceil(math.sqrt(n))
            assert marked.tolist() == plain_wiser(-np.log1p(-pivots), b)
            found += marked.any()
    assert found > 30


@pytest.mark.parametrize("method", [stats.wiser, stats.winmax])
def test_a_paste_is_found_and_nothing_in_no_text(method, rng):
    pivots = simulated_uniforms(abs(np.arange(2000) - 1000) < 100, rng)
    assert runs_of(method(pivots).marked).ravel() == pytest.approx([901, 1100], abs=15)
    assert [len(method(short).marked) for short in ([], [0.5])] == [0, 1]


def test_the_thresholds_allow_for_the_search(rng):
    """The p-values are the smallest levels at which something is marked."""
    levels = 0.01, 0.03, 0.1, 0.3

    def smallest(method, row, **options):
        return next((a for a in levels if method(row, alpha=a, **options).marked.any()), 1)

    assert_holds_level([smallest(stats.wiser, row, run=1) for row in rng.random((1000, 100))])
    # The windows of a long text overlap so much that counting them all is far on the safe side.
    assert_holds_level([smallest(stats.winmax, row) for row in rng.random((1000, 3))])
