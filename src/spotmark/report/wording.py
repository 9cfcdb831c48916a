"""The sentences of a report, so that the terminal and the HTML file say the same.

The caller passes a document whose result is already rounded: see `CheckedDocument.for_sharing`.
A coarse result has no counts of tokens, so whatever depends on those asks `document.coarse` first.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spotmark._base.arrays import runs_of
from spotmark.report.document import CheckedDocument, SharedText
from spotmark.report.formatting import counted, format_interval, format_p, listed, percent
from spotmark.report.provenance import describe_hidden_characters, describe_repairs
from spotmark.result import MIN_SCORED_FOR_NOT_FOUND, Passage
from spotmark.text.display import visible, visible_line

NOTHING_FOUND_PAGE = "spotmark’s manual (docs/nothing-found.md)"
HIDDEN_LEGEND = "look-alike letters and hidden characters"
_NEAR_MISS = 0.05  # A p-value that should not be called ordinary.
_MOST_PLACES = 20
_MOST_NAMES = 50
_HEADLINES = {
    "watermarked": "Watermark found",
    "not_found": "No watermark found",
    "inconclusive": "Too little text to tell",
}


class PassageRow(NamedTuple):
    """The cells of one row in the table of passages."""

    number: str
    place: str
    characters: str
    p_value: str
    opening: str
    profile: str


def headline(document: CheckedDocument) -> str:
    """Return the verdict in a few words. Unless a mark is found, it tells of any unread part."""
    verdict = _HEADLINES[document.result.verdict]
    if _is_nearly_all_shared(document):
        verdict = "Too little text of its own to tell"
    if document.source.not_checked and not document.is_found:
        return f"{verdict}, but not all was checked"
    return verdict


def explanation(document: CheckedDocument) -> str:
    """Return the paragraph under the headline, which gives the reason for the verdict."""
    result = document.result
    if document.is_found:
        text = (
            f"This text carries the watermark of profile {_quoted(result.profile)}. Text written "
            f"without that key matches it this well {_how_often(result.log10_p)}."
        )
        if others := " and ".join(map(_quoted, document.profiles[1:])):
            text += f" It also has passages marked by {others}."
        return text

    if _is_nearly_all_shared(document):
        return (
            "Checked alone, this text would be flagged. But most of it stands in other files too, "
            "and one chance match would flag them all, so it needs far more evidence than it has."
        )
    if result.verdict == "inconclusive":
        few = f"only {counted(result.n_scored, 'token')}" if result.n_scored else "no tokens"
        text = (
            f"No watermark showed, but {'few tokens' if document.coarse else few} could be scored. "
            f"Below {MIN_SCORED_FOR_NOT_FOUND}, a real one is easily missed."
        )
        is_mostly_unscored = not document.coarse and result.n_tokens > 2 * result.n_scored
        if is_mostly_unscored and result.method.reference.startswith("calibrated"):
            text += " Boilerplate that was learned by calibration is not scored."
        return text

    if result.method.profiles_tried > 1:
        keys = f"the {result.method.profiles_tried} keys that were tried"
    elif document.coarse:
        keys = "the key that was tried"
    else:
        keys = f"the key of profile {_quoted(result.profile)}"
    text = f"The evidence for {keys} does not reach the level needed to report a watermark."
    if _is_near_miss(document):
        text += (
            " The match is closer than usual: unmarked text reaches it "
            f"{_how_often(result.log10_p)}. But a finding needs one that is as rare as once in "
            f"{round(1 / result.method.alpha):,}."
        )
    if _would_be_missed(document):
        text += (
            " That means little here: this text is so short or so predictable that even a fully "
            "marked one would probably be missed."
        )
    return text


def findings(document: CheckedDocument, *, name_other_files: bool = False) -> dict[str, str]:
    """Return what was found, by label, in plain words and with no statistics.

    Other files' names tell of other people. So `name_other_files` is for output that stays with
    the reviewer, and never for a report that is handed to one person.
    """
    result = document.result
    lines = {}
    if document.is_found and result.fraction:
        lines["Where"] = _where(document, result.fraction.estimate)
        if result.repeats:
            spans = [document.trimmed(repeat.start, repeat.end) for repeat in result.repeats]
            lines["Repeated"] = (
                "some text repeats a passage, and is left out because a copy has no evidence of "
                f"its own ({document.numbering.places(spans)})"
            )
    if result.hidden_characters:
        lines["Hidden"] = describe_hidden_characters(result.hidden_characters)
        if runs := runs_of(document.hidden).tolist():
            lines["Hidden"] += f", in {document.numbering.places(runs)}"
            if result.was_hidden:
                lines["Hidden"] += (
                    ". As the text stands, the mark does not show: "
                    f"it was found only after undoing {describe_repairs(result)}"
                )
    if document.shared:
        names = document.shared.names if name_other_files else ()
        lines["Shared"] = _shared(document.shared, names, document.is_found)
    if document.source.not_checked:
        lines["Not checked"] = "; ".join(document.source.not_checked)
    if document.is_found and document.among > 1:
        verb = "may be" if document.coarse else "is"  # Only the band of its p-value is known.
        outcome = "still stands" if document.stands else f"{verb} too weak to stand"
        lines["Other files"] = (
            f"this is one of {document.among:,} that were checked together, and the finding "
            f"{outcome} after allowing for their number"
        )
    return lines


def _where(document: CheckedDocument, marked_fraction: float) -> str:
    """Say where the passages are, and warn if they hold less than half of the mark."""
    if not document.passages:
        return "no passage: the mark is there, but too weak in any one part to say which"
    result = document.result
    text = (
        f"{passage_places(document, _MOST_PLACES)} ({counted(len(document.passages), 'passage')}, "
        f"{percent(document.share_in_passages)} of the text)"
    )
    if document.coarse:
        # Without the counts, take all tokens to be scored. That fails where text is repeated.
        marked_share = 0 if result.repeats else marked_fraction
    else:
        marked_share = marked_fraction * (result.n_scored / result.n_tokens)
    if document.share_in_passages < marked_share / 2:
        text += "; most of the mark is elsewhere, too weak in any one part to place"
    return text


def _shared(shared: SharedText, names: Sequence[str], is_found: bool) -> str:
    """Say how many other files have some of this text, and what that means for the verdict."""
    where = f"some of this text also stands in {counted(shared.count, 'other file')}"
    if names:
        where += f" ({listed(names, _MOST_NAMES)})"
    if not is_found:
        return (
            f"{where}. It matches the key, but not well enough to rule out one chance match for "
            "all of them, so the verdict is on the other words"
        )
    if shared.was_discounted:
        return f"{where}. That part counts for little, and the finding rests on the other words"
    return f"{where}. It does not show who wrote it first, and it is evidence only once"


def figures(document: CheckedDocument) -> dict[str, str]:
    """Return the statistics behind the verdict, by label."""
    result = document.result
    lines = {"Evidence": f"{_evidence(document)} (threshold {result.method.alpha:g})"}
    if document.is_found and (fraction := result.fraction):
        mark = f"the mark of {_quoted(result.profile)}" if document.several_profiles else "the mark"
        share = f"about {percent(fraction.estimate)}"
        if document.coarse and not fraction.estimate:  # It is rounded to tenths.
            share = "5% or less"
        lines["Marked"] = (
            f"{share} of the whole text's scored tokens carry {mark} "
            f"(95% interval: {format_interval(fraction.low, fraction.high)})"
        )
        if 0 < document.share_in_passages < 0.9 or document.several_profiles:
            lines["Marked"] += (
                ". That counts the text outside the passages too, so it does not measure editing"
            )
        if document.show_tokens and result.tokens is not None:
            marked = sum(int(tokens.marked.sum()) for tokens in document.tokens.values())
            lines["Tokens"] = f"{marked:,} can be singled out as marked; weaker marks cannot"
    if result.power is not None:
        chance = "over 99%" if result.power > 0.99 else f"about {result.power:.0%}"
        if result.power < 0.1:
            chance = "under 10%"
        lines["Power"] = f"a mark on all of such a text would be found in {chance} of cases"
    read = []
    if not document.coarse:
        read.append(f"{counted(result.n_tokens, 'token')}, {result.n_scored:,} of them scored")
    if document.is_found and (repairs := describe_repairs(result)):
        read.append(f"after undoing {repairs}")
    if read:
        lines["Read"] = ", ".join(read)
    return lines


def _evidence(document: CheckedDocument) -> str:
    """Give the p-value and what it is corrected for. For a coarse result, give only its band."""
    p_value = format_p(document.result.log10_p)
    if document.coarse:
        return f"p ≤ {p_value}" if document.is_found else "p is too large for a finding"
    method = document.result.method
    tried = {"profiles": method.profiles_tried, "readings": method.readings_tried}
    several = " and ".join(f"{count} {noun}" for noun, count in tried.items() if count > 1)
    return f"p = {p_value}, corrected for {several}" if several else f"p = {p_value}"


def conclusions(document: CheckedDocument) -> list[str]:
    """Return the sentences that say what the result shows."""
    if document.is_found:
        is_firm = any(not _is_weak(passage, document) for passage in document.passages)
        where = "The passages hold" if is_firm else "The text holds"
        return [
            f"{where} wording that very probably came from a model that used this key.",
            "The finding rests on that key alone, and not on how the writing sounds. A profile is "
            "the name under which a model's secret key is kept.",
        ]
    if _is_nearly_all_shared(document):
        return [
            "Nothing either way. The shared text may be a form that matches by chance, or a copy "
            "of a model's answer. A check with an assist model can find more evidence."
        ]
    if document.result.verdict == "inconclusive" or _would_be_missed(document):
        return ["Nothing either way. A longer part of the same text may tell."]
    if document.coarse:
        return ["What was checked does not match the keys well enough to report a watermark."]
    if _is_near_miss(document):
        return ["Nothing for certain: the match is unusual, but too weak. More text may tell."]
    return ["What was checked matches the keys no better than unmarked text often does."]


def caveats(document: CheckedDocument) -> list[str]:
    """Return the sentences that say what the result does not show."""
    if document.is_found:
        lines = ["It does not show who used the model, or why. A quotation carries the mark too."]
        if document.result.fraction is None:
            lines.append("It does not show which part of the text carries it, or how much.")
        else:
            lines += [
                "The edges of a passage are estimates, and it may hold words, or a short line, "
                "that a person wrote.",
                "Text outside the passages may be a model's too: a paragraph is left out unless "
                "it has evidence of its own.",
                "The share of tokens (word pieces) that carry the mark is not the share that a "
                "model wrote.",
            ]
        weak = [_is_weak(passage, document) for passage in document.passages]
        if any(weak):
            lines.append(
                "A passage that is “weak alone” matches the key, but would prove nothing without "
                "the rest of the text."
            )
            if not all(weak):
                lines[-1] += " It is the likeliest to be a person's."
    else:
        lines = [
            "It does not show that a person wrote the text.",
            "A model with another key or with none leaves nothing to find, and a short or heavily "
            "edited passage can go unnoticed.",
            f"If you expected a mark, see “Why was nothing found?” in {NOTHING_FOUND_PAGE}.",
        ]
    if document.undid_look_alikes:
        lines.append(
            "Look-alike letters are seldom typed by accident, but do not show who put them in."
        )
    elif document.result.hidden_characters:
        lines.append("Hidden characters do not show intent: editors and web pages add them too.")
    return lines


def underline_legend(document: CheckedDocument) -> str | None:
    """Return what an underline in the text stands for, or None if there is none."""
    tokens = document.result.tokens
    if document.truth is not None:
        return "what the model really wrote"
    if document.show_tokens and tokens is not None and tokens.marked.any():
        return "tokens at which the mark is found"
    return None


def passage_rows(document: CheckedDocument) -> Iterator[PassageRow]:
    """Yield the rows of the table of passages."""
    for index, passage in enumerate(document.passages):
        start, end = document.passage_spans[index]
        first_words = " ".join(document.text[start:end][:200].split()[:6])
        opening = textwrap.wrap(first_words, 36)[0] if first_words else ""
        p_value = f"≤ {format_p(passage.log10_p)}" if document.coarse else format_p(passage.log10_p)
        yield PassageRow(
            number=str(index + 1),
            place=document.numbering.place(start, end),
            characters=f"{passage.start:,}–{passage.end:,}",
            p_value="weak alone" if _is_weak(passage, document) else p_value,
            opening=visible(opening) + "…",
            profile=visible_line(passage.profile),
        )


def passage_places(document: CheckedDocument, most: int) -> str:
    """List up to `most` places of passages. Weak ones go apart, so as not to pass for firm."""
    pairs = list(zip(document.passages, document.passage_spans, strict=True))
    firm = [span for passage, span in pairs if not _is_weak(passage, document)]
    weak = [span for passage, span in pairs if _is_weak(passage, document)]
    places = [document.numbering.places(spans, most) for spans in (firm, weak) if spans]
    return "; less surely, ".join(places)


def _is_weak(passage: Passage, document: CheckedDocument) -> bool:
    """Return whether a passage is known to fall short of a finding by itself.

    One that is nearly all of the text has the verdict behind it. A coarse result does not give
    the length of the text in tokens, so there the characters are counted.
    """
    if document.coarse:
        is_part = len(document.text[passage.start : passage.end]) < 0.9 * len(document.text)
    else:
        is_part = passage.token_end - passage.token_start < 0.9 * document.result.n_tokens
    return is_part and passage.log10_p > math.log10(document.result.method.alpha)


def _is_nearly_all_shared(document: CheckedDocument) -> bool:
    """Return whether setting shared text aside has left too few words for a verdict."""
    return document.shared is not None and document.result.verdict == "inconclusive"


def _is_near_miss(document: CheckedDocument) -> bool:
    """Return whether the p-value is known to be too small to be called ordinary."""
    return not document.coarse and document.result.log10_p <= math.log10(_NEAR_MISS)


def _would_be_missed(document: CheckedDocument) -> bool:
    """Return whether a mark on all of such a text is known to be missed more often than found."""
    return document.result.power is not None and document.result.power < 0.5


def _how_often(log10_p: float) -> str:
    """Turn a p-value into words like "at most once in 2,000 times"."""
    if log10_p <= -9:
        return "less than once in a billion times"
    # Rounded down to one digit, so that the evidence is never overstated.
    scale = 10 ** math.floor(-log10_p)
    return f"at most once in {int(10**-log10_p / scale) * scale:,} times"


def _quoted(profile: str) -> str:
    """Return a profile's name in quotation marks, made safe to show."""
    return f"“{visible_line(profile)}”"
