"""An audit's questions and answers, so that the terminal and the HTML file say the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from spotmark.audit.collecting import REPEATED_PROMPT
from spotmark.audit.diagnosis import SAME_TOKENIZER
from spotmark.audit.faults import Fault
from spotmark.audit.findings import ALL_KINDS, Findings
from spotmark.audit.measuring import FEWEST_FOR_A_LENGTH, RELIABLE, Needed, Pace, Share
from spotmark.formats.registry import VARIETY
from spotmark.report.formatting import counted, format_p, listed
from spotmark.report.wording import NOTHING_FOUND_PAGE
from spotmark.stats.proportions import Rate

# The ways of checking, and their headings.
WAYS = {
    "key_alone": "Key alone",
    "assist": "With the assist",
    "assist_and_prompt": "And the prompt",
}
_HELPERS = {"assist": "the assist", "assist_and_prompt": "the prompt too"}
_CHANGES = {
    "unchanged": "unchanged",
    "copied_as_text": "rendered, and copied as text",
    "saved_as_page": "rendered, and saved as a web page",
    "replaced_5": "5% of tokens replaced",
    "replaced_10": "10% of tokens replaced",
    "deleted_10": "10% of tokens deleted",
}
_UNMARKED = {
    "given": "your unmarked texts",
    "opted_out": "answers that opted out",
    "python_reference": "Python's language reference",
}
_PROMPTS = {
    "built_in": "spotmark's built-in prompts",
    "own": "the operator's own prompts",
    "logged": "the operator's own, as they were logged",
}
_FEW_ANSWERS = 30


@dataclass(frozen=True, kw_only=True)
class Section:
    """One question of the report, with its answer and any table, faults and note."""

    question: str
    answer: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str | Rate]] = ()
    causes: Sequence[Fault] = ()
    note: str = ""
    is_charted: bool = False


def percent(share: float) -> str:
    """Format a share as a percentage, never rounding it to 0% or up to 100%.

    >>> [percent(share) for share in (0, 0.00123, 0.056, 0.6875, 0.9985, 1)]
    ['0%', '0.12%', '5.6%', '69%', '99.8%', '100%']
    """
    if 0.99 < share < 1:
        return f"{int(1000 * share) / 10}%"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def interval(rate: Rate | Share) -> str:
    """Format a rate's 95% interval, such as "61–75%"."""
    return f"{percent(rate.low)[:-1]}–{percent(rate.high)}"


def headline(findings: Findings) -> str:
    """Return the audit's result in one line."""
    if not findings.marked:
        return "No mark found under this profile"
    if findings.has_unmarked_defaults:
        return "Not marked where a request names no temperature"
    marked = "Marked in part" if findings.is_partly_marked else "Marked"
    return f"{marked}: {percent(findings.found_in_traffic)} of answers are found"


def conditions(findings: Findings) -> dict[str, str]:
    """Return what was audited and how, as labels with their values."""
    source, counts, profile = findings.source, findings.answers, findings.profile
    facts = {
        "Date": findings.date.replace("T", " ").replace("+00:00", " UTC"),
        "Profile": f"{profile['name']} ({profile['format']} format, context width "
        f"{profile['context_width']})",
    }
    if "endpoint" in source:
        facts["Server"] = f"{source['model']} at {source['endpoint']}"
        facts["Requests"] = _PROMPTS[source.get("prompts", "built_in")]
        settings = source["settings"]
        if source.get("prompts") != "logged":
            settings = {"temperature": "as the server sets it", **settings}
        if settings:
            facts["Requests"] += "; " + ", ".join(f"{n} {value}" for n, value in settings.items())
    else:
        facts["Log"] = listed([PurePath(name).name or name for name in source["logs"]], 5)
    reasons = {
        "copies": "identical to another",
        "empty": "empty",
        "failed": "not answered or not readable",
    }
    left_out = [f"{counts[name]:,} {words}" for name, words in reasons.items() if counts[name]]
    different = counts["given"] - counts["empty"] - counts["copies"]
    sample = f", a sample of {different:,}" if different > counts["measured"] else ""
    length = f"a median of {counts['median_tokens']:,} tokens"
    facts["Answers"] = f"{counts['measured']:,}{sample}, with {length}"
    if left_out:
        facts["Answers"] += f". Left out: {listed(left_out)}"
    if findings.assist:
        facts["Assist"] = findings.assist
    if findings.fail_under is not None:
        outcome = "passed" if findings.passed else f"FAILED, as {findings.gate_fault()}"
        least = f"{findings.fail_under * 100:g}%"
        facts["Gate"] = f"{outcome}. It asks for marked output, {least} of it found"
    return facts


def sections(findings: Findings) -> Iterator[Section]:
    """Yield the report's sections in order. Those on what is found need a mark."""
    yield _marked_section(findings)
    if findings.marked:
        yield _traffic_section(findings)
        yield from (_found_section(findings), _length_section(findings), _edits_section(findings))
    yield from (_false_alarm_section(findings), _cost_section(findings))


