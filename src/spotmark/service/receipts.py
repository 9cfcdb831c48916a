"""Receipts: results signed with Ed25519, as JSON Web Signatures. See docs/service.md."""

import hashlib
import json
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm
from jwt.utils import base64url_decode, base64url_encode

from spotmark.documents import typed_document
from spotmark.documents.document import Document
from spotmark.errors import ConfigError, InputError
from spotmark.service.schemas import PublicKeys
from spotmark.service.secret_files import RECEIPT_KEYS, changing, read_stored, write_stored
from spotmark.text.cleanup import clean
from spotmark.text.files import decode, read_text
from spotmark.version import __version__

VERSION = 1
_ALGORITHM, _TYPE = "EdDSA", "spotmark-receipt+jwt"


class Fingerprint(TypedDict):
    kind: str
    sha256: str
    text_sha256: str | None


class Finding(NamedTuple):
    content: Fingerprint
    profiles: list[str]  # Those tried, since a hint can leave the right one out.
    result: dict[str, Any]


class _KeyFile(msgspec.Struct, kw_only=True):
    """The first key signs. The others have lost their private halves."""

    version: Literal[1] = 1
    keys: list[dict[str, str]]


class Signer:
    def __init__(self, folder: Path) -> None:
        keys = read_stored(folder / RECEIPT_KEYS, _KeyFile).keys
        self.public_keys: PublicKeys = {"keys": [_public(key) for key in keys]}
        try:
            self._key, self._headers = jwt.PyJWK(keys[0]), {"typ": _TYPE, "kid": keys[0]["kid"]}
            jwt.decode(jwt.encode({}, self._key), jwt.PyJWK(_public(keys[0])), [_ALGORITHM])
        except (jwt.PyJWTError, LookupError, AttributeError, ValueError, TypeError):
            raise ConfigError(f"{folder / RECEIPT_KEYS} has no whole key to sign with.") from None

    def sign(self, finding: Finding, issuer: str) -> str:
        claims = {
            "version": VERSION,
            "iss": issuer,
            "iat": int(time.time()),
            "detector": {"name": "spotmark", "version": __version__, "profiles": finding.profiles},
            "content": finding.content,
            "result": finding.result,
        }
        return jwt.encode(claims, self._key, _ALGORITHM, self._headers)


def rotate_key(folder: Path, *, only_if_none: bool = False) -> None:
    path = folder / RECEIPT_KEYS
    with changing(folder):
        if path.exists() and only_if_none:
            return
        old = read_stored(path, _KeyFile).keys if path.exists() else []
        new = OKPAlgorithm.to_jwk(Ed25519PrivateKey.generate(), as_dict=True)
        new |= {"kid": secrets.token_hex(8), "alg": _ALGORITHM, "use": "sig"}
        write_stored(path, _KeyFile(keys=[new, *map(_public, old)]))


def _public(key: dict[str, str]) -> dict[str, str]:
    return {name: key[name] for name in ("kty", "crv", "x", "kid", "alg", "use") if name in key}


def document_of_ids(ids: list[int]) -> Document:
    return Document(text="", sha256=hashlib.sha256(msgspec.json.encode(ids)).hexdigest())


def fingerprint(source: Document, *, ids: bool = False) -> Fingerprint:
    """Plain text has a second hash, which its encoding and line ends do not change."""
    plain = source.kind == "text" and not ids
    return {
        "kind": "token_ids" if ids else source.kind,
        "sha256": source.sha256,
        "text_sha256": typed_document(clean(source.text).text).sha256 if plain else None,
    }


def read_public_keys(path: Path) -> PublicKeys:
    try:
        found = msgspec.json.decode(read_text(path), type=PublicKeys)
        for key in found["keys"]:  # Or a damaged key would be blamed on the receipt.
            jwt.PyJWK(_public(key))
    except (InputError, msgspec.DecodeError, jwt.PyJWTError) as error:
        cause = error if isinstance(error, InputError) else "It is not a service's whole jwks.json."
        raise InputError(f"{path}: {cause}") from None
    return found


def verified_claims(receipt: str, public_keys: PublicKeys) -> dict[str, Any]:
    try:
        header, signature = jwt.get_unverified_header(receipt), receipt.rpartition(".")[2]
        key = next(
            (key for key in public_keys["keys"] if key.get("kid") == header.get("kid")), None
        )
        if key is None:
            raise InputError(
                "None of these keys signed the receipt. It was changed, is from another service, "
                "or is newer than the keys: fetch them again."
            )
        options = jwt.types.Options(verify_iat=False)  # A slow clock here is no fault.
        claims = jwt.decode(receipt, jwt.PyJWK(_public(key)), [_ALGORITHM], options)
        # Base64 has spare bits, so another spelling would verify too.
        if base64url_encode(base64url_decode(signature)).decode() != signature:
            raise jwt.InvalidSignatureError
    except (jwt.PyJWTError, UnicodeError):
        raise InputError("The signature does not hold: it is no receipt, or was changed.") from None
    if header.get("typ") != _TYPE or claims.get("version") != VERSION:
        raise InputError("It is signed, but is no receipt that this version of spotmark knows.")
    return claims


def match(content: Fingerprint, document: bytes) -> Literal["exact", "same_text"]:
    """How a file is what a receipt was given for. Token ids are a JSON list."""
    if hashlib.sha256(document).hexdigest() == content["sha256"]:
        return "exact"
    with suppress(ValueError, RecursionError):
        if content["kind"] == "token_ids":
            if document_of_ids(json.loads(decode(document))).sha256 == content["sha256"]:
                return "exact"
        elif content["kind"] == "text":
            plain = typed_document(decode(document))
            if fingerprint(plain)["text_sha256"] == content["text_sha256"]:
                return "same_text"
    raise InputError(
        "The receipt is genuine, but for another document. Even a final line break counts."
    )
