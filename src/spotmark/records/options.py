"""The options that say how a table is read."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

InputKind: TypeAlias = Literal["jsonl", "csv", "parquet", "arrow", "wet", "mbox", "documents"]
QuotingChoice: TypeAlias = Literal["auto", "standard", "none"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Which columns to read from each row, and how to parse the file."""

    input_format: InputKind = "documents"  # Of files whose names do not tell.
    text_columns: tuple[str, ...] = ("text",)
    # Where a row or a table lacks the text column, the first of these that it has is read.
    other_text_columns: tuple[str, ...] = ()
    text_option: str | None = "--text-column"  # What an error tells the user to name it with.
    token_ids_column: str | None = None  # If given, it is read in place of the text.
    id_column: str | None = None
    prompt_column: str | None = None
    kept_columns: tuple[str, ...] = ()
    quoting: QuotingChoice = "auto"
    is_scan: bool = True  # Other commands have no --quoting, and need no column to keep.
