from types import SimpleNamespace

import pytest
from model_server import model_server
from support import CHAT_MODEL, profile_of

from spotmark.assist import client
from spotmark.generation.writer import Sampling, Writer


@pytest.fixture(scope="session")
def chat():
    """A chat model's short and cold answer, whose mark is weak."""
    writer, profile = Writer(CHAT_MODEL, device="cpu"), profile_of("vllm", CHAT_MODEL)
    prompt, sampling = (
        "Why do leaves fall?",
        Sampling(max_new_tokens=60, temperature=0.5, top_p=0.9),
    )
    [ids] = writer.complete([prompt], profile, sampling, seed=0)
    return SimpleNamespace(writer=writer, profile=profile, prompt=prompt, text=writer.decode(ids))


@pytest.fixture
def engine(writer, monkeypatch):
    """vLLM's routes, on the model that wrote the `answer`."""
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with model_server(writer) as server:
        yield server
