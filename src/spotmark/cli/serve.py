"""`spotmark serve`."""

from typing import Annotated

import typer

from spotmark.cli import common
from spotmark.errors import needs_extra
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.limits import MAX_CHARACTERS, MAX_DOCUMENT_BYTES


def serve(
    host: Annotated[str, typer.Option(help="Other than loopback, it needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    config: common.ConfigOption = DEFAULT_PATH,
    secrets: common.SecretsOption = None,
    issuer: Annotated[str, typer.Option(help="Your name or address, for receipts.")] = "spotmark",
    alpha: common.AlphaOption = 0.001,
    readings: common.ReadingsOption = "auto",
    assist: common.AssistOption = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that check.")] = 1,
    queue: Annotated[int, typer.Option(min=0, help="Requests that may wait for a worker.")] = 64,
    max_body_mb: Annotated[
        float, typer.Option(min=0.001, max=MAX_DOCUMENT_BYTES / 1e6, help="Of a request.")
    ] = 10,
    max_characters: Annotated[
        int, typer.Option(min=1, max=MAX_CHARACTERS, help="Or token ids, in all of a request.")
    ] = 1_000_000,
    max_batch: Annotated[int, typer.Option(min=1, help="Documents in a request.")] = 100,
) -> None:
    """Serve checks and a web page, without handing out the key."""
    with needs_extra("service"):
        from spotmark.service import server
        from spotmark.service.schemas import Limits
        from spotmark.service.service import ServiceSettings

    common.prepare_assist(assist)
    settings = ServiceSettings(
        config=config,
        secrets=common.secrets_folder(config, secrets),
        issuer=issuer,
        alpha=alpha,
        readings=readings,
        assist=assist,
        workers=workers,
        queue=queue,
        limits=Limits(
            body_bytes=round(max_body_mb * 1e6), characters=max_characters, documents=max_batch
        ),
    )
    server.serve(settings, host, port, expect_tokens=secrets is not None)
