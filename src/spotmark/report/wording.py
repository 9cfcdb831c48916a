"""What a report says of the verdict, so that the terminal and the HTML file say the same.

The caller passes a document whose result is already rounded: see `CheckedDocument.for_sharing`.
A coarse result has no counts of tokens, so whatever depends on those asks `document.coarse` first.
"""

import math
from collections.abc import Sequence

from spotmark._base.arrays import runs_of
from spotmark.report import places
from spotmark.report.document import CheckedDocument, SharedText
from spotmark.report.formatting import counted, listed, quoted
from spotmark.report.hidden import describe_hidden_characters
from spotmark.report.provenance import describe_repairs
from spotmark.result import MIN_SCORED_FOR_NOT_FOUND

NOTHING_FOUND_PAGE = "spotmark’s manual (docs/nothing-found.md)"
WHAT_A_MARK_DOES_NOT_SHOW = (
    "It does not show who used the model, or why. Asking a model to polish or translate one's own "
    "text also leaves the mark, and a quotation carries it too."
)
ASSIST_ADVICE = (
    "An assist model can find weaker marks, so a check with one (--assist) may tell more. Up to "
    "one unmarked text in ten gets this note too, so it is no ground for suspicion."
)
# An entry of `not_checked`, for a finding that awaits the other files of its list.
NOT_COMPARED = "whether the finding holds, given the number of other files and any text they share"
# An HTML report gives these itself, since its reader may have no manual.
REASONS_FOR_NOTHING = (
    "It may come from another model. Only the marks of the keys that were tried can be found.",
    "A part may not have been read. Any such part is named above, as not checked.",
    "It may be short, or be code, sums or a close rewrite. A model marks only where it has a "
    "choice of words.",
    "It may have been reworded or translated. Each changed word erases the marks of the next few.",
    "It may be a copy. The original file or web page keeps more of the mark than its bare text.",
    "A profile or a day may have been chosen that left the right key out.",
    "The model may not be marking at all. Its operator can test that with “spotmark audit”.",
)
_NEAR_MISS = 0.05  # A p-value that should not be called ordinary.
_GREEDY_DECODING = (
    "Greedy decoding (temperature 0) leaves no mark either, even with this key. The power supposes "
    "that the model sampled its words."
)
_MOST_NAMES = 50
_HEADLINES = {
    "watermarked": "Watermark found",
    "not_found": "No watermark found",
    "inconclusive": "Too little text to tell",
}


def headline(document: CheckedDocument) -> str:
    """Return the verdict in a few words, with whatever must never be parted from it."""
    verdict = _HEADLINES[document.result.verdict]
    if document.is_found:
        if awaits_comparison(document):
            return f"{verdict}, but not yet compared with the other files"
        if document.stands is None:
            return f"{verdict}, but perhaps too weak for so many files"
        return verdict if document.stands else f"{verdict}, but too weak for so many files"

    cautions = []
    if is_short_but_telling(document):
        verdict = _HEADLINES["not_found"]
        cautions.append("the text is short")
    if _is_nearly_all_shared(document):
        verdict = "Too little text of its own to tell"
    if is_mostly_unread(document):
        verdict = "Too little was checked to tell"
    elif document.source.not_checked:
        cautions.append("not all was checked")
    if document.may_be_disguised:
        cautions.append(f"it has {document.look_alikes:,} look-alike letters")
    return f"{verdict}, but {listed(cautions)}" if cautions else verdict


def caution_among_files(among: int, stands: bool | None) -> str:
    """Return the warning for a finding that does not stand, or with None is not known to."""
    opening = f"Do not act on this alone. It is one of {among:,} files that were checked together"
    if stands is None:
        return (
            f"{opening}, and among so many, chance alone may give such a match. An access token "
            "of a higher level can tell whether it stands."
        )
    return f"{opening}, and among so many, chance alone gives such a match too often."


def caution(document: CheckedDocument) -> str | None:
    """Return the warning that goes directly under the headline, if the document needs one."""
    if awaits_comparison(document):
        return (
            "Do not act on this alone. It is one of several files, and their number, or text that "
            "they share, may explain the match. That comparison was not finished."
        )
    return caution_among_files(document.among, document.stands) if document.is_in_doubt else None


def awaits_comparison(document: CheckedDocument) -> bool:
    """Return whether a finding has yet to be judged among the other files of its list."""
    return NOT_COMPARED in document.source.not_checked


