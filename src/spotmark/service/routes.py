"""The routes that check texts. Each refuses what it can before it reads a body."""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from spotmark.assist.prompts import Messages, messages_in
from spotmark.errors import InputError
from spotmark.service import bodies, jobs, lists, schemas
from spotmark.service.gate import Json
from spotmark.service.refusals import Refusal
from spotmark.service.schemas import operation
from spotmark.service.service import Service
from spotmark.service.tokens import Token

router = APIRouter(default_response_class=Response)


@router.post("/v1/check", **operation(schemas.Answer, schemas.CheckRequest, schemas.UploadRequest))
async def check(request: Request) -> Response:
    """Check a text, token ids or an uploaded document."""
    service, token = _admit(request)
    submitted: jobs.Submission
    if bodies.is_upload(request):
        [submitted], options = await bodies.read_uploads(request, service.inbox, 1)
    else:
        body = await bodies.read_json(request, schemas.CheckRequest, service.inbox)
        submitted = _text_or_ids(body)
        options = _options_of(body)
    [answer] = await _check_in_worker(request, service, token, [submitted], [None], options)
    return Json(answer)


@router.post(
    "/v1/check/batch", **operation(schemas.Answers, schemas.BatchRequest, schemas.UploadRequest)
)
async def check_batch(request: Request) -> Response:
    """Check several texts, lists of token ids or uploads. The results are in their order."""
    service, token = _admit(request)
    limits = service.settings.limits
    documents: Sequence[jobs.Submission]
    if bodies.is_upload(request):
        documents, options = await bodies.read_uploads(request, service.inbox, limits.documents)
        entries = [schemas.Content()] * len(documents)
    else:
        body = await bodies.read_json(request, schemas.BatchRequest, service.inbox)
        entries = body.documents
        options = _options_of(body)
        documents = list(map(_text_or_ids, entries))
    if options.listing:
        raise Refusal(422, "`listing` is for /v1/check. A batch compares its own documents.")
    if len(documents) > (most := min(limits.documents, token.rate or limits.documents)):
        raise Refusal(413, f"The batch is over the limit of {most:,} documents. Split it.")
    service.access.charge(token, -1)  # So that a refusal says how long the whole must wait.
    service.access.charge(token, len(documents))
    prompts = [entry.prompt for entry in entries]
    answers = await _check_in_worker(request, service, token, documents, prompts, options)
    labels = [{} if entry.id is None else {"id": entry.id} for entry in entries]
    return Json({"results": [label | one for label, one in zip(labels, answers, strict=True)]})


@router.post("/v1/unpack", **operation(schemas.Members, form=schemas.ArchiveRequest))
async def unpack(request: Request) -> Response:
    """Return the files in a .zip archive, each of which can then be checked."""
    service, _ = _admit(request)
    if not bodies.is_upload(request):
        raise Refusal(422, "Send the archive as the field `file` of a multipart form.")
    [archive], _options = await bodies.read_uploads(request, service.inbox, 1)
    job = lists.unpack, archive.content, service.settings.limits.body_bytes
    return Json(await service.pool.run(*job, gone=request.receive, slow=True))


@router.post("/v1/table", **operation(schemas.Table, schemas.TableRequest))
async def table(request: Request) -> Response:
    """Make the table of `spotmark check --csv` from the rows of earlier answers."""
    service, _ = _admit(request)
    body = await bodies.read_json(request, schemas.TableRequest, service.inbox)
    return Json(await service.pool.run(lists.table, body.rows, gone=request.receive))


@router.post("/detect", **operation(schemas.Detection, schemas.DetectRequest))
async def detect(request: Request) -> Response:
    """Check a text under the whole keyring, and answer as vLLM's example server does.

    It needs a token of the level full.
    """
    service, token = _admit(request)
    _require_full(token, "/detect gives exact scores")
    body = await bodies.read_json(request, schemas.DetectRequest, service.inbox)
    jobs.require_length(len(body.text), service.settings.limits.characters)
    return Json(await service.pool.run_check(jobs.detect, body.text, gone=request.receive))


