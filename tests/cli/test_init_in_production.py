"""`init` with configs as operators hold them, and tokenizers as models ship them."""

import base64
import json
import re
import shutil
import tomllib
from pathlib import Path

import gguf
import huggingface_hub
import pytest
import sentencepiece
import tiktoken
from support import KEY, MODEL, PROSE_BEFORE
from transformers.convert_slow_tokenizer import bytes_to_unicode

import spotmark
from spotmark.profiles.profile import loaded
from spotmark.text.tokenizer import load_tokenizer

TEXT = f"{PROSE_BEFORE} It's 12345.67, isn't it?"
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def entry():
    return tomllib.loads(Path("spotmark.toml").read_text())["profile"][-1]


def init_with(cli, file, content, *options, name="vllm"):
    Path(file).write_text(content)
    Path(file).chmod(0o600)
    return cli("init", "--format", name, "--engine-config", file, "--tokenizer", MODEL, *options)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.yaml", f"model: m\nport: 8000\nwatermark-config:\n  key: {KEY}  # Secret.\n"),
        ("a.yml", f"watermark_config: '{{\"key\": {KEY}}}'\n"),
        ("a.yaml", f"watermark-config.key: {KEY}\nwatermark-config.context_width: 4\n"),
        ("a.yaml", f"key: {KEY}"),
        ("a.json", json.dumps({"model": "m", "watermark_config": {"key": KEY}})),
    ],
)
def test_a_servers_own_file_is_read(cli, document, file, content):
    assert init_with(cli, file, content).err == ""
    assert spotmark.Verifier.from_file().check(document).verdict == "watermarked"
    assert "holds a key" in cli("check", file).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"watermark-config: {{key: {KEY}", "not valid YAML (line 1"),
        ("model: m\nport: 8000", "no 'watermark-config'"),
        ("watermark-config: /run/secret.json", "give that file"),
        ("- a", "server's arguments"),
        (f"watermark-config: {{key:{KEY}}}", "not shown"),
        (f"watermark-config: {{key={KEY}}}", "not shown"),
        (f"key: !!bool {KEY}", "not valid YAML"),
    ],
)
def test_one_without_a_watermark_is_refused(cli, content, cause):
    outcome = init_with(cli, "a.yaml", content)
    assert (outcome.status, cause in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["sglang", "sglang-synthid"])
def test_an_sglang_config_that_marks_only_on_request_draws_a_warning(cli, name):
    assert cli("init", "--format", name, "--tokenizer", MODEL, "--name", "fresh").err == ""
    config = json.loads(Path(entry()["engine_config"]).read_text()) | {"default_enabled": False}
    assert (
        "only the requests that ask" in init_with(cli, "a.json", json.dumps(config), name=name).err
    )
    enforced = json.dumps(config | {"enforce_all": True})
    assert init_with(cli, "b.json", enforced, "--name", "b", name=name).err == ""


@pytest.mark.parametrize("key", ["0123456789abcdef", "0xFEDCBA9876543210"])
def test_sglangs_example_keys_are_published_ones(key):
    with pytest.warns(spotmark.SpotmarkWarning, match="published key"):
        spotmark.Profile("sglang", {"key": key})


@pytest.mark.parametrize("name", ["hf-greenlist", "hf-synthid", "markllm-kgw"])
def test_the_device_must_be_named(cli, refusal, name):
    command = "init", "--format", name, "--tokenizer", MODEL

    def version_with(*options):
        assert cli(*command, *options).err == ""
        return loaded(spotmark.Verifier.from_file().profiles[-1]).keyed.version

    before = sorted(Path().rglob("*"))
    assert re.search("--device with cpu, .*A100.* threads", refusal(*command))
    assert sorted(Path().rglob("*")) == before
    assert "philox" not in version_with("--name", "cpu", "--device", "cpu")
    assert "philox" in version_with("--name", "gpu", "--device", "NVIDIA L4")
    assert entry()["device"] == "NVIDIA L4"
    assert "device" not in Path(entry()["engine_config"]).read_text()  # The engine would refuse it.


def test_a_device_in_the_config_will_do_and_a_rotation_cannot_lose_it(cli, refusal):
    config = {"keys": [918_273], "ngram_len": 5}
    assert "Add --device" in init_with(cli, "a.json", json.dumps(config), name="hf-synthid").err
    named = json.dumps({"watermarking_config": config, "device": "A100"})
    assert init_with(cli, "a.json", named, name="hf-synthid").err == ""
    Path("b.json").write_text(json.dumps(config | {"keys": [645_546]}))
    assert "names no 'device'" in refusal("rotate", "--engine-config", "b.json")
    assert cli("rotate").status == 0
    assert "philox" in loaded(spotmark.Verifier.from_file().profiles[-1]).keyed.version


def test_a_stored_profile_with_no_device_means_the_cpu_and_says_so(cli):
    cli("init", "--format", "hf-synthid", "--tokenizer", MODEL, "--device", "cpu")
    [named] = spotmark.Verifier.from_file().profiles
    path = Path("spotmark.toml")
    path.write_text(path.read_text().replace('device = "cpu"\n', ""))
    with pytest.warns(spotmark.SpotmarkWarning, match="names no device"):
        [unnamed] = spotmark.Verifier.from_file().profiles
    assert loaded(unnamed).keyed.version == loaded(named).keyed.version


