"""The evaluation, which compares tests, localizers and estimators on marked texts after edits."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from spotmark.documents.document import Document
from spotmark.errors import ConfigError, InputError, SpotmarkWarning, require_between, require_whole
from spotmark.lab import tables
from spotmark.lab.study import Row, Table, Tracker, format_table, silently
from spotmark.lab.text_edits import EditChoices, HumanText, select_edits
from spotmark.lab.texts import MarkedText, ids_spell_text
from spotmark.lab.trials import BASELINE, ORACLE, PASSAGES, Methods, Trial, run_trial
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.pivots import unclassified_pivots
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.profile import Profile, loaded
from spotmark.stats import DocumentTest, Estimator, Localizer
from spotmark.stats.detection import TESTS
from spotmark.stats.fraction import ESTIMATORS
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.options import select

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Method = TypeVar("_Method")
_EDIT_MODEL = "edit-model"  # The tables' name for the default localizer and estimator.
_MOST_WRONG_KEYS = 16  # By default. Each text is checked under each of them.


class View(NamedTuple):
    """What a plot or a printed summary shows of one table."""

    table: str  # An attribute of `Evaluation`.
    method: str  # The column that names the method.
    column: str  # The column whose values are plotted or printed.
    title: str


VIEWS = {
    "tests": View("tests", "test", "flagged", "Share of texts found, at level {level:g}"),
    "localizers": View(
        "localizers", "localizer", "tpr", "Share of true marks found, at a token FPR of {level:g}"
    ),
    "passages": View("passages", "method", "models", "Share of the model's characters shown"),
    "persons": View("passages", "method", "persons", "Share of a person's characters shown"),
    "extents": View("extents", "method", "error", "Median error of the upper end of the extent"),
    "fractions": View("fractions", "estimator", "mean_error", "Mean error of the fraction"),
    "type-1": View("type_1", "test", "flagged", "Share flagged under wrong keys, at {level:g}"),
}
# What an evaluation must have for each plot to show anything.
_NEEDS = {
    "tests": "an edit, if only none",
    "localizers": "a localizer, and an edit that erases some marks, such as substitute:0.1. "
    'For unedited texts, try plot("tests")',
    "passages": "an edit that keeps some of the model's words",
    "persons": "an edit that mixes in people's texts, such as interleave",
    "extents": "a text in which the mark is found",
    "fractions": "an edit and an estimator",
    "type-1": "texts under several keys, or people's texts, or wrong_profiles",
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` measured. Printing it shows each table's main figure, with its interval.

    Each table is a list of dicts, which `pandas.DataFrame` takes as it is. A row starts with the
    labels that were grouped by, and its `edit` and `amount`. docs/lab.md defines the columns.
    """

    _trials: list[Trial]
    _null_trials: Callable[[], list[tuple[Mapping[str, Any], dict[str, float]]]]
    _alpha: float
    _fprs: list[float]
    _labels: tuple[str, ...] = ()

    def by(self, *labels: str) -> Self:
        """Return the same measurements, with separate rows for each value of these labels.

        Raises:
            ConfigError: No text has one of the labels, or a table has a column of that name.
        """
        require_labels(labels, [trial.labels for trial in self._trials])
        return replace(self, _labels=labels)

    @cached_property
    def tests(self) -> Table:
        """The share of texts that each test finds, and its gain on the engines' sum test."""

        def rows(trials: Sequence[Trial]) -> Iterator[Row]:
            """Summarize the tests in one group of trials."""
            return self._flagged_rows([trial.p_values for trial in trials])

        return self._table(rows)

    @cached_property
    def localizers(self) -> Table:
        """How well each localizer finds the tokens at which the mark survives."""
        return self._table(partial(tables.localizer_rows, fprs=self._fprs))

    @cached_property
    def passages(self) -> Table:
        """How much of a person's text, and of the model's, a user is shown as marked."""
        return self._table(tables.passage_rows)

    @cached_property
    def extents(self) -> Table:
        """How closely the texts that are found have their mark bounded from above."""
        return self._table(tables.extent_rows)

    @cached_property
    def fractions(self) -> Table:
        """Each estimator's error in the share of marks that survives."""
        return self._table(partial(tables.fraction_rows, default=_EDIT_MODEL))

    @cached_property
    def type_1(self) -> Table:
        """Each test's false alarms under wrong keys. They are measured when first asked for."""
        groups = _grouped(self._null_trials(), (*self._labels, "text"))
        return [labels | row for labels, group in groups for row in self._flagged_rows(group)]

    def plot(self, name: str = "localizers") -> "Figure":
        """Plot one figure of each method, with its intervals.

        Args:
            name: "tests", "localizers", "passages", "persons", "extents", "fractions" or "type-1".

        Returns:
            A matplotlib figure. Call its `savefig`, or let a notebook show it.

        Raises:
            ConfigError: The name is unknown, or nothing of that kind was measured.
            MissingExtraError: The `plots` extra is not installed.
        """
        from spotmark.lab import plots

        if name not in VIEWS:
            raise ConfigError(f"The plots are: {', '.join(VIEWS)}.")
        title, rows = self._title_and_rows(name)
        if not rows:
            raise ConfigError(
                f"This evaluation measured nothing for the plot {name}. It needs {_NEEDS[name]}."
            )
        if name == "type-1":
            return plots.false_alarms(self.type_1, self._labels)
        view = VIEWS[name]
        # A method's place in this list sets its colour, which is thus the same in every plot.
        trial = self._trials[0]
        if name == "tests":
            methods = list(trial.p_values)
        else:
            methods = list(dict.fromkeys([*trial.rankings, PASSAGES, *trial.estimates]))
        return plots.evaluation(rows, self._labels, view.method, view.column, title, methods)

    def _title_and_rows(self, name: str) -> tuple[str, Table]:
        """Return a plot's title and its rows: those at one level that have its figure."""
        view = VIEWS[name]
        level = self._alpha
        if name == "localizers":
            level = min(self._fprs, key=lambda fpr: abs(fpr - 0.05))
        rows = [row for row in getattr(self, view.table) if row.get("level", level) == level]
        return view.title.format(level=level), [r for r in rows if not np.isnan(r[view.column])]

    def summary(self, name: str) -> str:
        """Return what a plot shows as a table in plain text, or "" if it has nothing to show."""
        title, rows = self._title_and_rows(name)
        view = VIEWS[name]
        labels = (*self._labels, "text") if name == "type-1" else (*self._labels, "edit", "amount")
        return format_table(title, rows, labels, view.method, tables.interval_columns(view.column))

    def __str__(self) -> str:
        return "\n".join(filter(None, (self.summary(name) for name in VIEWS if name != "type-1")))

    def __repr__(self) -> str:
        return f"Evaluation(trials={len(self._trials)}, by={list(self._labels)})"

    def _table(self, summarize: Callable[[Sequence[Trial]], Iterable[Row]]) -> Table:
        """Group the trials by their labels and edit, and list the rows that each group gives."""
        labelled = [(trial.labels, trial) for trial in self._trials]
        groups = _grouped(labelled, (*self._labels, "edit", "amount"))
        return [labels | row for labels, trials in groups for row in summarize(trials)]

    def _flagged_rows(self, p_values: Sequence[Mapping[str, float]]) -> Iterator[Row]:
        """Summarize some trials' p-values at alpha and at each false-positive rate."""
        by_test = {name: [trial[name] for trial in p_values] for name in p_values[0]}
        return tables.flagged_rows(by_test, sorted({self._alpha, *self._fprs}))


