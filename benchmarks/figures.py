"""From results.json to the figures and plots in the README and docs/benchmarks.md.

A page has `<!-- figures: NAME -->` and `<!-- end -->` around each part that is made here.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spotmark._base.writing import write_file
from spotmark.lab.study import Row, Table, distinct, where
from spotmark.lab.tables import interval_columns

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results.json"
RESULTS_VERSION = 1
PAGES = ROOT / "README.md", ROOT / "docs/benchmarks.md"
FORMATS = (
    *("vllm", "vllm, dual key", "sglang", "sglang, dual key"),
    *("sglang-synthid", "hf-synthid", "gumbel", "inverse"),
)
_BLOCK = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_KINDS = {
    "prose": "Prose",
    "markdown": "Markdown",
    "rewrite": "Rewrites",
    "code": "Code",
    "sums": "Sums",
    "other_language": "Other languages",
}
_EDITS = {
    "none": "unedited",
    "light": "8% of its words changed",
    "heavy": "16% of its words changed",
    "interleave": "a person's sentence after every two",
    "dialogue": "in a dialogue",
    "paste": "pasted into 780 words",
}
# The mixtures, by their edit and its amount.
_MIXTURES = {
    ("none", 0): _EDITS["none"],
    ("heavy", 0): _EDITS["heavy"],
    ("interleave", 1): "a person's sentence after each",
    ("interleave", 2): _EDITS["interleave"],
    ("interleave", 3): "a person's sentence after every three",
    ("interject", 0): "just one sentence of a person's",
    ("dialogue", 0): _EDITS["dialogue"],
    ("between", 500): "between two texts of 500 characters",
    ("between", 3000): "between two texts of 3,000 characters",
    ("paste", 0): _EDITS["paste"],
}
_METHODS = {
    "passages": "spotmark",
    "edit-model": "spotmark",
    "spot": "SPOT",
    "aol": "AOL",
    "wiser": "WISER",
    "winmax": "WinMax",
}

Results = dict[str, Table]
Case = tuple[str, Table]  # A caption, and the rows of both tests.


def read_results() -> Results:
    """Read the tables that accuracy.py wrote."""
    results = json.loads(RESULTS.read_text(encoding="utf-8"))
    if results.pop("version") != RESULTS_VERSION:
        raise ValueError("results.json is of another version. Delete it, and measure again.")
    return results


def one(table: Table, **wanted: Any) -> Row:
    """Return the only row that has these values."""
    [row] = where(table, **wanted)
    return row


def percent(row: Row, figure: str, digits: int = 0) -> str:
    """Write a share with its interval, like "62% (57–66)". A missing one is left blank."""
    if row[figure] is None:
        return ""
    value, low, high = (f"{100 * row[name]:.{digits}f}" for name in interval_columns(figure))
    return f"{value}% ({low}–{high})"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Write a Markdown table."""
    first, *others = (f"| {' | '.join(map(str, row))} |" for row in [header, *rows])
    return "\n".join([first, "|---" * len(header) + "|", *others])


def compared(row: Row) -> str:
    """Say whether a test beats the sum test, by whether its gain's interval excludes 0."""
    word = "no better"
    if row["gain_low"] > 0:
        word = "**better**"
    elif row["gain_high"] < 0:
        word = "**worse**"
    gain, low, high = (f"{round(100 * row[name]):+d}" for name in interval_columns("gain"))
    return f"{word}: {gain} ({low} to {high})".replace("-", "−").replace("+0", "0")


def found_table(cases: Iterable[Case], subject: str = "Text") -> str:
    """Tabulate the share of texts that is found, by the sum test and by spotmark."""
    rows = []
    for caption, table in cases:
        baseline = one(table, test="engine")
        ours = one(table, test="combined")
        shares = percent(baseline, "flagged"), percent(ours, "flagged")
        evidence = f"{ours['mean_log10_p'] / baseline['mean_log10_p']:.2f}×"
        rows.append([caption, ours["trials"], *shares, compared(ours), evidence])
    header = [subject, "Texts", "Sum test", "spotmark", "Difference, in points", "Evidence"]
    return markdown(header, rows)


def edited_prose(results: Results, edits: Iterable[str] = _EDITS) -> list[Case]:
    """List the cases of prose after some edits."""
    table = results["found_by_kind"]
    return [(f"Prose, {_EDITS[edit]}", where(table, kind="prose", edit=edit)) for edit in edits]


