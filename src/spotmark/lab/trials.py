"""One trial: every method is run on one edited text, and its output is kept beside the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, Mask
from spotmark.assist.prompts import as_messages
from spotmark.documents.document import Document
from spotmark.errors import ConfigError
from spotmark.lab.edits import true_marks
from spotmark.lab.text_edits import Edited
from spotmark.lab.texts import MarkedText
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.inputs import NO_PROMPT, Prompt
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.profile import Profile
from spotmark.result import Extent, Passage, Result, Undecided
from spotmark.stats import DocumentTest, Estimator, Localizer, Marks, Pivots
from spotmark.stats.detection import TESTS
from spotmark.stats.fraction import ESTIMATORS
from spotmark.stats.localization.spot import Spot

BASELINE = "engine"  # The sum test on the text as it stands, which the engines' detectors compute.
PASSAGES = "passages"  # The default result's passages, beside the localizers' marks.
ORACLE = "spot-oracle"  # SPOT, when it is told the true fraction.


@dataclass(frozen=True)
class Methods:
    """The methods that are compared, by their names in the tables, and their settings."""

    tests: Mapping[str, DocumentTest]
    localizers: Mapping[str, Localizer]
    estimators: Mapping[str, Estimator]
    engine: Engine  # With the default methods. Its keyring is replaced for each text.
    use_prompts: bool

    def engines(self, profile: Profile) -> dict[str, Engine]:
        """Return an engine with this profile for each test, the baseline first."""
        engine = self.engine.changed(keyring=Keyring.of([profile]))
        baseline = engine.changed(test=TESTS["sum"], assist=None, repairs=False)
        others = {name: engine.changed(test=test) for name, test in self.tests.items()}
        return {BASELINE: baseline} | others


class Ranking(NamedTuple):
    """What a localizer says of a text's scored positions."""

    scores: Floats  # It marks the higher ones first, as its setting is relaxed.
    marked: Mask  # At the target false discovery rate.


