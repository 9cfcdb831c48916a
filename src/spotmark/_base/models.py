"""Loading Hugging Face models. Import this only where torch is needed."""

import sys
from typing import Any

import torch
import transformers

from spotmark.errors import ConfigError, first_line


def pick_device(device: str | None) -> torch.device:
    """The device named, or else a GPU if there is one."""
    try:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return torch.empty(0, device=device or accelerator or "cpu").device
    except (RuntimeError, AssertionError, ImportError):
        raise ConfigError(f"There is no device {device!r} here. Try cpu, cuda or mps.") from None


def load_model(
    loader: Any, name: str, role: str, device: str | None, dtype: str | None = None
) -> tuple[Any, Any]:
    """A model on its device, and its tokenizer. `role` names it in an error."""
    place = pick_device(device)
    try:
        # Half precision is slow on most CPUs, whatever the checkpoint was saved in.
        model = loader.from_pretrained(
            name, dtype=dtype or ("float32" if place.type == "cpu" else "auto")
        )
        return model.to(place), transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot load the {role} {name!r}: {first_line(error)}") from None


def window_of(model: Any) -> int | None:
    """The most tokens that a model can read at once, if its config says."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def quieten() -> None:
    """Keep transformers' advice to programmers, and its progress bars in a pipe, from users."""
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