def headline(results: Results) -> str:
    """Write the README's figures."""
    found = results["found"]
    cases = [
        ("All answers, unedited", where(found, edit="none")),
        ("Their first 50 tokens", where(found, edit="first", amount=50)),
        ("Code", where(results["found_by_kind"], kind="code", edit="none")),
        *edited_prose(results, ["none", "heavy", "paste"]),
    ]
    alarms = one(results["false_alarms"], format="vllm", text="human", level=0.001)
    passages = where(results["passages"], method="passages")
    mixed = one(passages, edit="interleave", amount=2)
    [whole] = results["extents_of_all"]
    assisted = where(results["assist"], test="combined", edit="heavy")
    alone, helped = (percent(row, "flagged") for row in assisted)
    return (
        f"{found_table(cases)}\n\n"
        f"- **False alarms:** {percent(alarms, 'flagged', 2)} of people's texts are flagged, at "
        "the default level of 0.1%.\n"
        f"- **Passages** hold {percent(one(passages, edit='none'), 'models')} of unedited prose. "
        f"With a person's sentence after every two of the model's, they hold "
        f"{percent(mixed, 'models')} of the model's words, and **{percent(mixed, 'persons', 1)} "
        "of the person's**.\n"
        f"- **The rest is shown as undecided.** For {percent(whole, 'whole')} of the unedited "
        "answers that are found, the result says that the mark may cover nearly all of the text.\n"
        f"- **A small [assist model](docs/assist.md)** took {assisted[0]['trials']} heavily edited "
        f"prose answers from {alone} found to {helped}."
    )


def by_length(results: Results) -> list[Case]:
    """List the cases of the answers' openings, and of the whole answers."""
    openings = where(results["found"], edit="first")
    cases = [(f"First {n} tokens", where(openings, amount=n)) for n in distinct(openings, "amount")]
    return [*cases, ("Whole answers", where(results["found"], edit="none"))]


def by_kind(results: Results) -> list[Case]:
    """List the cases of the unedited answers of each kind."""
    table = where(results["found_by_kind"], edit="none")
    return [(caption, where(table, kind=kind)) for kind, caption in _KINDS.items()]


def unedited(results: Results) -> str:
    """Tabulate the unedited answers by length, kind, model and temperature."""
    models = results["found_by_model"]
    temperatures = results["found_by_temperature"]
    cases = by_length(results) + by_kind(results)
    cases += [(name.split("/")[1], where(models, model=name)) for name in distinct(models, "model")]
    for temperature in sorted(distinct(temperatures, "temperature")):
        cases.append((f"Temperature {temperature:g}", where(temperatures, temperature=temperature)))
    return found_table(cases, "Answers")


def rendered(results: Results) -> str:
    """Tabulate the Markdown answers as written, as a web page, and as that page's words."""
    table = where(results["found_by_kind"], kind="markdown")
    forms = {"none": "As written", "rendered": "As a web page", "rendered-text": "Its words alone"}
    return found_table(
        [(name, where(table, edit=edit)) for edit, name in forms.items()], "Markdown"
    )


def forms(results: Results) -> str:
    """Tabulate the prose answers after changes to their characters."""
    table = results["forms"]
    return found_table(
        [(name, where(table, edit=name)) for name in distinct(table, "edit")], "Form"
    )


def mixtures(table: Table) -> list[Case]:
    """List the cases of prose that is mixed with a person's words, as far as a table has them."""
    cases = []
    for (edit, amount), caption in _MIXTURES.items():
        if rows := where(table, edit=edit, amount=amount):
            cases.append((f"Prose, {caption}", rows))
    return cases


def passages(results: Results) -> str:
    """Tabulate how much of each author's text lies in passages."""
    cases = mixtures(where(results["passages"], method="passages"))
    for row in results["passages_by_model"]:
        cases.insert(1, (f"Prose, unedited, by {row['model'].split('/')[1]}", [row]))
    rows = [[name, percent(row, "persons", 1), percent(row, "models")] for name, [row] in cases]
    return markdown(["Text", "Of a person's characters", "Of the model's"], rows)


def assisted_passages(results: Results) -> str:
    """Tabulate the same for single sentences, with an assist and without."""
    rows = []
    for caption, (alone, helped) in mixtures(results["assisted_passages"]):
        persons = percent(alone, "persons", 1), percent(helped, "persons", 1)
        rows.append([caption, *persons, percent(alone, "models"), percent(helped, "models")])
    return markdown(["Text", "A person's", "With the assist", "The model's", "With it"], rows)


def extents(results: Results) -> str:
    """Tabulate how closely the upper end of the extent follows the truth, and what a cut leaves."""
    rows = []
    cases = [("All kinds, unedited", results["extents_of_all"]), *mixtures(results["extents"])]
    for caption, [row] in cases:
        kept = percent(row, "persons_ruled_out"), percent(row, "models_ruled_out", 1)
        rows.append([caption, row["texts"], percent(row, "whole"), percent(row, "error"), *kept])
    header = [
        "Text",
        "Found",
        "Reaches 0.95",
        "Median error",
        "A person's kept",
        "The model's left",
    ]
    return markdown(header, rows)


