"""This module loads tokenizers, tells one from another, and tokenizes text with offsets."""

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
from spotmark.text.files import file_stamp
from spotmark.text.hub import fetch_file, parse_hub_name
from spotmark.text.rewriting import clean

# Part of fingerprint v1, so it never changes. It exercises normalizers and pre-tokenizers.
PROBE = "It's 12345.67,  ISN'T it?\n\n\tx != y; ﬁ e\u0301 ž 中文 Привет 😀 \n end "
_PIECE = 100_000  # Characters. A longer text is tokenized in pieces of this size.
_OVERLAP = 1000  # Characters on each side of a piece.


@dataclass(frozen=True, slots=True, eq=False)
class Tokenized:
    """This holds a text's token ids, and where each token ends in the caller's text.

    A token starts where the one before it ends. If several tokens share a character, the first
    has it and the others are empty.
    """

    ids: TokenIds
    ends: Indices | None = None


class Tokenizes(Protocol):
    """This is anything that can tokenize in model of a `Tokenizer`."""

    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]:
        """Return the tokens of each text, with their ends if `offsets` is true."""


class Tokenizer:
    """This tokenizes a whole text as it stands, with nothing added, cut off or padded."""

    def __init__(self, definition: str) -> None:
        """Build the tokenizer from the text of a `tokenizer.json`."""
        self.definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_truncation()
        self._backend.no_padding()

    def tokenize(self, texts: Sequence[str], *, offsets: bool) -> list[Tokenized]:
        """Return the tokens of each text after `clean`, with their ends if `offsets` is true."""
        cleaned = [clean(text) for text in texts]
        # White space alone is no text, however many tokens it would make.
        strings = ["" if rewritten.text.isspace() else rewritten.text for rewritten in cleaned]
        short = [string if len(string) <= _PIECE else "" for string in strings]
        encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
        encodings = encode(short, add_special_tokens=False)
        results = []
        for rewritten, string, encoding in zip(cleaned, strings, encodings, strict=True):
            is_long = len(string) > _PIECE
            ids, ends = self._encode_in_pieces(string) if is_long else _to_arrays(encoding, offsets)
            results.append(Tokenized(ids, rewritten.original_ends(ends) if offsets else None))
        return results

    def _encode_in_pieces(self, text: str) -> tuple[TokenIds, Indices]:
        """Return the ids and ends of a long text's tokens, which are found a piece at a time.

        The library takes hundreds of bytes a token. Each piece is encoded with some text around
        it, so that its tokens are those of the whole.
        """
        pieces = []
        for start in range(0, len(text), _PIECE):
            first = max(start - _OVERLAP, 0)
            piece = text[first : start + _PIECE + _OVERLAP]
            ids, ends = _to_arrays(self._backend.encode(piece, add_special_tokens=False), True)
            ends += first
            in_piece = ((ends > start) | (start == 0)) & (ends <= start + _PIECE)
            pieces.append((ids[in_piece], ends[in_piece].astype(np.int32)))
        all_ids, all_ends = zip(*pieces, strict=True)
        return np.concatenate(all_ids), np.concatenate(all_ends)

    def count_tokens(self, word: str) -> int:
        """Return the number of tokens that a word takes."""
        return len(self._backend.encode(word, add_special_tokens=False))

    def decode(self, ids: TokenIds) -> tuple[str, Indices]:
        """Return the text of token ids, and where each token ends in it. Unknown ids have none."""
        stream = tokenizers.decoders.DecodeStream(skip_special_tokens=False)
        pieces = [stream.step(self._backend, token) or "" for token in ids.tolist()]
        return "".join(pieces), np.cumsum([len(piece) for piece in pieces], dtype=np.int64)

    def vocabulary(self) -> dict[str, int]:
        """Return the id of every token, including those that were added to the model's own."""
        return dict(self._backend.get_vocab(with_added_tokens=True))

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of what decides the ids. Saving a tokenizer again does not change it."""
        vocabulary = self.vocabulary()
        merges = json.loads(self.definition)["model"].get("merges", [])
        identity = [
            sorted(vocabulary, key=vocabulary.__getitem__),
            [merge if isinstance(merge, str) else " ".join(merge) for merge in merges],
            self._backend.encode(PROBE, add_special_tokens=False).ids,
        ]
        return "v1-" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:20]


def _to_arrays(encoding: tokenizers.Encoding, offsets: bool) -> tuple[TokenIds, Indices]:
    """Return an encoding's ids, and the ends of its tokens, which are empty without `offsets`."""
    ends = np.array([end for _, end in encoding.offsets] if offsets else (), dtype=np.int64)
    return np.array(encoding.ids, dtype=np.uint32), np.maximum.accumulate(ends)


_loaded: WeakValueDictionary[Hashable, Tokenizer] = WeakValueDictionary()


def load_tokenizer(source: str | Path) -> Tokenizer:
    """Load a tokenizer from a `tokenizer.json`, a folder or the name of a model on the hub.

    Equal files share one tokenizer, and a file that has not changed is not read again.
    """
    path = _locate(source, "tokenizer.json")
    stamp = path.absolute(), file_stamp(path)
    if tokenizer := _loaded.get(stamp):
        return tokenizer
    try:
        definition = path.read_text(encoding="utf-8-sig")
        tokenizer = _loaded.get(definition) or Tokenizer(definition)
    except OSError as error:
        raise ConfigError(f"Cannot read the tokenizer {path}: {error.strerror}.") from None
    except Exception:  # The library raises a bare Exception, which may quote the file.
        fix = "If it is another kind of vocabulary, `spotmark init --tokenizer` converts it."
        raise ConfigError(f"{path} is not a Hugging Face tokenizer.json in UTF-8. {fix}") from None
    _loaded[stamp] = _loaded[tokenizer.definition] = tokenizer
    return tokenizer


def output_width(source: str | Path) -> int | None:
    """Return the width of the model's output layer, if its config lies with this tokenizer."""
    with suppress(ConfigError, OSError, ValueError, KeyError):  # A tokenizer may come alone.
        beside = Path(source).parent if Path(source).is_file() else source
        config = json.loads(_locate(beside, "config.json").read_bytes())
        return int(config.get("text_config", config)["vocab_size"])
    return None


def _locate(source: str | Path, file: str) -> Path:
    """Return the path of `file` in a folder or a hub model. A `source` that is a file is kept."""
    if model := parse_hub_name(source):
        return fetch_file(model, file)
    return Path(source, file) if Path(source).is_dir() else Path(source)
