"""Who may call what, and what each is told."""

import json
import re

import jwt
import numpy as np
import pytest
from servers import LEVELS, bearer
from support import KEY, PROSE_BEFORE, assert_holds_level, marked_ids, profile_of, random_profile

import spotmark
from spotmark.documents import typed_document
from spotmark.report.document import CheckedDocument
from spotmark.report.html import render_html
from spotmark.service.disclosure import answer_of, coarsened
from spotmark.service.tokens import revoke_token

CALLERS = "missing", "wrong", "revoked", *LEVELS
PUBLIC, ANY_TOKEN, FULL = [200] * 6, [401] * 3 + [200] * 3, [401] * 3 + [403, 403, 200]
TEXT = {"text": "Some words."}
TABLE = [
    *(
        (path, None, PUBLIC)
        for path in (
            "/",
            "/page.js",
            "/page.css",
            "/icon.svg",
            "/report.css",
            "/api.js",
            "/results.js",
        )
    ),
    *((path, None, PUBLIC) for path in ("/healthz", "/readyz", "/openapi.json")),
    ("/.well-known/jwks.json", None, PUBLIC),
    ("/v1/info", None, ANY_TOKEN),
    ("/metrics", None, ANY_TOKEN),
    ("/v1/check", TEXT | {"report": True, "receipt": True}, ANY_TOKEN),
    ("/v1/check", TEXT | {"tokens": True}, FULL),
    ("/v1/check/batch", {"documents": [TEXT]}, ANY_TOKEN),
    ("/v1/check/batch", {"documents": [TEXT], "tokens": True}, FULL),
    ("/v1/unpack", TEXT, [401] * 3 + [422] * 3),
    ("/v1/table", {"rows": []}, ANY_TOKEN),
    ("/detect", TEXT, FULL),
    ("/detect/", TEXT, [404] * 6),
    ("/detect", None, [405] * 6),
    ("/docs", None, [404] * 6),
]


@pytest.fixture(scope="module")
def callers(server):
    revoked = server.token("full", "former")
    assert server.check(revoked, **TEXT).status_code == 200
    revoke_token(server.secrets, "former")
    return {"missing": None, "wrong": revoked[:-2], "revoked": revoked, **server.tokens}


def test_every_route_at_every_level(server, callers):
    for path, body, statuses in TABLE:
        for caller, status in zip(CALLERS, statuses, strict=True):
            method, headers = "POST" if body else "GET", bearer(callers[caller])
            response = server.client.request(method, path, json=body, headers=headers)
            assert response.status_code == status, (path, caller)
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert str(KEY) not in response.text
            if status != 200:
                assert response.json()["error"].keys() == {"code", "message"}
    assert server.client.get("/openapi.json").json()["paths"].keys() <= {row[0] for row in TABLE}
    assert not any(token in server.log for token in callers.values() if token)


def test_the_top_level_gets_what_check_gives(server, verifier, document, rng):
    answer = server.check(server.tokens["full"], text=document, tokens=True, report=True).json()
    result = verifier.check(document)
    assert [passage.pop("p_at_most") for passage in answer["passages"]] == [1e-9]
    assert result.to_dict(tokens=True).items() <= answer.items()
    shown = CheckedDocument(
        name="pasted text", source=typed_document(document), result=result, show_tokens=True
    )
    assert answer["report"] == render_html([shown])

    ids = marked_ids(profile_of("vllm"), 80, rng)
    documents = [{"token_ids": ids}, {"text": "", "id": 0}, {"text": document}]
    batch = server.check(server.tokens["full"], "/v1/check/batch", documents=documents).json()
    expected = [verifier.check(token_ids=ids).log10_p, 0, result.log10_p]
    assert [each["log10_p"] for each in batch["results"]] == expected
    assert [each.get("id") for each in batch["results"]] == [None, 0, None]


def test_detect_answers_as_vllms_example_does(server, verifier, document):
    answer = server.check(server.tokens["full"], "/detect", text=document, ignored=1).json()
    result = verifier.check(document)
    assert answer == {
        "score": pytest.approx(-np.log1p(-result.tokens.pivot[result.tokens.scored]).sum()),
        "p_value": result.p_value,
        "num_scored_tokens": result.n_scored,
        "is_watermarked": True,
    }
    empty = server.check(server.tokens["full"], "/detect", text="").json()
    assert list(empty.values()) == [0, 1, 0, False]


