"""The commands under `spotmark receipts`."""

import datetime
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from spotmark.cli import common
from spotmark.errors import InputError, errors_at, needs_extra
from spotmark.profiles import DEFAULT_PATH

_MATCHES = {
    "exact": "the same as was checked",
    "same_text": "the same text as was checked, saved with another encoding or other line ends",
}

receipts = typer.Typer(help="Verify the service's signed receipts, and manage their keys.")


@receipts.command()
def verify(
    receipt: Annotated[Path, typer.Argument(metavar="RECEIPT", help="As the service gave it.")],
    document: Annotated[
        Path, typer.Argument(metavar="DOCUMENT", help="What was checked. Ids are a JSON list.")
    ],
    keys: Annotated[Path, typer.Option(help="A copy of the service's /.well-known/jwks.json.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the receipt's claims.")] = False,
) -> None:
    """Verify a receipt against its document, offline. The status is 2 if it does not hold."""
    with needs_extra("service"):
        from spotmark.service.receipts import match, read_public_keys, verified_claims

    claims = verified_claims(_read_receipt(receipt), read_public_keys(keys))
    how = match(claims["content"], _read_file(document))
    if as_json:
        print(json.dumps(claims | {"match": how}))
    else:
        print("The receipt is genuine.")
        common.print_table([("Document", _MATCHES[how]), *_describe_claims(claims)])


def _read_receipt(path: Path) -> str:
    """Read a receipt, without the line breaks that mail adds or the quotes that jq adds."""
    from spotmark.text.files import decode

    content = _read_file(path)
    with suppress(InputError):
        receipt = "".join(decode(content).split()).strip('"')
        if re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", receipt):
            return receipt
    raise InputError(f"{path} is not a whole receipt. Name the receipt, then the document.")


def _read_file(path: Path) -> bytes:
    """Read a file's bytes, up to the limit for a document. An error names the file."""
    from spotmark.documents import DOCUMENT_LIMIT
    from spotmark.text.files import read_bytes

    with errors_at(path):
        return read_bytes(path, DOCUMENT_LIMIT)


def _describe_claims(claims: dict[str, Any]) -> list[tuple[str, str]]:
    """Return what a receipt says, as rows of a label and a value."""
    result = claims["result"]
    detector = claims["detector"]
    verdict = result["verdict"].replace("_", " ")
    if result["verdict"] == "watermarked":
        verdict += f", by profile {result['profile']} (p at most {result['p_at_most']:g})"
    else:
        verdict += ", which does not show that a person wrote it"
    time = datetime.datetime.fromtimestamp(claims["iat"], datetime.UTC)
    return [
        ("Verdict", verdict),
        *(("Caution", caution) for caution in _cautions(result)),
        *(("Not checked", part) for part in result["not_checked"]),
        ("Profiles tried", ", ".join(detector["profiles"])),
        ("Issued by", f"{claims['iss']}, with {detector['name']} {detector['version']}"),
        ("Issued at", f"{time:%Y-%m-%d %H:%M:%S} UTC"),
    ]


def _cautions(result: dict[str, Any]) -> Iterator[str]:
    """Yield what a report would say beside the verdict. An old receipt lacks some fields."""
    from spotmark.report import wording
    from spotmark.report.formatting import counted
    from spotmark.report.hidden import count_look_alikes

    if "among" in result and not result["stands_among_files"]:
        yield wording.caution_among_files(result["among"], result["stands_among_files"])
    if "shared_with" in result:
        yield f"Some of its text also stands in {counted(result['shared_with'], 'other file')}."
    if result["verdict"] == "watermarked":
        yield wording.WHAT_A_MARK_DOES_NOT_SHOW
        return
    if look_alikes := count_look_alikes(result.get("hidden_characters") or {}):
        yield f"It has {counted(look_alikes, 'look-alike letter')}, which can hide a mark."
    if wording.would_be_missed(result.get("power")):
        yield "Even a mark on all of such a text would probably be missed."


@receipts.command()
def rotate(
    config: common.ConfigOption = DEFAULT_PATH, secrets: common.SecretsOption = None
) -> None:
    """Sign with a new key from now on. Old public keys stay, so old receipts still verify."""
    with needs_extra("service"):
        from spotmark.service.receipts import Signer, rotate_key
    folder = common.secrets_folder(config, secrets)
    rotate_key(folder)
    print(f"Receipts are now signed with key {Signer(folder).public_keys['keys'][0]['kid']}.")


@receipts.command("keys")
def public_keys(
    config: common.ConfigOption = DEFAULT_PATH, secrets: common.SecretsOption = None
) -> None:
    """Print the public keys, as the service serves them."""
    with needs_extra("service"):
        from spotmark.service.receipts import Signer
    print(json.dumps(Signer(common.secrets_folder(config, secrets)).public_keys))
