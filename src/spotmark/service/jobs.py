"""A worker's jobs. Text and keys meet only here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import msgspec

from spotmark._base.process import collect_garbage_promptly
from spotmark.assist.prompts import Messages
from spotmark.documents import Source, parse_source, typed_source
from spotmark.pipeline import way
from spotmark.pipeline.pivots import PivotReader, Prompt
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.shared_text import FEWEST_SHARING, phrases_of, review_together
from spotmark.pipeline.tokens import TextOrIds, tokenize
from spotmark.pipeline.verdict import conclude, weigh
from spotmark.report.document import Document
from spotmark.report.html import render_html
from spotmark.service.disclosure import answer_of, coarsened
from spotmark.service.receipts import Finding, fingerprint, source_of_ids
from spotmark.service.refusals import Refusal
from spotmark.service.schemas import Detection, Options
from spotmark.service.tokens import Level
from spotmark.text.token_ids import as_token_ids

_WARMING_TEXT = "Loading the kernels takes a while, so it is done before anyone asks."


class Upload(NamedTuple):
    content: bytes
    name: str


Submitted: TypeAlias = str | list[int] | Upload


class Checked(NamedTuple):
    answer: dict[str, Any]
    finding: Finding | None  # For a receipt.


_setup: Setup


def use_setup(setup: Setup) -> None:
    global _setup
    _setup = setup
    for name, profile in setup.keyring.profiles.items():
        sample = _WARMING_TEXT if profile.tokenizer_source else as_token_ids([0, 1] * 20)
        way.check(replace(setup.hinted(name, None), assist=None), sample)
    collect_garbage_promptly()


def detect(text: str) -> Detection:
    """vLLM's `score` is the plain sum, which a result does not hold."""
    [candidates], reader = (
        tokenize(_setup, [text], offsets=False),
        PivotReader(assist=_setup.assist),
    )
    result = conclude(_setup, best := weigh(_setup, candidates, reader)[0])
    parts = reader.each(_setup.keyring.profiles[best.name], best.candidate)
    sums = (p.law.terms(p.values[w.own][p.scored[w.own]]).sum() for w, p in parts)
    return {
        "score": float(sum(sums)),
        "p_value": result.p_value,
        "num_scored_tokens": result.n_scored,
        "is_watermarked": result.verdict == "watermarked",
    }


def check(
    documents: Sequence[Submitted],
    prompts: Sequence[Messages],
    options: Options,
    level: Level,
    most_characters: int,
) -> list[Checked]:
    known = _setup.keyring.profiles
    if not set(options.profiles or []) <= set(known):
        raise Refusal(422, f"`profiles` has an unknown name. There are: {', '.join(known)}.")
    setup = _setup.hinted(options.profiles, options.date)
    tried = setup.keyring.profiles
    left_out = ", ".join(name for name in known if name not in tried)
    asked = [Prompt(messages=prompt) for prompt in prompts]
    found = [
        _document(setup, submitted, prompt, options, level, most_characters)
        for submitted, prompt in zip(documents, asked, strict=True)
    ]
    if len(found) >= FEWEST_SHARING and any(document.is_found for document in found):
        _allow_for_shared_text(setup, documents, asked, found)
    checked = []
    for submitted, prompt, document in zip(documents, asked, found, strict=True):
        if level != "full":
            document = replace(document, result=coarsened(document.result, level), coarse=True)
        if left_out:  # Otherwise a wrong hint would give what looks like a clean bill.
            parts = (
                *document.source.not_checked,
                f"the profiles that the chosen profile or day left out: {left_out}",
            )
            document = replace(document, source=replace(document.source, not_checked=parts))
        answer, finding = answer_of(document, level), None
        if options.receipt:
            content = fingerprint(document.source, ids=isinstance(submitted, list))
            signed = _without_text(answer_of(document.for_sharing(), level))
            finding = Finding(content, list(tried), signed)
        if options.report:
            document = replace(document, reference=options.reference, among=options.among)
            answer["report"] = render_html([document.looked_into(setup, prompt)])
        checked.append(Checked(answer, finding))
    return checked


def _allow_for_shared_text(
    setup: Setup, submitted: Sequence[Submitted], prompts: list[Prompt], documents: list[Document]
) -> None:
    """Replace each flagged one of the documents with its reviewed form."""
    contents = list(map(_content_of, submitted, (each.source for each in documents)))
    found = {
        number: (contents[number], prompts[number], document.result)
        for number, document in enumerate(documents)
        if document.is_found
    }
    phrases = [phrases_of(setup, content) for content in contents]
    for number, review, others in review_together(setup, found, phrases):
        names = [documents[each].name for each in others if isinstance(submitted[each], Upload)]
        documents[number] = documents[number].reviewed(review, names)


def _content_of(submitted: Submitted, source: Source) -> TextOrIds:
    return as_token_ids(submitted) if isinstance(submitted, list) else source.text


def require_length(length: int, most: int) -> None:
    if length > most:
        raise Refusal(
            413, f"It is over the limit of {most:,} characters or token ids a request. Split it."
        )


def _document(
    setup: Setup, submitted: Submitted, prompt: Prompt, options: Options, level: Level, most: int
) -> Document:
    name, source = _read(submitted)
    require_length(len(source.text), most)
    run = partial(way.check, setup, _content_of(submitted, source), prompt)
    if level == "full":
        result = run(localize=options.localize)
        return Document(name=name, source=source, result=result, show_tokens=options.tokens)
    result = run(localize=False)
    if level == "passages" and options.localize and result.verdict == "watermarked":
        result = run(localize=True)
    return Document(name=name, source=source, result=result)


def _read(submitted: Submitted) -> tuple[str, Source]:
    if isinstance(submitted, Upload):
        return submitted.name or "a file", parse_source(*submitted)
    if isinstance(submitted, str):
        return "pasted text", typed_source(submitted)
    return "token ids", source_of_ids(submitted)


def _without_text(answer: dict[str, Any]) -> dict[str, Any]:
    """A receipt is for passing on, so it has no token values and none of the words."""
    result: dict[str, Any] = msgspec.to_builtins({k: v for k, v in answer.items() if k != "tokens"})
    for passage in result.get("passages") or []:
        passage.pop("text", None)
    return result
