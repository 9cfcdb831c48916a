"""Find the lists of tokens, ids and log probabilities that spell a row's cut text again."""

from collections.abc import Container, Iterator
from typing import Any

from spotmark.corpus.cleaning.deletions import Cut
from spotmark.records.authors import is_arguments, words_of
from spotmark.records.chats import decoded
from spotmark.records.log_walk import Steps, parse_json


def names_tokens(name: str) -> bool:
    """Return whether a field or a column with this name may have an answer token by token.

    >>> [names_tokens(name) for name in ("logprobsResult", "output_ids", "prompt_token_ids")]
    [True, True, False]
    """
    words = words_of(name)
    if "prompt" in words or "input" in words:
        return False
    is_ids = words[-2:] in (("token", "ids"), ("output", "ids"), ("completion", "ids"))
    return is_ids or "logprobs" in words or words[-1] == "tokens"


def emptying_cuts(column: str, cell: Any, spared: Container[Steps]) -> Iterator[Cut]:
    """Yield a cut that empties each such list in a cell, except at or below the `spared` paths."""
    waiting: list[tuple[Steps, Any, bool]] = [((column,), decoded(cell), names_tokens(column))]
    while waiting:
        path, value, is_tokens = waiting.pop()
        if path in spared:
            continue
        if isinstance(value, str):
            value = parse_json(value)
        if isinstance(value, dict):
            for name, item in value.items():
                if not is_arguments(words_of(str(name)), in_call=True):
                    waiting.append(((*path, name), item, is_tokens or names_tokens(str(name))))
        elif isinstance(value, list) and value:
            if is_tokens:
                yield Cut(path, [(0, len(value))], empties_list=True)
            else:
                waiting += [((*path, index), item, False) for index, item in enumerate(value)]
