"""The routes that check. Each refuses what it can before it reads a body."""

import operator
from typing import Any

from fastapi import APIRouter, Request, Response

from spotmark.assist.prompts import Messages, messages_in
from spotmark.errors import InputError
from spotmark.service import bodies, jobs, schemas
from spotmark.service.gate import Json
from spotmark.service.openapi import operation
from spotmark.service.refusals import Refusal
from spotmark.service.service import Service
from spotmark.service.tokens import Token

router = APIRouter(default_response_class=Response)


@router.post("/v1/check", **operation(schemas.Answer, schemas.CheckRequest, schemas.UploadRequest))
async def check(request: Request) -> Response:
    """Check a text, token ids or an uploaded document."""
    service, token = _admitted(request)
    submitted: jobs.Submitted
    if bodies.is_upload(request):
        [submitted], options = await bodies.read_uploads(request, service.inbox, 1)
    else:
        body = await bodies.read_json(request, schemas.CheckRequest, service.inbox)
        submitted, options = _one_of(body), _options_of(body)
    return Json((await _answers(request, service, token, [submitted], [None], options))[0])


@router.post(
    "/v1/check/batch", **operation(schemas.Answers, schemas.BatchRequest, schemas.UploadRequest)
)
async def check_batch(request: Request) -> Response:
    """Check several texts, lists of token ids or uploads. The results are in their order."""
    service, token = _admitted(request)
    limits = service.settings.limits
    documents: list[jobs.Submitted]
    if bodies.is_upload(request):
        uploads, options = await bodies.read_uploads(request, service.inbox, limits.documents)
        documents = list(uploads)
        entries = [schemas.Content()] * len(uploads)
    else:
        body = await bodies.read_json(request, schemas.BatchRequest, service.inbox)
        entries, options = body.documents, _options_of(body)
        documents = list(map(_one_of, entries))
    if len(documents) > (most := min(limits.documents, token.rate or limits.documents)):
        raise Refusal(413, f"The batch is over the limit of {most:,} documents. Split it.")
    service.access.charge(token, -1)  # So that a refusal says how long the whole must wait.
    service.access.charge(token, len(documents))
    prompts = [each.prompt for each in entries]
    answers = await _answers(request, service, token, documents, prompts, options)
    labels = ({} if each.id is None else {"id": each.id} for each in entries)
    return Json({"results": list(map(operator.or_, labels, answers))})


@router.post("/detect", **operation(schemas.Detection, schemas.DetectRequest))
async def detect(request: Request) -> Response:
    """As in vLLM's example server, under the whole keyring. Needs the level full."""
    service, token = _admitted(request)
    _require_full(token, "/detect gives exact scores")
    limits = service.settings.limits
    text = (await bodies.read_json(request, schemas.DetectRequest, service.inbox)).text
    jobs.require_length(len(text), limits.characters)
    return Json(await service.pool.run(jobs.detect, text, gone=request.receive))


def caller_of(request: Request) -> tuple[Service, Token]:
    service: Service = request.app.state.service
    token = service.access.caller(request.headers, request.client.host if request.client else "")
    request.scope["caller"] = token.name
    return service, token


def _admitted(request: Request) -> tuple[Service, Token]:
    service, token = caller_of(request)
    if request.query_params.keys() & set(schemas.CheckRequest.__struct_fields__):
        raise Refusal(422, "Send the text and the options in the body, not in the query.")
    bodies.require_declared_size(request, service.settings.limits.body_bytes)
    service.access.charge(token, 1)  # Now, or bad and slow bodies would be free.
    return service, token


async def _answers(
    request: Request,
    service: Service,
    token: Token,
    documents: list[jobs.Submitted],
    prompts: list[Any],
    options: schemas.Options,
) -> list[dict[str, Any]]:
    most, signer = service.settings.limits.characters, service.signer.current()
    typed = [each for each in documents if not isinstance(each, jobs.Upload)]
    asked = [_messages(service, token, own or options.prompt) for own in prompts]
    parts = [*typed, *(message.content for messages in asked for message in messages)]
    jobs.require_length(sum(map(len, parts)), most)
    if options.tokens:
        _require_full(token, "Token values show how to remove a mark")
    if options.report and any(isinstance(each, list) for each in typed):
        raise Refusal(422, "A report needs a text or a document, not token ids.")
    if options.receipt and signer is None:
        raise Refusal(501, "This service has no key to sign receipts with.")
    job = jobs.check, documents, asked, options, token.level, most
    checked = await service.pool.run(
        *job,
        gone=request.receive,
        slow=len(typed) < len(documents) or bool(service.settings.assist),
    )
    for answer, finding in checked:
        if finding and signer:
            answer["receipt"] = signer.sign(finding, service.settings.issuer)
    return [answer for answer, _ in checked]


def _messages(service: Service, token: Token, prompt: Any) -> Messages:
    if not prompt:
        return ()
    _require_full(token, "Trying prompts is a search for a small p-value")
    if service.settings.assist is None:
        raise Refusal(422, "This service has no assist model, and so no use for a prompt.")
    try:
        return messages_in(prompt)
    except InputError as error:
        raise Refusal(422, str(error)) from None


def _require_full(token: Token, reason: str) -> None:
    if token.level != "full":
        raise Refusal(403, f"{reason}, so this needs a token of the level full.")


def _one_of(content: schemas.Content | schemas.CheckRequest) -> jobs.Submitted:
    given = [each for each in (content.text, content.token_ids) if each is not None]
    if len(given) != 1:
        raise Refusal(422, "Give exactly one of `text` and `token_ids`.")
    return given[0]


def _options_of(body: schemas.Options) -> schemas.Options:
    """Without the content, which would otherwise go to a worker twice."""
    return schemas.Options(**{n: getattr(body, n) for n in schemas.Options.__struct_fields__})
