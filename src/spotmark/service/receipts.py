"""Receipts: results signed with Ed25519, as JSON Web Signatures. See docs/service.md."""

import hashlib
import json
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict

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
from spotmark.text.files import decode, read_text
from spotmark.text.rewriting import clean
from spotmark.version import __version__

VERSION = 1
_ALGORITHM = "EdDSA"
_TYPE = "spotmark-receipt+jwt"


class Fingerprint(TypedDict):
    """What identifies the document that a receipt is for: its kind and its hashes."""

    kind: str
    sha256: str
    text_sha256: str | None


class _KeyFile(msgspec.Struct, kw_only=True):
    """The content of the file of receipt keys. The first signs, and the rest are public only."""

    version: Literal[1] = 1
    keys: list[dict[str, str]]


class Signer:
    """The key that signs receipts, and the public keys that verify both new and old ones."""

    def __init__(self, folder: Path) -> None:
        """Load the keys in `folder`, or raise `ConfigError` if the first cannot sign."""
        keys = read_stored(folder / RECEIPT_KEYS, _KeyFile).keys
        self.public_keys: PublicKeys = {"keys": [_public(key) for key in keys]}
        try:
            self._key = jwt.PyJWK(keys[0])
            self._headers = {"typ": _TYPE, "kid": keys[0]["kid"]}
            # A trial signature shows that the two halves of the key belong together.
            jwt.decode(jwt.encode({}, self._key), jwt.PyJWK(_public(keys[0])), [_ALGORITHM])
        except (jwt.PyJWTError, LookupError, AttributeError, ValueError, TypeError):
            raise ConfigError(f"{folder / RECEIPT_KEYS} has no whole key to sign with.") from None

    def sign(self, claims: dict[str, Any], issuer: str) -> str:
        """Return a receipt: the claims from `claims_of`, with the issuer and the time, signed."""
        stamp = {"version": VERSION, "iss": issuer, "iat": int(time.time())}
        return jwt.encode(stamp | claims, self._key, _ALGORITHM, self._headers)


def claims_of(content: Fingerprint, profiles: list[str], answer: dict[str, Any]) -> dict[str, Any]:
    """Return what a receipt says about one check: the detector, the document and the answer.

    `profiles` are those that were tried, since a hint can leave the right one out. A receipt is for
    passing on, so the answer loses its token values and all words of the text.
    """
    result = msgspec.to_builtins({name: answer[name] for name in answer if name != "tokens"})
    for passage in result.get("passages") or []:
        passage.pop("text", None)
    detector = {"name": "spotmark", "version": __version__, "profiles": profiles}
    return {"detector": detector, "content": content, "result": result}


def rotate_key(folder: Path, *, only_if_none: bool = False) -> None:
    """Make a new signing key in `folder`, and keep only the public halves of the earlier ones.

    With `only_if_none`, do nothing if there is a key already.
    """
    path = folder / RECEIPT_KEYS
    with changing(folder):
        if path.exists() and only_if_none:
            return
        old = read_stored(path, _KeyFile).keys if path.exists() else []
        new = OKPAlgorithm.to_jwk(Ed25519PrivateKey.generate(), as_dict=True)
        new |= {"kid": secrets.token_hex(8), "alg": _ALGORITHM, "use": "sig"}
        write_stored(path, _KeyFile(keys=[new, *map(_public, old)]))


def _public(key: dict[str, str]) -> dict[str, str]:
    """Return a JSON Web Key without its private half."""
    return {name: key[name] for name in ("kty", "crv", "x", "kid", "alg", "use") if name in key}


def document_of_ids(ids: list[int]) -> Document:
    """Return a document with no text that stands for token ids, hashed as compact JSON."""
    return Document(text="", sha256=hashlib.sha256(msgspec.json.encode(ids)).hexdigest())


def fingerprint(source: Document, *, ids: bool = False) -> Fingerprint:
    """Return the fingerprint of a document, or with `ids` of one from `document_of_ids`.

    Plain text has a second hash, which its encoding and line ends do not change.
    """
    plain = source.kind == "text" and not ids
    return {
        "kind": "token_ids" if ids else source.kind,
        "sha256": source.sha256,
        "text_sha256": typed_document(clean(source.text).text).sha256 if plain else None,
    }


def read_public_keys(path: Path) -> PublicKeys:
    """Read a copy of a service's jwks.json, or raise `InputError` if it is damaged."""
    try:
        found = msgspec.json.decode(read_text(path), type=PublicKeys)
        for key in found["keys"]:  # Or a damaged key would be blamed on the receipt.
            jwt.PyJWK(_public(key))
    except (InputError, msgspec.DecodeError, jwt.PyJWTError) as error:
        cause = error if isinstance(error, InputError) else "It is not a service's whole jwks.json."
        raise InputError(f"{path}: {cause}") from None
    return found


def verified_claims(receipt: str, public_keys: PublicKeys) -> dict[str, Any]:
    """Verify a receipt's signature and return its claims, or raise `InputError`."""
    try:
        header = jwt.get_unverified_header(receipt)
        keys = (key for key in public_keys["keys"] if key.get("kid") == header.get("kid"))
        key = next(keys, None)
        if key is None:
            raise InputError(
                "None of these keys signed the receipt. It was changed, is from another service, "
                "or is newer than the keys: fetch them again."
            )
        options = jwt.types.Options(verify_iat=False)  # A slow clock here is no fault.
        claims = jwt.decode(receipt, jwt.PyJWK(_public(key)), [_ALGORITHM], options)
        signature = receipt.rpartition(".")[2]
        # Base64 has spare bits, so another spelling would verify too.
        if base64url_encode(base64url_decode(signature)).decode() != signature:
            raise jwt.InvalidSignatureError
    except (jwt.PyJWTError, UnicodeError):
        raise InputError("The signature does not hold: it is no receipt, or was changed.") from None
    if header.get("typ") != _TYPE or claims.get("version") != VERSION:
        raise InputError("It is signed, but is no receipt that this version of spotmark knows.")
    return claims


def match(content: Fingerprint, document: bytes) -> Literal["exact", "same_text"]:
    """Return how a file matches a receipt's fingerprint, or raise `InputError` if it does not.

    It is "exact" for the same bytes, or for the same token ids in any JSON list. It is "same_text"
    for plain text that differs only in its encoding or line ends.
    """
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
