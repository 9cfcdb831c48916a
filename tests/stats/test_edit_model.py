"""The chain's kernels against dense matrices in float64."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from support import gumbel_pivots, simulated_uniforms

from spotmark.stats import edit_marks
from spotmark.stats.edit_model import chain, posterior
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.running import RunningRatio, log_peak
from spotmark.stats.localization.edit import share_to_spend
from spotmark.stats.prior.priors import priors
from spotmark.stats.prior.reference import plain_reference


class PlainChain:
    """One lane. States 0 to w count down to a mark, w + 1 is a foreign token, w + 2 is outside."""

    def __init__(self, bank, lane, width):
        self.value = lambda row: float(bank[row + lane])
        self.width, self.first = width, np.zeros(width + 3)
        self.first[[0, -1]] = self.value(chain.MARKED), self.value(chain.OUTSIDE)

    def moves(self, start, stop, edit):
        w, burst = self.width, self.value(chain.BURST)
        foreign = min(self.value(chain.FOREIGN) * float(edit), 0.49)
        deletion = min(self.value(chain.DELETION) * float(edit), 0.49)
        enter = min(self.value(chain.ENTER) * float(start), 0.25)
        leave = min(self.value(chain.LEAVE) * float(stop), 0.25)
        moves = np.zeros((w + 3, w + 3))
        for count in range(w + 1):
            moves[count, max(count - 1, 0)] += 1 - foreign - deletion
            moves[count, w] += deletion
            moves[count, w + 1] += foreign
        moves[w + 1, [w, w + 1]] = 1 - burst, burst
        moves *= 1 - leave
        moves[:-1, -1] = leave
        moves[-1, [w, -1]] = enter, 1 - enter
        return moves

    def run(self, ratios, odds):
        """The log-likelihood ratio so far, and every state's posterior chance at every position."""
        steps = [self.moves(*row) for row in odds]
        for step, ratio in zip(steps, ratios, strict=True):
            step[:, 0] *= ratio
        forward, log_steps = [self.first], []
        for step in steps:
            state = forward[-1] @ step
            forward.append(state / state.sum())
            log_steps.append(np.log(state.sum()))
        backward = [np.ones(len(self.first))]
        for step in steps[:0:-1]:
            backward.append(step @ backward[-1] / backward[-1].sum())
        joint = np.array(forward[1:]) * backward[::-1]
        return np.cumsum(log_steps), joint / joint.sum(axis=1, keepdims=True)


