"""Constants and helpers that several test files use."""

import json
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import stats

import spotmark
from spotmark.profiles.profile import loaded
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.pivots import Pivots

ROOT = Path(__file__).parent.parent
MODEL = "distilbert/distilgpt2"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = 9_876_543_210_987_654_321  # Above 2**53, so a float could not hold it.
HEX_KEY = "7c1e5b0a93d24f68a1b2c3d4e5f60718"
SAMPLING = {"do_sample": True, "top_k": 0, "pad_token_id": 50256}
# Left to itself, this model soon stops, loops or writes blank lines, none of which carry a mark.
KEEP_WRITING = {"suppress_tokens": [198, 628, 50256], "repetition_penalty": 1.2}
FORMATS = ["vllm", "gumbel", "inverse"]
ENGINE_KINDS = [
    "vllm/dual",
    "sglang",
    "sglang/dual",
    "sglang-synthid",
    "hf-synthid",
    "hf-greenlist",
    "hf-greenlist/selfhash",
]

_SAMPLE = (ROOT / "src/spotmark/demo/sample.txt").read_text(encoding="utf-8").split("\n\n")
PROSE_BEFORE, PROSE_AFTER = _SAMPLE[0], _SAMPLE[-1].strip()


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs {name} from the shared folder beside the checkout")
    return path


def shared_rows(name):
    return [json.loads(line) for line in shared(name).read_text(encoding="utf-8").splitlines()]


def profile_of(format_name, tokenizer=MODEL, **config):
    key = KEY if format_name == "vllm" else HEX_KEY
    return spotmark.Profile(format_name, {"key": key, **_needs(format_name), **config}, tokenizer)


def keyed_of(profile):
    return loaded(profile).keyed


def write_keyring(folder):
    """A spotmark.toml with the profile of the `verifier` fixture."""
    (folder / "watermark.json").write_text(json.dumps({"key": KEY}))
    (folder / "watermark.json").chmod(0o600)
    (folder / "spotmark.toml").write_text(
        f'[[profile]]\nname = "vllm"\nformat = "vllm"\ntokenizer = "{MODEL}"\n'
        'engine_config = "watermark.json"\n'
    )


def is_working(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def random_profile(kind, rng, tokenizer=None, vocab_size=50257, config=None, **options):
    """`kind` is one of FORMATS or ENGINE_KINDS."""
    name, _, variant = kind.partition("/")
    keys = rng.integers(2**63, size=12).tolist()
    config = (config or {}) | {
        "vllm": {"key": int.from_bytes(rng.bytes(8))},
        "sglang": {"key": f"{keys[0]:x}"},
        "sglang-synthid": {"keys": keys},
        "hf-synthid": {"keys": [key % 1000 for key in keys], "ngram_len": 5},
        "hf-greenlist": {"hashing_key": keys[0], "vocab_size": vocab_size},
    }.get(name, {"key": rng.bytes(16).hex(), **_needs(name, vocab_size)})
    if variant == "dual":
        config |= {"algorithm": "dual_key_gumbel"} if name == "vllm" else {"key_b": f"{keys[1]:x}"}
    if variant == "selfhash":
        config |= {"seeding_scheme": "selfhash", "context_width": 3}
    return spotmark.Profile(name, config, tokenizer, **options)


def _needs(format_name, vocab_size=50257):
    return {"vocab_size": vocab_size} if format_name == "inverse" else {}


def marked_ids(profile, length, rng, vocabulary=1000, scale=4):
    """Ids from the profile's real sampler, on random logits."""
    width, dual = profile.context_width, keyed_of(profile).routes_by_chance
    ids = rng.integers(vocabulary, size=length).astype(np.uint32)
    for t in range(width, length):
        logits = rng.normal(scale=scale, size=vocabulary).astype(np.float32)
        ids[t] = keyed_of(profile).choose(ids[t - width : t], logits, rng.random() if dual else 0)
    return ids.tolist()


def marked_prose(writer, profile, prompts, length=150):
    import torch

    inputs = writer.tokenizer(prompts, padding=True, return_tensors="pt")
    torch.manual_seed(0)
    with spotmark.watermark(writer.model, profile):
        output = writer.model.generate(**inputs, **SAMPLING, max_new_tokens=length, **KEEP_WRITING)
    return [writer.decode(row[-length:]).strip() for row in output]


def gumbel_pivots(values, width=0):
    scored = np.arange(len(values)) >= width
    return Pivots(values=np.asarray(values), scored=scored, context_width=width, law=GumbelLaw())


def simulated_uniforms(marked, rng, concentration=0.4):
    """Pivots that are marked where `marked` says, at a strength that is not in the reference."""
    probabilities = np.where(marked, rng.beta(concentration, 0.6, size=len(marked)), 1)
    return rng.random(len(marked)) ** probabilities


def assert_holds_level(p_values, levels=(0.3, 0.1, 0.01), catches=3):
    """Fail if p-values fall below a level more often than a valid one would, 1 time in 1000.

    Also fail if these trials would not catch p-values that are `catches` times too small.
    """

    def too_often(p_values):
        counts = [(level, int((p_values <= level).sum())) for level in levels]
        return [
            (level, n) for level, n in counts if n > stats.binom.ppf(0.999, len(p_values), level)
        ]

    p_values = np.asarray(p_values)
    assert not too_often(p_values)
    # A p-value of 1 is a cap, and would not move with a mistake.
    mistaken = np.where(p_values < 1, p_values / catches, 1)
    assert too_often(mistaken), f"This test would pass with p-values {catches} times too small."


def overlap(passages, start, end):
    """Intersection over union of the passages' characters and a range."""
    found = {i for passage in passages for i in range(passage.start, passage.end)}
    truth = set(range(start, end))
    return len(found & truth) / len(found | truth)


def accessibility_faults(page):
    from axe_playwright_python.sync_playwright import Axe

    violations = Axe().run(page).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in violations]


def gumbel_max_texts():
    """Real answers of vLLM and SGLang, each with a verifier for it."""
    for row in shared_rows("data/engine-texts.jsonl"):
        if row["format"].endswith(("gumbel", "dual-key")):
            profile = spotmark.Profile(row["format"].split("-")[0], row["config"], row["tokenizer"])
            yield row["text"], spotmark.Verifier(profile)
