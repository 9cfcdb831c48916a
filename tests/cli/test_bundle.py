import json
import shutil
import tomllib
from pathlib import Path

import pytest
from support import KEY, MODEL

from spotmark.profiles.calibration import Calibration
from spotmark.profiles.file import save_calibration
from spotmark.text.tokenizer import load_tokenizer


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def holds_key(folder):
    return any(str(KEY).encode() in content for content in files_in(folder).values())


def add(lines):
    Path("spotmark.toml").write_text(f"{Path('spotmark.toml').read_text()}\n{lines}\n")


def checked(cli, *options):
    outcome = cli("check", "doc.txt", "--json", *options)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_a_moved_bundle_gives_the_same_result_without_the_hub(
    cli, refusal, operator, tmp_path, monkeypatch
):
    # A server's arguments, with the key in a file that is named by its whole path.
    Path("key").write_text(str(KEY))
    arguments = f"api-key: hunter2\nwatermark-config:\n  key_file: {tmp_path}/key\n"
    Path("server.yml").write_text(arguments)
    config = Path("spotmark.toml")
    config.write_text(config.read_text().replace("watermark.json", "server.yml"))
    Path("system.txt").write_text('Be "brief".\nBe kind.')
    add('system_prompt_file = "system.txt"')
    Path("table.json").write_text(json.dumps([0, 1, 1] * 4))
    Path("synthid.json").write_text(
        '{"keys": [7, 81, 93], "ngram_len": 3, "sampling_table_size": 12}'
    )
    add(
        f'[[profile]]\nname = "VLLM"\nformat = "hf-synthid"\ntokenizer = "{MODEL}"\n'
        'engine_config = "synthid.json"\nsampling_table = "table.json"'
    )
    fitted = Calibration(context_width=4, tokenizer_fingerprint=load_tokenizer(MODEL).fingerprint)
    save_calibration(config, "vllm", fitted)
    expected = checked(cli)
    assert expected["method"]["reference"].startswith("calibrated")

    assert "It holds the keys" in cli("bundle", "out", "--with-keys").out
    Path("out").rename("moved")
    for name in "key", "server.yml", "system.txt", "table.json", "synthid.json":
        Path(name).unlink()
    shutil.rmtree("spotmark-calibration")
    monkeypatch.setattr("spotmark.text.tokenizer.fetch_file", None)
    assert checked(cli, "--config", "moved/spotmark.toml") == expected
    first, second = tomllib.loads(Path("moved/spotmark.toml").read_text())["profile"]
    assert first["system_prompt"] == 'Be "brief".\nBe kind.'
    assert second["tokenizer_fingerprint"] == first["tokenizer_fingerprint"]
    assert not any(b"hunter2" in content for content in files_in("moved").values())
    assert Path("moved/spotmark-keys/vllm.key").stat().st_mode & 0o077 == 0

    [tokenizer] = Path("moved").rglob("tokenizer.json")
    tokenizer.write_text(tokenizer.read_text().replace('"<|endoftext|>"', '"<|end|>"'))
    assert "was made with tokenizer" in refusal(
        "check", "doc.txt", "--config", "moved/spotmark.toml"
    )
    assert "was made with tokenizer" in refusal(
        "bundle", "again", "--config", "moved/spotmark.toml"
    )


def test_keys_stay_out_unless_they_are_asked_for(cli, refusal, operator):
    add(f"# The key was {KEY}.")
    assert cli("bundle", "apart", "--keys-to", "keys").status == 0
    assert (holds_key("apart"), holds_key("keys")) == (False, True)
    Path("watermark.json").rename("away.json")  # A machine that builds images has no key.
    assert "watermark.json as out/spotmark-keys/vllm.json" in cli("bundle", "out").out
    assert not holds_key("out")
    Path("away.json").rename("watermark.json")
    add(f'system_prompt = "Mark with {KEY}."')
    assert "holds a key" in refusal("bundle", "leaky")


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(cli, refusal, operator):
    Path("mine").mkdir()
    Path("mine/spotmark.toml").write_text("mine")
    Path("link").symlink_to("nowhere")
    add('[[profile]]\nname = "old"\nformat = "vllm"\nengine_config = "gone.json"')
    before = files_in("."), set(Path().iterdir())
    for arguments in ["mine"], ["."], ["doc.txt"], ["link"], ["out", "--keys-to", "mine"]:
        assert "nothing is overwritten" in refusal("bundle", *arguments)
    assert "outside the bundle" in refusal("bundle", "out", "--keys-to", "out/keys")
    assert "no folder" in refusal("bundle", "no/out")
    assert "Profile 'old'" in refusal("bundle", "out", "--keys-to", "keys")
    assert (files_in("."), set(Path().iterdir())) == before
    assert cli("bundle", "out", "--with-keys", "--profile", "vllm").status == 0


@pytest.mark.slow
def test_a_local_assist_is_copied_if_asked_and_without_its_key(cli, operator, writer):
    writer.model.save_pretrained("model")
    writer.tokenizer.save_pretrained("model")
    mark = {"watermarking_config": {"hashing_key": KEY}}
    Path("model/generation_config.json").write_text(json.dumps(mark))
    add('assist = "./model"')
    expected = checked(cli)
    assert "--with-assists" in cli("bundle", "plain", "--with-keys").err
    assert cli("bundle", "whole", "--with-assists", "--with-keys").err == ""
    shutil.rmtree("model")
    assert not holds_key("whole/assists")
    assert checked(cli, "--config", "plain/spotmark.toml")["method"]["assist"] is None
    assert checked(cli, "--config", "whole/spotmark.toml")["log10_p"] == expected["log10_p"]
