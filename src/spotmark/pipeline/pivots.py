"""From tokens to the pivots that count, each with what a mark would look like there."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from spotmark._base.arrays import Classes, Indices, TokenIds
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages
from spotmark.formats.contexts import keyed_pivots
from spotmark.formats.rivals import add_rivals
from spotmark.pipeline.assist_features import AssistFeatures, read_features
from spotmark.pipeline.inputs import NO_PROMPT, Prompt
from spotmark.pipeline.tokens import Candidate
from spotmark.pipeline.windows import Window, windows_of
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.assisted import edit_chances, survival_chances
from spotmark.stats.prior.boilerplate import PHRASE_CONTEXT, in_boilerplate
from spotmark.stats.prior.classes import TokenClassifier, classes_of_each, with_assist
from spotmark.stats.prior.reference import OTHER


def unclassified_pivots(
    profile: LoadedProfile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    classes: Classes | int = 0,
    **layout: Any,
) -> Pivots:
    """Return a text's pivots with its boilerplate unscored. They have no classes unless given some.

    `layout` holds the keyword arguments of `keyed_pivots`.
    """
    reference = profile.reference
    pivots = keyed_pivots(
        profile.keyed, ids, prompt, reference=reference, classes=classes, **layout
    )
    scored = pivots.scored  # Nothing else holds it yet.
    if len(boilerplate := profile.calibration.boilerplate):
        scored &= ~in_boilerplate(ids, pivots.context_width, boilerplate)
    if profile.ignored_phrases is not None and len(profile.ignored_phrases):
        scored &= ~in_boilerplate(ids, PHRASE_CONTEXT, profile.ignored_phrases)
    return pivots


def read_pivots(
    profile: LoadedProfile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    features: AssistFeatures | None = None,
    classes: Classes | None = None,
) -> Pivots:
    """Return a text's pivots with their classes, and with whatever an assist's features add.

    A caller that already has the token classes passes them, to save working them out again.
    """
    if classes is None:
        classes = TokenClassifier().classes(ids)
    pivots = unclassified_pivots(profile, ids, prompt, classes)
    if features is None:
        return pivots
    edits = edit_chances(features.surprisals, features.entropies)
    pivots = replace(
        pivots,
        reference=profile.assisted_reference(features.kind),
        classes=with_assist(classes, features.surprisals),
        edit_chances=edits,
        survival=survival_chances(edits, pivots.context_width),
    )
    if (view := features.view) is None:
        return pivots
    known = ids if prompt is None else np.concatenate([prompt, ids])
    by_writer = features.kind != OTHER
    return add_rivals(profile.keyed, pivots, known, view.ids, view.weights, by_writer=by_writer)


def joined_pivots(profile: LoadedProfile, ids: TokenIds, bounds: Indices) -> Pivots:
    """Return what `read_pivots` gives for several texts that lie end to end between `bounds`."""
    return unclassified_pivots(profile, ids, None, classes_of_each(ids, bounds), starts=bounds[:-1])


class PivotReader:
    """Gives the pivots of some candidates, and has an assist read each only once."""

    def __init__(
        self,
        prompt: Prompt = NO_PROMPT,
        assist_for: Callable[[LoadedProfile], Assist | None] = lambda _: None,
    ) -> None:
        self.prompt = prompt
        self.assist_for = assist_for
        self._features: dict[object, AssistFeatures] = {}
        # Only the latest pivots are kept, so that memory does not grow with the keyring.
        self._latest: dict[tuple[LoadedProfile, Candidate, Window], Pivots] = {}
        self._joined: dict[tuple[LoadedProfile, Candidate], tuple[Pivots, int]] = {}

    def keep(self, profile: LoadedProfile, candidate: Candidate, joined: Pivots, at: int) -> None:
        """Note that a candidate's pivots are already among `joined`, from position `at` on."""
        self._joined[profile, candidate] = joined, at

    def pivots(self, profile: LoadedProfile, candidate: Candidate, window: Window) -> Pivots:
        """Return the pivots of one window of a candidate."""
        if kept := self._joined.get((profile, candidate)):
            joined, start = kept
            own = slice(start, start + window.end)
            assert joined.origins is not None
            return joined.only(own, joined.origins[own] - start)
        key = profile, candidate, window
        if key not in self._latest:
            self._latest.clear()
            ids = candidate.tokens.ids[window.start : window.end]
            classes = candidate.classes if len(ids) == len(candidate.tokens.ids) else None
            prompt = None if window.start else self.prompt.ids
            self._latest[key] = read_pivots(profile, ids, prompt, self._assisted(*key), classes)
        return self._latest[key]

    def by_window(
        self, profile: LoadedProfile, candidate: Candidate
    ) -> Iterator[tuple[Window, Pivots]]:
        """Yield each window of a candidate, with its pivots."""
        for window in windows_of(len(candidate.tokens.ids), profile.keyed):
            yield window, self.pivots(profile, candidate, window)

    def _assisted(
        self, profile: LoadedProfile, candidate: Candidate, window: Window
    ) -> AssistFeatures | None:
        """Return the assist's features for a window, or None if there is no assist."""
        if (assist := self.assist_for(profile)) is None:
            return None
        key = assist, candidate, window, profile.tokenizer if profile.tokenizer_source else None
        if key not in self._features:
            turns = self._turns(candidate, window)
            self._features[key] = read_features(assist, profile, turns)
        return self._features[key]

    def _turns(self, candidate: Candidate, window: Window) -> list[tuple[TokenIds, Messages]]:
        """Split a window's tokens where each later turn starts, and give each part its prompt."""
        later = self.prompt.later_turns
        cuts = [max(candidate.token_at(turn.start) - window.start, 0) for turn in later]
        parts = np.split(candidate.tokens.ids[window.start : window.end], cuts)
        turns = list(zip(parts, [self.prompt.messages, *(t.messages for t in later)], strict=True))
        return [turn for turn in turns if len(turn[0])] or turns[:1]
