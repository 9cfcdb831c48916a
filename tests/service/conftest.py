import pytest
from servers import LEVELS, serving
from support import write_keyring


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With a token of each level in `tokens`."""
    write_keyring(folder := tmp_path_factory.mktemp("server"))
    limits = "--max-body-mb", "3", "--max-characters", "50000", "--max-batch", "5", "--queue", "4"
    with serving(folder, "--issuer", "example.org", *limits) as running:
        running.tokens = {level: running.token(level, level) for level in LEVELS}
        yield running
