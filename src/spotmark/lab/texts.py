"""Marked texts to evaluate on: read from a file, or written by a model."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any

from spotmark._base.arrays import TokenIds
from spotmark.errors import ConfigError, InputError, SpotmarkError, needs_extra, require_whole
from spotmark.lab.study import Tracker, silently
from spotmark.profiles.profile import Profile, loaded
from spotmark.text.files import decode, read_bytes
from spotmark.text.limits import MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES, as_text
from spotmark.text.token_ids import as_token_ids

FILE_VERSION = 1  # Of a row in a file of marked texts. A row that names none has this one.
# The fields of such a row that are no labels.
_FIELDS = "version", "text", "token_ids", "prompt", "edited", "format", "config", "tokenizer"


@dataclass(frozen=True)
class MarkedText:
    """A text as a model wrote it, with the profile whose key marked it.

    Args:
        text: The model's words, unedited.
        profile: A profile that has the key and the model's tokenizer.
        token_ids: The ids that the model sampled, if they were kept. They make the true marks
            exact where the text would be tokenized in another way.
        prompt: What the model was asked, for an assist.
        labels: Values to group results by, such as `{"temperature": 0.7}`.
        edited: Ready-edited forms of the text, by the name of the edit.

    Raises:
        InputError: `text`, `prompt` or an edited form is not a string.
        ConfigError: `profile` is not a `Profile`.

    Example:
        >>> text = MarkedText("A fine day.", Profile("vllm", {"key": 2**40}), labels={"set": "a"})
        >>> text.labels
        {'set': 'a'}
    """

    text: str
    profile: Profile
    token_ids: Sequence[int] | None = field(default=None, kw_only=True, repr=False)
    prompt: str | None = field(default=None, kw_only=True, repr=False)
    labels: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    edited: Mapping[str, str] = field(default_factory=dict, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        as_text(self.text, "The text")
        as_text(self.prompt or "", "The prompt")
        if not isinstance(self.edited, Mapping):
            raise InputError("edited must give each edited text under the name of its edit.")
        for edited_text in self.edited.values():
            as_text(edited_text, "An edited text")
        if not isinstance(self.profile, Profile):
            raise ConfigError("A marked text needs the Profile whose key marked it.")

    @cached_property
    def ids(self) -> TokenIds:
        """The ids that the model sampled if they are known, and otherwise the text's own."""
        if self.token_ids is not None:
            return as_token_ids(self.token_ids)
        return loaded(self.profile).tokenizer.tokenize([self.text], offsets=False)[0].ids


def ids_spell_text(text: MarkedText) -> bool:
    """Return whether a text's `token_ids`, if it has any, are those of its words.

    A few tokens may differ, such as an end-of-text token or a character that was cut in two.
    """
    if text.token_ids is None:
        return True
    tokenizer = loaded(text.profile).tokenizer
    spelled, _ = tokenizer.decode(text.ids)
    if spelled.strip() == text.text.strip():
        return True
    # Both are tokenized afresh, since a model may have split the same words in another way.
    first, second = tokenizer.tokenize([spelled, text.text], offsets=False)
    matcher = SequenceMatcher(None, first.ids.tolist(), second.ids.tolist(), autojunk=False)
    n_shared = sum(block.size for block in matcher.get_matching_blocks())
    n_tokens = max(len(first.ids), len(second.ids))
    return n_tokens - n_shared <= 2 + n_tokens // 10


def read_texts(path: str | Path, profile: Profile | None = None) -> list[MarkedText]:
    """Read marked texts from JSON Lines.

    Args:
        path: The file. A row has `text`, and may have `token_ids`, `prompt` and `edited`. It may
            name its own key in `format`, `config` and `tokenizer`. Any other string, number or
            truth value in it is a label.
        profile: The profile of the rows that name no key.

    Returns:
        One `MarkedText` for each row.

    Raises:
        InputError: The file or a row cannot be read. The message gives the line.
    """
    texts = []
    profiles: dict[str, Profile] = {}  # Rows with the same key share one.
    place = str(path)
    try:
        content = decode(read_bytes(Path(path), (MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES)))
        if content.lstrip().startswith("["):
            raise InputError("It is a JSON array. Write JSON Lines: one object a line, with no [].")
        for number, line in enumerate(content.split("\n"), 1):
            place = f"{path}: Line {number}"
            if line.strip():
                texts.append(_text_of_row(json.loads(line), profile, profiles))
    except json.JSONDecodeError:
        raise InputError(f"{place}: It is not JSON. Write one object a line.") from None
    except SpotmarkError as error:
        raise InputError(f"{place}: {error}") from None
    if not texts:
        raise InputError(f"{path}: It holds no text.")
    return texts


def _text_of_row(row: Any, profile: Profile | None, profiles: dict[str, Profile]) -> MarkedText:
    """Build a row's marked text. If the row names a new key, add its profile to `profiles`."""
    if not isinstance(row, dict) or "text" not in row:
        raise InputError('It is not an object with a "text".')
    if row.get("version", FILE_VERSION) != FILE_VERSION:
        raise InputError("Its version is one that this release of spotmark does not know.")
    if "config" in row:
        if not {"format", "tokenizer"} <= row.keys():
            raise InputError('A row with a "config" needs a "format" and a "tokenizer" too.')
        arguments = row["format"], row["config"], row["tokenizer"]
        identity = json.dumps(arguments)
        if identity not in profiles:
            profiles[identity] = Profile(*arguments)
        profile = profiles[identity]
    if profile is None:
        raise InputError('It has no "config" with its key, and no profile was given.')
    labels = {
        name: value
        for name, value in row.items()
        if name not in _FIELDS and isinstance(value, str | int | float)
    }
    ids = row.get("token_ids")
    return MarkedText(
        row["text"],
        profile,
        token_ids=None if ids is None else as_token_ids(ids).tolist(),
        prompt=row.get("prompt"),
        labels=labels,
        edited=row.get("edited") or {},
    )


def write_texts(
    model: str,
    prompts: Sequence[str] | None = None,
    *,
    count: int = 16,
    tokens: int = 200,
    temperatures: Iterable[float] = (1.0,),
    watermark: str = "gumbel",
    seed: int = 0,
    folder: str | Path = "spotmark-lab",
    device: str | None = None,
    progress: Tracker = silently,
) -> list[MarkedText]:
    """Have a model write marked texts, under keys that follow from the seed.

    Args:
        model: A hub name or a folder.
        prompts: They are answered in turn. By default they are 32 bundled openings.
        count: The number of texts at each temperature.
        tokens: The length of each text.
        temperatures: The sampling temperatures.
        watermark: "gumbel" or "inverse".
        seed: The same seed gives the same keys and texts.
        folder: The texts are saved under it, and a later call with the same arguments reuses them.
        device: By default, a GPU if there is one.
        progress: A function that takes a list of steps and their description, and yields the steps.

    Returns:
        The texts, with the labels `model` and `temperature`.

    Raises:
        ConfigError: An argument is not valid, or the model cannot be loaded.
        MissingExtraError: The `generate` extra is not installed.
    """
    if watermark not in ("gumbel", "inverse"):
        raise ConfigError("watermark must be gumbel or inverse.")
    count = require_whole("count", count, 1, 10**9)
    with needs_extra("generate"):
        from spotmark.lab.answerer import Answerer

    answerer = Answerer.of(model, prompts, Path(folder), seed, device)
    return [
        text
        for temperature in temperatures
        for text in answerer.marked_texts(count, tokens, temperature, watermark, progress)
    ]
