"""The `spotmark tokens` commands."""

import json
from typing import Annotated, Literal

import typer

from spotmark.cli import common
from spotmark.errors import ConfigError
from spotmark.profiles import DEFAULT_PATH

_USUAL_RATE = 60
_HEADINGS = "Name", "Level", "A minute", "Created", "Revoked"

tokens = typer.Typer(help="Create and revoke access tokens for the service.")
_Name = Annotated[str, typer.Argument(metavar="NAME", help="Who holds it. Logs show this.")]


@tokens.command()
def create(
    name: _Name,
    level: Annotated[
        Literal["verdict", "passages", "full"],
        typer.Option(help="What its holder is told. full is as good as holding the key."),
    ] = "verdict",
    rate: Annotated[
        int | None, typer.Option(min=1, max=10**9, help=f"Documents a minute; else {_USUAL_RATE}.")
    ] = None,
    exempt: Annotated[bool, typer.Option("--exempt", help="No rate limit.")] = False,
    config: common.ConfigOption = DEFAULT_PATH,
    secrets: common.SecretsOption = None,
) -> None:
    """Print a new token. Only its hash is kept."""
    if exempt and rate:
        raise ConfigError("A token has a --rate or is --exempt, not both.")
    from spotmark.service.tokens import create_token

    folder = common.secrets_folder(config, secrets)
    print(create_token(folder, name, level, None if exempt else rate or _USUAL_RATE))
    common.say(f"Created {name!r} at the level {level}. The token cannot be shown again.")
    if level == "full":
        common.say("Warning: exact scores can give away a key. Guard this token like the key.")


@tokens.command()
def revoke(
    name: _Name, config: common.ConfigOption = DEFAULT_PATH, secrets: common.SecretsOption = None
) -> None:
    """End a token's access, from the next request on."""
    from spotmark.service.tokens import revoke_token

    revoke_token(common.secrets_folder(config, secrets), name)
    print(f"Revoked {name!r}.")


@tokens.command("list")
def list_tokens(
    config: common.ConfigOption = DEFAULT_PATH,
    secrets: common.SecretsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, a line a token.")] = False,
) -> None:
    """List the tokens, revoked ones too."""
    from spotmark.service.tokens import read_tokens

    rows: list[tuple[object, ...]] = [_HEADINGS]
    for token in read_tokens(common.secrets_folder(config, secrets)):
        if as_json:
            shown = "name", "level", "rate", "created", "revoked"
            print(json.dumps({name: getattr(token, name) for name in shown}, default=str))
        dates = token.created or "", token.revoked or ""
        rows.append((token.name, token.level, token.rate or "exempt", *dates))
    if not as_json:
        common.print_table(rows)
