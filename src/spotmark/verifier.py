"""The verifier: the public way from a text to a result."""

import datetime
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import starmap, tee
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from spotmark.assist.prompts import as_messages
from spotmark.documents.document import Document, DocumentText
from spotmark.errors import InputError, SpotmarkWarning
from spotmark.pipeline.engine import Engine, Localize
from spotmark.pipeline.inputs import Content, Prompt
from spotmark.profiles import DEFAULT_PATH
from spotmark.profiles.file import load_profiles
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.profile import Profile
from spotmark.result import GroupResult, Result, attach_source
from spotmark.stats import DocumentTest, Estimator, Localizer
from spotmark.stream import Stream
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

Names: TypeAlias = str | Iterable[str] | None
Day: TypeAlias = datetime.date | str | None

_NULL = np.empty(0, np.uint32)  # What is checked in place of a null.


class Verifier:
    """Checks texts against one profile or several.

    Args:
        profiles: The keys to try, each with its format and tokenizer.
        alpha: The largest chance of a false alarm. A text is `watermarked` if its p-value,
            corrected for the profiles and readings that were tried, is at most this.
        fdr: The target share of false marks among the tokens that are marked.
        test: The test for the verdict, as a name or as an object from `spotmark.stats`.
        localizer: The method that marks tokens, given in the same way.
        fraction: The estimator of how much of the mark survives, given in the same way.
        assist: A language model that helps to find weak marks: a hub name, a folder, or the URL
            of a server. It never sees a key. By default each profile has the one that it names,
            if any, and "none" turns those off.
        readings: With "auto", the text is also tried with editors' and evaders' changes undone.
            With "as_written", it is not.

    Raises:
        ConfigError: An option is not valid, or two profiles have the same name.

    Example:
        >>> verifier = Verifier(Profile("vllm", {"key": 20260101}))
        >>> verifier.check(token_ids=list(range(200))).verdict
        'not_found'
    """

    def __init__(
        self,
        profiles: Profile | Iterable[Profile],
        alpha: float = 0.001,
        fdr: float = 0.05,
        *,
        test: str | DocumentTest = "auto",
        localizer: str | Localizer = "auto",
        fraction: str | Estimator = "auto",
        assist: str | Path | None = None,
        readings: str = "auto",
    ) -> None:
        self.profiles = tuple(profiles) if isinstance(profiles, Iterable) else (profiles,)
        self._engine = Engine.of(
            Keyring.of(self.profiles),
            alpha,
            fdr=fdr,
            test=test,
            localizer=localizer,
            fraction=fraction,
            assist=assist,
            readings=readings,
        )
        self.alpha = self._engine.setup.alpha
        self.fdr = self._engine.setup.fdr

    @classmethod
    def from_file(cls, path: str | Path = DEFAULT_PATH, **options: Any) -> Self:
        """Make a verifier for every profile in a file that `spotmark init` wrote.

        Args:
            path: The file of profiles. By default it is spotmark.toml in the working folder.
            **options: Any of the constructor's arguments but `profiles`.

        Raises:
            ConfigError: The file, or a key that it names, is missing or not valid.
        """
        return cls(load_profiles(Path(path)), **options)

    def check(
        self,
        text: str | Document | None = None,
        *,
        token_ids: Any = None,
        prompt: Any = None,
        prompt_ids: Any = None,
        localize: bool = True,
        profiles: Names = None,
        date: Day = None,
    ) -> Result:
        """Check one text, or one list of token ids.

        Args:
            text: The text, or what `read_document` returned.
            token_ids: A list, array or tensor of token ids, in place of a text.
            prompt: What the model was asked, for the assist: a user's message, or a list of chat
                messages. If the last is the assistant's, only its reasoning is read. It is not
                scored.
            prompt_ids: The prompt's tokens, which give the first tokens their context in formats
                whose context runs into the prompt. They are not scored.
            localize: If false, only the verdict is worked out, which is faster.
            profiles: A hint. Only the profiles with these names are tried and corrected for.
            date: A hint. Only the profiles in service on the day of generation are tried.

        Returns:
            The verdict and its p-value, how much of the mark survives, and where it is.

        Raises:
            InputError: The text or the ids are not valid, or are over the limit.
            ConfigError: The hints leave no profile, or a profile has no tokenizer for a text.
            AssistError: An assist or its server failed.
        """
        if (text is None) == (token_ids is None):
            raise InputError("Pass either a text or token_ids.")
        engine = self._engine.hinted(profiles, date)
        before = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        if (messages := as_messages(prompt)) and not engine.setup.uses_assist:
            warnings.warn(
                "With no assist model, the prompt is not used.", SpotmarkWarning, stacklevel=2
            )
        content = as_token_ids(token_ids) if text is None else _as_document(text, "The text")
        when: Localize = "always" if localize else "never"
        return attach_source(
            engine.check(content, Prompt(before, messages), localize=when), content
        )

    def check_many(
        self,
        texts: Iterable[str | Document] | None = None,
        *,
        token_ids: Iterable[Any] | None = None,
        localize: bool = True,
        profiles: Names = None,
        date: Day = None,
    ) -> list[Result]:
        """Check each of many texts, or lists of token ids, by itself.

        It takes the arguments of `check`, and raises the same errors. `texts` and `token_ids` are
        lists or other iterables, or columns of pandas or Arrow. A null among them is
        `inconclusive`, and its `not_checked` says why. With `localize=False` this is several times
        as fast as a loop over `check`.

        Returns:
            One result for each text, in their order.

        Example:
            >>> verifier = Verifier(Profile("vllm", {"key": 20260101}))
            >>> [r.verdict for r in verifier.check_many(token_ids=[range(200), range(10)])]
            ['not_found', 'inconclusive']
        """
        engine = self._engine.hinted(profiles, date)
        when: Localize = "always" if localize else "never"
        sources, to_check = tee(_contents(texts, token_ids))
        return list(map(_with_source, engine.check_many(to_check, localize=when), sources))

    def check_together(
        self,
        texts: Iterable[str | Document] | None = None,
        *,
        token_ids: Iterable[Any] | None = None,
        profiles: Names = None,
        date: Day = None,
    ) -> GroupResult:
        """Give one verdict on many texts, such as an account's posts, which may each be too short.

        The verdict is about the group, and about no single text. It works when only some of the
        texts are marked, and wording that they repeat counts once. The arguments are as for
        `check_many`, and nulls are left out.

        Returns:
            The verdict and its p-value, and an estimate of how many of the texts are marked.

        Raises:
            InputError: There is no text, or one is not valid.
            ConfigError: The hints leave no profile, or a profile has no tokenizer for a text.

        Example:
            >>> verifier = Verifier(Profile("vllm", {"key": 20260101}))
            >>> posts = [range(start, start + 30) for start in range(0, 300, 30)]
            >>> result = verifier.check_together(token_ids=posts)
            >>> result.verdict, result.n_texts, result.marked_texts.estimate
            ('not_found', 10, 0)
        """
        contents = (each for each in _contents(texts, token_ids) if each is not _NULL)
        return self._engine.hinted(profiles, date).check_together(contents)

    def stream(self, *, prompt_ids: Any = None, profiles: Names = None, date: Day = None) -> Stream:
        """Start checking token ids as they arrive. The arguments are as for `check`.

        Returns:
            A stream to feed them to. It has a test of its own, and uses no assist.

        Example:
            >>> stream = Verifier(Profile("vllm", {"key": 20260101})).stream()
            >>> stream.feed([464, 2068, 7586]).verdict
            'inconclusive'
        """
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        return Stream(self._engine.hinted(profiles, date).setup, prompt)

    def __repr__(self) -> str:
        names = list(self._engine.setup.keyring.profiles)
        return f"Verifier(profiles={names}, alpha={self.alpha}, fdr={self.fdr})"


