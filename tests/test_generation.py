"""Generation with a real model."""

import copy
import logging

import numpy as np
import pytest
import torch
import transformers
from scipy import stats
from support import (
    FORMATS,
    KEEP_WRITING,
    KEY,
    PROSE_AFTER,
    PROSE_BEFORE,
    SAMPLING,
    keyed_of,
    marked_prose,
    overlap,
    profile_of,
    random_profile,
)

import spotmark
from spotmark.generation.hook import WatermarkProcessor


@pytest.fixture
def inputs(writer):
    torch.manual_seed(0)
    return writer.tokenizer("The committee met on Friday and", return_tensors="pt")


def model_with_law(law):
    """A real model class whose next-token law is always the same."""
    config = transformers.GPT2Config(
        vocab_size=len(law), n_embd=4, n_layer=1, n_head=1, bos_token_id=None, eos_token_id=None
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    logits = torch.tensor(law).log()
    model.lm_head.register_forward_hook(lambda _, __, output: logits.expand_as(output))
    return model


def verdict(profile, ids):
    return spotmark.Verifier(profile).check(token_ids=ids, localize=False).verdict


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_generate_paste_edit_check(writer, name):
    profile = profile_of(name)
    prompts = ["Officials at the port said that", "The oldest house in the village", "My aunt"]
    for text in marked_prose(writer, profile, prompts):
        words = text.split(" ")
        words[10::25] = ["indeed"] * len(words[10::25])
        del words[40]
        words.insert(70, "rather")
        pasted = " ".join(words)
        result = spotmark.Verifier(profile).check(f"{PROSE_BEFORE} {pasted} {PROSE_AFTER}")
        start = len(PROSE_BEFORE) + 1
        assert result.verdict == "watermarked"
        assert overlap(result.passages, start, start + len(pasted)) > 0.7
        places = result.passages + result.undecided
        inside = (min(each.end, start + len(pasted)) - max(each.start, start) for each in places)
        assert sum(max(length, 0) for length in inside) > 0.85 * len(pasted)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_the_mark_comes_after_temperature_and_top_p(name, rng):
    model = model_with_law([0.6, 0.3, 0.1])
    settings = {"do_sample": True, "temperature": 0.7, "top_p": 0.8, "max_new_tokens": 2}
    torch.manual_seed(0)
    keyed = []
    for _ in range(1000):
        with spotmark.watermark(model, random_profile(name, rng, config={"context_width": 1})):
            keyed.append(int(model.generate(torch.tensor([[0]]), **settings)[0, -1]))
    first = 1 / (1 + 0.5 ** (1 / 0.7))
    assert set(keyed) == {0, 1}
    assert stats.binomtest(keyed.count(0), len(keyed), first).pvalue > 0.001


def test_a_repeated_context_is_left_to_ordinary_sampling():
    processor = WatermarkProcessor(keyed_of(profile_of("vllm", context_width=2)))
    ids = torch.tensor([[9, 1, 2, 1, 2, 3, 1]])
    open_choices = [
        int(processor(ids[:, :length], torch.zeros(1, 10)).isfinite().sum())
        for length in range(1, 8)
    ]
    assert open_choices == [10, 10, 1, 1, 10, 1, 1]


def test_text_that_keeps_repeating_its_contexts_falls_into_no_cycle():
    # Two tokens make 16 contexts, so the key alone would cycle within 16 steps.
    model = model_with_law([0.5, 0.5])
    torch.manual_seed(0)
    with spotmark.watermark(model, profile_of("vllm")):
        output = model.generate(torch.tensor([[0, 1] * 3]), do_sample=True, max_new_tokens=100)
    tail = output[0, -60:].tolist()
    assert all(tail[period:] != tail[:-period] for period in range(1, 17))


@pytest.mark.slow
def test_each_row_of_a_padded_batch_is_marked_as_if_alone(writer):
    profile = profile_of("gumbel")
    prompts = ["Yes", "The longest prompt of this batch has a good many more words", "It was late"]
    batch = writer.tokenizer(prompts, padding=True, return_tensors="pt")
    stop = writer.tokenizer.convert_tokens_to_ids(".")
    torch.manual_seed(0)
    with spotmark.watermark(writer.model, profile):
        outputs = [
            writer.model.generate(**batch, **SAMPLING, eos_token_id=stop, max_new_tokens=40)
            for _ in range(2)
        ]
    lengths = set()
    for prompt, row in zip(prompts * 2, [*outputs[0], *outputs[1]], strict=True):
        ids = [token for token in row[batch["input_ids"].shape[1] :].tolist() if token != 50256]
        lengths.add(len(ids))
        with torch.no_grad():
            alone = torch.tensor([writer.tokenizer.encode(prompt) + ids])
            logits = writer.model(alone).logits[0, -len(ids) - 1 :].numpy()
        scored = spotmark.Verifier(profile).check(token_ids=ids).tokens.scored
        for t in np.flatnonzero(scored):
            context = np.array(ids[t - 4 : t], dtype=np.uint32)
            assert ids[t] == keyed_of(profile).choose(context, logits[t])
    assert len(lengths) > 2
    assert max(lengths) > 15


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.slow
def test_a_half_precision_model(writer, inputs, dtype):
    model, profile = copy.deepcopy(writer.model).to(dtype), profile_of("vllm")
    spotmark.watermark(model, profile)
    output = model.generate(**inputs, **SAMPLING, min_new_tokens=25, max_new_tokens=25)
    assert verdict(profile, output[0, -25:]) == "watermarked"


def test_masked_and_nan_logits_never_win():
    processor = WatermarkProcessor(keyed_of(profile_of("gumbel", context_width=1)))
    scores = torch.tensor([[torch.nan, -3, -torch.inf, -4]] * 200, dtype=torch.bfloat16)
    ids = torch.arange(400).reshape(200, 2)
    for length in 1, 2:
        possible = processor(ids[:, :length], scores).softmax(-1).sum(0) > 0
        assert possible.tolist() == [False, True, False, True]


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_a_model_on_a_gpu(writer, inputs):
    device, profile = torch.accelerator.current_accelerator(), profile_of("vllm")
    model = copy.deepcopy(writer.model).to(device)
    spotmark.watermark(model, profile)
    output = model.generate(**inputs.to(device), **SAMPLING, min_new_tokens=40, max_new_tokens=40)
    assert verdict(profile, output[0, -40:]) == "watermarked"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_sample": False},
        {"do_sample": True, "top_k": 1},
        {"do_sample": True, "num_beams": 2},
        {"do_sample": True, "prompt_lookup_num_tokens": 3},
        {"do_sample": True, "watermarking_config": transformers.WatermarkingConfig()},
        {"generation_config": transformers.GenerationConfig(do_sample=True, num_beams=2)},
    ],
)
def test_a_call_that_can_carry_no_mark_is_refused(writer, inputs, settings):
    with (
        spotmark.watermark(writer.model, profile_of("vllm")),
        pytest.raises(spotmark.ConfigError, match="No watermark can be embedded"),
    ):
        writer.model.generate(**inputs, **settings)


