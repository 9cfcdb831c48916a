"""The sentences of a report, so that the terminal and the HTML file say the same."""

import datetime
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from spotmark._base.arrays import runs_of
from spotmark.report.document import CheckedDocument, SharedText, Span
from spotmark.report.provenance import counted, hidden_kinds, listed, undone
from spotmark.result import MIN_SCORED_FOR_NOT_FOUND, Passage, Result
from spotmark.text.display import visible, visible_line

NOTHING_FOUND_PAGE = "spotmark’s manual (docs/nothing-found.md)"
_UNUSUAL = 0.05  # A p-value that should not be called ordinary.
_MOST_PLACES = 20
_MOST_NAMES = 50
_HEADLINES = {
    "watermarked": "Watermark found",
    "not_found": "No watermark found",
    "inconclusive": "Too little text to tell",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class PassageRow:
    number: int
    profile: str
    place: str
    characters: str
    p_value: str
    opening: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Wording:
    headline: str
    dateline: str
    explanation: str
    findings: dict[str, str]  # In plain words, before any statistics.
    facts: dict[str, str]
    passages: list[PassageRow]
    several_profiles: bool
    shows: list[str]
    limits: list[str]
    underline_means: str | None
    boxed_means: str | None


def format_p(log10_p: float) -> str:
    """A p-value to two digits, however small.

    >>> format_p(-0.5), format_p(-472.3), format_p(-5.0001)
    ('0.32', '5.0e-473', '1.0e-5')
    """
    if log10_p >= -3:
        return f"{10**log10_p:.2g}"
    exponent = math.floor(log10_p)
    digits, carry = f"{10 ** (log10_p - exponent):.1e}".split("e")
    return f"{digits}e{exponent + int(carry)}"


def wording_of(document: CheckedDocument) -> Wording:
    document = document.for_sharing()
    result = document.result
    underline_means = None
    if document.truth is not None:
        underline_means = "what the model really wrote"
    elif document.show_tokens and result.tokens is not None and result.tokens.marked.any():
        underline_means = "tokens at which the mark is found"
    return Wording(
        headline=headline(document),
        dateline=dateline(document.date, document.reference),
        explanation=_explanation(document),
        findings=_findings(document),
        facts=_facts(document),
        passages=_passage_rows(document),
        several_profiles=len(document.profiles) > 1,
        shows=_shows(document),
        limits=_limits(document),
        underline_means=underline_means,
        boxed_means="look-alike letters and hidden characters" if document.undid_hiding else None,
    )


def headline(document: CheckedDocument) -> str:
    is_partial = bool(document.source.not_checked) and not document.is_found
    return _HEADLINES[document.result.verdict] + ", but not all was checked" * is_partial


def dateline(day: datetime.date, reference: str) -> str:
    return f"{day.day} {day:%B %Y}" + f" · Reference: {reference}" * bool(reference)


def places(document: CheckedDocument, spans: Sequence[Span], most: int) -> str:
    """Like "paragraphs 3–6 and 9". Neighbours are taken together."""
    units, joined = document.units, list[Span]()
    for start, end in spans:
        touches = joined and units.indices(start, end)[0] <= units.indices(*joined[-1])[1] + 1
        joined.append((joined.pop()[0] if touches else start, end))
    each = [units.place(*span) for span in joined]
    numbers = [re.fullmatch(f"{units.noun}s? (\\S+)", place) for place in each]
    if len(each) > 1 and all(numbers):
        return f"{units.noun}s {listed([found[1] for found in numbers if found], most)}"
    return listed(each, most) if each else ""


def passage_places(document: CheckedDocument, most: int) -> str:
    """Where some passages are firm, the weak ones must not pass for the same."""
    pairs = list(zip(document.result.passages or [], document.passage_spans, strict=True))
    firm, weak = (
        places(document, [span for one, span in pairs if _is_weak(one, document.result) == w], most)
        for w in (False, True)
    )
    return f"{firm}; less surely, {weak}" if firm and weak else firm or weak


def _explanation(document: CheckedDocument) -> str:
    result, tried = document.result, document.result.method.profiles_tried
    profile = f"profile “{visible_line(result.profile)}”"
    if result.verdict == "watermarked":
        others = " and ".join(f"“{visible_line(name)}”" for name in document.profiles[1:])
        return (
            f"This text carries the watermark of {profile}. Text written without that key "
            f"matches it this well {_how_often(result.log10_p)}."
        ) + f" It also has passages marked by {others}." * bool(others)
    if result.verdict == "inconclusive":
        few = "few tokens" if document.coarse else f"only {counted(result.n_scored, 'token')}"
        few = few.replace("only 0", "no")
        return (
            f"No watermark showed, but {few} could be scored. "
            f"Below {MIN_SCORED_FOR_NOT_FOUND}, a real one is easily missed."
        ) + " Boilerplate that was learned by calibration is not scored." * (
            result.method.reference.startswith("calibrated")
            and result.n_tokens > 2 * result.n_scored
        )
    keys = f"the key of {profile}" if tried == 1 else f"the {tried} keys that were tried"
    if tried == 1 and document.coarse:
        keys = "the key that was tried"
    explanation = f"The evidence for {keys} does not reach the level needed to report a watermark."
    if _is_near_miss(document):
        explanation += (
            " The match is closer than usual: unmarked text reaches it "
            f"{_how_often(result.log10_p)}. But a finding needs one that is as rare as once in "
            f"{round(1 / result.method.alpha):,}."
        )
    if _would_be_missed(result):
        explanation += (
            " That means little here: this text is so short or so predictable that even a fully "
            "marked one would probably be missed."
        )
    return explanation


def _would_be_missed(result: Result) -> bool:
    return result.power is not None and result.power < 0.5


def _how_often(log10_p: float) -> str:
    if log10_p <= -9:
        return "less than once in a billion times"
    # Rounded down to one digit, so that the evidence is never overstated.
    scale = 10 ** math.floor(-log10_p)
    return f"at most once in {int(10**-log10_p / scale) * scale:,} times"


def _findings(document: CheckedDocument) -> dict[str, str]:
    result, findings = document.result, {}
    if document.is_found and result.fraction:
        findings["Where"] = _where(document, result.fraction.estimate)
        if result.repeats:
            spans = [document.trimmed(each.start, each.end) for each in result.repeats]
            findings["Repeated"] = (
                "some text repeats a passage, and is left out because a copy has no evidence of "
                f"its own ({places(document, spans, 8)})"
            )
    if result.hidden_characters:
        findings["Hidden"] = _hidden(document, hidden_kinds(result.hidden_characters))
    if document.shared:
        findings["Shared"] = _shared(document.shared, document.is_found)
    if document.source.not_checked:
        findings["Not checked"] = "; ".join(document.source.not_checked)
    if document.is_found and document.among > 1:
        weak = "may be" if document.coarse else "is"  # Only its band is known.
        outcome = "still stands" if document.stands else f"{weak} too weak to stand"
        findings["Other files"] = (
            f"this is one of {document.among:,} that were checked together, and the finding "
            f"{outcome} after allowing for their number"
        )
    return findings


def _shared(shared: SharedText, is_found: bool) -> str:
    where = f"some of this text also stands in {counted(shared.count, 'other file')}"
    if shared.names:
        where += f" ({listed(list(shared.names), _MOST_NAMES)})"
    if not is_found:
        return (
            f"{where}. It matches the key, but only as well as a form or a disclaimer can by "
            "chance, so the verdict is on the other words"
        )
    if shared.was_discounted:
        return f"{where}. That part counts for little, and the finding rests on the other words"
    return f"{where}. It does not show who wrote it first, and it is evidence only once"


def _hidden(document: CheckedDocument, kinds: str) -> str:
    if not len(runs := runs_of(document.hidden)):
        return kinds
    where = f"{kinds}, in {places(document, runs.tolist(), 8)}"
    if not document.result.was_hidden:
        return where
    only = f"it was found only after undoing {undone(document.result)}"
    return f"{where}. As the text stands, the mark does not show: {only}"


def _facts(document: CheckedDocument) -> dict[str, str]:
    result, method = document.result, document.result.method
    tried = {"profiles": method.profiles_tried, "readings": method.readings_tried}
    several = " and ".join(f"{count} {what}" for what, count in tried.items() if count > 1)
    evidence = f"p = {format_p(result.log10_p)}" + (several and f", corrected for {several}")
    if document.coarse:
        found = result.verdict == "watermarked"
        evidence = f"p ≤ {format_p(result.log10_p)}" if found else "p is too large for a finding"
    facts = {"Evidence": f"{evidence} (threshold {method.alpha:g})"}
    if result.verdict == "watermarked" and (fraction := result.fraction):
        is_shared = len(document.profiles) > 1
        mark = f"the mark of “{visible_line(result.profile)}”" if is_shared else "the mark"
        share = f"about {percent(fraction.estimate)}"
        if document.coarse and not fraction.estimate:  # Rounded to tenths.
            share = "5% or less"
        facts["Marked"] = (
            f"{share} of the whole text's scored tokens carry {mark} "
            f"(95% interval: {_interval(fraction.low, fraction.high)})"
        ) + ". That counts the text outside the passages too, so it does not measure editing" * (
            0 < document.share_in_passages < 0.9 or is_shared
        )
        if document.show_tokens and result.tokens is not None:
            each = filter(None, map(document.tokens_under, document.profiles))
            marked = sum(int(tokens.marked.sum()) for tokens in each)
            facts["Tokens"] = f"{marked:,} can be singled out as marked; weaker marks cannot"
    if result.power is not None:
        chance = "over 99%" if result.power > 0.99 else f"about {result.power:.0%}"
        chance = "under 10%" if result.power < 0.1 else chance
        facts["Power"] = f"a mark on all of such a text would be found in {chance} of cases"
    counts = f"{counted(result.n_tokens, 'token')}, {result.n_scored:,} of them scored"
    read = [] if document.coarse else [counts]
    if result.verdict == "watermarked" and (repairs := undone(result)):
        read.append(f"after undoing {repairs}")
    if read:
        facts["Read"] = ", ".join(read)
    return facts


def _where(document: CheckedDocument, fraction: float) -> str:
    if not (spans := document.passage_spans):
        return "no passage: the mark is there, but too weak in any one part to say which"
    result, share = document.result, document.share_in_passages
    where = f"{passage_places(document, _MOST_PLACES)} ({counted(len(spans), 'passage')}, "
    where += f"{percent(share)} of the text)"
    scored_share = result.n_scored / result.n_tokens if result.n_tokens else 1
    if share < fraction * scored_share / 2 and not (document.coarse and result.repeats):
        where += "; most of the mark is elsewhere, too weak in any one part to place"
    return where


def _shows(document: CheckedDocument) -> list[str]:
    result = document.result
    if result.verdict == "watermarked":
        is_firm = any(not _is_weak(each, result) for each in result.passages or [])
        where = "The passages hold" if is_firm else "The text holds"
        return [
            f"{where} wording that very probably came from a model that used this key.",
            "The finding rests on that key alone, and not on how the writing sounds. A profile is "
            "the name under which a model's secret key is kept.",
        ]
    if result.verdict == "inconclusive" or _would_be_missed(result):
        return ["Nothing either way. A longer part of the same text may tell."]
    if document.coarse:
        return ["What was checked does not match the keys well enough to report a watermark."]
    if _is_near_miss(document):
        return ["Nothing for certain: the match is unusual, but too weak. More text may tell."]
    return ["What was checked matches the keys no better than unmarked text often does."]


def _is_near_miss(document: CheckedDocument) -> bool:
    return not document.coarse and document.result.log10_p <= math.log10(_UNUSUAL)


def _limits(document: CheckedDocument) -> list[str]:
    result = document.result
    if result.verdict == "watermarked":
        limits = ["It does not show who used the model, or why. A quotation carries the mark too."]
        if result.fraction is None:
            limits.append("It does not show which part of the text carries it, or how much.")
        else:
            limits += [
                "The edges of a passage are estimates, and it may hold words, or a short line, "
                "that a person wrote.",
                "Text outside the passages may be a model's too: a paragraph is left out unless "
                "it has evidence of its own.",
                "The share of tokens (word pieces) that carry the mark is not the share that a "
                "model wrote.",
            ]
        if any(weak := [_is_weak(passage, result) for passage in result.passages or []]):
            limits.append(
                "A passage that is “weak alone” matches the key, but would prove nothing without "
                "the rest of the text." + " It is the likeliest to be a person's." * (not all(weak))
            )
    else:
        limits = [
            "It does not show that a person wrote the text.",
            "A model with another key or with none leaves nothing to find, and a short or heavily "
            "edited passage can go unnoticed.",
            f"If you expected a mark, see “Why was nothing found?” in {NOTHING_FOUND_PAGE}.",
        ]
    if document.undid_hiding and "look_alikes" in str(result.reading):
        limits.append(
            "Look-alike letters are seldom typed by accident, but do not show who put them in."
        )
    elif result.hidden_characters:
        limits.append("Hidden characters do not show intent: editors and web pages add them too.")
    return limits


def _passage_rows(document: CheckedDocument) -> list[PassageRow]:
    rows: list[PassageRow] = []
    for passage, (start, end) in zip(
        document.result.passages or [], document.passage_spans, strict=True
    ):
        opening = next(
            iter(textwrap.wrap(" ".join(document.text[start:end][:200].split()[:6]), 36)), ""
        )
        p_value = "≤ " * document.coarse + format_p(passage.log10_p)
        row = PassageRow(
            number=len(rows) + 1,
            profile=visible_line(passage.profile),
            place=document.units.place(start, end),
            characters=f"{passage.start:,}–{passage.end:,}",
            p_value="weak alone" if _is_weak(passage, document.result) else p_value,
            opening=visible(opening) + "…",
        )
        rows.append(row)
    return rows


def _is_weak(passage: Passage, result: Result) -> bool:
    """A passage that is nearly all of the text has the verdict behind it."""
    is_part = passage.token_end - passage.token_start < 0.9 * result.n_tokens
    return is_part and passage.log10_p > math.log10(result.method.alpha)


def _interval(low: float, high: float) -> str:
    """
    >>> _interval(0.18, 0.5), _interval(0.0171, 0.0234)
    ('18% to 50%', '1.7% to 2.3%')
    """
    if low >= 0.01 and percent(low) == percent(high):
        return f"{low:.1%} to {high:.1%}"
    return f"{percent(low)} to {percent(high)}"


def percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.01 or share == 0 else f"{100 * share:.1g}%"
