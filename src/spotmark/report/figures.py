"""The statistics in a report's details. The document's result must already be rounded."""

from spotmark.report.document import CheckedDocument
from spotmark.report.formatting import counted, format_interval, format_p, percent, quoted
from spotmark.report.provenance import describe_recognition, describe_repairs
from spotmark.report.wording import shown_power


def figures(document: CheckedDocument) -> dict[str, str]:
    """Return the statistics behind the verdict, by label."""
    result = document.result
    lines = {"Evidence": f"{_evidence(document)} (threshold {result.method.alpha:g})"}
    if document.is_found and (fraction := result.fraction):
        mark = f"the mark of {quoted(result.profile)}" if document.several_profiles else "the mark"
        share = f"about {percent(fraction.estimate)}"
        if document.coarse and not fraction.estimate:  # It is rounded to tenths.
            share = "5% or less"
        lines["Token share"] = (
            f"{share} of the whole text's scored tokens carry {mark} "
            f"(95% interval: {format_interval(fraction.low, fraction.high)}). That is not the "
            "share that a model wrote, and it does not measure editing"
        )
        if document.show_tokens and result.tokens is not None:
            marked = sum(int(tokens.marked.sum()) for tokens in document.tokens.values())
            lines["Tokens"] = f"{marked:,} can be singled out as marked; weaker marks cannot"
    if (power := shown_power(document)) is not None:
        chance = "over 99%" if power > 0.99 else f"about {power:.0%}"
        if power < 0.1:
            chance = "under 10%"
        lines["Power"] = f"a mark on all of such a text would be found in {chance} of cases"
    read = []
    if recognition := describe_recognition(document):
        read.append(recognition)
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