def evaluate(
    texts: Iterable[MarkedText],
    edits: EditChoices = ("none",),
    *,
    tests: Iterable[str | DocumentTest] = ("auto",),
    localizers: Iterable[str | Localizer] = ("auto", "spot"),
    estimators: Iterable[str | Estimator] = ("auto",),
    human: Iterable[str] = (),
    wrong_profiles: Iterable[Profile] | None = None,
    alpha: float = 0.001,
    fdr: float = 0.05,
    fprs: float | Iterable[float] = (0.05,),
    readings: str = "auto",
    assist: str | Path | None = None,
    use_prompts: bool = False,
    seed: int = 0,
    progress: Tracker = silently,
) -> Evaluation:
    """Edit marked texts, and measure how well each method finds what is left of the mark.

    Args:
        texts: From `read_texts` or `write_texts`, or made by hand.
        edits: Each is a function from a text to a text or a `Mixture`, the name of a ready-edited
            form, or a built-in edit such as "substitute:0.1". A dict names them.
        tests: Names or objects, as for a `Verifier`. The engines' sum test is always added.
        localizers: The same. "spot-oracle" is SPOT with the true fraction.
        estimators: The same.
        human: A list of people's texts. Edits mix them in, and false alarms are counted on them.
        wrong_profiles: The keys under which false alarms are counted. By default they are up to 16
            of the texts' own. No text is counted under the key that marked it.
        alpha: The level of a verdict.
        fdr: The localizers' target false discovery rate.
        fprs: The token false-positive rates that localizers are tuned to. Tests get these too.
        readings: As for a `Verifier`.
        assist: As for a `Verifier`. It is not used in counting false alarms.
        use_prompts: Whether the assist is given each text's prompt.
        seed: It decides the built-in edits.
        progress: A function that takes a list of steps and their description, and yields the steps.

    Returns:
        The tables and plots, for all texts together. Its method `by` splits them by label.

    Raises:
        ConfigError: An option is not valid, or an edit or a method returns the wrong thing.
        InputError: There is no text, or one is too long to be checked in one window, or its
            `token_ids` are another text's, or `human` is not a list of strings.

    Warns:
        SpotmarkWarning: No text shows a mark even before it is edited.
    """
    texts = list(texts)
    if not texts or not all(isinstance(text, MarkedText) for text in texts):
        raise InputError("Pass a list of lab.MarkedText, such as lab.read_texts returns.")
    human = _human_texts(human)
    chosen_edits = select_edits(edits, texts, HumanText(human))
    if not isinstance(fprs, Iterable):
        fprs = [fprs]
    fprs = sorted({require_between("fpr", fpr, 0, 1) for fpr in fprs})
    seed = require_whole("seed", seed, 0, 2**63)
    chosen = select_methods(tests, localizers, estimators)
    keyring = Keyring.of([texts[0].profile])
    engine = Engine.of(keyring, alpha, fdr=fdr, readings=readings, assist=assist)
    if use_prompts and not engine.setup.uses_assist:
        raise ConfigError("Prompts are read by an assist model. Name one with assist.")
    methods = Methods(*chosen, engine, use_prompts)
    _require_own_ids(texts)
    _warn_if_unmarked(texts)

    trials = []
    steps = [(edit, number) for edit in chosen_edits for number in range(len(texts))]
    for edit, number in progress(steps, "Editing and checking"):
        text = texts[number]
        # A seed for each edit and text, so that adding an edit changes no other's results.
        rng = np.random.default_rng([seed, zlib.crc32(edit.name.encode()), number])
        if (edited := edit.of_text(text, rng)) is not None:
            labels = {**text.labels, "edit": edit.name, "amount": edit.amount}
            trials.append(run_trial(methods, text, edited, labels))
    null_trials = _NullTrials(methods, texts, human, wrong_profiles, progress)
    return Evaluation(trials, lambda: null_trials.p_values, alpha, fprs or [0.05])


