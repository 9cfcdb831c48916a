"""The sentences of a report, so that the terminal and the HTML file say the same."""

import math
import textwrap
from dataclasses import dataclass

from spotmark.report.document import Document
from spotmark.report.provenance import counted, hidden_kinds, listed, span_label, undone
from spotmark.result import MIN_SCORED_FOR_NOT_FOUND, Passage, Repeat, Result
from spotmark.text.display import visible_line

NOTHING_FOUND_PAGE = "spotmark’s docs/nothing-found.md"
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
    explanation: str
    facts: dict[str, str]
    passages: list[PassageRow]
    several_profiles: bool
    shows: list[str]
    limits: list[str]
    underline_means: str | None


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


def wording_of(document: Document) -> Wording:
    result = document.result
    underline_means = None
    if document.truth is not None:
        underline_means = "what the model really wrote"
    elif document.show_tokens and result.tokens is not None and result.tokens.marked.any():
        underline_means = "tokens at which the mark is found"
    return Wording(
        headline=_HEADLINES[result.verdict],
        explanation=_explanation(document),
        facts=_facts(document),
        passages=_passage_rows(document),
        several_profiles=bool(_other_profiles(result)),
        shows=_shows(result),
        limits=_limits(result),
        underline_means=underline_means,
    )


def _explanation(document: Document) -> str:
    result, tried = document.result, document.result.method.profiles_tried
    profile = f"profile “{visible_line(result.profile)}”"
    if result.verdict == "watermarked":
        others = " and ".join(f"“{visible_line(name)}”" for name in _other_profiles(result))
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
    keys = f"the key of {profile}" if tried == 1 else f"any of the {tried} profiles' keys"
    if tried == 1 and document.coarse:
        keys = "the key that was tried"
    return f"The evidence for {keys} does not reach the level needed to report a watermark." + (
        " That means little here: this text is so short or so predictable that even a fully marked "
        "one would probably be missed."
    ) * _would_be_missed(result)


def _would_be_missed(result: Result) -> bool:
    return result.power is not None and result.power < 0.5


def _other_profiles(result: Result) -> list[str]:
    names = dict.fromkeys(passage.profile for passage in result.passages or [])
    return [name for name in names if name != result.profile]


def _how_often(log10_p: float) -> str:
    if log10_p <= -9:
        return "less than once in a billion times"
    # Rounded down to one digit, so that the evidence is never overstated.
    scale = 10 ** math.floor(-log10_p)
    return f"at most once in {int(10**-log10_p / scale) * scale:,} times"


def _facts(document: Document) -> dict[str, str]:
    result, method = document.result, document.result.method
    tried = {"profiles": method.profiles_tried, "readings": method.readings_tried}
    several = " and ".join(f"{count} {what}" for what, count in tried.items() if count > 1)
    evidence = f"p = {format_p(result.log10_p)}" + (several and f", corrected for {several}")
    if document.coarse:
        found = result.verdict == "watermarked"
        evidence = f"p ≤ {format_p(result.log10_p)}" if found else "p is above the threshold"
    facts = {"Evidence": f"{evidence} (threshold {method.alpha:g})"}
    if result.verdict == "watermarked" and (fraction := result.fraction):
        mark = (
            f"the mark of “{visible_line(result.profile)}”"
            if _other_profiles(result)
            else "the mark"
        )
        share = f"about {_percent(fraction.estimate)}"
        if document.coarse and not fraction.estimate:  # Rounded to tenths.
            share = "5% or less"
        facts["Surviving"] = (
            f"{share} of the scored tokens still carry {mark} "
            f"(95% interval: {_interval(fraction.low, fraction.high)})"
        )
        facts["Where"] = _where(document, fraction.estimate)
        if result.repeats:
            facts["Repeated"] = _repeated(document, result.repeats)
        if document.show_tokens and result.tokens is not None:
            marked = int(result.tokens.marked.sum())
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
    if result.hidden_characters:
        facts["Hidden"] = hidden_kinds(result.hidden_characters)
    if document.source.not_checked:
        facts["Not checked"] = "; ".join(document.source.not_checked)
    return facts


def _where(document: Document, fraction: float) -> str:
    if not (spans := document.passage_spans):
        return "no passage: the mark is there, but too weak in any one part to say which"
    share = sum(end - start for start, end in spans) / len(document.text)
    where = f"{counted(len(spans), 'passage')}, {_percent(share)} of the text"
    result = document.result
    scored_share = result.n_scored / result.n_tokens if result.n_tokens else 1
    if share < fraction * scored_share / 2 and not (document.coarse and result.repeats):
        where += "; most of the mark is elsewhere, too weak in any one part to place"
    return where


def _repeated(document: Document, repeats: list[Repeat]) -> str:
    spans = (document.trimmed(each.start, each.end) for each in repeats)
    places = listed(list(dict.fromkeys(span_label(*document.place(*s)) for s in spans)), 8)
    return (
        f"some text repeats a passage, and is left out because a copy has no evidence of its own "
        f"({document.unit.lower()}: {places})"
    )


def _shows(result: Result) -> list[str]:
    if result.verdict == "watermarked":
        where = "The passages hold" if result.passages else "The text holds"
        return [
            f"{where} wording that very probably came from a model that used this key.",
            "The finding rests on the key alone, and not on how the writing sounds.",
        ]
    if result.verdict == "inconclusive" or _would_be_missed(result):
        return ["Nothing either way. A longer part of the same text may tell."]
    return ["The text matches the keys that were tried no better than chance can explain."]


def _limits(result: Result) -> list[str]:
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
        if any(_is_weak(passage, result) for passage in result.passages or []):
            limits.append(
                "A passage that is “weak alone” matches the key, but would prove nothing without "
                "the rest of the text. It is the likeliest to be a person's."
            )
    else:
        limits = [
            "It does not show that a person wrote the text.",
            "A model with another key or with none leaves nothing to find, and a short or heavily "
            "edited passage can go unnoticed.",
            f"If you expected a mark, see “Why was nothing found?” in {NOTHING_FOUND_PAGE}.",
        ]
    if result.hidden_characters:
        limits.append("Hidden characters do not show intent: editors and web pages add them too.")
    return limits


def _passage_rows(document: Document) -> list[PassageRow]:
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
            place=span_label(*document.place(start, end)),
            characters=f"{passage.start:,}–{passage.end:,}",
            p_value="weak alone" if _is_weak(passage, document.result) else p_value,
            opening=visible_line(opening) + "…",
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
    if low >= 0.01 and _percent(low) == _percent(high):
        return f"{low:.1%} to {high:.1%}"
    return f"{_percent(low)} to {_percent(high)}"


def _percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.01 or share == 0 else f"{100 * share:.1g}%"
