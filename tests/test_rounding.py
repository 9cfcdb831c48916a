"""What is passed on is rounded, so that it cannot be solved for a pivot."""

import csv
import json
import math
import re
from pathlib import Path

import pytest
from corpora import rows_in
from support import PROSE_BEFORE, assert_holds_level, keyed_of, profile_of

import spotmark
from spotmark.result import rounded


def test_rows_that_were_planted_to_read_one_pivot_each_do_not_give_it(cli, operator, rng):
    planted = rng.integers(5000, size=(200, 5)).astype("uint32")
    pivots = [keyed_of(profile_of("vllm")).draw(ids).values[-1] for ids in planted]
    exact = spotmark.Verifier.from_file(test="sum").check_many(token_ids=planted, localize=False)
    assert [1 - result.p_value for result in exact] == pytest.approx(pivots, abs=1e-9)

    Path("a.jsonl").write_text("\n".join(json.dumps({"ids": ids.tolist()}) for ids in planted))
    cli("scan", "a.jsonl", "--token-ids-column", "ids", "--test", "sum", "--out", "out")
    assert {row["p_value"] for row in rows_in("out")} <= {1, 0.1, 0.01, 0.001}


def test_reports_and_tables_have_only_the_rounded_value(cli, operator):
    Path("plain.txt").write_text(PROSE_BEFORE)
    for name in "doc.txt", "plain.txt":
        printed = cli("check", name, "--json", "--csv", "a.csv", "--html", "a.html").out
        step = math.ceil(10 * json.loads(printed)["log10_p"]) / 10
        [row] = csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines())
        shown = re.search(r"p = ([\de.-]+)", Path("a.html").read_text())[1]
        assert float(row["p_value"]) == float(shown) == float(f"{10**step:.2g}")


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.07])
def test_a_rounded_result_is_valid_and_keeps_its_verdict(rng, alpha):
    verifier = spotmark.Verifier(profile_of("vllm"), alpha, test="sum")
    results = verifier.check_many(token_ids=rng.integers(5000, size=(3000, 60)), localize=False)
    for exact, result in zip(results, map(rounded, results), strict=True):
        assert exact.p_value <= result.p_value <= 1.27 * exact.p_value
        assert (result.p_value <= alpha) == (exact.verdict == "watermarked")
        assert rounded(result) == result
    assert_holds_level([rounded(result).p_value for result in results])
