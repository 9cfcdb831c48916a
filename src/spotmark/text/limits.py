"""The largest input that is checked. Anything larger is refused before any work is done."""

MAX_CHARACTERS = 5_000_000
MAX_TOKEN_IDS = 5_000_000
MAX_FILE_BYTES = 4 * MAX_CHARACTERS + 4  # Four bytes a character, and a byte order mark.

TOO_LONG = f"over the limit of {MAX_CHARACTERS:,} characters. Split it and check the parts."
