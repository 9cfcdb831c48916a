"""The evaluation, on the committed answers and on texts whose truth is known by construction."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import PROSE_AFTER, PROSE_BEFORE, ROOT

import spotmark
from spotmark import lab, stats
from spotmark.errors import ConfigError, InputError, SpotmarkWarning
from spotmark.lab import tables
from spotmark.lab.evaluation import VIEWS
from spotmark.lab.study import where
from spotmark.lab.texts import ids_spell_text

FIT_SET = ROOT / "benchmarks/data/fit.jsonl"
HUMAN = [PROSE_BEFORE, PROSE_AFTER]


@pytest.fixture(scope="module")
def prose():
    return [text for text in lab.read_texts(FIT_SET) if text.labels["kind"] == "prose"][::3][:12]


class Everything:
    name = "everything"

    def localize(self, pivots, *, fdr, fraction):
        return stats.Marks(score=np.zeros(len(pivots.scored)), marked=pivots.scored)


def test_the_shares_are_those_that_a_verifier_gives(prose):
    rows = where(lab.evaluate(prose, ["heavy"]).tests, level=0.001)
    for name, options in {
        "combined": {},
        "engine": {"test": "sum", "readings": "as_written"},
    }.items():
        results = [spotmark.Verifier(t.profile, **options).check(t.edited["heavy"]) for t in prose]
        [row] = where(rows, test=name)
        assert row["flagged"] == np.mean([result.verdict == "watermarked" for result in results])
        assert row["low"] <= row["flagged"] <= row["high"]
    assert rows[1]["gain"] == pytest.approx(rows[1]["flagged"] - rows[0]["flagged"])


def test_marking_everything_misses_nothing_and_is_wrong_wherever_the_text_was_edited(prose):
    evaluation = lab.evaluate(prose, ["none", "substitute:0.1"], localizers=[Everything()])
    whole, edited = evaluation.localizers
    assert whole["untuned_missed"] == edited["untuned_missed"] == 0
    assert whole["untuned_mfdr"] < 0.01
    assert edited["untuned_mfdr"] == pytest.approx(1 - 0.9**5, abs=0.08)
    assert math.isnan(whole["tpr"])
    assert evaluation.fractions[1]["true_share"] == pytest.approx(0.9**5, abs=0.08)


def test_a_persons_share_counts_the_characters_in_a_verifiers_passages(prose):
    def signed(text):
        return lab.Mixture.of([(text, False), ("And that is what I think, too.", True)], " ")

    [row] = where(lab.evaluate(prose, [signed]).passages, method="passages")
    taken = 0
    for text in prose:
        mixture = signed(text.text)
        [(start, end)] = mixture.persons
        passages = spotmark.Verifier(text.profile).check(mixture.text).passages
        taken += sum(max(0, min(end, p.end) - max(start, p.start)) for p in passages)
    assert row["edit"] == "signed"
    assert row["persons"] == pytest.approx(taken / (30 * len(prose)))


@pytest.mark.parametrize("edit", ["interleave", "interject", "dialogue", "paste", "between"])
def test_a_mixture_keeps_the_models_words_and_knows_the_persons(prose, edit):
    from spotmark.lab.text_edits import HumanText, select_edits

    [chosen] = select_edits([edit], prose, HumanText(HUMAN))
    for text in prose:
        document, persons = chosen.of_text(text, np.random.default_rng(0))
        models = list(document.text)
        for start, end in persons:
            assert set(document.text[start:end].split()) <= set(" ".join(HUMAN).split())
            models[start:end] = " " * (end - start)
        assert "".join(models).split() == text.text.split()


def test_the_extents_are_those_of_the_texts_that_a_verifier_finds(prose):
    def prefaced(text):
        return lab.Mixture.of([(PROSE_BEFORE, True), (text, False)], "\n\n")

    [row] = lab.evaluate(prose, [prefaced], localizers=[]).extents
    errors, ruled_out = [], []
    for text in prose:
        whole = prefaced(text.text).text
        result = spotmark.Verifier(text.profile).check(whole)
        if result.verdict == "watermarked":
            errors.append(abs(result.extent.high - 1 + len(PROSE_BEFORE) / len(whole)))
            places = result.passages + result.undecided
            cut = sum(max(0, min(each.end, len(PROSE_BEFORE)) - each.start) for each in places)
            ruled_out.append(1 - cut / len(PROSE_BEFORE))
    assert row["texts"] == len(errors)
    assert row["error_low"] <= row["error"] == pytest.approx(np.median(errors))
    assert row["persons_ruled_out"] == pytest.approx(np.mean(ruled_out))


def test_one_seed_gives_one_result_whatever_other_edits_are_run(prose):
    alone, beside, other = (
        where(lab.evaluate(prose[:4], edits, seed=seed).fractions, edit="delete")
        for edits, seed in [(["delete"], 1), (["insert", "delete"], 1), (["delete"], 2)]
    )
    assert alone == beside != other


def test_labels_split_the_rows_and_a_ready_edit_skips_texts_that_lack_it(prose):
    bare = lab.MarkedText(prose[0].text, prose[0].profile, labels={"temperature": 9})
    evaluation = lab.evaluate([*prose, bare], ["none", "light"], localizers=[], estimators=[])
    rows = where(evaluation.by("temperature").tests, test="combined", level=0.001)
    assert sum(row["trials"] for row in where(rows, edit="light")) == len(prose)
    assert [row["edit"] for row in where(rows, temperature=9)] == ["none"]
    with pytest.raises(ConfigError, match=r"labels are: .*temperature"):
        evaluation.by("colour")


def test_no_text_is_counted_as_a_false_alarm_under_its_own_key(prose):
    row = json.loads(FIT_SET.read_text(encoding="utf-8").split("\n")[0])
    same_key = spotmark.Profile(row["format"], row["config"], row["tokenizer"], name="again")
    [first] = lab.read_texts(FIT_SET)[:1]
    assert lab.evaluate([first], [], wrong_profiles=[same_key]).type_1 == []
    [alarms] = where(lab.evaluate(prose, []).type_1, test="combined", level=0.05)
    assert alarms["trials"] > 80
    assert alarms["low"] < 0.05


def test_intervals_cover_the_truth(rng):
    """Texts differ widely in their rates, so an interval that took tokens as trials would fail."""
    ratios = gains = 0
    for _ in range(300):
        wholes = rng.integers(20, 300, size=80)
        row = tables._ratio("x", rng.binomial(wholes, rng.beta(1, 3, size=80)), wholes)
        ratios += row["x_low"] <= 0.25 <= row["x_high"]
        chance = rng.random(80)
        row = tables._paired_gain(chance < 0.55, (chance > 0.02) & (chance < 0.52))
        gains += row["gain_low"] <= 0.05 <= row["gain_high"]
    assert 0.9 < ratios / 300 < 0.99
    assert gains / 300 > 0.92
    assert tables._ratio("x", [0] * 30, [99] * 30)["x_high"] > 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"edits": ["paraphrase"]}, "one of none, .*light, heavy"),
        ({"edits": ["substitute:10"]}, "rate must be"),
        ({"edits": ["first:half"]}, "takes a count"),
        ({"edits": ["dialogue"]}, "people's texts"),
        ({"edits": [str.split]}, "must return a str"),
        ({"edits": [lambda text: text, lambda text: text]}, "Name them in a dict"),
        ({"localizers": [Everything]}, "an instance"),
        ({"use_prompts": True}, "assist"),
    ],
)
def test_a_wrong_option_is_named(prose, options, cause):
    with pytest.raises(ConfigError, match=cause):
        lab.evaluate(prose[:1], **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a", "config": {"key": 771234567890123', "not JSON"),
        ('{"text": "a", "config": {"key": 771234567890123}}', '"format"'),
        ('{"text": "a"}', "no profile"),
        ('{"text": "a", "version": 2}', "version"),
        ("1", "not an object"),
    ],
)
def test_a_bad_row_is_named_and_its_key_is_not(tmp_path, line, cause):
    (tmp_path / "a.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=f"Line 2: .*{cause}") as error:
        lab.read_texts(tmp_path / "a.jsonl")
    assert "771234567890123" not in str(error.value)


def test_the_tutorial_runs_and_its_comparison_takes_under_20_lines(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall("```python\n(.*?)```", page, re.DOTALL)
    assert len([line for line in blocks[0].splitlines() if line.strip()]) < 20
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks), names)
    assert Path("localizers.png").read_bytes().startswith(b"\x89PNG")
    assert "drop_words moving-mean 0." in capsys.readouterr().out
    compared = {row["localizer"] for row in names["evaluation"].localizers}
    assert compared == {"moving-mean", "spot", "edit-model"}


@pytest.mark.parametrize("name", VIEWS)
def test_every_plot_can_be_drawn(prose, name):
    assert lab.evaluate(prose[:3], ["interleave"], human=HUMAN).plot(name).axes


@pytest.mark.parametrize("human", ["human.txt", Path("human.txt"), [Path("human.txt")]])
def test_a_files_name_is_not_taken_for_peoples_prose(prose, human):
    with pytest.raises(InputError, match="list of people's texts"):
        lab.evaluate(prose[:1], human=human)


def test_only_the_ids_of_another_text_are_refused(prose):
    for path in FIT_SET, FIT_SET.with_name("test.jsonl"):
        assert all(map(ids_spell_text, lab.read_texts(path)))
    with pytest.raises(InputError, match="token_ids of text 2"):
        lab.evaluate([prose[0], replace(prose[1], token_ids=prose[2].token_ids)])


def test_a_wrong_profile_draws_a_warning(prose):
    row = json.loads(FIT_SET.read_text(encoding="utf-8").split("\n")[0])
    wrong = spotmark.Profile("vllm", {"key": 2**40 + 7}, row["tokenizer"])
    with pytest.warns(SpotmarkWarning, match="No text shows a mark"):
        lab.evaluate([replace(text, profile=wrong) for text in prose], [])


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        (lambda ones: ones, "stats.Marks"),
        (lambda ones: stats.Marks(score=ones * np.nan, marked=ones > 0), "NaN"),
        (lambda ones: stats.Marks(score=ones, marked=ones / 3), "true or false"),
    ],
)
def test_a_localizers_wrong_result_is_refused(prose, marks, cause):
    def localize(pivots, *, fdr, fraction):
        return marks(np.ones(len(pivots.scored)))

    with pytest.raises(ConfigError, match=cause):
        lab.evaluate(prose[:1], localizers=[SimpleNamespace(name="mine", localize=localize)])


@pytest.mark.parametrize("estimate", [37, -0.1, math.nan, None])
def test_an_estimate_must_be_a_share(prose, estimate):
    estimator = SimpleNamespace(name="mine", estimate=lambda pivots: estimate)
    with pytest.raises(ConfigError, match="share from 0 to 1"):
        lab.evaluate(prose[:1], estimators=[estimator])


def test_no_label_can_take_the_place_of_a_column(prose):
    plain = lab.evaluate(prose[:2], human=HUMAN)
    columns = {name for view in VIEWS.values() for name in getattr(plain, view.table)[0]}
    evaluation = lab.evaluate([replace(prose[0], labels=dict.fromkeys(columns, "a"))])
    for name in columns:
        with pytest.raises(ConfigError, match="another name"):
            evaluation.by(name)


def test_small_slips_are_accepted_or_explained(prose, tmp_path):
    evaluation = lab.evaluate(prose[:2], fprs=0.1)
    assert {row["level"] for row in evaluation.localizers} == {0.1}
    with pytest.raises(ConfigError, match="substitute"):
        evaluation.plot()
    with pytest.raises(ConfigError, match="its own string"):
        evaluation.by(["temperature"])
    (tmp_path / "a.json").write_text(json.dumps([{"text": "a"}], indent=1))
    with pytest.raises(InputError, match="JSON array"):
        lab.read_texts(tmp_path / "a.json")


def test_a_users_score_can_be_evaluated(prose):
    evaluation = lab.evaluate(prose[:4], tests=[stats.SumTest(np.log), "log"])
    [own, built_in] = (where(evaluation.tests, test=name)[0] for name in ("sum-of-log", "log"))
    assert own["flagged"] == built_in["flagged"] > 0


def test_plots_keep_their_colours_their_zeros_and_their_titles_apart(prose):
    texts = [replace(text, labels={"model": "a-long-name/" * 5}) for text in prose[:3]]
    edits = ["interleave:3", "interleave:1", "between:500", "between:3000"]
    evaluation = lab.evaluate(texts, edits, human=HUMAN).by("model")
    colours = {}
    for name in "localizers", "passages", "extents", "fractions":
        figure = evaluation.plot(name)
        for bars in figure.axes[0].containers:
            line = bars.lines[0]
            assert colours.setdefault(bars.get_label(), line.get_color()) == line.get_color()
            assert list(line.get_xdata()) == [1, 3]
    figure.draw_without_rendering()
    left, right = figure.axes
    assert not left.title.get_window_extent().overlaps(right.title.get_window_extent())
    assert all(tick == round(tick) for tick in left.get_xticks())
    alarms = evaluation.plot("type-1").axes[-1]
    assert alarms.get_title() == "people's texts"
    assert alarms.get_ylim()[0] <= 0