def _marked_section(findings: Findings) -> Section:
    """Return the section on whether the output is marked, with the causes of any misses."""
    evidence = f"p = {format_p(findings.log10_p)}, where {findings.alpha:g} or less counts"
    answer = f"Yes. Taken together, the answers carry its mark ({evidence})."
    notes = []
    if not findings.marked:
        answer = f"No. Even taken together, the answers do not show its mark ({evidence})."
        notes.append(f"{findings.settings_tried} settings for this key were tried.")
        is_little = findings.answers["measured"] * findings.answers["median_tokens"] < 1000
        if is_little and findings.causes[-1].cause in ("no_mark", "other_key", "unknown"):
            notes.append("There was so little text that a weak mark could have been missed.")
    if findings.tokenizer_agreement is None:
        notes.append("The answers came with no token ids, so the tokenizer was not compared.")
    elif findings.tokenizer_agreement >= SAME_TOKENIZER:
        notes.append("The server's token ids agree with the profile's tokenizer.")
    if counts := findings.server_counts:
        notes.append(
            f"By its own counter, from its start until this audit, the server marked "
            f"{counted(counts['watermarked'], 'request')}, skipped the mark on "
            f"{counts['skipped']:,}, as it does at temperature 0 and for an assist, and let "
            f"{counts['not_watermarked']:,} opt out."
        )
    if findings.causes:
        notes.append(f"See “Why was nothing found?” in {NOTHING_FOUND_PAGE}.")
    return Section(
        question="Is the output marked under this profile?",
        answer=answer,
        causes=findings.causes,
        note=" ".join(notes),
    )


def _traffic_section(findings: Findings) -> Section:
    """Return the section on how much of the traffic is marked at all, and under which settings."""
    share = findings.marked_share
    parts = dict(findings.by_settings)
    if findings.with_defaults:
        parts["none, in a trial of prose"] = findings.with_defaults
    rows: list[list[str | Rate]] = []
    for label, part in parts.items():
        shown = "no" if part.shows_no_mark else "none shows"
        rows.append([label, "yes" if part.marked else shown, part.found])
    return Section(
        question="How much of the traffic is marked at all?",
        answer=f"About {percent(share.estimate)} of the answers (95% interval {interval(share)}).",
        headings=["Settings", "Marked, taken together", "Found"],
        rows=rows,
        note="This estimate counts the answers whose mark is too weak to find in them alone.",
    )


def _found_section(findings: Findings) -> Section:
    """Return the section on the share of answers that is found, by length and by category."""
    ways = findings.found.values()
    alone = findings.found["key_alone"]
    rows: list[list[str | Rate]] = [["whole answers", *(way.whole for way in ways)]]
    for length in alone.by_length:
        rows.append([f"first {length} tokens", *(way.by_length.get(length, "") for way in ways)])
    rows += ([f"kind: {k}", *(way.by_kind.get(k, "") for way in ways)] for k in alone.by_kind)
    counts = f"{alone.whole.flagged:,} of {alone.whole.texts:,}"
    spread = f"95% interval {interval(alone.whole)}"
    answer = f"{percent(alone.whole.rate)} ({counts}; {spread}) with the key alone."
    if findings.answers["copies"]:
        share = percent(findings.found_in_traffic)
        answer = f"{share} of all, counting each copy. Of the different ones, {answer}"
    for name, helper in _HELPERS.items():
        if name in findings.found:
            answer += f" With {helper}, {percent(findings.found[name].whole.rate)}."
    note = "In brackets are the 95% interval and the number of answers."
    if len(ways) == 1 and "logs" in findings.source:
        note += " With --assist, a model reads the answers too, and finds more."
    if alone.whole.texts < _FEW_ANSWERS:
        note += " So few answers give only a rough figure."
    return Section(
        question="What share of answers is found?",
        answer=answer,
        headings=["", *(WAYS[name] for name in findings.found)],
        rows=rows,
        note=note,
        is_charted=len(alone.by_length) > 1,
    )


def _token_count(needed: Needed) -> str:
    """Format a needed length as "about N tokens", or as "more than" if it was not reached."""
    words = "" if needed.words is None else f" ({needed.words:,} words)"
    return f"{'about' if needed.reached else 'more than'} {needed.tokens:,} tokens{words}"