def caller_of(request: Request) -> tuple[Service, Token]:
    """Return the service and the caller's token, and note its name for the log.

    Raise a 401 or 403 `Refusal` if the caller may not use the service.
    """
    service: Service = request.app.state.service
    token = service.access.caller(request.headers, request.client.host if request.client else "")
    request.scope["caller"] = token.name
    return service, token


def _admit(request: Request) -> tuple[Service, Token]:
    """Return what `caller_of` does, after the checks that need no body. Charge for one document."""
    service, token = caller_of(request)
    if request.query_params.keys() & set(schemas.CheckRequest.__struct_fields__):
        raise Refusal(422, "Send the text and the options in the body, not in the query.")
    if int(request.headers.get("content-length", 0)) > service.settings.limits.body_bytes:
        raise bodies.too_large(service.settings.limits.body_bytes)
    service.access.charge(token, 1)  # Now, or bad and slow bodies would be free.
    return service, token


async def _check_in_worker(
    request: Request,
    service: Service,
    token: Token,
    documents: Sequence[jobs.Submission],
    prompts: list[Any],
    options: schemas.Options,
) -> list[dict[str, Any]]:
    """Check the documents in a worker, and return their answers, with any receipts signed.

    `prompts` has each document's own prompt, or None. Raise a `Refusal` if the request is too long,
    or asks for what the token or the service does not allow.
    """
    most = service.settings.limits.characters
    signer = service.signer.current()
    inline = [document for document in documents if not isinstance(document, jobs.Upload)]
    chats = [_prompt_messages(service, token, prompt or options.prompt) for prompt in prompts]
    parts = [*inline, *(message.content for chat in chats for message in chat)]
    jobs.require_length(sum(map(len, parts)), most)
    if options.tokens:
        _require_full(token, "Token values show how to remove a mark")
    if (options.report or options.listing) and any(
        isinstance(document, list) for document in inline
    ):
        raise Refusal(422, "A report needs a text or a document, not token ids.")
    if options.receipt and signer is None:
        raise Refusal(501, "This service has no key to sign receipts with.")
    job = jobs.check, documents, chats, options, token.level, most
    is_slow = len(inline) < len(documents)
    checked = await service.pool.run_check(*job, gone=request.receive, slow=is_slow)
    for answer, claims in checked:
        if claims and signer:
            answer["receipt"] = signer.sign(claims, service.settings.issuer)
    return [answer for answer, _ in checked]


def _prompt_messages(service: Service, token: Token, prompt: Any) -> Messages:
    """Convert a request's prompt to chat messages, or refuse it if it cannot be used."""
    if not prompt:
        return ()
    _require_full(token, "Trying prompts is a search for a small p-value")
    if not service.pool.serving.uses_assist:
        raise Refusal(422, "This service has no assist model, and so no use for a prompt.")
    try:
        return messages_in(prompt)
    except InputError as error:
        raise Refusal(422, str(error)) from None


def _require_full(token: Token, reason: str) -> None:
    """Raise a 403 `Refusal` that gives `reason`, unless the token has the level full."""
    if token.level != "full":
        raise Refusal(403, f"{reason}, so this needs a token of the level full.")


def _text_or_ids(content: schemas.Content | schemas.CheckRequest) -> jobs.Submission:
    """Return the text or the token ids. Raise a 422 `Refusal` if there are both or neither."""
    given = [value for value in (content.text, content.token_ids) if value is not None]
    if len(given) != 1:
        raise Refusal(422, "Give exactly one of `text` and `token_ids`.")
    return given[0]


def _options_of(body: schemas.Options) -> schemas.Options:
    """Return a request's options without its content, which would go to a worker twice."""
    return schemas.Options(**{n: getattr(body, n) for n in schemas.Options.__struct_fields__})
