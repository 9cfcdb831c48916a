import hashlib
import json
import time
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from jwt.utils import base64url_decode
from support import ROOT

import spotmark
from spotmark.errors import InputError
from spotmark.service.receipts import Signer, verified_claims
from spotmark.service.tokens import digest_of, read_tokens

VERIFY = "receipts", "verify", "receipt.jws", "doc.txt", "--keys", "jwks.json"


@pytest.fixture
def issue(server, cli):
    """Saves a receipt and the public keys in the working folder."""

    def save(**content):
        receipt = server.check(server.tokens["full"], **content, receipt=True, tokens=True)
        Path("receipt.jws").write_text(receipt.json()["receipt"] + "\n")
        Path("jwks.json").write_text(server.client.get("/.well-known/jwks.json").text)
        return receipt.json()["receipt"], json.loads(Path("jwks.json").read_text())

    return save


def test_a_receipt_is_a_plain_jws_of_the_hash_the_detector_the_time_and_the_result(issue, document):
    receipt, jwks = issue(text=document)
    signed, _, signature = receipt.rpartition(".")
    header, claims = (json.loads(base64url_decode(part)) for part in signed.split("."))
    [key] = [key for key in jwks["keys"] if key["kid"] == header["kid"]]
    public = Ed25519PublicKey.from_public_bytes(base64url_decode(key["x"]))
    public.verify(base64url_decode(signature), signed.encode())
    assert "d" not in key
    assert claims["content"]["sha256"] == hashlib.sha256(document.encode()).hexdigest()
    detector = {"name": "spotmark", "version": spotmark.__version__, "profiles": ["vllm"]}
    assert (claims["iss"], claims["detector"]) == ("example.org", detector)
    assert claims["iat"] == pytest.approx(time.time(), abs=100)
    assert claims["result"]["verdict"] == "watermarked"
    assert "tokens" not in claims["result"]
    result = claims["result"]
    scores = [result["log10_p"], *(passage["log10_p"] for passage in result["passages"])]
    assert scores == [round(score, 1) for score in scores]
    assert all(share == round(share, 2) for share in result["fraction"].values())
    assert result["p_value"] == float(f"{result['p_value']:.3g}")


def test_with_any_one_byte_changed_it_fails(issue):
    receipt, jwks = issue(text="A few words.")
    assert verified_claims(receipt, jwks)["result"]["verdict"] == "inconclusive"
    for at, byte in enumerate(receipt):
        # One up, the last character differs only in bits that base64 leaves spare.
        with pytest.raises(InputError):
            verified_claims(receipt[:at] + chr(ord(byte) + 1) + receipt[at + 1 :], jwks)


def test_the_command_verifies_it_against_the_document(issue, cli, refusal, document):
    issue(text=document)
    Path("doc.txt").write_bytes(document.encode())
    assert "watermarked, by profile vllm" in cli(*VERIFY).out
    Path("doc.txt").write_bytes(document.replace("\n", "\r\n").encode("utf-16"))
    assert json.loads(cli(*VERIFY, "--json").out)["match"] == "same_text"
    Path("doc.txt").write_bytes(document.encode()[:-1])
    assert "another document" in refusal(*VERIFY)

    issue(token_ids=[5, 6, 7])
    Path("doc.txt").write_text("[5, 6, 7]\n")
    assert cli(*VERIFY).status == 0
    Path("doc.txt").write_text("[5, 6, 8]\n")
    assert "another document" in refusal(*VERIFY)
    Path("jwks.json").write_text(Path("jwks.json").read_text().replace("OKP", "okp"))
    assert "whole jwks.json" in refusal(*VERIFY)
    Path("jwks.json").write_text('{"keys": []}')
    assert "None of these keys" in refusal(*VERIFY)


def test_after_rotation_old_receipts_still_verify(server, issue, cli):
    old, before = issue(text="a")
    assert cli("receipts", "rotate", "--secrets", str(server.secrets)).status == 0
    new, after = issue(text="a")
    assert after["keys"][1:] == before["keys"]
    assert verified_claims(old, after)["content"] == verified_claims(new, after)["content"]
    with pytest.raises(InputError, match="None of these keys"):
        verified_claims(new, before)
    assert json.loads(cli("receipts", "keys", "--secrets", str(server.secrets)).out) == after
    stored = server.secrets / "receipt-keys.json"
    assert (stored.read_text().count('"d"'), stored.stat().st_mode & 0o777) == (1, 0o600)


def test_what_the_first_version_stored_opens(cli):
    folder = ROOT / "tests/stored/service-1"
    claims = verified_claims((folder / "receipt.jws").read_text(), Signer(folder).public_keys)
    assert claims["content"]["sha256"] == digest_of("A few words.")
    Path("doc.txt").write_text("A few words.")
    Path("receipt.jws").write_text((folder / "receipt.jws").read_text())
    Path("jwks.json").write_text(json.dumps(Signer(folder).public_keys))
    assert "The receipt is genuine." in cli(*VERIFY).out
    tokens = [(each.name, each.rate, bool(each.revoked)) for each in read_tokens(folder)]
    assert tokens == [("former", 60, True), ("auditor", None, False)]
