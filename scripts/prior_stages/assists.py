"""Fit what is read from an assist's view: edits, whether it is the writer, and the power."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from prior_stages.samples import answers, rows
from spotmark import lab
from spotmark._base.arrays import Floats, Mask, TokenIds
from spotmark.assist import open_assist
from spotmark.assist.prompts import as_messages
from spotmark.assist.view import View
from spotmark.formats.contexts import fresh_contexts
from spotmark.pipeline.assist_features import AssistFeatures
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.profile import loaded
from spotmark.stats import Pivots
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.combined import ideal_power
from spotmark.stats.prior import assisted, reference
from spotmark.stats.prior.classes import ASSIST_CLASSES, TOKEN_CLASSES
from spotmark.stats.prior.priors import priors
from spotmark.stats.prior.reference import Decoding, builtin_reference, normalized

SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{n}-Instruct" for n in ("135M", "360M", "1.7B"))
BASE, DISTILLED = "openai-community/gpt2", "distilbert/distilgpt2"
_WIDTH = 4
_PSEUDOCOUNT = 5  # Tokens at each probability of the grid, which hold a factor near 1.
_EXCERPT_WORDS = 25, 25, 60


class Reading(NamedTuple):
    """One assist's view of one answer, after an edit."""

    number: int  # The answer's.
    edit: str
    is_writer: bool
    prompted: bool
    view: View

    @property
    def answer(self) -> lab.MarkedText:
        """The answer, with a profile that has the priors as they stand."""
        return answers()[self.number]

    @property
    def ids(self) -> TokenIds:
        """The tokens that were read."""
        return self.view.ids[:, 0].copy()

    def truth(self) -> Mask:
        """Return whether the mark survives at each token."""
        return lab.true_marks(self.answer.ids, self.ids, _WIDTH)

    def pivots(self) -> Pivots:
        """Return the pivots that a check would have."""
        view = self.view
        kind = reference.OTHER
        if assisted.seems_to_be_writer(view.weights):
            kind = reference.PROMPTED if self.prompted else reference.WRITER
        features = AssistFeatures(view.surprisals, view.entropies, kind, view)
        return read_pivots(loaded(self.answer.profile), self.ids, None, features)


def _read(model: str, number: int, edit: str, text: str, prompted: bool) -> Reading:
    """Have a model read one form of an answer."""
    answer = answers()[number]
    [tokens] = loaded(answer.profile).tokenizer.tokenize([text], offsets=False)
    view = open_assist(model).read(tokens.ids, as_messages(answer.prompt) if prompted else ())
    return Reading(number, edit, answer.labels["model"] == model, prompted, view)


@cache
def _readings() -> list[Reading]:
    """Have the small model read everything, and the slower ones some of the prose."""
    readings = []
    for model in SMALL, MEDIUM, LARGE:
        for number, answer in enumerate(answers()):
            forms = []
            if model == SMALL:
                forms = [(edit, False) for edit in ("none", *answer.edited)]
            elif answer.edited and answer.labels["model"] == model:
                forms = [("none", False), ("heavy", False), ("heavy", True)]
            elif answer.edited and model == MEDIUM:
                forms = [("none", False), ("heavy", False)]
            for edit, prompted in forms:
                text = answer.edited.get(edit, answer.text)
                readings.append(_read(model, number, edit, text, prompted))
    return readings


def _logistic_regression(features: Floats, outcomes: Mask, counts: Floats | int = 1) -> list[float]:
    """Return the weights of a logistic regression, with a slight pull towards 0."""

    def loss(weights: Floats) -> float:
        """Return minus the log of the posterior density."""
        log_odds = features @ weights
        losses = np.logaddexp(0, np.where(outcomes, -log_odds, log_odds))
        return (counts * losses).sum() + 0.02 * weights @ weights

    return minimize(loss, np.zeros(features.shape[1])).x.tolist()


def _randomly_edited() -> Iterator[tuple[View, Mask]]:
    """Yield views of texts with random tokens put in or none, and where a mark would survive.

    Chat answers with natural edits cover too little: a base model's text surprises an assist far
    more, and so does a random token.
    """
    with TemporaryDirectory() as folder:
        written = lab.write_texts(BASE, count=8, temperatures=(1, 0.7), folder=folder)
    essays = [answer for answer in answers() if answer.edited]
    plans = (BASE, written, (0, 0.1)), (DISTILLED, written, (0, 0.1)), (SMALL, essays[::2], (0.1,))
    for model, texts, rates in plans:
        for (seed, text), rate in product(enumerate(texts), rates):
            edited = lab.substitute(text.ids, rate, vocab_size=49152, rng=seed)
            edited = np.asarray(edited, dtype=np.uint32)
            yield open_assist(model).read(edited), lab.true_marks(text.ids, edited, _WIDTH)


