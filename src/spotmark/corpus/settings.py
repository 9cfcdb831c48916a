"""What a scan was asked to do. It holds no key, so it may be stored and sent to workers."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from spotmark.records.records import InputKind, QuotingChoice, ReadOptions

OutputFormat: TypeAlias = Literal["jsonl", "parquet"]
TokenizerChoice: TypeAlias = Literal["auto", "reference"]


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """Everything that decides a scan's rows. Each field is named after its option."""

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
    quoting: QuotingChoice = "auto"
    keep_column: tuple[str, ...] = ()
    group_by: str | None = None

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The text columns, as a tuple even if there is only one."""
        return (self.text_column,) if isinstance(self.text_column, str) else self.text_column

    @property
    def kept_columns(self) -> tuple[str, ...]:
        """The columns that are copied to the output: those to keep, and the one to group by."""
        return tuple(dict.fromkeys(filter(None, (*self.keep_column, self.group_by))))

    @property
    def read_options(self) -> ReadOptions:
        """The settings that the readers need."""
        return ReadOptions(
            input_format=self.input_format,
            text_columns=self.text_columns,
            token_ids_column=self.token_ids_column,
            id_column=self.id_column,
            prompt_column=self.prompt_column,
            kept_columns=self.kept_columns,
            quoting=self.quoting,
        )
