"""No output, at any level, is firmer than the full result.

An output is firmer if it makes a claim that the result does not support, or drops a caution.
"""

import csv
import html
import io
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from constructed import PLAIN, UNDECIDED, constructed
from rich.console import Console
from servers import LEVELS

from spotmark.report import files, terminal
from spotmark.report.document import SharedText
from spotmark.report.html import render_html
from spotmark.service.disclosure import answer_of, disclosed
from spotmark.service.receipts import Signer, claims_of, fingerprint, rotate_key

CLAIMS = {
    "found": r"Watermark found|Verdict watermarked",
    "a model's": r"very probably|text carries the watermark",
    "stands": r"still stands|Still found|stands_among_files=yes",
    "a firm place": r"firm, p|(is|are) firm",
    "an extent": r"at least [\d.]+%|an unknown share",
    "ordinary": r"no better than",
    "an assist may tell": r"may tell more\)|\(--assist\) may tell",
}
CAUTIONS = {
    "too weak": r"too weak for so many files|Do not act on this alone",
    "unread": r"page 2",
    "look-alikes": r"300 look-alike letters",
    "shared": r"2 other files",
}
NEVER = r"a person's|likeliest|written by a person|passages? (match|hold)|(?<!that )a person wrote"
FOUND = {"found", "a model's", "an extent"}
FIRM = FOUND | {"a firm place"}
MIXED = [-9.5, PLAIN, -0.01, PLAIN, PLAIN]
NOTHING = [PLAIN] * 5


@dataclass
class Case:
    """The arguments of a constructed result, and what may and must be said of it."""

    lines: list
    claims: set
    cautions: set = field(default_factory=set)
    tentative: str = ""  # The lines of its tentative places.
    arguments: dict = field(default_factory=dict)
    shared: SharedText | None = None


CASES = {
    "firm and tentative": Case(MIXED, FIRM, tentative="line 3"),
    "a weak essay": Case([0, UNDECIDED, -0.4, UNDECIDED, 0], FOUND, tentative="lines 1–5"),
    "one weak passage is all of it": Case([-1] * 5, FOUND, tentative="lines 1–5"),
    "no passage": Case([UNDECIDED] * 4 + [PLAIN], FOUND),
    "firm only before rounding": Case(
        [-1.35, *NOTHING], FOUND, tentative="line 1", arguments={"alpha": 0.05}
    ),
    "stands": Case(MIXED, FIRM | {"stands"}, set(), "line 3", {"log10_p": -5.5, "among": 40}),
    "does not stand": Case(
        MIXED, {"found", "an extent"}, {"too weak"}, "lines 1 and 3", {"log10_p": -3.5, "among": 40}
    ),
    "stands only before rounding": Case(
        MIXED,
        {"found", "an extent"},
        {"too weak"},
        "lines 1 and 3",
        {"log10_p": -4.65, "among": 40},
    ),
    "rests on shared text": Case(
        MIXED, FOUND, {"shared"}, "lines 1 and 3", shared=SharedText(count=2, was_discounted=True)
    ),
    "found in a part": Case(MIXED, FIRM, {"unread"}, "line 3", {"not_checked": ("page 2",)}),
    "nothing": Case(NOTHING, {"ordinary"}, arguments={"log10_p": -0.2}),
    "a near miss": Case(NOTHING, {"an assist may tell"}, arguments={"log10_p": -2.7}),
    "nothing in a part": Case(
        NOTHING, {"ordinary"}, {"unread"}, arguments={"log10_p": 0, "not_checked": ("page 2",)}
    ),
    "disguised": Case(
        NOTHING,
        set(),
        {"look-alikes"},
        arguments={"log10_p": 0, "hidden_characters": {"U+0435": 300}},
    ),
}


def document_of(case):
    return replace(constructed(case.lines, **case.arguments), shared=case.shared)


def words_of(page):
    """Return what a reader sees of some HTML."""
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


def printed(function, *arguments, **options):
    console = Console(file=io.StringIO(), width=400)
    function(console, *arguments, **options)
    return console.file.getvalue()


def verified_receipt(document, level, cli):
    rotate_key(Path(), only_if_none=True)
    signer = Signer(Path())
    answer = answer_of(document.for_sharing(), level)
    claims = claims_of(fingerprint(document.source), ["vllm"], answer)
    Path("receipt.jws").write_text(signer.sign(claims, "example.org"))
    Path("jwks.json").write_text(json.dumps(signer.public_keys))
    Path("a.txt").write_bytes(document.text.encode())
    return cli("receipts", "verify", "receipt.jws", "a.txt", "--keys", "jwks.json").out


def outputs_of(full, level, cli):
    """Return the words of each output, by its name."""
    document = disclosed(full, level)
    row = files.FileRow.of(document)
    [cells] = csv.DictReader(files.render_csv([row], "").decode("utf-8-sig").splitlines())
    outputs = {
        "report": words_of(render_html([document])),
        "row": f"{row.result} {row.extent_and_places} {row.not_checked}",
        "terminal": printed(terminal.print_report, document),
        "csv": " ".join(f"{name}={value}" for name, value in cells.items()),
        "receipt": verified_receipt(document, level, cli),
    }
    if level == "full" and full.among == 1 and full.shared is None:  # It knows of no other files.
        outputs["notebook"] = words_of(full.result.to_html(full.text))
    if full.among > 1:
        others = [files.FileRow.of(constructed(NOTHING, 0))] * (full.among - 1)
        outputs["list"] = printed(terminal.print_files, [row, *others], suggest_details=False)
    else:  # Among one file, every finding stands.
        outputs["csv"] = outputs["csv"].replace("stands_among_files=yes", "")
    return {name: " ".join(words.split()) for name, words in outputs.items()}