def fit_edit_weights() -> list[float]:
    """Return the weights under which the chances of survival best predict the true marks."""
    labelled = [*((reading.view, reading.truth()) for reading in _readings()), *_randomly_edited()]
    features = np.vstack([assisted.edit_features(v.surprisals, v.entropies) for v, _ in labelled])
    truth = np.concatenate([marks for _, marks in labelled])
    # A text's first tokens are not scored, so no context that counts runs into the text before.
    scored = np.concatenate([fresh_contexts(v.ids[:, 0].copy(), _WIDTH) for v, _ in labelled])
    window = np.ones(_WIDTH + 1)

    def loss(weights: Floats) -> tuple[float, Floats]:
        """Return minus the log of the posterior density, and its gradient."""
        log_odds = features @ weights
        log_survival = np.convolve(-np.logaddexp(0, log_odds), window)[: len(truth)] - 1e-9
        losses = -np.where(truth, log_survival, np.log(-np.expm1(log_survival)))
        slopes = scored * np.where(truth, -1, 1 / np.expm1(-log_survival))
        by_token = -np.convolve(slopes, window)[_WIDTH:] * expit(log_odds)
        return losses[scored].sum() + weights @ weights / 2, features.T @ by_token + weights

    start = np.r_[-4, np.zeros(features.shape[1] - 1)]
    return minimize(loss, start, jac=True, method="L-BFGS-B").x.tolist()


def fit_writer_weights() -> list[float]:
    """Return the weights that tell a text's writer from another model, edited or not."""
    prose = [reading for reading in _readings() if reading.answer.edited]
    features = np.array([assisted.writer_features(reading.view.weights) for reading in prose])
    is_writer = np.array([reading.is_writer for reading in prose])
    counts = 0.5 / np.where(is_writer, is_writer.mean(), 1 - is_writer.mean())  # Even odds.
    return _logistic_regression(features, is_writer, counts)


def fit_assisted_factors() -> list[list[float]]:
    """Return factors on the strengths that take the assist for another model than the writer.

    There is a row for each token class, and then one for each assist class. Each answer is taken
    to have one of those strengths, and the factors are found by expectation-maximization.
    """
    priors()["assisted_factors"] = np.ones_like(priors()["assisted_factors"])
    builtin_reference.cache_clear()
    builtin = builtin_reference(assisted=True)
    strengths = builtin.weights[:, builtin.kinds == reference.OTHER]
    texts = list(_classes_and_probabilities(np.log(builtin.probabilities)))
    shape = TOKEN_CLASSES, ASSIST_CLASSES, len(builtin.probabilities)
    by_token, by_assist = np.ones((shape[0], shape[2])), np.ones(shape[1:])
    for iteration in range(20):
        weights = normalized(strengths * (by_token[:, None] * by_assist).reshape(-1, 1, shape[2]))
        seen, expected = np.zeros((2, len(weights), shape[2]))
        for classes, nearest in texts:
            logs = np.log(weights[classes, :, nearest] + 1e-12).sum(axis=0)
            np.add.at(seen, (classes, nearest), 1)
            counts = np.bincount(classes, minlength=len(weights))
            expected += counts[:, None] * (normalized(np.exp(logs - logs.max())) @ weights)
        # The two sets of factors take turns, since together they would correct a misfit twice.
        factors = (by_assist, by_token)[iteration % 2]
        seen, expected = (each.reshape(shape).sum(axis=iteration % 2) for each in (seen, expected))
        factors[:] = (seen + _PSEUDOCOUNT) / (expected / factors + _PSEUDOCOUNT)
    return [*by_token.tolist(), *by_assist.tolist()]


def _classes_and_probabilities(log_grid: Floats) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the classes and nearest grid points of the scored tokens, as other models read them."""
    by_id = {row["id"]: row for row in rows()}
    for reading in _readings():
        row = by_id[reading.answer.labels["id"]]
        if not reading.is_writer and reading.ids.tolist() == row["token_ids"]:
            pivots = reading.pivots()
            nearest = np.abs(np.log(row["probability"])[:, None] - log_grid).argmin(axis=1)
            yield pivots.classes[pivots.scored], nearest[pivots.scored]


def fit_power_weights() -> list[float]:
    """Return the weights that predict whether an unedited answer, or a part of one, is found.

    So that the figure errs on the low side, the answers at a temperature of 1 are left out, and a
    miss counts twice.
    """
    features, is_found = [], []
    for reading in _parts():
        pivots = reading.pivots()
        if reading.answer.labels["temperature"] < 1 and pivots.scored.any():
            ideal = ideal_power(pivots, math.log(0.001), Decoding())
            features.append(assisted.power_features(ideal, pivots.survival[pivots.scored]))
            is_found.append(TESTS["auto"].evidence(pivots).p_value <= 0.001)
    return _logistic_regression(np.array(features), np.array(is_found), np.where(is_found, 1, 2))


def _parts() -> Iterator[Reading]:
    """Yield the unedited answers, their openings, and the small model's readings of excerpts."""
    for reading in _readings():
        if reading.edit == "none":
            view = reading.view
            for n in 30, 60, 120, None:
                yield reading._replace(view=View(view.ids[:n], view.log_probabilities[:n], []))
    rng = np.random.default_rng(0)
    for number, answer in enumerate(answers()):
        words = answer.text.split(" ")
        for count in _EXCERPT_WORDS:
            start = rng.integers(max(len(words) - count, 1))
            if answer.labels["temperature"] < 1:
                yield _read(SMALL, number, "none", " ".join(words[start : start + count]), False)
