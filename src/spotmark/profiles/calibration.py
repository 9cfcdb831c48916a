"""This module stores what `spotmark calibrate` learned about a profile. See docs/calibration.md."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import ConfigError, InputError
from spotmark.stats.prior.boilerplate import Digests
from spotmark.stats.prior.classes import TOKEN_CLASSES
from spotmark.stats.prior.reference import (
    Reference,
    builtin_reference,
    fitted_reference,
    plain_reference,
)
from spotmark.text.files import read_text

VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Calibration:
    """A calibration holds a prior that is fitted to a model's text, and its boilerplate phrases.

    The prior, which is called the reference, says how predictable tokens tend to be. The defaults
    stand for the built-in reference and no boilerplate. Nothing here depends on the key.
    """

    context_width: int | None = None
    tokenizer_fingerprint: str | None = None
    prior: tuple[Floats, Floats] | None = None  # A reference's weights and odds.
    boilerplate: Digests = field(default_factory=lambda: np.empty(0, dtype=np.uint64))

    @cached_property
    def name(self) -> str:
        """Return a name by which a result tells this calibration from any other."""
        if self.context_width is None:
            return plain_reference().name
        return "calibrated-" + hashlib.sha256(self.to_json().encode()).hexdigest()[:12]

    @cached_property
    def reference(self) -> Reference:
        """Return the reference for text that is checked with no assist model."""
        return self._reference(assisted=False)

    @cached_property
    def assisted_reference(self) -> Reference:
        """Return the reference for text that an assist model has read."""
        return self._reference(assisted=True)

    def _reference(self, *, assisted: bool) -> Reference:
        """Build a reference from the fitted prior, or return the built-in one if there is none."""
        if self.prior is None:
            return builtin_reference(assisted)
        return fitted_reference(self.name, *self.prior, assisted=assisted)

    def to_json(self) -> str:
        """Return the content of the calibration's file."""
        prior = None
        if self.prior is not None:
            prior = {
                "probabilities": plain_reference().probabilities.tolist(),
                "weights": _rounded(self.prior[0]),
                "odds": _rounded(self.prior[1]),
            }
        record = {
            "version": VERSION,
            "context_width": self.context_width,
            "tokenizer_fingerprint": self.tokenizer_fingerprint,
            "prior": prior,
            "boilerplate": self.boilerplate.tolist(),
        }
        return json.dumps(record) + "\n"


def load_calibration(path: str | Path, context_width: int) -> Calibration:
    """Read a calibration's file, and refuse one that was made for another context width."""
    shown = quote_unless_secret(path)
    try:
        record = json.loads(read_text(Path(path)))
        calibration = _parse(record) if record["version"] == VERSION else None
    except InputError as error:
        raise ConfigError(f"The calibration {shown}: {error}") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise ConfigError(
            f"The calibration {shown} is damaged, or is not one that `spotmark calibrate` wrote. "
            "Delete it, and calibrate again."
        ) from None
    if calibration is None:
        raise ConfigError(
            f"The 'version' of the calibration {shown} is not {VERSION}, "
            "the only one that this spotmark reads."
        )
    if calibration.context_width != context_width:
        raise ConfigError(
            f"The calibration {shown} is for a context width of {calibration.context_width}, "
            f"but the profile's is {context_width}. Delete it, and calibrate again."
        )
    return calibration


def _parse(record: dict[str, Any]) -> Calibration:
    """Build a calibration from its file's JSON, and check the prior's shape and range."""
    prior = None
    if record["prior"] is not None:
        grid, weights, odds = (
            np.array(record["prior"][name], dtype=np.float64)
            for name in ("probabilities", "weights", "odds")
        )
        plain = plain_reference()
        if not (
            np.array_equal(grid, plain.probabilities)
            and weights.shape == (TOKEN_CLASSES, len(plain.odds), len(grid))
            and odds.shape == plain.odds.shape
            and all(((array > 0) & (array <= 1)).all() for array in (weights, odds))
        ):
            raise ValueError
        prior = weights, odds
    return Calibration(
        context_width=int(record["context_width"]),
        tokenizer_fingerprint=str(record["tokenizer_fingerprint"]),
        prior=prior,
        boilerplate=np.unique(np.fromiter(record["boilerplate"], dtype=np.uint64)),
    )


def _rounded(values: Floats) -> Any:
    """Return an array as nested lists, rounded to four significant digits."""
    return np.char.mod("%.4g", values).astype(float).tolist()
