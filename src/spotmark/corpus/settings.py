"""What a scan was asked to do. It holds no key, so it may be stored and sent to workers."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

OutputFormat: TypeAlias = Literal["jsonl", "parquet"]
InputKind: TypeAlias = Literal["jsonl", "csv", "parquet", "arrow", "wet", "mbox", "documents"]
TokenizerChoice: TypeAlias = Literal["auto", "reference"]


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """Everything that decides a row. Each field is named after its option."""

    input_format: InputKind = "documents"  # Of files whose names do not tell.
    text_column: str | tuple[str, ...] = "text"
    id_column: str | None = None
    token_ids_column: str | None = None
    output_format: OutputFormat = "jsonl"
    alpha: float = 0.001
    test: str = "auto"
    readings: str = "auto"
    tokenizer: TokenizerChoice = "auto"
    assist: str | None = None
    assist_below: float = 1.0
    prompt_column: str | None = None
    quoting: Literal["auto", "standard", "none"] = "auto"
    keep_column: tuple[str, ...] = ()
    group_by: str | None = None

    is_scan: ClassVar[bool] = True  # Samples have no --quoting, and need no column to keep.

    @property
    def text_columns(self) -> tuple[str, ...]:
        return (self.text_column,) if isinstance(self.text_column, str) else self.text_column

    @property
    def kept_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (*self.keep_column, self.group_by))))
