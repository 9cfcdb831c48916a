"""This module lets the faster `tokie` stand in for a tokenizer while the two are seen to agree."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spotmark.text.tokenizer import PROBE, Tokenized, Tokenizer

_SAMPLE_CHARACTERS = 1000
_PROBES = (
    PROBE,
    "She said, \"We'll pay $1,250.50 (or 15%) by 3/4/2021\" -- didn't she?\n\n1. Yes.\n- No...",
    "“Ça va très bien”, meinte Jürgen – naïve… ¿Qué? Ελλάδα, العربية, हिन्दी, 한국어, 日本語です。",
    "def f(x):\n    return {'a': [x ** 2, 0x1F]}  # see www.example.org/a_b?c=d\n\n\n",
    " UPPER lower MiXed e.g. U.S. co-operate supercalifragilisticexpialidocious\u00a0a\u200bb",
)


class FastTokenizer:
    """This wraps tokie's form of a tokenizer, and compares it with the original."""

    def __init__(self, original: Tokenizer, backend: Any) -> None:
        """Pair a tokenizer with the `tokie.Tokenizer` that was loaded from its definition."""
        self._original = original
        self._backend = backend

    def ids(self, texts: Sequence[str], *, compare: bool = True) -> list[Tokenized] | None:
        """Tokenize texts that `clean` has been through, without offsets.

        Return None if tokie fails or, with `compare`, differs on the opening of the first text.
        """
        if compare and not self.agrees(texts[0][:_SAMPLE_CHARACTERS]):
            return None
        return self._unchecked_ids(texts)

    def _unchecked_ids(self, texts: Sequence[str]) -> list[Tokenized] | None:
        """Return tokie's ids for each text, or None if it fails."""
        texts = ["" if text.isspace() else text for text in texts]
        try:
            ids, lengths = self._backend.encode_batch_flat(texts, add_special_tokens=False)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # A panic in Rust is no Exception.
            return None
        ends = np.cumsum(lengths).tolist()
        return [Tokenized(ids[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    def agrees(self, text: str) -> bool:
        """Return whether tokie gives the same ids for a text as the original does."""
        fast = self._unchecked_ids([text])
        [expected] = self._original.tokenize([text], offsets=False)
        return fast is not None and np.array_equal(fast[0].ids, expected.ids)


def fast_tokenizer(original: Tokenizer) -> FastTokenizer | None:
    """Load a tokenizer in tokie. Return None if that is missing, fails, or differs on a probe."""
    try:
        import tokie

        with tempfile.TemporaryDirectory() as folder, _without_stderr():
            path = Path(folder, "tokenizer.json")
            path.write_text(original.definition, encoding="utf-8")
            backend = tokie.Tokenizer.from_json(str(path))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:
        return None
    backend.no_truncation()
    backend.no_padding()
    fast = FastTokenizer(original, backend)
    return fast if all(map(fast.agrees, _PROBES)) else None


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Silence standard error: tokie panics on some vocabularies, and Rust bypasses `sys.stderr`."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
