"""This module loads Hugging Face models. Import it only where torch is needed."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from spotmark.errors import ConfigError, first_line


def pick_device(device: str | None) -> torch.device:
    """Return the named device, or with no name a GPU if there is one, and otherwise the CPU."""
    try:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return torch.empty(0, device=device or accelerator or "cpu").device
    except (RuntimeError, AssertionError, ImportError):
        raise ConfigError(f"There is no device {device!r} here. Try cpu, cuda or mps.") from None


def load_model(
    loader: Any, name: str, role: str, device: str | None, dtype: str | None = None
) -> tuple[Any, Any]:
    """Load a model onto its device, and return it with its tokenizer.

    `loader` is one of transformers' Auto classes. `role` is what an error calls the model.
    """
    target = pick_device(device)
    if (name.startswith(".") or Path(name).is_absolute()) and not Path(name).is_dir():
        raise ConfigError(f"Cannot load the {role} {name!r}: there is no such folder.")
    try:
        # Half precision is slow on most CPUs, whatever the checkpoint was saved in.
        model = loader.from_pretrained(
            name, dtype=dtype or ("float32" if target.type == "cpu" else "auto")
        )
        return model.to(target), transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot load the {role} {name!r}: {first_line(error)}") from None


def window_of(model: Any) -> int | None:
    """Return the most tokens that a model can read at once, or None if its config does not say."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def quieten() -> None:
    """Hide transformers' advice to programmers, and hide its progress bars outside a terminal."""
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
