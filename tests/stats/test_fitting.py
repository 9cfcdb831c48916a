from dataclasses import replace

import numpy as np
from support import ROOT, gumbel_pivots

import spotmark
from spotmark.profiles.profile import loaded
from spotmark.stats.fraction.interval import estimate_fraction
from spotmark.stats.prior.fitting import fit_reference
from spotmark.stats.prior.reference import builtin_reference, fitted_reference


def odd_traffic(marked, rng):
    """Rare tokens are forced and common ones free, against all that the reference expects."""
    classes = rng.integers(5, size=len(marked)).astype(np.uint8)
    probabilities = np.where(marked & (classes < 2), 0.03, 1)
    return replace(gumbel_pivots(rng.random(len(marked)) ** probabilities), classes=classes)


def test_a_fit_corrects_the_fraction_on_traffic_unlike_the_reference(rng):
    samples = [odd_traffic(np.full(300, i >= 5), rng) for i in range(60)]
    fit = fit_reference(samples)
    assert (fit.unmarked > 0.5).tolist() == [True] * 5 + [False] * 55

    references = builtin_reference(), fitted_reference("", fit.weights, fit.odds, assisted=False)
    errors = []
    for _ in range(10):
        marked = np.convolve(rng.random(3000) < 0.05, np.ones(5))[:3000] == 0
        text = replace(odd_traffic(marked, rng), context_width=4)
        estimates = [estimate_fraction(replace(text, reference=r)).estimate for r in references]
        errors.append(np.abs(np.subtract(estimates, marked.mean())))
    builtin, fitted = np.mean(errors, axis=0)
    assert fitted < 0.04
    assert builtin > 2 * fitted


def test_a_stored_calibration_of_version_1_opens_whole():
    file = ROOT / "tests/stored/calibration-1.json"
    profile = spotmark.Profile("vllm", {"key": 1}, calibration=file)
    assert loaded(profile).calibration.to_json() == file.read_text()
    # GPT-2's tokens for "The quick brown fox jumps over a cat", whose first six were boilerplate.
    result = spotmark.Verifier(profile).check(
        token_ids=[464, 2068, 7586, 21831, 18045, 625, 257, 3797]
    )
    assert result.tokens.scored.tolist() == [False] * 6 + [True] * 2
