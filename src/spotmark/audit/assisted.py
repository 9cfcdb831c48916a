"""The measures of an audit that need an assist model."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages, with_system_prompt
from spotmark.assist.view import View
from spotmark.audit.answers import Reply
from spotmark.audit.measuring import engine_of, flags, openings, tokenized
from spotmark.documents.document import Document
from spotmark.pipeline.assist_features import read_features
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.pivots import unclassified_pivots
from spotmark.profiles.loaded import LoadedProfile
from spotmark.records.chats import reading_order

_CACHED_TEXTS = 16
_UNLIKELY_SURPRISAL = 3.0  # In nats.
_FEWEST_UNLIKELY = 40  # Tokens.


class CachingAssist(Assist):
    """An assist that caches another's recent predictions, so that it reads each text once.

    The predictions for a text's opening are the first rows of those for the whole text.
    """

    def __init__(self, inner: Assist) -> None:
        self._inner = inner
        self.name, self.window = inner.name, inner.window
        self._views: list[tuple[list[int], View]] = []
        self._encode_chat = cache(inner.encode_chat)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """Return the inner assist's token ids for a text."""
        return self._inner.encode(text, special=special)

    def encode_chat(self, messages: Messages) -> list[int] | None:
        """Return the inner assist's token ids for a chat, which are cached."""
        return self._encode_chat(messages)

    def predict(self, ids: list[int], count: int) -> View:
        """Return predictions, cut from those for a cached text that begins with `ids`, if any."""
        for known, view in self._views:
            if known[: len(ids)] == ids and len(known) - len(view.ids) == len(ids) - count:
                logs = view.log_probabilities[:count]
                return View(view.ids[:count], logs, view.spellings[:count])
        self._views = [(ids, self._inner.predict(ids, count)), *self._views[:_CACHED_TEXTS]]
        return self._views[0][1]


def assisted_hits(
    assist: Assist, profile: LoadedProfile, answer: Reply, alpha: float, *, with_prompt: bool
) -> dict[int | None, bool]:
    """Return whether the assisted check finds each opening of a text, by its length in tokens.

    The entry under None is for the whole text. Reasoning that is not part of the text counts as
    part of the prompt.
    """
    engine = engine_of(profile, alpha).changed(assist=assist)
    text = answer.text
    reasoning = answer.reasoning if with_prompt or text.startswith(answer.reasoning) else ""
    turns = reading_order(text, answer.prompt if with_prompt else (), reasoning)
    versions = dict([(None, text), *openings(profile, text).items()])
    results = []
    for version in versions.values():
        prompt = Prompt.of_turns([turn for turn in turns if turn.start <= len(version)])
        results.append(engine.check(Document(version), prompt, localize="never"))
    return dict(zip(versions, flags(results), strict=True))


def share_of_first_choices(assist: Assist, profile: LoadedProfile, answer: Reply) -> float:
    """Return the share of an answer's first 400 tokens that were the model's likeliest, or tied.

    Under greedy decoding, all of them are.
    """
    ids: TokenIds = np.array(answer.token_ids or assist.encode(answer.text), dtype=np.uint32)[:400]
    prompt = with_system_prompt(answer.prompt, profile.system_prompt)
    if not answer.token_ids:  # The server's ids begin with the reasoning.
        prompt = reading_order(answer.text, prompt, answer.reasoning)[0].messages
    logs = assist.read(ids, prompt).log_probabilities
    return float(np.mean(logs[:, 0] >= logs.max(axis=1) - 0.05))


def share_of_other_keys(
    assist: Assist, profile: LoadedProfile, answers: Sequence[Reply]
) -> float | None:
    """Estimate the share of marked answers' tokens that this single Gumbel-max key did not choose.

    An unlikely token that the key chose has a pivot near 1. One that was chosen in any other way
    has a uniform pivot. So the share is about twice that of the unlikely tokens with pivots below
    1/2. Return None if there are too few unlikely tokens to tell.
    """
    below: list[bool] = []
    for answer, ids in zip(answers, tokenized(profile, [a.text for a in answers]), strict=True):
        prompt = with_system_prompt(answer.prompt, profile.system_prompt)
        first_part = reading_order(answer.text, prompt, answer.reasoning)[0]
        features = read_features(assist, profile, [(ids, first_part.messages)])
        pivots = unclassified_pivots(profile, ids)
        if features.view is not None and answer.prompt:
            unlikely = pivots.scored & (features.surprisals > _UNLIKELY_SURPRISAL)
            below += (pivots.values[unlikely] < 0.5).tolist()
    return 2 * float(np.mean(below)) if len(below) >= _FEWEST_UNLIKELY else None
