"""From tokens to the pivots that count, each with what a mark would look like there."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spotmark._base.arrays import Classes, Indices, TokenIds
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages
from spotmark.formats.contexts import keyed_pivots
from spotmark.formats.rivals import add_rivals
from spotmark.pipeline.assist_features import Sight, sight_of
from spotmark.pipeline.tokens import Candidate
from spotmark.pipeline.windows import Window, windows_of
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.boilerplate import PHRASE_CONTEXT, in_boilerplate
from spotmark.stats.prior.classes import TokenClassifier, classes_of_each, with_assist
from spotmark.stats.prior.reference import OTHER


class Prompt(NamedTuple):
    """What came before a text. It is never scored."""

    ids: TokenIds | None = None  # For the first contexts, in formats that run into it.
    messages: Messages = ()  # For the assist model.


NO_PROMPT = Prompt()


def bare_pivots(
    profile: LoadedProfile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    classes: Classes | int = 0,
    **layout: Any,
) -> Pivots:
    """With boilerplate unscored, but no classes. `layout` is as for `keyed_pivots`."""
    pivots = keyed_pivots(profile.keyed, ids, prompt, **layout)
    scored = pivots.scored
    if len(boilerplate := profile.calibration.boilerplate):
        scored = scored & ~in_boilerplate(ids, pivots.context_width, boilerplate)
    if profile.ignored_phrases is not None and len(profile.ignored_phrases):
        scored = scored & ~in_boilerplate(ids, PHRASE_CONTEXT, profile.ignored_phrases)
    return replace(pivots, scored=scored, reference=profile.reference, classes=classes)


def read_pivots(
    profile: LoadedProfile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    sight: Sight | None = None,
    classes: Classes | None = None,
) -> Pivots:
    """`classes` saves working them out again."""
    if classes is None:
        classes = TokenClassifier().classes(ids)
    pivots = bare_pivots(profile, ids, prompt, classes)
    if sight is None:
        return pivots
    reference = profile.assisted_reference(sight.kind)
    pivots = replace(pivots, reference=reference, classes=with_assist(classes, sight.surprisals))
    if sight.view is None:
        return pivots
    known = ids if prompt is None else np.concatenate([prompt, ids])
    listed = sight.view.ids, sight.view.weights
    return add_rivals(profile.keyed, pivots, known, *listed, by_writer=sight.kind != OTHER)


def joined_pivots(profile: LoadedProfile, ids: TokenIds, bounds: Indices) -> Pivots:
    """What `read_pivots` gives for each of some texts, end to end."""
    return bare_pivots(profile, ids, None, classes_of_each(ids, bounds), starts=bounds[:-1])


class PivotReader:
    """Gives the pivots of one document's candidates."""

    def __init__(self, prompt: Prompt = NO_PROMPT, assist: Assist | None = None) -> None:
        self.prompt, self.assist = prompt, assist
        self._sights: dict[object, Sight] = {}  # So that the model reads each once.
        self._latest: tuple[LoadedProfile, Candidate, Window, Pivots] | None = None

    def pivots(self, profile: LoadedProfile, candidate: Candidate, window: Window) -> Pivots:
        """Only the latest are kept, so that memory does not grow with the number of profiles."""
        if self._latest is None or self._latest[:3] != (profile, candidate, window):
            self._latest, ids = None, candidate.tokens.ids[window.start : window.end]
            classes = candidate.classes if len(ids) == len(candidate.tokens.ids) else None
            prompt = None if window.start else self.prompt.ids
            sight = self._sight(profile, ids, (candidate, window))
            self._latest = (
                profile,
                candidate,
                window,
                read_pivots(profile, ids, prompt, sight, classes),
            )
        return self._latest[3]

    def each(self, profile: LoadedProfile, candidate: Candidate) -> Iterator[tuple[Window, Pivots]]:
        for window in windows_of(len(candidate.tokens.ids), profile.keyed):
            yield window, self.pivots(profile, candidate, window)

    def _sight(self, profile: LoadedProfile, ids: TokenIds, whose: object) -> Sight | None:
        if self.assist is None:
            return None
        key = whose, profile.tokenizer_source and profile.tokenizer
        if key not in self._sights:
            self._sights[key] = sight_of(self.assist, profile, ids, self.prompt.messages)
        return self._sights[key]
