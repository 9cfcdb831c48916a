"""The accuracy of one verdict on many short texts. accuracy.py runs this."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from spotmark import Profile, Verifier, lab
from spotmark._base.arrays import TokenIds
from spotmark.audit.measuring import checked_together, marked_share
from spotmark.cli.common import progress
from spotmark.lab.study import Row, Table
from spotmark.profiles.profile import loaded
from spotmark.stats.proportions import Rate

PIECE_TOKENS = 30
# How many texts of a group are marked, and how many are a person's.
MIXES = (1, 0), (5, 0), (10, 0), (20, 60), (10, 90)
SHARES = 0, 0.25, 0.5, 1
_TRIALS_A_KEY = 25
_TEXTS_A_COUNTED_GROUP = 40
_ANSWERS_A_LOG = 12
_NULL_GROUPS = 100
NULL_KEYS = 1000


def sentences_of(articles: Sequence[str]) -> list[str]:
    """Split people's articles into sentences."""
    return [s for article in articles for s in re.split(r"(?<=[.?!]) ", article) if len(s) > 20]


def pieces_by_profile(texts: Sequence[lab.MarkedText]) -> dict[Profile, list[str]]:
    """Cut answers into pieces of 30 tokens, and return those of each key that has 20 or more."""
    pieces = defaultdict(list)
    for text in texts:
        decode = loaded(text.profile).tokenizer.decode
        for start in range(0, len(text.ids) - PIECE_TOKENS + 1, PIECE_TOKENS):
            pieces[text.profile].append(decode(text.ids[start : start + PIECE_TOKENS])[0])
    return {profile: some for profile, some in pieces.items() if len(some) >= 20}


def _drawn(texts: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    """Draw some texts, none of them twice."""
    return [texts[i] for i in rng.choice(len(texts), count, replace=False)]


def _rate(name: str, outcomes: Sequence[bool]) -> Row:
    """Return the columns for a share and its interval."""
    rate = Rate.of(outcomes)
    ends = ("low", "high") if name == "flagged" else (f"{name}_low", f"{name}_high")
    return {"trials": rate.texts, name: rate.rate, ends[0]: rate.low, ends[1]: rate.high}


def measure_found(prose: Sequence[lab.MarkedText], human: Sequence[str]) -> Table:
    """Find groups of pieces of prose, alone and among people's sentences, by temperature."""
    rng = np.random.default_rng(0)
    sentences = sentences_of(human)
    rows = []
    for temperature in progress(sorted({t.labels["temperature"] for t in prose}), "Groups"):
        pieces = pieces_by_profile([t for t in prose if t.labels["temperature"] == temperature])
        for marked, persons in MIXES:
            outcomes = []
            for profile, own in pieces.items():
                verifier = Verifier(profile)
                for _ in range(_TRIALS_A_KEY):
                    group = _drawn(own, marked, rng) + _drawn(sentences, persons, rng)
                    outcomes.append(verifier.check_together(group).verdict == "watermarked")
            row = {"temperature": temperature, "marked": marked, "persons": persons}
            rows.append(row | _rate("flagged", outcomes))
    return rows


def measure_counts(texts: Sequence[lab.MarkedText], human: Sequence[str]) -> Table:
    """See how often the interval covers the number of marked texts, for answers of every kind."""
    rng = np.random.default_rng(0)
    sentences = sentences_of(human)
    by_profile = pieces_by_profile(texts)
    size = _TEXTS_A_COUNTED_GROUP
    rows = []
    for share in SHARES:
        marked = round(share * size)
        counts = []
        for profile, own in by_profile.items():
            verifier = Verifier(profile)
            for _ in range(10 if len(own) >= size else 0):
                group = _drawn(own, marked, rng) + _drawn(sentences, size - marked, rng)
                counts.append(verifier.check_together(group).marked_texts)
        row: Row = {"marked": marked, "texts": size}
        for end in "estimate", "low", "high":
            row[f"median_{end}"] = int(np.median([getattr(count, end) for count in counts]))
        rows.append(row | _rate("coverage", [c.low <= marked <= c.high for c in counts]))
    return rows


def measure_shares(texts: Sequence[lab.MarkedText]) -> Table:
    """See how often the audit's interval covers the marked share of a log of whole answers.

    A log's unmarked answers are those of other keys.
    """
    rng = np.random.default_rng(0)
    by_profile = defaultdict(list)
    for text in texts:
        by_profile[text.profile].append(text.text)
    # Two profiles have the same key if they give a token the same pivot.
    keys = {p: loaded(p).keyed.draw(np.arange(9, dtype=np.uint32)).values[-1] for p in by_profile}
    rows = []
    for share in SHARES:
        marked = round(share * _ANSWERS_A_LOG)
        estimates = []
        for profile, own in by_profile.items():
            others = [text.text for text in texts if keys[text.profile] != keys[profile]]
            for _ in range(10 if len(own) >= _ANSWERS_A_LOG else 0):
                log = _drawn(own, marked, rng) + _drawn(others, _ANSWERS_A_LOG - marked, rng)
                together = checked_together(loaded(profile), log, 0.001)
                estimates.append(marked_share(together, len(log)))
        row: Row = {"share": share}
        for end in "estimate", "low", "high":
            row[f"median_{end}"] = float(np.median([getattr(each, end) for each in estimates]))
        rows.append(row | _rate("coverage", [e.low <= share <= e.high for e in estimates]))
    return rows


def _unmarked_groups(sentences: list[TokenIds]) -> Iterator[tuple[str, list[TokenIds]]]:
    """Yield groups of 3 to 20 sentences. In every other one, each text has the same signature."""
    rng = np.random.default_rng(0)
    for number in range(_NULL_GROUPS):
        signature, *own = (sentences[i] for i in rng.choice(len(sentences), rng.integers(4, 22)))
        if number % 2:
            yield "signed", [np.concatenate([ids, signature]) for ids in own]
        else:
            yield "plain", own


def measure_false_alarms(profiles: Sequence[Profile], human: Sequence[str]) -> Table:
    """Check groups of people's sentences under each of many random keys."""
    tokenized = loaded(profiles[0]).tokenizer.tokenize(sentences_of(human), offsets=False)
    groups = list(_unmarked_groups([tokens.ids for tokens in tokenized]))
    p_values = defaultdict(list)
    for profile in progress(profiles, "Unmarked groups"):
        verifier = Verifier(profile)
        for kind, group in groups:
            p_values[kind].append(verifier.check_together(token_ids=group).p_value)
    return [
        {"groups": kind, "level": level} | _rate("flagged", [p <= level for p in found])
        for kind, found in p_values.items()
        for level in (0.001, 0.01)
    ]
