"""Tokenizers: finding one, telling it from any other, and tokenizing with offsets."""

import hashlib
import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

import numpy as np
import tokenizers

from spotmark._base.arrays import Indices, TokenIds
from spotmark.errors import ConfigError
from spotmark.text.cleanup import clean
from spotmark.text.files import stamp_of
from spotmark.text.hub import fetched, on_hub

# Part of fingerprint v1, so it never changes. It exercises normalizers and pre-tokenizers.
PROBE = "It's 12345.67,  ISN'T it?\n\n\tx != y; ﬁ e\u0301 ž 中文 Привет 😀 \n end "
_CONVERTS = "If it is another kind of vocabulary, `spotmark init --tokenizer` converts it."
_PIECE, _AROUND = 100_000, 1000  # Characters.


@dataclass(frozen=True, slots=True, eq=False)
class Tokenized:
    """Token ids, and where each token ends in the caller's text.

    A token starts where the one before it ends. If several tokens share a character, the first
    has it and the others are empty.
    """

    ids: TokenIds
    ends: Indices | None = None


class Tokenizes(Protocol):
    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]: ...


class Tokenizer:
    """Tokenizes a whole text as it stands: nothing added, cut off or padded."""

    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_truncation()
        self._backend.no_padding()

    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]:
        cleaned = [clean(text) for text in texts]
        encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
        # White space alone is no text, however many tokens it would make.
        words = ["" if each.text.isspace() else each.text for each in cleaned]
        encodings = encode([w * (len(w) <= _PIECE) for w in words], add_special_tokens=False)
        results = []
        for each, text, encoding in zip(cleaned, words, encodings, strict=True):
            ids, ends = self._in_pieces(text) if len(text) > _PIECE else _arrays(encoding, offsets)
            results.append(Tokenized(ids, each.original_ends(ends) if offsets else None))
        return results

    def _in_pieces(self, text: str) -> tuple[TokenIds, Indices]:
        """The library takes hundreds of bytes a token. Each piece is read with some text around
        it, so that its tokens are those of the whole."""
        pieces = []
        for start in range(0, len(text), _PIECE):
            first = max(start - _AROUND, 0)
            piece = text[first : start + _PIECE + _AROUND]
            ids, ends = _arrays(self._backend.encode(piece, add_special_tokens=False), True)
            own = (ends > start - first if start else True) & (ends <= start - first + _PIECE)
            pieces.append((ids[own], (ends[own] + first).astype(np.int32)))
        all_ids, all_ends = zip(*pieces, strict=True)
        return np.concatenate(all_ids), np.concatenate(all_ends)

    def count(self, word: str) -> int:
        return len(self._backend.encode(word, add_special_tokens=False))

    def spell(self, ids: TokenIds) -> tuple[str, Indices]:
        """The text of token ids, and where each token ends in it. An unknown id has no text."""
        stream = tokenizers.decoders.DecodeStream(skip_special_tokens=False)
        pieces = [stream.step(self._backend, token) or "" for token in ids.tolist()]
        ends = np.cumsum([len(piece) for piece in pieces], dtype=np.int64)
        return "".join(pieces), ends

    def vocabulary(self) -> dict[str, int]:
        return dict(self._backend.get_vocab(with_added_tokens=True))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what decides the ids. Saving the same tokenizer again does not change it."""
        vocabulary = self.vocabulary()
        merges = json.loads(self.definition)["model"].get("merges", [])
        identity = [
            sorted(vocabulary, key=vocabulary.__getitem__),
            [merge if isinstance(merge, str) else " ".join(merge) for merge in merges],
            self._backend.encode(PROBE, add_special_tokens=False).ids,
        ]
        return "v1-" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:20]


def _arrays(encoding: tokenizers.Encoding, offsets: bool) -> tuple[TokenIds, Indices]:
    ends = np.array([end for _, end in encoding.offsets] if offsets else (), dtype=np.int64)
    return np.array(encoding.ids, dtype=np.uint32), np.maximum.accumulate(ends)


_loaded: WeakValueDictionary[Hashable, Tokenizer] = WeakValueDictionary()


def load_tokenizer(source: str | Path) -> Tokenizer:
    """From a `tokenizer.json`, a folder or a hub name. Equal files share one tokenizer, and a
    file that has not changed is not read again."""
    path = _locate(source, "tokenizer.json")
    stamp = path.absolute(), stamp_of(path)
    if tokenizer := _loaded.get(stamp):
        return tokenizer
    try:
        definition = path.read_text(encoding="utf-8-sig")
        tokenizer = _loaded.get(definition) or Tokenizer(definition)
    except OSError as error:
        raise ConfigError(f"Cannot read the tokenizer {path}: {error.strerror}.") from None
    except Exception:  # The library raises a bare Exception, which may quote the file.
        raise ConfigError(
            f"{path} is not a Hugging Face tokenizer.json in UTF-8. {_CONVERTS}"
        ) from None
    _loaded[stamp] = _loaded[tokenizer.definition] = tokenizer
    return tokenizer


def output_width(source: str | Path) -> int | None:
    """The width of the model's output layer, if its config lies with this tokenizer."""
    with suppress(ConfigError, OSError, ValueError, KeyError):  # A tokenizer may come alone.
        beside = Path(source).parent if Path(source).is_file() else source
        config = json.loads(_locate(beside, "config.json").read_bytes())
        return int(config.get("text_config", config)["vocab_size"])
    return None


def _locate(source: str | Path, file: str) -> Path:
    if place := on_hub(source):
        return fetched(place, file)
    return Path(source, file) if Path(source).is_dir() else Path(source)
