"""What the lab's commands share: options, and where their tables and plots go."""

from __future__ import annotations

import hashlib
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from spotmark._base.writing import folder_lock, write_file
from spotmark.cli import common
from spotmark.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from spotmark.lab.answerer import Answerer
    from spotmark.lab.study import Table

DEFAULT_FOLDER = Path("spotmark-lab")
_CHECKSUMS = ".spotmark-checksums"  # Of every file that the lab has written in the folder.

OutOption = Annotated[Path, typer.Option("--out", help="The folder for tables and plots.")]
SizeOption = Annotated[Literal["quick", "paper"], typer.Option(help="How much work to do.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
PromptsOption = Annotated[
    Path | None,
    typer.Option(help="One prompt a line, plain or JSON with prompt or text. Some are bundled."),
]


def prepare(folder: Path, command: str) -> None:
    """Make the folder for a command's files. Fail now, and not after the work, if it cannot."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out must name a folder, and {folder} is a file.")
    for path in folder.glob(f"{command}*"):
        if re.fullmatch(rf"{command}(-[a-z1-]+)?\.(csv|png)", path.name):
            _require_unchanged(path)
    folder.mkdir(parents=True, exist_ok=True)


def _require_unchanged(path: Path) -> None:
    """Refuse a file unless the lab wrote it, and nobody has changed it since."""
    if not path.exists():
        return
    listing = path.with_name(_CHECKSUMS)
    known = listing.read_text(encoding="ascii").split() if listing.exists() else []
    if hashlib.sha256(path.read_bytes()).hexdigest() not in known:
        raise InputError(
            f"{path} would be replaced, and is not as the lab wrote it. Move it, or choose "
            "another --out."
        )


def _write_output(path: Path, content: bytes) -> None:
    """Write a file, and list its checksum first, so that a kill leaves no file unaccounted for."""
    with folder_lock(path.parent):
        _require_unchanged(path)
        listing = path.with_name(_CHECKSUMS)
        known = listing.read_text(encoding="ascii") if listing.exists() else ""
        write_file(listing, f"{known}{hashlib.sha256(content).hexdigest()}\n")
        write_file(path, content)


def open_answerer(
    model: str, prompts: Path | None, folder: Path, seed: int, device: str | None
) -> Answerer:
    """Read the prompts and load the model. Its answers will be saved under `folder`."""
    from spotmark.records.samples import read_samples

    texts = None if prompts is None else read_samples(prompts, of_prompts=True)
    common.quieten_models()
    from spotmark.lab.answerer import Answerer

    return Answerer.of(model, texts, folder, seed, device)


def save(folder: Path, name: str, table: Table, figure: Figure) -> None:
    """Write a figure as NAME.png and its table as NAME.csv, and say so."""
    from spotmark.lab.study import to_csv

    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    _write_output(folder / f"{name}.png", picture.getvalue())
    _write_output(folder / f"{name}.csv", to_csv(table).encode())
    common.say(f"Wrote {folder / name}.png and .csv")


def show(title: str, table: Table, digits: int = 3) -> None:
    """Print a table under a title, with its floats rounded to `digits` decimals."""
    import rich.box
    import rich.table

    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, value in table[0].items():
        justify: Any = "left" if isinstance(value, str) else "right"
        shown.add_column(name, justify=justify, overflow="fold")
    for row in table:
        shown.add_row(*(_cell(value, digits) for value in row.values()))
    common.report_console().print(title, shown, sep="")


def crosstab(table: Table, rows: tuple[str, ...], columns: str, value: str) -> Table:
    """Lay out the column `value` for display, by two sets of labels.

    The result has a row for each combination of the columns `rows`, and a column for each value of
    the column `columns`. A cell that the table lacks is None.
    """
    from spotmark.lab.study import format_label

    blank_cells = dict.fromkeys(format_label(row[columns]) for row in table)
    wide: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in table:
        labels = {name: format_label(row[name]) for name in rows}
        cells = wide.setdefault(tuple(row[name] for name in rows), labels | blank_cells)
        cells[format_label(row[columns])] = row[value]
    return list(wide.values())


def _cell(value: Any, digits: int) -> str:
    """Format a value as a table's cell."""
    if isinstance(value, float):
        return f"{value:.{digits}f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "none" if value is None else str(value)