def edited_pivots(n, rng, width=4):
    marked = np.convolve(rng.random(n) < 0.08, np.ones(width + 1))[:n] == 0
    marked[: n // 3] = False
    return gumbel_pivots(simulated_uniforms(marked, rng), width), marked


def plain_lanes(model, ratios, odds):
    """The log ratios by lane and position, and the chances by lane, position and state."""
    runs = [
        PlainChain(bank, lane, (len(bank) - chain.MARKED) // chain.LANES - 1).run(
            ratios[:, strength], odds
        )
        for bank in model.banks(len(odds))
        for lane, strength in enumerate(model.strengths)
    ]
    return map(np.array, zip(*runs, strict=True))


@pytest.mark.parametrize("width", [1, 2, 4, 7])
def test_smoothing_matches_dense_matrices(width, rng):
    (pivots, _), odds = edited_pivots(60, rng, width), rng.lognormal(size=(60, 3)).astype("f4")
    odds[10:20] = odds[10]  # The kernels skip some work where the odds stay the same,
    odds[20:30, :2] = odds[10, :2]  # and must notice a change in any one of them.
    odds[30:40, 1:] = odds[29, 1:]
    odds[40:50, ::2] = odds[39, ::2]
    model = hypotheses("marks", plain_reference(), width)
    log_ratios, chances = plain_lanes(model, pivots.ratios, odds)
    terms = model.log_priors.copy()
    chain.advance(model.banks(60), chain.tile_columns(pivots.ratios), odds, terms)
    assert terms.ravel() == pytest.approx(log_ratios[:, -1] + model.log_priors.ravel(), abs=1e-4)

    opening, closing = model.banks(60)[0], model.banks(60)[0]
    closing[chain.INSIDE :] = 1
    by_lane = pivots.ratios.take(model.strengths, axis=1)
    marked, outside, _ = out = np.empty((3, *by_lane.shape), dtype=np.float32)
    chain.smooth(opening, closing, by_lane, odds, out)
    assert pytest.approx(chances[: chain.LANES, :, 0], abs=1e-4) == marked.T
    assert pytest.approx(chances[: chain.LANES, :, -1], abs=1e-4) == outside.T


def test_the_drawn_hypotheses_stand_for_all(rng):
    pivots, _ = edited_pivots(60, rng, width=2)
    pivots = replace(
        pivots, origins=np.where((np.arange(60) > 30) & (np.arange(60) < 45), 5, np.arange(60))
    )
    repeats, odds = pivots.origins != np.arange(60), np.ones((60, 3))
    odds[:, 2] = 1 + 10 * np.convolve(repeats, np.ones(41) / 41, "same") ** 2
    odds[:-1, 2][repeats[1:]] = 0.02
    model = hypotheses("marks", plain_reference(), 2)

    def plain(tilt):
        log_ratios, chances = plain_lanes(model, pivots.ratios.astype(float) * tilt, odds)
        weights = softmax(log_ratios[:, -1] + model.log_priors.ravel())
        return weights @ chances[:, :, 0] * pivots.scored, 1 - weights @ chances[:, :, -1]

    found, (marked, inside), (tilted, _) = posterior.posterior_of(pivots), plain(1), plain(1.001)
    assert found.marked == pytest.approx(marked, abs=0.08)
    assert found.inside == pytest.approx(inside, abs=0.08)
    assert found.n_marks == pytest.approx(marked.sum(), rel=0.08)
    assert found.n_marks_variance == pytest.approx((tilted - marked).sum() / 0.001, rel=0.25)


def test_the_peak_matches_dense_matrices(rng):
    ratios = edited_pivots(150, rng)[0].ratios[::-1].copy()
    model, odds = hypotheses("verdict", plain_reference(), 4), np.ones((150, 3))
    log_ratios, _ = plain_lanes(model, ratios, odds)
    mixed = logsumexp(log_ratios + model.log_priors.T, axis=0)
    assert mixed.max() > mixed[-1] + 1
    assert log_peak(model, ratios) == pytest.approx(mixed.max(), abs=1e-3)

    running, odds[:100, 0] = RunningRatio(model), 30 / (np.arange(100) + 100)
    running.extend(ratios[:37])
    running.extend(ratios[37:100])
    log_ratios, _ = plain_lanes(model, ratios[:100], odds[:100])
    mixed = logsumexp(log_ratios + model.log_priors.T, axis=0)
    assert running.log_peak == pytest.approx(mixed.max(), abs=1e-3)


@pytest.mark.parametrize("width", [1, 4, 40])
def test_rounding_never_makes_evidence_out_of_none(width):
    model = hypotheses("verdict", plain_reference(), width)
    assert log_peak(model, np.ones((500_000, 12), dtype=np.float32)) < 1e-5


def test_blocks_do_not_show(monkeypatch, rng):
    pivots, _ = edited_pivots(700, rng)
    whole = posterior.posterior_of(pivots)
    monkeypatch.setattr(posterior, "_BLOCK", 64)
    pieced = posterior.posterior_of(pivots)
    assert pieced.marked == pytest.approx(whole.marked, abs=1e-6)
    assert pieced.n_marks_variance == pytest.approx(whole.n_marks_variance, rel=0.01)


def test_a_mark_is_likelier_than_not_whatever_budget_is_left(rng):
    pivots, truth = edited_pivots(3000, rng)
    marks = edit_marks(pivots.values, 4, fdr=0.9, scored=pivots.scored)
    assert (marks.marked == (marks.score > 0.5)).all()
    assert not marks.marked[:950].any()
    spent = share_to_spend(posterior.posterior_of(pivots), **priors()["budget"])
    strict = edit_marks(pivots.values, 4, fdr=0.05, scored=pivots.scored)
    assert np.mean(1 - strict.score[strict.marked]) == pytest.approx(spent * 0.05, abs=0.001)
    assert np.mean(~truth[strict.marked]) < 0.08


def test_an_unscored_pivot_is_no_evidence(rng):
    pivots, _ = edited_pivots(300, rng)
    scored = rng.random(300) < 0.7
    low, high = (
        posterior.posterior_of(
            replace(pivots, scored=scored, values=np.where(scored, pivots.values, u))
        )
        for u in (0.001, 0.999999)
    )
    assert (low.marked == high.marked).all()
    assert not low.marked[~scored].any()
