"""This module makes a `tokenizer.json` from a SentencePiece, tiktoken, Tekken or GGUF vocabulary.

transformers converts it, as it does for an engine that serves the model.
"""

import importlib
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

from spotmark.errors import ConfigError, SpotmarkWarning, first_line, needs_extra
from spotmark.text.hub import NotOnHubError, fetch_file, parse_hub_name

_VOCABULARIES = "tekken*.json", "*.model", "*.model.v[0-9]*", "*.tiktoken", "*.gguf", "vocab.json"
_MODEL_FILES = "tokenizer_config.json", "config.json"


def needs_converting(source: str) -> bool:
    """Return whether a hub model or a path has only a vocabulary, and no `tokenizer.json`."""
    if model := parse_hub_name(source):
        try:
            fetch_file(model, "tokenizer.json")
        except NotOnHubError:
            return True
        return False
    return not Path(source, "tokenizer.json").exists() and bool(_find_vocabulary(Path(source)))


def convert_tokenizer(source: str) -> str:
    """Return the text of a `tokenizer.json` for a hub model or a path, running none of its code."""
    with needs_extra("convert"):
        for name in "google.protobuf", "mistral_common", "sentencepiece", "tiktoken":
            importlib.import_module(name)
        import transformers
    transformers.logging.set_verbosity_error()
    try:
        tokenizer = _load_with_transformers(source, transformers)
        if len(tokenizer) < 100:  # With no vocabulary at all, it makes one of special tokens.
            raise ValueError("it found no vocabulary")
        return str(tokenizer.backend_tokenizer.to_str())
    except Exception as error:  # It raises whatever its parsers do.
        raise ConfigError(
            f"{source} has no tokenizer.json, and transformers could not make one "
            f"({first_line(error)}). Name the model that it came from, or its vocabulary's file."
        ) from None


def _find_vocabulary(path: Path) -> Path | None:
    """Return the vocabulary file that a path is, or the preferred one in its folder, if any."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    matches = (file for pattern in _VOCABULARIES for file in files if file.match(pattern))
    return next(matches, None) if path.exists() else None


def _load_with_transformers(source: str, transformers: Any) -> Any:
    """Load a tokenizer with whichever class of transformers reads its kind of vocabulary."""
    load = transformers.AutoTokenizer.from_pretrained
    options: dict[str, Any] = {"trust_remote_code": False, "mistral_format": False}
    if model := parse_hub_name(source):
        return load(model.name, revision=model.revision, **options)
    file = _find_vocabulary(Path(source))
    assert file is not None
    if file.suffix == ".gguf":
        return load(file.parent, gguf_file=file.name)
    is_tekken = file.name.startswith("tekken")  # Such a file needs no config beside it.
    has_model = any((file.parent / name).exists() for name in _MODEL_FILES)
    if has_model and not is_tekken and (Path(source).is_dir() or file.suffix == ".model"):
        return load(file.parent, **options)
    if file.name == "vocab.json":
        return transformers.GPT2Tokenizer.from_pretrained(file.parent)
    if not is_tekken:
        warnings.warn(
            f"{file.name} alone does not say how the model cuts text into words, or whether it "
            "shifts the ids. They are taken to be as in Llama. Try a text that you know is marked.",
            SpotmarkWarning,
            stacklevel=2,
        )
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(file, Path(folder, "tekken.json" if is_tekken else "tokenizer.model"))
        return transformers.TokenizersBackend.from_pretrained(folder)
