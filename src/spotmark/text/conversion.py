"""A `tokenizer.json` from a SentencePiece, tiktoken, Tekken or GGUF vocabulary.

transformers converts it, as it does for an engine that serves the model.
"""

import importlib
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

from spotmark.errors import ConfigError, SpotmarkWarning, first_line, needs_extra
from spotmark.text.hub import NotOnHubError, fetched, on_hub

_VOCABULARIES = "tekken*.json", "*.model", "*.model.v[0-9]*", "*.tiktoken", "*.gguf", "vocab.json"
_MODEL_FILES = "tokenizer_config.json", "config.json"


def needs_converting(source: str) -> bool:
    if place := on_hub(source):
        try:
            fetched(place, "tokenizer.json")
        except NotOnHubError:
            return True
        return False
    return not Path(source, "tokenizer.json").exists() and _vocabulary_at(Path(source)) is not None


def converted(source: str) -> str:
    """The file's text. No code of the model's own is run."""
    with needs_extra("convert"):
        for name in "google.protobuf", "mistral_common", "sentencepiece", "tiktoken":
            importlib.import_module(name)
        import transformers
    transformers.logging.set_verbosity_error()
    try:
        tokenizer = _loaded(source, transformers)
        if len(tokenizer) < 100:  # With no vocabulary at all, it makes one of special tokens.
            raise ValueError("it found no vocabulary")
        return str(tokenizer.backend_tokenizer.to_str())
    except Exception as error:  # It raises whatever its parsers do.
        raise ConfigError(
            f"{source} has no tokenizer.json, and transformers could not make one "
            f"({first_line(error)}). Name the model that it came from, or its vocabulary's file."
        ) from None


def _vocabulary_at(path: Path) -> Path | None:
    files = sorted(path.iterdir()) if path.is_dir() else [path] * path.is_file()
    return next((file for kind in _VOCABULARIES for file in files if file.match(kind)), None)


def _loaded(source: str, transformers: Any) -> Any:
    options: dict[str, Any] = {"trust_remote_code": False, "mistral_format": False}
    if place := on_hub(source):
        return transformers.AutoTokenizer.from_pretrained(
            place.name, revision=place.revision, **options
        )
    file = _vocabulary_at(Path(source))
    assert file is not None
    if file.suffix == ".gguf":
        return transformers.AutoTokenizer.from_pretrained(file.parent, gguf_file=file.name)
    is_tekken = file.name.startswith("tekken")  # Which says all that there is to say by itself.
    has_model = any((file.parent / name).exists() for name in _MODEL_FILES)
    if has_model and not is_tekken and (Path(source).is_dir() or file.suffix == ".model"):
        return transformers.AutoTokenizer.from_pretrained(file.parent, **options)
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