def _length_section(findings: Findings) -> Section:
    """Return the section on how much marked text a reliable verdict needs."""
    question = "How much text does a reliable verdict need?"
    kinds = dict(findings.tokens_needed)
    if ALL_KINDS not in kinds:
        answer = f"It was not measured: that takes {FEWEST_FOR_A_LENGTH} different marked answers."
        return Section(question=question, answer=answer)
    answer = f"{_token_count(kinds.pop(ALL_KINDS)).capitalize()} with the key alone"
    if kinds:
        easiest = min(kinds, key=lambda kind: (not kinds[kind].reached, kinds[kind].tokens))
        answer += f" for this mix of kinds, and {_token_count(kinds[easiest])} for {easiest}"
    answer += "."
    is_of_a_part = any(fault.cause == "partly_marked" for fault in findings.causes)
    if is_of_a_part:
        answer += " That is for the marked part of the traffic. No length would find the rest."
    for name, helper in _HELPERS.items():
        rates = findings.found[name].by_length if name in findings.found else {}
        if enough := [n for n, rate in rates.items() if rate.rate >= RELIABLE and rate.texts >= 10]:
            answer += f" With {helper}, {enough[0]} tokens were enough."
    return Section(
        question=question,
        answer=answer,
        headings=["Kind", "Length, with the key alone"],
        rows=[[kind, _token_count(needed)] for kind, needed in kinds.items()],
        note=f"Reliable means that {RELIABLE:.0%} of texts are found. These are estimates: an "
        "answer that was too short was continued with the next ones, and in a kind's row "
        f"with those of that kind. A kind needs {FEWEST_FOR_A_LENGTH} answers for a row.",
    )


def _edits_section(findings: Findings) -> Section:
    """Return the section on what is still found after edits and rendering."""
    rates = {name: percent(rate.rate) for name, rate in findings.after_changes.items()}
    return Section(
        question="What survives light edits and rendering?",
        answer=f"With the key alone, {rates['copied_as_text']} are found once copied from a chat "
        f"window, and {rates['replaced_10']} with one token in ten replaced.",
        headings=["Answers", "Found"],
        rows=[[_CHANGES[name], rate] for name, rate in findings.after_changes.items()],
        note="Edits fall at random. A paraphrase removes the mark.",
    )


def _false_alarm_section(findings: Findings) -> Section:
    """Return the section on how often unmarked text is flagged."""
    rates = findings.false_alarms
    flagged = sum(rate.flagged for rate in rates.values())
    texts = sum(rate.texts for rate in rates.values())
    answer = f"{flagged:,} of {counted(texts, 'text')}. "
    promised = f"the {percent(findings.alpha)} that holds on average over keys"
    if any(rate.low > findings.alpha for rate in rates.values()):
        answer += (
            f"That is more than {promised}. The texts may share a phrase that this key happens to "
            "favour, which spotmark calibrate --unmarked mends, or some may be marked after all."
        )
    else:
        answer += f"That agrees with {promised}."
    advice = "Texts like those that you will check tell more: give them with --unmarked."
    advice += " To show a rate below 0.1% takes about 4,000."
    return Section(
        question="How often is unmarked text flagged under this key?",
        answer=answer,
        headings=["Texts", "Flagged"],
        rows=[[_UNMARKED[name], rate] for name, rate in rates.items()],
        note="" if "given" in rates else advice,
    )


def _milliseconds(pace: Pace) -> str:
    """Format the time that a token took, with its range, such as "21 ms (19 to 25)"."""
    median, low, high = (f"{float(f'{ms:.3g}'):g}" for ms in (pace.median, pace.low, pace.high))
    return f"{median} ms ({low} to {high})"


def _latency(findings: Findings) -> str:
    """Say how much longer a token takes with the mark, or nothing if that was not measured."""
    marked, unmarked = map(findings.milliseconds_a_token.get, ("as_served", "opted_out"))
    if not (findings.marked and marked and unmarked):
        return ""
    change = marked.median / unmarked.median - 1
    overlap = marked.low <= unmarked.high and unmarked.low <= marked.high
    return (
        f" A token took {_milliseconds(marked)} with the mark, and {_milliseconds(unmarked)} "
        f"without: {change:+.0%}{', which is within their spread' if overlap else ''}."
    )


def _cost_section(findings: Findings) -> Section:
    """Return the section on what the mark costs, in the variety of answers and in their pace."""
    answer = "It was not measured: no prompt was answered twice."
    note = ""
    if served := findings.variety.get("as_served"):
        to = "identical requests" if served.prompts == 1 else f"{served.prompts:,} repeated prompts"
        wordings = counted(served.distinct, "wording")
        answer = f"The {served.answers:,} answers to {to} had {wordings}."
        if without := findings.variety.get("opted_out"):
            answer += f" With the mark turned off, {without.answers} had {without.distinct}."
        if "endpoint" in findings.source:
            note = f"The prompt was “{REPEATED_PROMPT}” "
        if findings.marked and served.distinct < 0.8 * served.answers:
            note += "A key makes the same choice after the same words. "
            note += VARIETY.get(findings.profile["format"], "")
    if latency := _latency(findings):
        note += " Times are medians and ranges, and other load on the server changes them."
    question = "What does the mark cost, in variety and in time?"
    return Section(question=question, answer=answer + latency, note=" ".join(note.split()))
