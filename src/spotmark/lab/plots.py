"""Drawing each experiment's figure from its table. Importing this needs the extra "plots"."""

from itertools import cycle
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.errors import needs_extra
from spotmark.lab.phases import FIXED_P, FIXED_Q
from spotmark.lab.study import Table, column, distinct, where

with needs_extra("plots"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Lines differ in more than colour.
_STYLES = "o-", "s--", "^-.", "v:", "D-", "P--", "X-.", "*:"
_WATERMARKS = {"gumbel": "Gumbel-max", "inverse": "Inverse transform"}
_SPOT_ERROR = "mFDR + P(nothing marked), at the best C"
_AMOUNT_LABELS = {"largest": "largest pivots replaced", "paste": "tokens pasted into 1,000"}


def _panels(rows: int, columns: int, title: str, **sharing: Any) -> tuple[Figure, Any]:
    """Return a new figure with this title, and its grid of axes, as rows of columns."""
    size = max(3.7 * columns + 1, 7.5), 2.9 * rows + 1
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def _lines(axes: Axes, table: Table, x: str, y: str, by: str, label: str = "{}") -> None:
    """Plot column `y` against `x`, with a line for each value of `by`, which fills in `label`."""
    for name, style in zip(distinct(table, by), cycle(_STYLES)):
        rows = where(table, **{by: name})
        points = column(rows, x), column(rows, y)
        spacing = len(rows) // 20 + 1
        axes.plot(*points, style, markersize=4, markevery=spacing, label=label.format(name))
    axes.grid(alpha=0.3)


def _shared_legend(figure: Figure, axes: Axes) -> None:
    """Put one panel's legend under the whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    columns = int(figure.get_figwidth() // 2)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def efficiency(table: Table, crossing: float) -> Figure:
    """Plot each score's efficiency against delta, and the delta at which ars and log cross."""
    title = "Efficiency: Type II error falls like exp(−nR)"
    figure, [[gumbel, ratio, inverse]] = _panels(1, 3, title)
    rows = [
        {"delta": row["delta"], "score": score, "rate": rate, "ratio": rate / row["optimal"]}
        for row in table
        for score, rate in row.items()
    ]
    for axes, y, scores in (
        (gumbel, "rate", ("ars", "log", "ind", "optimal")),
        (ratio, "ratio", ("ars", "log", "ind", "optimal")),
        (inverse, "rate", ("neg", "optimal-inverse")),
    ):
        _lines(axes, [row for row in rows if row["score"] in scores], "delta", y, "score")
    ratio.axvline(crossing, color="grey", linewidth=1, label=f"ars = log at {crossing:.5f}")
    gumbel.set(title="Gumbel-max", ylabel="R", yscale="log")
    ratio.set(title="Gumbel-max, relative to optimal", ylabel="R / optimal R")
    inverse.set(title="Inverse transform", ylabel="R", yscale="log")
    for axes in gumbel, ratio, inverse:
        axes.set_xlabel("Δ")
        axes.legend(fontsize="small")
    return figure


def error_rates(table: Table, level: float) -> Figure:
    """Plot each test's Type I and Type II error against length, with a row for each watermark."""
    figure, grid = _panels(2, 2, f"Errors against length, at level {level:g}", sharex=True)
    for (first, second), (watermark, title) in zip(grid, _WATERMARKS.items(), strict=True):
        _lines(first, where(table, watermark=watermark), "n", "type_1", "test")
        _lines(second, where(table, watermark=watermark), "n", "type_2", "test")
        first.axhline(level, color="black", linewidth=1)
        first.set(title=title, ylabel="Type I error", ylim=(0, 2 * level))
        second.set(title=title, ylabel="Type II error")
        second.set_yscale("symlog", linthresh=0.001, linscale=0.3)
        second.set_ylim(0, 1)
        second.legend(fontsize="x-small")
    for axes in grid[-1]:
        axes.set_xlabel("scored tokens")
    return figure


def phase_slices(table: Table) -> Figure:
    """Plot SPOT's error along p and along q, and shade where theory says discovery is possible."""
    alphas = distinct(table, "alpha")
    figure, grid = _panels(2, len(alphas), f"SPOT: {_SPOT_ERROR}", sharey=True)
    for row, varies, fixed in zip(grid, "pq", [f"q = {FIXED_Q}", f"p = {FIXED_P}"], strict=True):
        for axes, alpha in zip(row, alphas, strict=True):
            _lines(axes, where(table, varies=varies, alpha=alpha), varies, "error", "n", "n = {:,}")
            narrow = where(table, varies=varies, alpha=alpha, n=10_000)
            points = column(narrow, varies), column(narrow, "error_with_c_up_to_2")
            axes.plot(*points, color="green", linewidth=0.7, label="n = 10,000 and C ≤ 2")
            edge = min(alpha, 1 - FIXED_Q)
            if varies == "q":
                edge = 1 - FIXED_P if alpha > FIXED_P else 0
            axes.axvspan(0, edge, color="grey", alpha=0.15, label="discoverable in theory")
            axes.axvline(edge, color="black", linewidth=1)
            axes.set(title=f"α = {alpha:g}, {fixed}", xlabel=varies, xlim=(0, 1))
        row[0].set(ylabel="error", ylim=(-0.02, 1.05))
    _shared_legend(figure, grid[0][0])
    return figure


def phase_maps(table: Table) -> Figure:
    """Plot SPOT's error over the (p, q) plane for each alpha, with the theory's boundaries."""
    title = f"SPOT at n = {table[0]['n']:,}: {_SPOT_ERROR}"
    figure, [row] = _panels(1, len(distinct(table, "alpha")), title, sharey=True)
    q = np.linspace(0, 1, 201)
    for axes, alpha in zip(row, distinct(table, "alpha"), strict=True):
        cells = where(table, alpha=alpha)
        ps, qs = distinct(cells, "p"), distinct(cells, "q")
        errors = np.reshape(column(cells, "error"), (len(ps), len(qs))).T
        mesh = axes.pcolormesh(ps, qs, errors, vmin=0, vmax=1, cmap="Blues")
        discovery = np.minimum(alpha, 1 - q)
        axes.plot(discovery, q, color="red", linewidth=2.5, label="discovery boundary")
        detection = np.minimum(1 - q, (1 + alpha - q) / 2)
        axes.plot(detection, q, "--", color="orange", linewidth=2, label="detection boundary")
        axes.set(title=f"α = {alpha:g}", xlabel="p", xlim=(0, 1), ylim=(0, 1))
    row[0].set_ylabel("q")
    figure.colorbar(mesh, ax=row, label="error")
    _shared_legend(figure, row[0])
    return figure


def power(curves: Table, wanted: float, title: str) -> Figure:
    """Plot each test's worst-case power against length, with a line at the wanted power."""
    figure, [[axes]] = _panels(1, 1, title)
    _lines(axes, curves, "n", "power", "test")
    axes.axhline(wanted, color="black", linewidth=1, label=f"power {wanted:g}")
    axes.set(xlabel="scored tokens", ylabel="worst-case power", xscale="log", ylim=(0, 1.02))
    figure.legend(loc="outside right center", fontsize="small")
    return figure


def largest_probabilities(probabilities: Floats, delta: float, title: str) -> Figure:
    """Plot a model's largest next-token probabilities, and how many positions reach each delta."""
    figure, [[counts, tail]] = _panels(1, 2, title)
    weights = np.full(len(probabilities), 1 / len(probabilities))
    counts.hist(probabilities, bins=40, range=(0, 1), weights=weights)
    counts.axvline(1 - delta, color="black", linewidth=1)
    counts.set(xlabel="largest next-token probability", ylabel="share of positions")
    deltas = np.geomspace(1e-4, 1, 200)
    tail.plot(deltas, [np.mean(probabilities <= 1 - d) for d in deltas])
    tail.axvline(delta, color="black", linewidth=1, label=f"Δ = {delta:g}")
    tail.set(xlabel="Δ", ylabel="share with none above 1 − Δ", xscale="log", ylim=(0, 1.02))
    tail.legend()
    return figure


def evaluation(table: Table, by: str, y: str, title: str) -> Figure:
    """Plot column `y` for each method in column `by`, in a panel for each temperature and edit."""
    temperatures = distinct(table, "temperature")
    edits = distinct(table, "edit")
    figure, grid = _panels(len(temperatures), len(edits), title, sharey="row")
    for row, temperature in zip(grid, temperatures, strict=True):
        for axes, edit in zip(row, edits, strict=True):
            cell = where(table, temperature=temperature, edit=edit)
            if len(distinct(cell, "amount")) > 1:
                _lines(axes, cell, "amount", y, by)
                axes.set_xlabel(_AMOUNT_LABELS.get(edit, "share of tokens edited"))
            else:
                _bars(axes, cell, y, by)
            axes.set_title(f"{edit}, T = {temperature:g}")
        row[0].set(ylabel=y.replace("_", " "), ylim=(0, None))
    _shared_legend(figure, grid[0][0])
    return figure


def _bars(axes: Axes, table: Table, y: str, by: str) -> None:
    """Plot column `y` as one bar for each row, named by its column `by`."""
    for i, row in enumerate(table):
        axes.bar(i, row[y], label=row[by])
    names = [name.replace(":delta=", " ") for name in column(table, by)]
    axes.set_xticks(range(len(table)), names, rotation=30, ha="right", fontsize="small")


def false_alarms(table: Table, title: str) -> Figure:
    """Plot each test's Type I error against its level, in a panel for each temperature."""
    temperatures = distinct(table, "temperature")
    figure, [row] = _panels(1, len(temperatures), title, sharey=True)
    for axes, temperature in zip(row, temperatures, strict=True):
        _lines(axes, where(table, temperature=temperature), "level", "flagged", "test")
        axes.axline((0, 0), slope=1, color="black", linewidth=1, label="the level")
        axes.set(title=f"T = {temperature:g}", xlabel="level")
    row[0].set_ylabel("Type I error")
    _shared_legend(figure, row[0])
    return figure
