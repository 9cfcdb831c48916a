"""The jobs that run in a worker process. Only here do a caller's text and the keys meet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, cast, get_args

from spotmark._base.process import collect_garbage_promptly
from spotmark.assist.prompts import Messages
from spotmark.documents import parse_document, typed_document
from spotmark.documents.document import Document
from spotmark.errors import AssistError, ConfigError
from spotmark.pipeline.engine import Engine, Localize
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.shared_text import FEWEST_SHARING
from spotmark.profiles.assists import ProfileAssists
from spotmark.report.document import CheckedDocument
from spotmark.report.files import FileRow
from spotmark.report.html import render_html
from spotmark.service import lists
from spotmark.service.disclosure import answer_of, disclosed
from spotmark.service.receipts import claims_of, document_of_ids, fingerprint
from spotmark.service.refusals import Refusal
from spotmark.service.schemas import Detection, Options
from spotmark.service.tokens import Level
from spotmark.text.token_ids import as_token_ids

_WARMING_TEXT = "Loading the kernels takes a while, so it is done before anyone asks."
# An entry of `not_checked`, which every form of an answer shows.
KEY_ALONE = (
    "weaker marks that only the assist model finds: it was not answering, so the key alone was used"
)


class Upload(NamedTuple):
    """The bytes of an uploaded file, and its name."""

    content: bytes
    name: str


Submission: TypeAlias = str | list[int] | Upload
# A document's answer, and the claims for its receipt if one was asked for.
_Checked: TypeAlias = tuple[dict[str, Any], dict[str, Any] | None]

_engine: Engine
_assist_generation: int | None = None  # That in which this worker opened the assists.


def use_engine(engine: Engine) -> None:
    """Make this the worker's engine for all later jobs, and load the kernels that it needs."""
    global _engine
    _engine = engine
    for name, profile in engine.setup.keyring.profiles.items():
        sample = Document(_WARMING_TEXT) if profile.tokenizer_source else as_token_ids([0, 1] * 20)
        for localize in get_args(Localize):
            engine.hinted(name, None).changed(assist=None).check(sample, localize=localize)
    collect_garbage_promptly()


def _engine_for(assist_generation: int | None) -> Engine:
    """Return the engine with its assists open as of this generation, or for None without any."""
    global _assist_generation
    if assist_generation is None:
        return _engine.changed(assist=None)
    if assist_generation != _assist_generation:
        cast(ProfileAssists, _engine.setup.assist).forget_servers()
        try:
            _engine.setup.open_assists()
        except ConfigError as error:  # A server has other models, which is not the caller's fault.
            raise AssistError(str(error)) from None
        _assist_generation = assist_generation
    return _engine


def detect(assist_generation: int | None, text: str) -> Detection:
    """Check a text, and answer in the form of vLLM's example server."""
    result, score = _engine_for(assist_generation).verdict_and_sum(Document(text))
    detection: Detection = {
        "score": score,
        "p_value": result.p_value,
        "num_scored_tokens": result.n_scored,
        "is_watermarked": result.verdict == "watermarked",
    }
    if assist_generation is None:
        detection["key_alone"] = True
    return detection


def check(
    assist_generation: int | None,
    submissions: Sequence[Submission],
    prompts: Sequence[Messages],
    options: Options,
    level: Level,
    most_characters: int,
) -> list[_Checked]:
    """Check one request's documents together, and answer each as far as the level allows."""
    known = _engine.setup.keyring.profiles
    if not set(options.profiles or []) <= set(known):
        raise Refusal(422, f"`profiles` has an unknown name. There are: {', '.join(known)}.")
    engine = _engine_for(assist_generation).hinted(options.profiles, options.date)
    lacks_assist = (
        assist_generation is None
        and _engine.hinted(options.profiles, options.date).setup.uses_assist
    )
    localize: Localize = "always" if level == "full" else "if_found"
    if level == "verdict" or not options.localize:
        localize = "never"

    among = max(options.among, len(submissions))
    documents = []
    inputs = []
    for submitted, messages in zip(submissions, prompts, strict=True):
        name, source = _read(submitted, options.ocr_language)
        require_length(len(source.text), most_characters)
        if lacks_assist:
            source = replace(source, not_checked=(*source.not_checked, KEY_ALONE))
        content = as_token_ids(submitted) if isinstance(submitted, list) else source
        inputs.append((content, Prompt(messages=messages)))
        result = engine.check(*inputs[-1], localize=localize)
        documents.append(CheckedDocument(name=name, source=source, result=result, among=among))

    # One chance match in text that several documents share must not flag them all.
    found = {n: (*inputs[n], doc.result) for n, doc in enumerate(documents) if doc.is_found}
    if found and len(documents) >= FEWEST_SHARING:
        phrases = [engine.phrases(content) for content, _ in inputs]
        for number, review, others in engine.review_together(found, phrases):
            names = [documents[n].name for n in others if isinstance(submissions[n], Upload)]
            documents[number] = documents[number].reviewed(review, names)
    tried = list(engine.setup.keyring.profiles)
    if listing := options.listing:  # Then there is one document.
        own_phrases = engine.phrases(inputs[0][0])
        document = replace(documents[0], name=listing.name)
        document = lists.compared(engine, document, inputs[0], own_phrases, listing)
        answer, claims = _answer(document, options, level, tried, is_ids=False)
        return [(answer | {"phrases": lists.in_hex(own_phrases)}, claims)]
    return [
        _answer(document, options, level, tried, is_ids=isinstance(submitted, list))
        for submitted, document in zip(submissions, documents, strict=True)
    ]


def _answer(
    document: CheckedDocument, options: Options, level: Level, tried: list[str], *, is_ids: bool
) -> _Checked:
    """Cut a document's result to the level, and add the report and claims that were asked for."""
    document = replace(disclosed(document, level), reference=options.reference)
    if level == "full" and options.tokens:
        document = replace(document, show_tokens=True)
    # A wrong hint must not give what looks like a clean bill.
    if left_out := ", ".join(name for name in _engine.setup.keyring.profiles if name not in tried):
        part = f"the profiles that the chosen profile or day left out: {left_out}"
        source = replace(document.source, not_checked=(*document.source.not_checked, part))
        document = replace(document, source=source)
    flags = {"key_alone": True} if KEY_ALONE in document.source.not_checked else {}
    answer = answer_of(document, level) | flags
    if options.report:
        answer["report"] = render_html([document])
    if options.listing:
        answer["row"] = FileRow.of(document)
    if not options.receipt:
        return answer, None
    rounded = answer_of(document.for_sharing(), level) | flags
    return answer, claims_of(fingerprint(document.source, ids=is_ids), tried, rounded)


def require_length(length: int, most: int) -> None:
    """Refuse a request that has more than `most` characters or token ids."""
    if length > most:
        raise Refusal(
            413, f"It is over the limit of {most:,} characters or token ids a request. Split it."
        )


def _read(submitted: Submission, ocr_language: str | None) -> tuple[str, Document]:
    """Return the name that a report gives a submission, and its document."""
    if isinstance(submitted, Upload):
        return submitted.name or "a file", parse_document(*submitted, ocr_language=ocr_language)
    if isinstance(submitted, str):
        return "pasted text", typed_document(submitted)
    return "token ids", document_of_ids(submitted)
