"""An audit's findings as Prometheus metrics, in a file for a textfile collector."""

import datetime
import json
from collections.abc import Iterator

from spotmark._base.writing import CHECKSUM_PLACEHOLDER, add_checksum
from spotmark.audit.findings import Findings

_OPENING = "# Written by spotmark audit."
_HELP = {
    "timestamp_seconds": "When the audit finished.",
    "marked": "1 if the answers, taken together, carry the profile's mark.",
    "defaults_marked": "1 if answers to requests with no sampling settings carry it.",
    "passed": "1 if the audit passed --fail-under.",
    "answers": "The number of different answers that were measured.",
    "found_ratio": "The share of answers that is found with the key alone.",
    "marked_ratio": "The share of answers that is marked at all, and the ends of its 95% interval.",
    "cause": "1 for each cause of missed marks that the audit names.",
    "token_seconds": "The median time that a token took, with the mark and without.",
}


def is_metrics_file(opening: bytes) -> bool:
    """Return whether a file opens like one that `render_metrics` made."""
    return opening.startswith(_OPENING.encode())


def render_metrics(findings: Findings) -> bytes:
    """Return the findings in Prometheus's text format. Every metric is a gauge."""
    lines = [f"{_OPENING} {CHECKSUM_PLACEHOLDER}"]
    described = set()
    for name, labels, value in _samples(findings):
        metric = f"spotmark_audit_{name}"
        if name not in described:
            described.add(name)
            lines += f"# HELP {metric} {_HELP[name]}", f"# TYPE {metric} gauge"
        pairs = {"profile": findings.profile["name"], **labels}.items()
        shown = ",".join(f"{label}={json.dumps(text, ensure_ascii=False)}" for label, text in pairs)
        lines.append(f"{metric}{{{shown}}} {float(value)}")
    return add_checksum("\n".join([*lines, ""]).encode())


def _samples(findings: Findings) -> Iterator[tuple[str, dict[str, str], float]]:
    """Yield each sample's name, labels and value, with those of one name together."""
    yield "timestamp_seconds", {}, datetime.datetime.fromisoformat(findings.date).timestamp()
    yield "marked", {}, findings.marked
    if findings.with_defaults is not None:
        yield "defaults_marked", {}, findings.with_defaults.marked
    if findings.passed is not None:
        yield "passed", {}, findings.passed
    yield "answers", {}, findings.answers["measured"]
    yield "found_ratio", {}, findings.found_in_traffic
    for bound in "estimate", "low", "high":
        yield "marked_ratio", {"bound": bound}, getattr(findings.marked_share, bound)
    for cause in dict.fromkeys(fault.cause for fault in findings.causes):
        yield "cause", {"cause": cause}, 1
    for requests, pace in findings.milliseconds_a_token.items():
        yield "token_seconds", {"requests": requests}, pace.median / 1000
