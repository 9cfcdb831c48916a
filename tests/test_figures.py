"""The docs' figures come from the results file, and that from the code and the test set."""

import difflib
import json
import re
from collections import Counter

import accuracy
import figures
import pytest

from spotmark import lab
from spotmark.lab.study import where


def rows_of(name):
    with accuracy.TEST_SET.with_stem(name).open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


@pytest.mark.parametrize("page", figures.PAGES, ids=lambda page: page.name)
def test_a_page_has_the_figures_of_the_results_file(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- figures: " in text
    assert text == figures.with_figures(text, figures.read_results()), "Run make accuracy."


def test_no_measured_share_is_typed_into_the_readme():
    text = (figures.ROOT / "README.md").read_text(encoding="utf-8")
    typed = re.sub("<!-- figures.*?<!-- end -->", "", text, flags=re.DOTALL)
    assert set(re.findall(r"[\d.]+%", typed)) <= {"95%"}  # That of the intervals.


def test_the_results_file_has_what_the_code_finds_today():
    evaluation = lab.evaluate(lab.read_texts(accuracy.TEST_SET), ["none", "heavy"], localizers=[])
    recorded = figures.read_results()
    for row in where(evaluation.tests, level=0.001):
        stored = figures.one(recorded["found"], edit=row["edit"], test=row["test"])
        assert stored["trials"] == row["trials"]
        assert stored["flagged"] == pytest.approx(row["flagged"], abs=1e-4), "Run make accuracy."
    [stored] = recorded["extents_of_all"]
    assert stored["whole"] == pytest.approx(evaluation.extents[0]["whole"], abs=1e-4)
    for row in where(evaluation.by("kind").passages, kind="prose"):
        stored = figures.one(recorded["passages"], edit=row["edit"], method=row["method"])
        assert stored["models"] == pytest.approx(row["models"], abs=0.002), "Run make accuracy."


def test_the_test_set_is_broad_and_shares_nothing_with_the_fitting_set():
    test, fit = rows_of("test"), rows_of("fit")
    assert len(test) >= 400
    assert len({row["id"] for row in test + fit}) == len(test + fit)
    assert len({row["config"]["key"] for row in test}) >= 16
    for label, fewest_values in ("model", 2), ("temperature", 3), ("kind", 6):
        counts = Counter(row[label] for row in test)
        assert len(counts) >= fewest_values
        assert min(counts.values()) >= 40
    for field in "prompt", "config":
        assert not {str(row[field]) for row in test} & {str(row[field]) for row in fit}


@pytest.mark.parametrize(("edit", "share"), [("light", 0.08), ("heavy", 0.16)])
def test_the_ready_edits_change_the_share_of_words_that_they_claim(edit, share):
    changed = words = 0
    for row in rows_of("test") + rows_of("fit"):
        assert ("edited" in row) == (row["kind"] == "prose")
        if "edited" in row:
            before, after = row["text"].split(), row["edited"][edit].split()
            steps = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
            changed += sum(max(b - a, d - c) for step, a, b, c, d in steps if step != "equal")
            words += len(before)
    assert changed / words == pytest.approx(share, abs=0.01)
