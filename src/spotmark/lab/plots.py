"""Drawing each experiment's figure from its table. Importing this needs the extra "plots"."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.errors import needs_extra
from spotmark.lab.phases import FIXED_P, FIXED_Q
from spotmark.lab.study import Table, column, distinct, format_label, where
from spotmark.lab.tables import interval_columns

with needs_extra("plots"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

# Lines differ in more than colour.
_STYLES = "o-", "s--", "^-.", "v:", "D-", "P--", "X-.", "*:"
_WATERMARKS = {"gumbel": "Gumbel-max", "inverse": "Inverse transform"}
_SPOT_ERROR = "mFDR + P(nothing marked), at the best C"
_AMOUNT_LABELS = {
    "first": "tokens kept",
    "largest": "largest pivots replaced",
    "paste": "tokens pasted into about 1,000",
    "interleave": "model's sentences to one of a person's",
    "between": "people's characters on each side",
}
_AUTHORS = {"model": "the model's texts", "human": "people's texts"}
_TITLE_CHARACTERS = 34  # The most that fit on one line above a panel.
_FIGURE_LABELS = {
    "flagged": "share of texts",
    "tpr": "TPR",
    "models": "share of characters",
    "persons": "share of characters",
    "error": "median error",
    "mean_error": "mean error",
}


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


def pivot_laws(table: Table) -> Figure:
    """Plot the marked pivot's law and the optimal score by delta, with a row for each watermark."""
    title = "The marked pivot's law and the optimal score. Δ = 0 is the law without the mark"
    figure, grid = _panels(2, 3, title)
    labels = {
        "cdf": "distribution function",
        "density": "density",
        "optimal_score": "optimal score",
    }
    for row, (watermark, name) in zip(grid, _WATERMARKS.items(), strict=True):
        pivot = "pivot (a uniform)" if watermark == "gumbel" else "pivot (a distance)"
        for axes, (y, label) in zip(row, labels.items(), strict=True):
            _lines(axes, where(table, watermark=watermark), "pivot", y, "delta", "Δ = {:g}")
            axes.set(title=name, xlabel=pivot, ylabel=label, xlim=(0, 1))
        row[-1].set_ylim(bottom=-4)  # Below that, the scores only plunge.
    _shared_legend(figure, grid[0][0])
    return figure


def efficiency(table: Table, crossing: float) -> Figure:
    """Plot each score's efficiency against delta, and the delta at which sum and log cross."""
    title = "Efficiency: Type II error falls like exp(−nR)"
    figure, [[gumbel, ratio, inverse]] = _panels(1, 3, title)
    rows = [
        {"delta": row["delta"], "score": score, "rate": rate, "ratio": rate / row["optimal"]}
        for row in table
        for score, rate in row.items()
    ]
    for axes, y, scores in (
        (gumbel, "rate", ("sum", "log", "ind", "optimal")),
        (ratio, "ratio", ("sum", "log", "ind", "optimal")),
        (inverse, "rate", ("neg", "optimal-inverse")),
    ):
        _lines(axes, [row for row in rows if row["score"] in scores], "delta", y, "score")
    ratio.axvline(crossing, color="grey", linewidth=1, label=f"sum = log at {crossing:.5f}")
    gumbel.set(title="Gumbel-max", ylabel="R", yscale="log")
    ratio.set(title="Gumbel-max, relative to optimal", ylabel="R / optimal R")
    inverse.set(title="Inverse transform", ylabel="R", yscale="log")
    for axes in gumbel, ratio, inverse:
        axes.set_xlabel("Δ")
        axes.legend(fontsize="small")
    return figure


def error_rates(table: Table, level: float, source: str | None = None) -> Figure:
    """Plot each test's Type I and Type II error against length, with a row for each watermark.

    `source` describes the model that wrote the texts, if they were not simulated.
    """
    heading = f"Errors against length, at level {level:g}"
    figure, grid = _panels(2, 2, f"{heading}\n{source}" if source else heading, sharex=True)
    for (first, second), (watermark, title) in zip(grid, _WATERMARKS.items(), strict=True):
        _lines(first, where(table, watermark=watermark), "n", "type_1", "test")
        _lines(second, where(table, watermark=watermark), "n", "type_2", "test")
        first.axhline(level, color="black", linewidth=1)
        top = max(2 * level, 1.05 * max(column(table, "type_1")))
        first.set(title=title, ylabel="Type I error", ylim=(0, top))
        second.set(title=title, ylabel="Type II error")
        if source is None:  # A model writes too few texts to measure small errors.
            second.set_yscale("symlog", linthresh=0.001, linscale=0.3)
        second.set_ylim(0, 1)
        second.legend(fontsize="x-small")
    for axes in grid[-1]:
        axes.set_xlabel("tokens" if source else "scored tokens")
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