def _human_texts(human: Iterable[str]) -> list[str]:
    """Return people's texts as a list. Refuse a file's name, which would pass for prose."""
    if not isinstance(human, str | Path):
        texts = list(human)
        if all(isinstance(text, str) for text in texts):
            return texts
    raise InputError(
        "human takes a list of people's texts, and not one string or a path. For a file, "
        "pass [Path(name).read_text()]."
    )


def _require_own_ids(texts: Sequence[MarkedText]) -> None:
    """Raise InputError if a text's token ids, which the truth rests on, are not its own."""
    for number, text in enumerate(texts, 1):
        if not ids_spell_text(text):
            raise InputError(
                f"The token_ids of text {number} do not spell it under its profile's tokenizer. "
                "Give the ids that were sampled for it, without the prompt's, or leave them out."
            )


def _warn_if_unmarked(texts: Sequence[MarkedText]) -> None:
    """Warn unless some unedited text shows a mark, at a level of 0.01 for all of them together."""
    for text in texts:
        pivots = unclassified_pivots(loaded(text.profile), text.ids)
        if TESTS["sum"].evidence(pivots).p_value <= 0.01 / len(texts):
            return
    warnings.warn(
        "No text shows a mark even before it is edited, so the figures may mean nothing. Check "
        "that the profile has the key, format and tokenizer that the texts were written with.",
        SpotmarkWarning,
        stacklevel=3,
    )


def select_methods(
    tests: Iterable[Any], localizers: Iterable[Any], estimators: Iterable[Any]
) -> tuple[dict[str, DocumentTest], dict[str, Localizer], dict[str, Estimator]]:
    """Turn a user's choices of the three kinds of method into objects, by their names."""
    return (
        _by_name("test", tests, TESTS, DocumentTest),
        _by_name("localizer", localizers, LOCALIZERS, Localizer),
        _by_name("estimator", estimators, ESTIMATORS, Estimator),
    )


