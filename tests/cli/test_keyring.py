import json
from pathlib import Path

import pytest
from support import MODEL

import spotmark
from spotmark.text.tokenizer import load_tokenizer


def test_a_retired_key_is_listed_checked_and_hinted_away(cli, refusal, operator):
    with Path("spotmark.toml").open("a") as file:
        file.write("active_until = 2020-06-30\n")
    cli(
        "init",
        "--format",
        "sglang",
        "--dual-key",
        "--tokenizer",
        MODEL,
        "--active-from",
        "2020-07-01",
    )
    assert "key_b" in json.loads(Path("spotmark-keys/sglang.json").read_text())

    def check(*hints):
        result = json.loads(cli("check", "doc.txt", "--json", *hints).out)
        return result["verdict"], result["method"]["profiles_tried"]

    assert check() == ("watermarked", 2)
    assert check("--date", "2020-06-30") == ("watermarked", 1)
    assert check("--date", "2020-07-01") == ("not_found", 1)
    assert "like 2026-03-31" in refusal("check", "doc.txt", "--date", "07/01/2020")
    assert "not in service" in refusal("generate", "Hello", "--profile", "vllm")

    engine = "--format", "vllm", "--engine-config", "watermark.json", "--tokenizer", MODEL
    assert "a file of its own" in refusal("init", *engine, "--name", "next")

    Path("watermark.json").unlink()
    assert "on 2020-07-01: vllm" in cli("check", "doc.txt", "--date", "2020-07-01").err
    assert "until 2020-06-30" in cli("profiles").out
    rows = [json.loads(line) for line in cli("profiles", "--json").out.splitlines()]
    assert [row["active_from"] for row in rows] == [None, "2020-07-01"]


@pytest.mark.parametrize("name", ["sglang-synthid", "hf-synthid", "hf-greenlist"])
def test_fresh_keys_of_formats_that_are_only_read(cli, refusal, name):
    device = ["--device", "cpu"] if name.startswith("hf") else []
    outcome = cli("init", "--format", name, "--tokenizer", MODEL, *device)
    assert (outcome.status, outcome.err) == (0, "")
    assert "greedily" in outcome.out
    assert spotmark.Verifier.from_file().check("Too short.").verdict == "inconclusive"
    assert "does not embed" in refusal("generate", "Hello")


def test_a_models_vocabulary_size_is_never_guessed_for_an_engine(cli, refusal):
    Path("tokenizer.json").write_text(load_tokenizer(MODEL).definition, encoding="utf-8")
    green_list = "init", "--tokenizer", "tokenizer.json", "--format", "hf-greenlist"
    assert "--vocab-size" in refusal(*green_list, "--device", "cpu")
    assert not Path("spotmark.toml").exists()
    assert cli(*green_list, "--device", "cpu", "--vocab-size", "50304").status == 0


def test_what_the_engine_takes_from_its_model_goes_in_the_profile(cli, refusal):
    green = {"do_sample": True, "watermarking_config": {"hashing_key": 918_273_645}}
    Path("generation_config.json").write_text(json.dumps(green))
    Path("synthid.json").write_text('{"keys": [5, 6], "ngram_len": 5, "sampling_table_size": 4}')
    Path("table.json").write_text("[0, 1, 1, 0]")
    common = "init", "--tokenizer", MODEL, "--engine-config"
    green_list = "generation_config.json", "--format", "hf-greenlist", "--device", "cpu"
    assert cli(*common, *green_list).status == 0
    synthid = *common, "synthid.json", "--format", "hf-synthid", "--sampling-table"
    assert "Cannot read the 'sampling_table'" in refusal(*synthid, "absent.json")
    assert cli(*synthid, "table.json").status == 0
    assert "vocab_size = 50257" in Path("spotmark.toml").read_text()
    assert json.loads(Path("generation_config.json").read_text()) == green
    assert len(spotmark.Verifier.from_file().profiles) == 2

    Path("settings.txt").write_text('{\n  "bias": 2.0,\n  "hashing_key": 918273645\n}')
    assert "holds a key" in refusal("check", "settings.txt")
