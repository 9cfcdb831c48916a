"""The `spotmark serve` command."""

from typing import Annotated, Literal

import typer

from spotmark.cli import common
from spotmark.errors import ConfigError, needs_extra
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.limits import MAX_CHARACTERS, MAX_DOCUMENT_BYTES


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    config: common.ConfigOption = DEFAULT_PATH,
    secrets: common.SecretsOption = None,
    anonymous: Annotated[
        Literal["verdict", "passages", "full"] | None,
        typer.Option(help="What a caller with no token is told. full works only on loopback."),
    ] = None,
    anonymous_rate: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help="Documents a minute for each such address: 60, or at full 6,000."
        ),
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Believe its X-Forwarded-For. May be repeated."),
    ] = None,
    issuer: Annotated[str, typer.Option(help="Your name or address, for receipts.")] = "spotmark",
    alpha: common.AlphaOption = 0.001,
    readings: common.ReadingsOption = "auto",
    assist: common.AssistOption = None,
    if_assist_down: Annotated[
        Literal["refuse", "key-alone"],
        typer.Option(
            help="refuse gives checks 503. key-alone answers without the assist, and says so. "
            "A caller may then get two tests of a text, so every p-value is doubled."
        ),
    ] = "refuse",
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
    from spotmark.profiles.file import read_entries

    with needs_extra("service"):
        from spotmark.service import server
        from spotmark.service.schemas import Limits
        from spotmark.service.service import ServiceSettings

    if anonymous == "full" and trusted_proxy:
        raise ConfigError("--anonymous full is for this machine alone, and not for a proxy.")
    entries = read_entries(config)
    common.prepare_assist(assist, (entry.assist_source(config.parent) for entry in entries))
    body_bytes = round(max_body_mb * 1e6)
    settings = ServiceSettings(
        config=config,
        secrets=common.secrets_folder(config, secrets),
        anonymous=anonymous,
        anonymous_rate=anonymous_rate or (6000 if anonymous == "full" else 60),
        trusted_proxies=tuple(trusted_proxy or ()),
        issuer=issuer,
        alpha=alpha,
        readings=readings,
        assist=assist,
        key_alone=if_assist_down == "key-alone",
        workers=workers,
        queue=queue,
        limits=Limits(body_bytes=body_bytes, characters=max_characters, documents=max_batch),
    )
    server.serve(settings, host, port, expect_tokens=secrets is not None)