def explanation(document: CheckedDocument) -> str:
    """Return the paragraph under the headline, which gives the reason for the verdict."""
    result = document.result
    if document.is_found:
        is_settled = document.stands and not awaits_comparison(document)
        opening = "This text carries" if is_settled else "Checked alone, this text matches"
        text = (
            f"{opening} the watermark of profile {quoted(result.profile)}. Text written "
            f"without that key matches it this well {_how_often(result.log10_p)}."
        )
        if others := " and ".join(map(quoted, document.profiles[1:])):
            text += f" It also has passages under {others}."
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
        )
        if is_short_but_telling(document):
            text += (
                "A mark on all of them would probably have shown, but a few edits could hide it, "
                f"so below {MIN_SCORED_FOR_NOT_FOUND} the verdict is “inconclusive”."
            )
        elif document.result.power is None or would_be_missed(document.result.power):
            text += f"Below {MIN_SCORED_FOR_NOT_FOUND}, a real one is easily missed."
        else:
            text += "They are only a part of the document."
        is_mostly_unscored = not document.coarse and result.n_tokens > 2 * result.n_scored
        if is_mostly_unscored and result.method.reference.startswith("calibrated"):
            text += " Boilerplate that was learned by calibration is not scored."
        return text

    if result.method.profiles_tried > 1:
        keys = f"the {result.method.profiles_tried} keys that were tried"
    elif document.coarse:
        keys = "the key that was tried"
    else:
        keys = f"the key of profile {quoted(result.profile)}"
    text = f"The evidence for {keys} does not reach the level needed to report a watermark."
    if _is_near_miss(document):
        text += (
            " The match is closer than usual: unmarked text reaches it "
            f"{_how_often(result.log10_p)}. But a finding needs one that is as rare as once in "
            f"{round(1 / result.method.alpha):,}."
        )
    if would_be_missed(result.power):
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
    lines = places.findings(document)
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
    if language := document.source.ocr_language:
        lines["Recognized"] = (
            f"some or all of the text was read from pictures, by text recognition in the language "
            f"“{language}”. A misread word weakens a mark, and cannot make one"
        )
    if document.source.not_checked:
        lines["Not checked"] = "; ".join(document.source.not_checked)
    if document.assist_may_help:
        lines["No assist"] = ASSIST_ADVICE[0].lower() + ASSIST_ADVICE[1:-1]
    if document.stands and document.among > 1:
        lines["Other files"] = (
            f"this is one of {document.among:,} that were checked together, and the finding "
            "still stands after allowing for their number"
        )
    return lines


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


def conclusions(document: CheckedDocument) -> list[str]:
    """Return the sentences that say what the result shows."""
    if document.is_in_doubt or awaits_comparison(document):
        return [
            "Nothing for certain: the match is unusual for one text, but this text was not the "
            "only one tried. Another text of the same origin, checked by itself, may tell."
        ]
    if document.is_found:
        return [
            "The text holds wording that very probably came from a model that used this key.",
            *places.conclusions(document),
            "The finding rests on that key alone, and not on how the writing sounds. A profile is "
            "the name under which a model's secret key is kept.",
        ]
    if is_mostly_unread(document):
        return ["Nothing either way. The parts that were not checked may tell."]
    if _is_nearly_all_shared(document):
        return [
            "Nothing either way. The shared text may be a form that matches by chance, or a copy "
            "of a model's answer. A check with an assist model can find more evidence."
        ]
    if is_short_but_telling(document):
        return ["The text probably does not carry an unedited mark. A longer part may tell more."]
    if document.result.verdict == "inconclusive" or would_be_missed(document.result.power):
        return ["Nothing either way. A longer part of the same text may tell."]
    if document.coarse or document.may_be_disguised:
        return ["What was checked does not match the keys well enough to report a watermark."]
    if _is_near_miss(document):
        return ["Nothing for certain: the match is unusual, but too weak. More text may tell."]
    return ["What was checked matches the keys no better than unmarked text often does."]


def caveats(document: CheckedDocument, *, cite_manual: bool = True) -> list[str]:
    """Return the sentences that say what the result does not show."""
    if document.is_found:
        lines = [WHAT_A_MARK_DOES_NOT_SHOW, *places.caveats(document)]
    else:
        lines = [
            "It does not show that a person wrote the text.",
            "A model with another key or with none leaves nothing to find, and a short or heavily "
            "edited passage can go unnoticed.",
        ]
        if cite_manual:
            lines.append(
                f"If you expected a mark, see “Why was nothing found?” in {NOTHING_FOUND_PAGE}."
            )
        is_high = shown_power(document) is not None and not would_be_missed(document.result.power)
        if is_high and not _is_near_miss(document):  # Greedy text would not come close.
            lines.insert(2, _GREEDY_DECODING)
        if document.coarse and document.result.power is None:
            # Said of every such text, since which ones came close would tell of the key.
            lines.append("The operator may find weaker marks with an assist model.")
    if document.may_be_disguised:
        lines.append(
            "Swapping letters for look-alikes is a way to hide a mark. Those that spotmark knows "
            "were undone, but other changes may have gone with them."
        )
    if document.look_alikes:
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


def is_mostly_unread(document: CheckedDocument) -> bool:
    """Return whether there was too little text for a verdict, while some went unchecked."""
    is_too_little = document.result.verdict == "inconclusive" and document.shared is None
    return is_too_little and bool(document.source.not_checked)


def shown_power(document: CheckedDocument) -> float | None:
    """Return the power, unless it is high for a small part that cannot speak for the document."""
    power = document.result.power
    is_small_part = is_mostly_unread(document) or _is_nearly_all_shared(document)
    return None if is_small_part and not would_be_missed(power) else power


def is_short_but_telling(document: CheckedDocument) -> bool:
    """Return whether a text is too short for `not_found`, yet a mark would probably have shown."""
    power = shown_power(document)
    is_short = document.result.verdict == "inconclusive"
    return is_short and power is not None and not would_be_missed(power)


def _is_nearly_all_shared(document: CheckedDocument) -> bool:
    """Return whether setting shared text aside has left too few words for a verdict."""
    return document.shared is not None and document.result.verdict == "inconclusive"


def _is_near_miss(document: CheckedDocument) -> bool:
    """Return whether the p-value is known to be too small to be called ordinary."""
    return not document.coarse and document.result.log10_p <= math.log10(_NEAR_MISS)


def would_be_missed(power: float | None) -> bool:
    """Return whether a mark on all of such a text is known to be missed more often than found."""
    return power is not None and power < 0.5


def _how_often(log10_p: float) -> str:
    """Turn a p-value into words like "at most once in 2,000 times"."""
    if log10_p <= -9:
        return "less than once in a billion times"
    # Rounded down to one digit, so that the evidence is never overstated.
    scale = 10 ** math.floor(-log10_p)
    return f"at most once in {int(10**-log10_p / scale) * scale:,} times"