def require_labels(wanted: Sequence[str], labels: Iterable[Mapping[str, Any]]) -> None:
    """Raise ConfigError unless each wanted label is some text's, and is no column's name."""
    for name in wanted:
        if not isinstance(name, str):
            raise ConfigError('Give each label as its own string, as in by("model", "kind").')
        if name.removesuffix("_low").removesuffix("_high") in tables.COLUMNS:
            raise ConfigError(f"The tables have a column {name}. Give the label another name.")
    known = {name for of_text in labels for name in of_text} - {"edit", "amount"}
    if not set(wanted) <= known:
        raise ConfigError(f"The texts' labels are: {', '.join(sorted(known)) or 'none'}.")


def _by_name(
    option: str, choices: Iterable[Any], built_in: Mapping[str, _Method], protocol: type
) -> dict[str, _Method]:
    """Select the methods that a user chose, under the names that they have in the tables."""
    if isinstance(choices, str | protocol):
        choices = [choices]
    methods: dict[str, _Method] = {}
    for choice in choices:
        is_oracle = option == "localizer" and choice == ORACLE
        if choice == _EDIT_MODEL and option != "test":
            choice = "edit"
        method: Any = select(option, "spot" if is_oracle else choice, built_in, protocol)
        name = ORACLE if is_oracle else method.name
        if option != "test" and method == built_in["auto"]:
            name = _EDIT_MODEL
        if name in (BASELINE, PASSAGES) or methods.setdefault(name, method) != method:
            raise ConfigError(f"The name {name} is taken. Give your {option} another.")
    return methods


@dataclass(frozen=True)
class _NullTrials:
    """Checks texts under keys that did not mark them. To such a key, a marked text is unmarked."""

    methods: Methods
    texts: Sequence[MarkedText]
    human: Sequence[str]
    wrong_profiles: Iterable[Profile] | None
    progress: Tracker

    @cached_property
    def p_values(self) -> list[tuple[Mapping[str, Any], dict[str, float]]]:
        """The labels of each pair of a text and a key, with each test's p-value."""
        own_keys = [_key_identity(text.profile) for text in self.texts]
        if self.wrong_profiles is None:
            by_key = {key: text.profile for key, text in zip(own_keys, self.texts, strict=True)}
            profiles = list(by_key.values())[:_MOST_WRONG_KEYS]
        else:
            profiles = list(self.wrong_profiles)
        found: list[tuple[Mapping[str, Any], dict[str, float]]] = []
        for profile in self.progress(profiles, "Checking under wrong keys"):
            key = _key_identity(profile)
            cases = [
                (text.text, {**text.labels, "text": "model"})
                for text, own_key in zip(self.texts, own_keys, strict=True)
                if own_key != key
            ]
            cases += [(text, {"text": "human"}) for text in self.human]
            documents = [Document(text) for text, _ in cases]
            results = {
                name: list(engine.changed(assist=None).check_many(documents, localize="never"))
                for name, engine in self.methods.engines(profile).items()
            }
            for number, (_, labels) in enumerate(cases):
                found.append((labels, {name: results[name][number].p_value for name in results}))
        return found


def _key_identity(profile: Profile) -> bytes:
    """Return some of a profile's pivots, which are equal for two profiles with the same key."""
    # Any fixed ids would do. Steps of 37 modulo the prime 101 give small ones that differ.
    probe = np.arange(profile.context_width + 64, dtype=np.uint32) * 37 % 101
    return unclassified_pivots(loaded(profile), probe).scored_surprisals().tobytes()


def _grouped(
    items: Iterable[tuple[Mapping[str, Any], Any]], names: Sequence[str]
) -> list[tuple[Row, list[Any]]]:
    """Group labelled items by the values of some labels. An item that lacks one has "" for it.

    Return each group's labels and its items. Groups that differ only in `edit` and `amount` stand
    together, such as all those of one temperature. Otherwise they are in order of appearance.
    """
    groups: dict[tuple[Any, ...], list[Any]] = {}
    for labels, item in items:
        groups.setdefault(tuple(labels.get(name, "") for name in names), []).append(item)
    outer = [name for name in names if name not in ("edit", "amount")]
    order = list(dict.fromkeys(values[: len(outer)] for values in groups))
    ordered = sorted(groups, key=lambda values: order.index(values[: len(outer)]))
    return [(dict(zip(names, values, strict=True)), groups[values]) for values in ordered]