@pytest.mark.parametrize("dual", [False, True])
def test_a_fresh_vllm_key_is_single_as_in_vllm_unless_a_dual_one_is_asked_for(cli, dual):
    options = ["--dual-key"] if dual else []
    outcome = cli("init", "--format", "vllm", "--tokenizer", MODEL, *options)
    config = json.loads(Path(entry()["engine_config"]).read_text())
    assert config.get("algorithm") == ("dual_key_gumbel" if dual else None)
    assert ("--dual-key" in outcome.out) == (not dual)


def test_what_would_probably_find_nothing_draws_a_warning(cli):
    sized = "--format", "hf-greenlist", "--device", "cpu", "--vocab-size", "50000"
    assert "has 50257 tokens" in cli("init", "--tokenizer", MODEL, *sized).err
    other = init_with(cli, "a.yaml", f"model: org/other\nwatermark-config: {{key: {KEY}}}")
    assert "the server runs org/other" in other.err
    seldom = {"key": "a1b2c3", "default_enabled": True, "max_probability": 0.01}
    assert "few will be marked" in init_with(cli, "b.json", json.dumps(seldom), name="sglang").err


def test_a_device_is_refused_where_it_would_mean_nothing(refusal):
    assert "same on every device" in refusal("init", "--tokenizer", MODEL, "--device", "A100")


def test_the_commit_is_recorded_and_read(cli, refusal):
    cli("init", "--tokenizer", f"{MODEL}@main")
    commit = entry()["tokenizer_revision"]
    assert (entry()["tokenizer"], bool(re.fullmatch("[0-9a-f]{40}", commit))) == (MODEL, True)
    [profile] = spotmark.Verifier.from_file().profiles
    assert (profile.tokenizer, loaded(profile).tokenizer) == (MODEL, load_tokenizer(MODEL))
    path = Path("spotmark.toml")
    path.write_text(path.read_text().replace(commit, "gone"))
    Path("a.txt").write_text("Words")
    assert "at the revision 'gone'" in refusal("check", "a.txt")


def gpt2_ranks():
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocabulary = load_tokenizer(MODEL).vocabulary()
    tokens = sorted(vocabulary, key=vocabulary.get)[:5000]
    return {bytes(map(byte_of.get, token)): rank for rank, token in enumerate(tokens)}


def by_tiktoken(pattern):
    return tiktoken.Encoding("a", pat_str=pattern, mergeable_ranks=gpt2_ranks(), special_tokens={})


def sentencepiece_model(folder):
    for name in "spiece.model", "tokenizer_config.json":
        shutil.copy(huggingface_hub.hf_hub_download("google/flan-t5-small", name), folder)
    return folder, sentencepiece.SentencePieceProcessor(str(folder / "spiece.model")).encode(TEXT)


def vocabulary_and_merges(folder):
    for name in "vocab.json", "merges.txt":
        shutil.copy(huggingface_hub.hf_hub_download(MODEL, name), folder)
    return folder, load_tokenizer(MODEL).tokenize([TEXT], offsets=False)[0].ids.tolist()


def tiktoken_file(folder):
    rows = (f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in gpt2_ranks().items())
    (folder / "a.tiktoken").write_text("".join(rows))
    return folder / "a.tiktoken", by_tiktoken(LLAMA_PATTERN).encode(TEXT)


def tekken_file(folder):
    rows = [
        {"rank": n, "token_bytes": base64.b64encode(t).decode()} for t, n in gpt2_ranks().items()
    ]
    config = {
        "pattern": GPT2_PATTERN,
        "default_vocab_size": 5100,
        "default_num_special_tokens": 100,
    }
    (folder / "tekken.json").write_text(
        json.dumps({"config": config | {"version": "v3"}, "vocab": rows})
    )
    return folder, [100 + rank for rank in by_tiktoken(GPT2_PATTERN).encode(TEXT)]


def gguf_file(folder):
    tokenizer, writer = load_tokenizer(MODEL), gguf.GGUFWriter(folder / "a.gguf", "gpt2")
    vocabulary, merges = tokenizer.vocabulary(), json.loads(tokenizer.definition)["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_token_types([1] * len(vocabulary))
    writer.add_bos_token_id(50256)
    writer.add_eos_token_id(50256)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return folder / "a.gguf", tokenizer.tokenize([TEXT], offsets=False)[0].ids.tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("default::spotmark.errors.SpotmarkWarning")
@pytest.mark.parametrize(
    "make", [sentencepiece_model, vocabulary_and_merges, tiktoken_file, tekken_file, gguf_file]
)
def test_another_vocabulary_is_converted_once_and_gives_its_own_ids(cli, make, tmp_path):
    (folder := tmp_path / "model").mkdir()
    source, ids = make(folder)
    outcome = cli("init", "--tokenizer", str(source))
    assert outcome.status == 0, outcome.err
    shutil.rmtree(folder)
    tokenizer = loaded(spotmark.Verifier.from_file().profiles[0]).tokenizer
    assert tokenizer.tokenize([TEXT], offsets=False)[0].ids.tolist() == ids


@pytest.mark.filterwarnings("ignore::spotmark.errors.SpotmarkWarning")
@pytest.mark.parametrize("file", ["tokenizer.model", "tekken.json", "a.gguf"])
def test_a_damaged_vocabulary_writes_nothing(cli, file):
    Path(file).write_bytes(b"Not that")
    outcome = cli("init", "--tokenizer", file)
    assert (outcome.status, "could not make one" in outcome.err) == (2, True)
    assert list(Path().iterdir()) == [Path(file)]
