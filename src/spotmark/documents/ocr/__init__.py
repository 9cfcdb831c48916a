"""This package reads the text in pictures and scans, by text recognition (OCR) with Tesseract.

Only this module is imported by the main process. The others run in one that is held to limits.
"""

import re

from spotmark.errors import ConfigError

DEFAULT_LANGUAGE = "eng"
_LANGUAGE = re.compile(r"(script/)?[A-Za-z]\w{2,29}", re.ASCII)
_MOST_LANGUAGES = 5


def as_language(language: object) -> str:
    """Return a caller's language if it has the form of Tesseract's names. None is the default."""
    if language is None:
        return DEFAULT_LANGUAGE
    if isinstance(language, str):
        names = language.split("+")
        if len(names) <= _MOST_LANGUAGES and all(map(_LANGUAGE.fullmatch, names)):
            return language
    raise ConfigError(
        "The language for text recognition takes one of Tesseract's names, such as eng or deu, or "
        f"up to {_MOST_LANGUAGES} of them like eng+deu. `tesseract --list-langs` lists them."
    )
