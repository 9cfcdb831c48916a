"""Object stores, and the recipes for other people's pipelines."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from corpora import json_lines, texts_with
from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def s3(monkeypatch):
    import boto3
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "http://{}:{}".format(*server.get_host_and_port())
    keys = dict.fromkeys(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"), "test")
    own = {"ENDPOINT_URL": address, "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    for name, value in (keys | own).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield boto3.client("s3")
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_a_corpus_on_s3_with_folder_markers(scan, s3, document):
    s3.create_bucket(Bucket="data")
    for marker in "in/", "in/deep/", "in/old_$folder$", "in/deep", "clean/":
        s3.put_object(Bucket="data", Key=marker, Body=b"")
    s3.put_object(Bucket="data", Key="in/deep/a.jsonl", Body=json_lines([document, "Words"]))
    done = scan("s3://data/in", "--clean", "s3://data/clean", "--workers", "1", out="s3://data/out")
    assert (done.status, done.summary["rows"], done.summary["watermarked"]) == (0, 2, 1), done.err
    assert json.load(s3.get_object(Bucket="data", Key="clean/a.jsonl")["Body"])["text"] == "Words"

    assert "no bucket 'dtaa'" in scan("s3://data/in", out="s3://dtaa/out").err
    assert "no bucket 'dtaa'" in scan("s3://data/in", "--clean", "s3://dtaa/clean").err
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == ["data"]


@pytest.mark.parametrize("package", ["datatrove", "ray"])
def test_a_recipe_keeps_the_unmarked_rows(scan, document, package):
    pytest.importorskip(package)
    Path("corpus").mkdir()
    Path("corpus/a.jsonl").write_bytes(json_lines(texts_with(document, 30)))
    recipes = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/scanning.md").read_text("utf-8"), re.S
    )
    Path("recipe.py").write_text(next(each for each in recipes if f" {package}" in each))
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    subprocess.run([sys.executable, "recipe.py"], env=os.environ | quiet, check=True, timeout=200)
    done = scan("clean")
    assert (done.summary["rows"], done.summary["watermarked"]) == (28, 0)