def token_marks(results: Results) -> str:
    """Tabulate how well each localizer ranks the tokens, and what it marks with no tuning."""
    rows = []
    for edit in "light", "heavy", "interleave":
        for method in "edit-model", "spot", "aol":
            row = one(results["localizers"], edit=edit, localizer=method)
            shares = (percent(row, name) for name in ("tpr", "untuned_missed", "untuned_mfdr"))
            rows.append([f"Prose, {_EDITS[edit]}", _METHODS[method], *shares])
    return markdown(["Text", "Method", "Found, tuned", "Missed, untuned", "False, untuned"], rows)


def false_marks(results: Results) -> str:
    """Tabulate the share of spotmark's token marks that are false, at each temperature."""
    table = results["marks_by_temperature"]
    edits = "light", "heavy", "interleave"
    rows = []
    for temperature in sorted(distinct(table, "temperature")):
        cells = (one(table, temperature=temperature, edit=edit) for edit in edits)
        rows.append([f"{temperature:g}", *(percent(row, "untuned_mfdr") for row in cells)])
    return markdown(["Temperature", *(_EDITS[edit] for edit in edits)], rows)


def power(results: Results) -> str:
    """Tabulate the share of excerpts that is found, for each tenth of the stated power."""
    rows = []
    for row in results["power"]:
        tenth = f"{10 * row['tenth']}% to {10 * row['tenth'] + 10}%"
        rows.append([tenth, row["trials"], f"{row['stated']:.0%}", percent(row, "flagged")])
    return markdown(["Stated power", "Excerpts", "Its mean", "Found"], rows)


def fractions(results: Results) -> str:
    """Tabulate the error of the surviving fraction, and how often its interval holds the truth."""
    rows = []
    for edit, caption in _EDITS.items():
        ours = one(results["fractions"], edit=edit, estimator="edit-model")
        published = one(results["fractions"], edit=edit, estimator="optimal")
        errors = percent(ours, "mean_error"), percent(published, "mean_error")
        truth = f"{ours['true_share']:.0%}"
        rows.append([f"Prose, {caption}", truth, *errors, percent(ours, "coverage")])
    header = ["Text", "True fraction", "spotmark's error", "The published estimator's", "Coverage"]
    return markdown(header, rows)


def false_alarms(results: Results) -> str:
    """Tabulate the share of unmarked texts that is flagged, in each format."""
    table = results["false_alarms"]
    rows = []
    for row in where(table, level=0.001):
        loose = one(table, format=row["format"], text=row["text"], level=0.01)
        text = "People's" if row["text"] == "human" else "The answers"
        shares = percent(row, "flagged", 2), percent(loose, "flagged", 2)
        rows.append([row["format"], text, f"{row['trials']:,}", *shares])
    return markdown(["Format", "Texts", "Pairs of text and key", "At 0.1%", "At 1%"], rows)


def assist(results: Results) -> str:
    """Tabulate the share that the sum test finds, and spotmark with an assist and without."""
    rows = []
    for edit, caption in ("none", "All kinds, unedited"), ("heavy", f"Prose, {_EDITS['heavy']}"):
        baseline = one(results["assist"], edit=edit, test="engine", assist="")
        ours = where(results["assist"], edit=edit, test="combined")
        shares = (percent(row, "flagged") for row in [baseline, *ours])
        rows.append([caption, baseline["trials"], *shares])
    return markdown(["Text", "Texts", "Sum test", "spotmark", "With the assist"], rows)


def groups(results: Results) -> str:
    """Tabulate the share of groups of short texts that is found, at each temperature."""
    table = results["groups"]
    temperatures = sorted(distinct(table, "temperature"))
    rows = []
    for first in where(table, temperature=temperatures[0]):
        mix = {name: first[name] for name in ("marked", "persons")}
        cells = (one(table, temperature=temperature, **mix) for temperature in temperatures)
        rows.append([*mix.values(), *(percent(row, "flagged") for row in cells)])
    header = ["Marked pieces", "A person's sentences"]
    return markdown([*header, *(f"Temperature {each:g}" for each in temperatures)], rows)


def group_counts(results: Results) -> str:
    """Tabulate the estimates of the number of marked texts, and their intervals' coverage."""
    rows = []
    for row in results["group_counts"]:
        typical = f"{row['median_estimate']} ({row['median_low']} to {row['median_high']})"
        rows.append([f"{row['marked']} of {row['texts']}", typical, percent(row, "coverage")])
    return markdown(["Marked", "Median estimate and interval", "Coverage"], rows)