def test_a_generation_config_is_honoured_and_neither_changed_nor_given_the_key(writer, inputs):
    profile, records = profile_of("vllm"), []
    config = transformers.GenerationConfig(**SAMPLING, min_new_tokens=40, max_new_tokens=40)
    handler = logging.Handler()
    handler.emit = records.append
    transformers.logging.add_handler(handler)
    transformers.logging.set_verbosity_debug()
    try:
        with spotmark.watermark(writer.model, profile):
            output = writer.model.generate(inputs["input_ids"], config)
    finally:
        transformers.logging.set_verbosity_warning()
        transformers.logging.remove_handler(handler)
    assert verdict(profile, output[0, -40:]) == "watermarked"
    assert config.watermarking_config is writer.model.generation_config.watermarking_config is None
    assert str(KEY) not in "".join(record.getMessage() for record in records)


@pytest.mark.slow
def test_a_pipeline_is_marked_until_the_hook_is_removed(writer):
    profile = profile_of("gumbel")
    pipeline = transformers.pipeline(
        "text-generation", writer.model, tokenizer=writer.tokenizer, device="cpu"
    )
    settings = {**KEEP_WRITING, "max_new_tokens": 70, "return_full_text": False}

    def check():
        text = pipeline("The river rose", temperature=1.0, **settings)[0]["generated_text"]
        return spotmark.Verifier(profile).check(text).verdict

    torch.manual_seed(0)
    with spotmark.watermark(pipeline.model, profile):
        with pytest.raises(spotmark.ConfigError, match="already marked"):
            spotmark.watermark(pipeline.model, profile)
        assert check() == "watermarked"
    assert check() == "not_found"


def test_a_profile_with_another_tokenizer_draws_a_warning(writer):
    profile = profile_of("vllm", tokenizer=spotmark.__path__[0] + "/demo")
    with pytest.warns(spotmark.SpotmarkWarning, match="does not use the tokenizer"):
        spotmark.watermark(writer.model, profile).remove()
