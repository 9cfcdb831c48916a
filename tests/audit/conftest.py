import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import MODEL

from spotmark.assist import client


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those that the client would have made."""
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=(made := []).append))
    return made


@pytest.fixture
def audit(cli):
    def invoke(*arguments, status=0):
        outcome = cli("audit", *arguments, "--json")
        assert outcome.status == status, outcome.err
        return json.loads(outcome.out)

    return invoke


@pytest.fixture
def set_up(cli):
    def invoke(name, config, tokenizer=MODEL, *more):
        Path("spotmark.toml").unlink(missing_ok=True)
        Path("watermark.json").write_text(json.dumps(config))
        options = "--format", name, "--engine-config", "watermark.json", "--tokenizer", tokenizer
        if name.startswith("hf-") and "device" not in config:
            options += "--device", "cpu"
        assert cli("init", *options, *more).status == 0

    return invoke
