import json

import pytest
from corpora import rows_in
from support import write_keyring


@pytest.fixture
def scan(cli, tmp_path, verifier):
    """Scans in a folder with a keyring. The outcome has the rows and the summary."""
    write_keyring(tmp_path)
    verifier.check("The tokenizer stays loaded.")

    def invoke(*arguments, out="out", tokenizer="reference"):
        outcome = cli("scan", *arguments, "--out", out, "--tokenizer", tokenizer, "--json")
        outcome.rows, outcome.summary = rows_in(out), json.loads(outcome.out or "null")
        return outcome

    return invoke
