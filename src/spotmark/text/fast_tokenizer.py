"""A faster tokenizer, `tokie`, that stands in for the reference while they are seen to agree."""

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
    name = "tokie"

    def __init__(self, reference: Tokenizer, backend: Any) -> None:
        self._reference, self._backend = reference, backend

    def ids(self, texts: Sequence[str], *, compare: bool = True) -> list[Tokenized] | None:
        """For cleaned texts. None if it fails, or differs from the reference on their opening."""
        differs = compare and not self.agrees(texts[0][:_SAMPLE_CHARACTERS])
        return None if differs else self._ids(texts)

    def _ids(self, texts: Sequence[str]) -> list[Tokenized] | None:
        words = ["" if text.isspace() else text for text in texts]
        try:
            ids, lengths = self._backend.encode_batch_flat(words, add_special_tokens=False)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # A panic in Rust is no Exception.
            return None
        ends = np.cumsum(lengths).tolist()
        return [Tokenized(ids[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    def agrees(self, text: str) -> bool:
        fast, (true,) = self._ids([text]), self._reference.tokenize([text], offsets=False)
        return fast is not None and np.array_equal(fast[0].ids, true.ids)


def fast_tokenizer(reference: Tokenizer) -> FastTokenizer | None:
    """None if tokie is not installed, cannot load this tokenizer, or fails a probe."""
    try:
        import tokie

        with tempfile.TemporaryDirectory() as folder, _without_stderr():
            path = Path(folder, "tokenizer.json")
            path.write_text(reference.definition, encoding="utf-8")
            backend = tokie.Tokenizer.from_json(str(path))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:
        return None
    backend.no_truncation()
    backend.no_padding()
    fast = FastTokenizer(reference, backend)
    return fast if all(map(fast.agrees, _PROBES)) else None


@contextmanager
def _without_stderr() -> Iterator[None]:
    """tokie panics on some vocabularies, and Rust prints that past Python's streams."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