def _contents(texts: Any, token_ids: Any) -> Iterator[Content]:
    """Validate a caller's many texts or lists of ids, one by one as they are wanted."""
    column = token_ids if texts is None else texts
    # Iterating over these could check the names of their columns, with no error.
    if hasattr(column, "columns") or isinstance(column, Mapping):
        raise InputError('Pass one column, like table["text"], and not a whole table or a dict.')
    if isinstance(column, str | bytes):
        raise InputError("Pass a list of texts, and not one string. For one text, use check.")
    if not isinstance(column, Iterable) or (texts is not None and token_ids is not None):
        raise InputError("Pass either a list of texts or token_ids, a list of id lists.")

    def content(number: int, cell: Any) -> Content:
        """Convert one cell, which Arrow gives as a scalar of its own."""
        cell = cell.as_py() if hasattr(cell, "as_py") else cell
        if _is_null(cell):
            return _NULL
        if texts is None:
            return as_token_ids(cell, f"token_ids[{number}]")
        return _as_document(cell, f"texts[{number}]")

    return starmap(content, enumerate(column))


def _with_source(result: Result, content: Content) -> Result:
    """Let a result show its text, or say that there was a null in its place."""
    if content is _NULL:
        return replace(result, not_checked=("a null in place of the text",))
    return attach_source(result, content)


def _is_null(cell: Any) -> bool:
    """Return whether a cell is None, or one of the values that pandas has for a missing one."""
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ == "NAType"


def _as_document(text: object, label: str) -> Document:
    """Validate a caller's text, and return its document. An error calls it `label`."""
    if isinstance(text, DocumentText):
        return text.document
    return text if isinstance(text, Document) else Document(as_text(text, label))