def evaluation(
    table: Table, labels: Sequence[str], by: str, y: str, title: str, all_methods: Sequence[str]
) -> Figure:
    """Plot column `y` with its intervals for each method in column `by`, in rows by `labels`.

    An edit with several amounts gets a panel of lines. The other edits share a panel of points.
    A method's place in `all_methods` sets its colour and marker.
    """
    styles = {name: all_methods.index(name) for name in distinct(table, by)}
    edits = distinct(table, "edit")
    swept = [edit for edit in edits if len(distinct(where(table, edit=edit), "amount")) > 1]
    n_single = len(edits) - len(swept)
    widths = [1.0] * len(swept)
    if n_single:
        # An edit needs room for its cluster of points, and for its name under them.
        longest_name = max(len(edit) for edit in edits if edit not in swept)
        widths.append(max(1.0, n_single * max((len(styles) + 3) / 22, (longest_name + 2) / 40)))
    groups = _groups(table, labels)
    title = f"{title}, with 95% intervals"
    figure, grid = _panels(len(groups), len(widths), title, sharey="row", width_ratios=widths)
    figure.set_figwidth(max(3.7 * sum(widths) + 1, 7.5))
    for row, (group, rows) in zip(grid, groups.items(), strict=True):
        for axes, edit in zip(row, swept, strict=False):
            _lines_by_amount(axes, where(rows, edit=edit), styles, by, y)
            _set_title(axes, [edit, *group])
            axes.set_xlabel(_AMOUNT_LABELS.get(edit, "share of tokens edited"))
        if n_single:
            singles = [point for point in rows if point["edit"] not in swept]
            _points_by_edit(row[-1], singles, styles, by, y)
            _set_title(row[-1], group)
        row[0].set_ylabel(_FIGURE_LABELS[y])
        row[0].set_ylim(bottom=0)
    _shared_legend(figure, grid[0][0])
    return figure


def _groups(table: Table, labels: Sequence[str]) -> dict[tuple[str, ...], Table]:
    """Split a table by some labels. Each key has a caption a label, such as "temperature 0.7"."""
    groups: dict[tuple[str, ...], Table] = {}
    for row in table:
        named = (f"{name} {format_label(row[name])}" for name in labels if row[name] != "")
        groups.setdefault(tuple(named), []).append(row)
    return groups


def _set_title(axes: Axes, captions: Sequence[str]) -> None:
    """Give a panel a title with a line for each caption, wrapped to the panel's width."""
    lines = (textwrap.fill(caption, _TITLE_CHARACTERS) for caption in captions)
    axes.set_title("\n".join(lines), parse_math=False, fontsize="medium")


def _lines_by_amount(axes: Axes, table: Table, styles: dict[str, int], by: str, y: str) -> None:
    """Plot a line for each method, over the amounts of one edit."""
    rows = sorted(table, key=lambda row: row["amount"])
    for name, number in styles.items():
        points = where(rows, **{by: name})
        _intervals(axes, column(points, "amount"), points, y, name, number, is_line=True)
    are_counts = all(isinstance(amount, int) for amount in column(rows, "amount"))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=are_counts))


def _points_by_edit(axes: Axes, table: Table, styles: dict[str, int], by: str, y: str) -> None:
    """Plot a cluster of points for each edit, in which each method has one."""
    edits = list(dict.fromkeys((row["edit"], row["amount"]) for row in table))
    for place, (name, number) in enumerate(styles.items()):
        points = where(table, **{by: name})
        shift = 0.6 * ((place + 0.5) / len(styles) - 0.5)
        places = [edits.index((row["edit"], row["amount"])) + shift for row in points]
        _intervals(axes, places, points, y, name, number, is_line=False)
    names = [f"{edit}\n{amount:g}" if amount else edit for edit, amount in edits]
    axes.set_xticks(range(len(edits)), names, parse_math=False)
    axes.set_xticks(np.arange(len(edits) + 1) - 0.5, minor=True)
    axes.set_xlim(-0.5, len(edits) - 0.5)
    axes.xaxis.grid(visible=False)
    axes.xaxis.grid(visible=True, which="minor", alpha=0.3)
    axes.tick_params(axis="x", which="both", length=0)


def _intervals(
    axes: Axes, x: Sequence[float], rows: Table, y: str, name: str, number: int, *, is_line: bool
) -> None:
    """Plot one method's figures with their intervals, in the style that has this number."""
    value, low, high = (np.array(column(rows, each)) for each in interval_columns(y))
    style = _STYLES[number % len(_STYLES)]
    axes.errorbar(
        x,
        value,
        np.maximum([value - low, high - value], 0),
        fmt=style if is_line else style[0],
        color=f"C{number}",
        markersize=5,
        capsize=2,
        elinewidth=1,
        label=name.replace("$", r"\$"),  # A user's name for a method is no formula.
    )
    axes.grid(alpha=0.3)


def false_alarms(table: Table, labels: Sequence[str]) -> Figure:
    """Plot each test's Type I error against its level, in a panel for each set of labels."""
    groups = {
        (author, *group): rows
        for text, author in _AUTHORS.items()
        for group, rows in _groups(where(table, text=text), labels).items()
    }
    # The axis is linear below every level and every rate but 0, so that 0 has a place on it.
    least = min(value for value in column(table, "level") + column(table, "flagged") if value > 0)
    linear_below = 10 ** np.floor(np.log10(least))
    title = "False alarms under wrong keys, with 95% intervals"
    figure, [row] = _panels(1, len(groups), title, sharey=True)
    for axes, (group, rows) in zip(row, groups.items(), strict=True):
        for number, name in enumerate(distinct(table, "test")):
            points = where(rows, test=name)
            _intervals(axes, column(points, "level"), points, "flagged", name, number, is_line=True)
        levels = distinct(rows, "level")
        axes.plot(levels, levels, color="black", linewidth=1, label="the level")
        axes.set(xlabel="level", xscale="log")
        axes.set_yscale("symlog", linthresh=linear_below, linscale=0.5)
        _set_title(axes, group)
    row[0].set_ylim(-0.15 * linear_below, 1.5 * max(column(table, "high") + column(table, "level")))
    row[0].set_ylabel("share flagged")
    _shared_legend(figure, row[0])
    return figure
