"""These are the limits on input. Anything larger is refused before any work is done.

The command line and the process that reads a PDF import this at once, so it must import little.
"""

from spotmark.errors import InputError

MAX_CHARACTERS = 5_000_000
MAX_TOKEN_IDS = 5_000_000
MAX_FILE_BYTES = 4 * MAX_CHARACTERS + 4  # Four bytes a character, and a byte order mark.

TOO_LONG = f"over the limit of {MAX_CHARACTERS:,} characters. Split it and check the parts."

MAX_ROW_BYTES = 64_000_000
ROW_TOO_LONG = f"The row is over the limit of {MAX_ROW_BYTES // 10**6} MB."

MAX_SAMPLES_BYTES = 100_000_000
TOO_MANY_SAMPLES = "over the limit of 100 MB for samples. A random part of it will do."

MAX_DOCUMENT_BYTES = 100_000_000  # Pictures and fonts make a file far larger than its text.
MAX_UNPACKED_BYTES = 300_000_000
MAX_MARKUP_BYTES = 60_000_000
MAX_NESTING = 20_000  # Of HTML, where a tag that is never closed holds all that follows it.
MAX_PARTS = 1000  # Of a mail, or embedded in another file.
MAX_PAGES = 3000
# Of one `check` of folders and archives.
MAX_FILES = 5000
MAX_ZIP_UNPACKED_BYTES = 4_000_000_000
MAX_ZIP_DEPTH = 3
# For what is read in a process of its own. RTF and old Office files have the time limit too.
MAX_READING_MEMORY = 1_500_000_000
MAX_READING_SECONDS = 60


def too_slow() -> str:
    """Return what to say of a file that was not read in time."""
    return f"Reading it took over the limit of {MAX_READING_SECONDS} seconds. Split it."


def as_text(text: object, label: str) -> str:
    """Return a caller's value if it is a string within the limit. An error calls it `label`."""
    if not isinstance(text, str):
        raise InputError(f"{label} must be a str, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{label} is {TOO_LONG}")
    return text
