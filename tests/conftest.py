import shutil

import numpy as np
import pytest
from hypothesis import settings
from support import MODEL, PROSE_AFTER, PROSE_BEFORE, marked_prose, profile_of

import spotmark

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="session")
def writer():
    from spotmark.generation.writer import Writer

    return Writer(MODEL, device="cpu")


@pytest.fixture(scope="session")
def verifier():
    return spotmark.Verifier(profile_of("vllm"))


@pytest.fixture(scope="session")
def answer(writer):
    """A real model's text, marked for the `verifier` fixture."""
    return marked_prose(writer, profile_of("vllm"), ["The harbour master said on Monday that"])[0]


@pytest.fixture(scope="session")
def document(answer):
    return f"{PROSE_BEFORE}\n\n{answer}\n\n{PROSE_AFTER}\n"