class CharacterCounts(NamedTuple):
    """How many of some characters are a person's, and how many the model's."""

    persons: int
    models: int


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What every method made of one edited text."""

    labels: Mapping[str, Any]  # The text's, and its `edit` and `amount`.
    p_values: dict[str, float]
    truth: Mask  # Whether the mark survives, at each scored position.
    rankings: dict[str, Ranking]
    share: float  # Of the scored positions, those at which it survives.
    estimates: dict[str, float]
    share_interval: tuple[float, float]  # The default result's confidence interval for `share`.
    characters: CharacterCounts  # All that each author has in the text.
    shown: dict[str, CharacterCounts]  # The characters that each method shows as marked.
    # These two are None unless the default check finds the text.
    extent: Extent | None
    ruled_out: CharacterCounts | None  # The characters that are neither in a passage nor undecided.


def run_trial(
    methods: Methods, text: MarkedText, edited: Edited, labels: Mapping[str, Any]
) -> Trial:
    """Run every method on an edited text.

    Each test checks the text as `Verifier` would. Localizers and estimators all get the pivots
    that the default check used, whatever its verdict, so that they are compared on equal terms.
    """
    document = edited.document
    prompt = Prompt(messages=as_messages(text.prompt)) if methods.use_prompts else NO_PROMPT
    default = methods.engine.changed(keyring=Keyring.of([text.profile]))
    result, ids, pivots = default.check_with_pivots(document, prompt)
    assert result.fraction is not None
    p_values = {}
    for name, engine in methods.engines(text.profile).items():
        if name != BASELINE and engine.setup.test == default.setup.test:
            p_values[name] = result.p_value  # An assist would be slow to read the text again.
        else:
            p_values[name] = engine.check(document, prompt, localize="never").p_value

    truth = true_marks(text.ids, ids, text.profile.context_width)[pivots.scored]
    share = float(truth.mean()) if len(truth) else 0.0
    estimates = {name: _estimate(each, pivots) for name, each in methods.estimators.items()}
    rankings = {}
    for name, localizer in methods.localizers.items():
        if name == ORACLE:
            fraction = share
        elif isinstance(localizer, Spot):
            fraction = ESTIMATORS["optimal"].estimate(pivots)  # The plug-in of its paper.
        else:
            fraction = ESTIMATORS["auto"].estimate(pivots)
        rankings[name] = _ranking(localizer, pivots, default.setup.fdr, fraction)

    is_persons = _spans_as_mask(edited.persons, document)
    shown = _shown_characters(result, rankings, document)
    extent = ruled_out = None
    if result.verdict == "watermarked":
        extent = result.extent
        ruled_out = _count_by_author(_ruled_out_characters(result, document), is_persons)
    return Trial(
        labels=labels,
        p_values=p_values,
        truth=truth,
        rankings=rankings,
        share=share,
        estimates=estimates,
        share_interval=(result.fraction.low, result.fraction.high),
        characters=_count_by_author(np.ones_like(is_persons), is_persons),
        shown={name: _count_by_author(mask, is_persons) for name, mask in shown.items()},
        extent=extent,
        ruled_out=ruled_out,
    )


def _estimate(estimator: Estimator, pivots: Pivots) -> float:
    """Run an estimator, and refuse a result that is not a share."""
    estimate = estimator.estimate(pivots)
    if not isinstance(estimate, Real) or not 0 <= float(estimate) <= 1:
        raise ConfigError(f"The estimator {estimator.name} must return a share from 0 to 1.")
    return float(estimate)


def _ranking(localizer: Localizer, pivots: Pivots, fdr: float, fraction: float) -> Ranking:
    """Run a localizer, and keep what it says of the scored positions."""
    if isinstance(localizer, Spot):
        # Its one setting is the target, so it ranks a position by the least target that marks it.
        targets = localizer.smallest_targets(pivots.scored_surprisals(), fraction)
        return Ranking(-targets, targets <= fdr)
    marks = localizer.localize(pivots, fdr=fdr, fraction=fraction)
    if not isinstance(marks, Marks):
        raise ConfigError(
            f"The localizer {localizer.name} must return stats.Marks(score=..., marked=...)."
        )
    if not np.shape(marks.score) == np.shape(marks.marked) == pivots.scored.shape:
        raise ConfigError("A localizer's marks must have one entry a token: see Pivots.spread.")
    scores = np.asarray(marks.score, dtype=np.float64)[pivots.scored]
    if np.isnan(scores).any():
        raise ConfigError(f"The localizer {localizer.name} gave a scored token the score NaN.")
    marked = np.asarray(marks.marked)[pivots.scored]
    if not np.isin(marked, (0, 1)).all():
        raise ConfigError(
            f"The localizer {localizer.name} must give true or false for each token in marked, "
            "such as score > threshold."
        )
    return Ranking(scores, marked.astype(np.bool_))


def _shown_characters(
    result: Result, rankings: Mapping[str, Ranking], document: Document
) -> dict[str, Mask]:
    """Return the characters in the passages, and those under each localizer's marks.

    A user is shown none of either unless the text is found.
    """
    tokens = result.tokens
    assert tokens is not None
    assert tokens.start is not None
    assert tokens.end is not None
    passages = [(passage.start or 0, passage.end or 0) for passage in result.passages or []]
    shown = {PASSAGES: _spans_as_mask(passages, document)}
    spans = np.column_stack([tokens.start, tokens.end])[tokens.scored]
    for name, ranking in rankings.items():
        marked = spans[ranking.marked].tolist() if result.verdict == "watermarked" else []
        shown[name] = _spans_as_mask(marked, document)
    return shown


def _ruled_out_characters(result: Result, document: Document) -> Mask:
    """Return the characters that a cut would leave: those in no passage or undecided stretch."""
    places: list[Passage | Undecided] = [*(result.passages or []), *(result.undecided or [])]
    return ~_spans_as_mask([(place.start or 0, place.end or 0) for place in places], document)


def _spans_as_mask(spans: Sequence[Sequence[int]], document: Document) -> Mask:
    """Return which of a document's characters lie in any of these spans."""
    mask = np.zeros(len(document.text), dtype=np.bool_)
    for start, end in spans:
        mask[start:end] = True
    return mask


def _count_by_author(characters: Mask, is_persons: Mask) -> CharacterCounts:
    """Count some of a text's characters, the person's apart from the model's."""
    return CharacterCounts(
        int((characters & is_persons).sum()), int((characters & ~is_persons).sum())
    )
