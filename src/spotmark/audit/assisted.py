"""What an assist model adds to the measures of an audit."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages
from spotmark.assist.view import View
from spotmark.audit.answers import Reply
from spotmark.audit.measuring import engine_of, flags, openings, tokenized
from spotmark.documents.document import Document
from spotmark.pipeline.assist_features import read_features
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.pivots import unclassified_pivots
from spotmark.profiles.loaded import LoadedProfile

_KEPT = 16
_UNLIKELY, _FEWEST_UNLIKELY = 3.0, 40  # A surprisal in nats, and a number of such tokens.


class Remembering(Assist):
    """A model's view of a text's opening is a part of its view of the whole, so it reads once."""

    def __init__(self, inner: Assist) -> None:
        self._inner, self.name, self.window = inner, inner.name, inner.window
        self._views: list[tuple[list[int], View]] = []
        self._encode_chat = cache(inner.encode_chat)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return self._inner.encode(text, special=special)

    def encode_chat(self, messages: Messages) -> list[int] | None:
        return self._encode_chat(messages)

    def predict(self, ids: list[int], count: int) -> View:
        for known, view in self._views:
            if known[: len(ids)] == ids and len(known) - len(view.ids) == len(ids) - count:
                return View(
                    view.ids[:count], view.log_probabilities[:count], view.spellings[:count]
                )
        self._views = [(ids, self._inner.predict(ids, count)), *self._views[:_KEPT]]
        return self._views[0][1]


def found_with(
    assist: Assist, profile: LoadedProfile, text: str, prompt: Messages, alpha: float
) -> dict[int | None, bool]:
    """For the whole text, under None, and for each of its openings."""
    engine = engine_of(profile, alpha).changed(assist=assist)
    versions = dict([(None, text), *openings(profile, text).items()])
    documents = map(Document, versions.values())
    results = engine.check_many(documents, Prompt(messages=prompt), localize="never")
    return dict(zip(versions, flags(results), strict=True))


def share_of_first_choices(assist: Assist, answer: Reply) -> float:
    """Of the answer's tokens, those that the model found likeliest. Greedy ones all are."""
    ids: TokenIds = np.array(answer.token_ids or assist.encode(answer.text), dtype=np.uint32)[:400]
    logs = assist.read(ids, answer.prompt).log_probabilities
    return float(np.mean(logs[:, 0] >= logs.max(axis=1) - 0.05))


def share_of_other_keys(
    assist: Assist, profile: LoadedProfile, answers: Sequence[Reply]
) -> float | None:
    """Of the tokens of marked answers, roughly how many a single Gumbel-max key did not choose.

    It gives an unlikely token a pivot near 1. Any other choice leaves half of them below 1/2.
    """
    below: list[bool] = []
    for answer, ids in zip(answers, tokenized(profile, [a.text for a in answers]), strict=True):
        features = read_features(assist, profile, [(ids, answer.prompt)])
        pivots = unclassified_pivots(profile, ids)
        if features.view is not None and answer.prompt:
            below += (
                pivots.values[pivots.scored & (features.surprisals > _UNLIKELY)] < 0.5
            ).tolist()
    return 2 * float(np.mean(below)) if len(below) >= _FEWEST_UNLIKELY else None
