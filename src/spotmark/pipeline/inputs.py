"""What the engine is given to check: some content, and what the model had been asked."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

from spotmark._base.arrays import TokenIds
from spotmark.assist.prompts import Messages
from spotmark.documents.document import Document

Content: TypeAlias = Document | TokenIds


class Turn(NamedTuple):
    """One of a model's answers, or its reasoning, in a text that was joined from several."""

    start: int  # The offset of its first character in that text.
    messages: Messages  # The conversation before it.


class Prompt(NamedTuple):
    """What came before a text. It is never scored."""

    ids: TokenIds | None = None  # The context of the first tokens, in formats that run into it.
    messages: Messages = ()  # For the assist model.
    later_turns: tuple[Turn, ...] = ()  # If there are any, `messages` is the first turn's prompt.

    @classmethod
    def of_turns(cls, turns: Sequence[Turn]) -> Self:
        """Make the prompt of a text from its turns, of which the first starts at 0."""
        return cls(messages=turns[0].messages, later_turns=tuple(turns[1:]))


NO_PROMPT = Prompt()


def length_of(content: Content) -> int:
    """Count a document's characters, or a list's token ids."""
    return len(content.text) if isinstance(content, Document) else len(content)