def test_lower_levels_get_bands_in_answers_receipts_and_reports(server, verifier, document):
    exact = verifier.check(document)
    verdict = {"schema_version": 1, "level": "verdict", "verdict": "watermarked", "profile": "vllm"}
    verdict |= {"p_at_most": 1e-9, "alpha": 0.001, "not_checked": []}
    answers = {}
    for level in "verdict", "passages":
        answer = server.check(server.tokens[level], text=document, report=True, receipt=True).json()
        report, receipt = answer.pop("report"), answer.pop("receipt")
        assert jwt.decode(receipt, options={"verify_signature": False})["result"] == answer
        assert re.findall(r"\d\.\de-\d+", report) == ["1.0e-9"] * (1 + (level == "passages"))
        assert ("<mark" in report) == (level == "passages")
        assert not re.search('class="chart"|<u>|<i ', report)
        answers[level] = answer
    assert answers["verdict"] == verdict
    [passage], fraction = answers["passages"].pop("passages"), answers["passages"].pop("fraction")
    more = {"level": "passages", "reading": "as_written", "hidden_characters": {}, "repeats": []}
    more |= {name: exact.to_dict()[name] for name in ("undecided", "extent")}
    assert answers["passages"] == verdict | more
    assert (passage["start"], passage["p_at_most"]) == (exact.passages[0].start, 1e-9)
    assert "log10_p" not in passage
    assert all(share == round(share, 1) for share in fraction.values())
    assert fraction["low"] <= exact.fraction.low < exact.fraction.high <= fraction["high"]


def test_the_service_says_whether_a_finding_stands_among_many(server, verifier, answer):
    openings = (answer[:length] for length in range(20, len(answer)))
    text = next(each for each in openings if 1e-5 < verifier.check(each).p_value <= 1e-4)
    for level, among, stands in (
        *((level, among, among == 5) for level in ("full", "passages") for among in (5, 500)),
        ("verdict", 5, None),
    ):
        options = {"among": among, "report": True, "receipt": True}
        reply = server.check(server.tokens[level], text=text, **options).json()
        signed = jwt.decode(reply["receipt"], options={"verify_signature": False})["result"]
        for record in reply, signed:
            assert (record["among"], record["stands_among_files"]) == (among, stands)
        assert ("Do not act on this alone" in reply["report"]) == (not stands)
    documents = [{"text": text}, TEXT]
    batch = server.check(server.tokens["passages"], "/v1/check/batch", documents=documents).json()
    assert [each.get("among") for each in batch["results"]] == [2, None]
    fields = server.client.get("/openapi.json").json()["components"]["schemas"]["Answer"]
    assert {"undecided", "extent", "among", "stands_among_files"} <= fields["properties"].keys()


def told(result, level, text=""):
    shown = CheckedDocument(
        name="a", source=typed_document(text), result=coarsened(result, level), coarse=True
    )
    return answer_of(shown, level), render_html([shown])


@pytest.mark.parametrize("level", ["verdict", "passages"])
def test_with_nothing_found_a_lower_level_learns_nothing_of_the_keys(level, rng, verifier):
    text, tokenizer = PROSE_BEFORE.replace("e", "е"), verifier.profiles[0].tokenizer
    results = [
        spotmark.Verifier([random_profile(k, rng, tokenizer) for k in ("vllm", "sglang")]).check(
            text
        )
        for _ in range(12)
    ]
    assert len({(result.profile, result.reading) for result in results}) > 1
    assert len({json.dumps(told(result, level, text)) for result in results}) == 1


def test_a_band_is_a_valid_p_value(rng):
    verifier = spotmark.Verifier(profile_of("vllm"), alpha=0.05, test="sum")  # An exact test.
    results = verifier.check_many(token_ids=rng.integers(50_000, size=(3000, 60)), localize=False)
    bands = [coarsened(result, "verdict").p_value for result in results]
    assert all(band >= result.p_value for band, result in zip(bands, results, strict=True))
    assert_holds_level([result.p_value for result in results])
    # A band is the level itself or far below it, so only a whole band's mistake would show.
    assert_holds_level(bands, (0.05, 1e-6), catches=10**5)