def marked_shares(results: Results) -> str:
    """Tabulate the audit's estimates of a log's marked share, and their intervals' coverage."""
    rows = []
    for row in results["marked_shares"]:
        estimate, low, high = (row[f"median_{end}"] for end in ("estimate", "low", "high"))
        typical = f"{estimate:.0%} ({100 * low:.0f}–{100 * high:.0f})"
        rows.append([f"{row['share']:.0%}", row["trials"], typical, percent(row, "coverage")])
    return markdown(["Marked", "Logs", "Median estimate and interval", "Coverage"], rows)


def group_false_alarms(results: Results) -> str:
    """Tabulate the share of unmarked groups that is flagged."""
    rows = []
    for kind, caption in ("plain", "Sentences"), ("signed", "With the same signature on each"):
        strict, loose = where(results["group_false_alarms"], groups=kind)
        shares = percent(strict, "flagged", 2), percent(loose, "flagged", 2)
        rows.append([caption, f"{strict['trials']:,}", *shares])
    return markdown(["Groups", "Pairs of group and key", "At 0.1%", "At 1%"], rows)


def data(results: Results) -> str:
    """Say how much data there is."""
    [row] = results["data"]
    return (
        f"The test set has {row['answers']} answers, with a median length of "
        f"{row['median_tokens']} tokens. There are {row['human']} texts by people."
    )


BLOCKS: dict[str, Callable[[Results], str]] = {
    "headline": headline,
    "unedited": unedited,
    "edited": lambda results: found_table(edited_prose(results)),
    "rendered": rendered,
    "forms": forms,
    "passages": passages,
    "assisted-passages": assisted_passages,
    "extents": extents,
    "token-marks": token_marks,
    "false-marks": false_marks,
    "power": power,
    "fractions": fractions,
    "false-alarms": false_alarms,
    "assist": assist,
    "groups": groups,
    "group-counts": group_counts,
    "marked-shares": marked_shares,
    "group-false-alarms": group_false_alarms,
    "data": data,
}


def with_figures(page: str, results: Results) -> str:
    """Return a page in which every marked part is made anew from the results."""
    return _BLOCK.sub(lambda part: f"{part[1]}{BLOCKS[part[2]](results)}\n{part[3]}", page)


def plot_shares(
    panels: dict[str, list[Case]], method: str, methods: dict[str, str], figures: Sequence[str]
) -> Figure:
    """Plot shares with their intervals: a panel for each title, a row a case, a point a method."""
    heights = [len(cases) + 1 for cases in panels.values()]
    figure = Figure(figsize=(7.5, 0.33 * sum(heights) + 1.2), dpi=110, layout="constrained")
    grid = figure.subplots(len(panels), 1, sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for axes, (title, cases), shown in zip(grid, panels.items(), figures, strict=True):
        for number, (name, label) in enumerate(methods.items()):
            rows = [one(table, **{method: name}) for _, table in cases]
            value, low, high = (
                100 * np.array([row[column] for row in rows]) for column in interval_columns(shown)
            )
            places = np.arange(len(cases)) + 0.6 * ((number + 0.5) / len(methods) - 0.5)
            style = {"fmt": "os^"[number], "markersize": 5, "elinewidth": 1, "label": label}
            axes.errorbar(value, places, xerr=[value - low, high - value], clip_on=False, **style)
        axes.set_yticks(range(len(cases)), [caption for caption, _ in cases])
        axes.set(xlim=(0, 100), ylim=(len(cases) - 0.5, -0.5))
        axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        axes.grid(axis="x", alpha=0.3)
    grid[-1].set_xlabel("Per cent, with 95% intervals")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower right", ncols=3)
    return figure


def plots(results: Results) -> dict[str, Figure]:
    """Draw the plots that lead docs/benchmarks.md, by the names of their files."""
    tests = {"combined": "spotmark", "engine": "The engines' sum test"}
    found = {"Found, by length": by_length(results), "Found, by kind": by_kind(results)}
    edited = {"Found, after edits": edited_prose(results)}
    mixed = [case for case in mixtures(results["passages"]) if case[1][0]["persons"] is not None]
    shown = {"A person's text in passages": mixed, "The model's text in passages": mixed}
    methods = {name: _METHODS[name] for name in ("passages", "wiser", "winmax")}
    return {
        "found.png": plot_shares(found, "test", tests, ["flagged", "flagged"]),
        "edited.png": plot_shares(edited, "test", tests, ["flagged"]),
        "passages.png": plot_shares(shown, "method", methods, ["persons", "models"]),
    }


def update_docs() -> None:
    """Write the figures into the pages, and draw the plots."""
    results = read_results()
    for page in PAGES:
        write_file(page, with_figures(page.read_text(encoding="utf-8"), results))
    for name, figure in plots(results).items():
        figure.savefig(ROOT / "docs" / name)


if __name__ == "__main__":
    update_docs()