def said(patterns, words):
    return {name for name, pattern in patterns.items() if re.search(pattern, words)}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", CASES)
def test_no_output_is_firmer_than_the_full_result(name, level, cli):
    case = CASES[name]
    full = document_of(case)
    extent = full.result.extent
    for output, words in outputs_of(full, level, cli).items():
        assert said(CLAIMS, words) <= case.claims, output
        assert said(CAUTIONS, words) >= case.cautions, output
        assert not re.search(NEVER, words), output
        if case.tentative and re.search(r"\blines? \d", words):
            assert f"tentatively {case.tentative}" in words, output
        if "too weak" in case.cautions:
            assert not re.search(r"(?<!if the match is not chance, )at least \d", words), output
        for low in re.findall(r"at least ([\d.]+)%", words):
            assert float(low) <= 100 * extent.low, output
        for high in re.findall(r"at most about (\d+)%", words):
            assert float(high) >= 100 * extent.high - 1e-6, output


@pytest.mark.parametrize("name", CASES)
def test_a_report_with_passages_says_all_that_may_be_said(name):
    """This also shows that the patterns above still match the wording."""
    case = CASES[name]
    full = document_of(case)
    for level, unknown in ("full", set()), ("passages", {"ordinary", "an assist may tell"}):
        words = " ".join(words_of(render_html([disclosed(full, level)])).split())
        assert said(CLAIMS, words) == case.claims - unknown
        assert said(CAUTIONS, words) == case.cautions


@pytest.mark.parametrize("level", ["verdict", "passages"])
@pytest.mark.parametrize("name", CASES)
def test_no_answer_is_firmer_than_the_full_one(name, level):
    document = document_of(CASES[name])
    full = answer_of(document, "full")
    answer = answer_of(disclosed(document, level), level)
    assert answer["p_at_most"] >= full["p_value"]
    for caution in "verdict", "not_checked", "among", "shared_with", "hidden_characters":
        assert (answer.get(caution) or None) == (full.get(caution) or None)
    if level == "verdict":
        assert answer.get("stands_among_files") in (None, full.get("stands_among_files"))
        assert not answer.keys() & {"passages", "undecided", "extent"}
        return
    for same in "undecided", "extent", "stands_among_files":
        assert answer.get(same) == full.get(same)
    for banded, exact in zip(answer["passages"], full["passages"], strict=True):
        assert banded["p_at_most"] >= 10 ** exact["log10_p"]


def with_assist(document):
    method = replace(document.result.method, assist="a/b", assist_gave="probabilities")
    return replace(document, result=replace(document.result, method=method))


@pytest.mark.parametrize(
    ("log10_p", "fields", "is_advised"),
    [
        (-2.9, {}, True),
        (-1.0, {}, True),
        (-0.99, {}, False),
        (-3.5, {}, False),
        (-1.5, {"alpha": 1e-6}, False),
        (-1.9, {"verdict": "inconclusive", "n_scored": 30}, False),
        (-2.1, {"verdict": "inconclusive", "n_scored": 30}, True),
    ],
)
def test_every_output_advises_an_assist_where_one_might_find_a_mark(
    log10_p, fields, is_advised, cli
):
    document = constructed(NOTHING, log10_p, among=3, **fields)
    assert document.result.assist_may_help == is_advised
    outputs = outputs_of(document, "full", cli)
    del outputs["receipt"]  # It attests, and does not advise.
    for output, words in outputs.items():
        assert ("an assist may tell" in said(CLAIMS, words)) == is_advised, output
    for output in "report", "terminal", "list":
        assert ("no ground for suspicion" in outputs[output]) == is_advised, output
    assert not with_assist(document).result.assist_may_help


@pytest.mark.parametrize("level", ["verdict", "passages"])
def test_a_lower_level_does_not_tell_which_texts_came_close(level):
    close, far = (disclosed(constructed(NOTHING, log10_p), level) for log10_p in (-2.7, 0))
    assert render_html([close]) == render_html([far])
    assert "with an assist model" in render_html([far])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("not_checked", [(), ("page 2",)])
@pytest.mark.parametrize("verdict", ["not_found", "inconclusive"])
@pytest.mark.parametrize("power", [0.3, 0.5, 0.98])
def test_the_verdict_never_contradicts_the_power(power, verdict, not_checked, level, cli):
    fields = {"verdict": verdict, "n_scored": 30 if verdict == "inconclusive" else 70}
    document = constructed(NOTHING, 0, power=power, not_checked=not_checked, among=2, **fields)
    outputs = outputs_of(with_assist(document), level, cli)
    everything = " ".join(outputs.values())
    says_likely = bool(re.search(r"found in about [5-9]\d%", everything))
    says_unlikely = bool(
        re.search(r"Too little|easily missed|be missed|Nothing either", everything)
    )
    assert says_likely != says_unlikely
    assert says_likely == (power >= 0.5 and not (not_checked and verdict == "inconclusive"))
    for output in "report", "terminal":
        assert ("Greedy decoding" in outputs[output]) == says_likely
