"""What `init` makes must load in the engine, and turn its watermark on."""

import importlib
import json
import subprocess
from functools import partial

import peer
import pydantic
import pytest
import torch
import transformers

from spotmark.formats.registry import format_named


def fresh(name, dual=False, width=4):
    kind = format_named(name)
    return kind.fresh_config(width, 1000) | (kind.second_key() if dual else {})


def module_of(engine, name):
    try:
        engine()
    except subprocess.CalledProcessError:
        pytest.skip("needs the engine's wheel from the package index")
    return importlib.import_module(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dual"), [("sglang", False), ("sglang", True), ("sglang-synthid", False)]
)
def test_sglang_loads_it_and_marks_a_request_that_does_not_ask(name, dual):
    loader = module_of(peer.sglang_watermarking, "sglang.srt.sampling.watermarking.config")
    algorithm = "synthid" if name.endswith("synthid") else "gumbel"
    loaded = loader.load_watermark_config(json.dumps(fresh(name, dual)), algorithm=algorithm)
    assert loaded.default_enabled is True
    assert loaded.key or loaded.keys


@pytest.mark.slow
@pytest.mark.parametrize("dual", [False, True])
def test_vllm_loads_it(dual):
    loader = module_of(peer.vllm_watermarking, "vllm.config.watermarking")
    # vLLM's decorator, which is not unpacked, makes a pydantic dataclass with no unknown fields.
    strict = partial(pydantic.dataclasses.dataclass, config={"extra": "forbid"})
    importlib.import_module("vllm.config.utils").config = lambda **_: strict
    config = fresh("vllm", dual)
    assert importlib.reload(loader).WatermarkConfig(**config).key == config["key"]


@pytest.mark.parametrize(
    ("name", "kind", "width"),
    [
        ("hf-greenlist", transformers.WatermarkingConfig, 1),
        ("hf-greenlist", transformers.WatermarkingConfig, 4),
        ("hf-synthid", transformers.SynthIDTextWatermarkingConfig, 4),
    ],
)
def test_transformers_loads_it_and_changes_the_logits(name, kind, width):
    (config := kind(**fresh(name, width=width))).validate()
    logits = torch.linspace(0, 1, 1000)[None]
    changed = config.construct_processor(1000, "cpu")(
        torch.tensor([[5, 6, 7, 8, 9]]), logits.clone()
    )
    assert not torch.allclose(changed.softmax(-1), logits.softmax(-1))
