"""Installed outside the checkout and without torch, the demo works, offline."""

import json
import os
import subprocess
import sys
import venv

import pytest
from support import ROOT


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    return folder / "bin"


@pytest.fixture(params=["wheel", "git"])
def source(request, tmp_path):
    if request.param == "wheel":
        build = [sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path, ROOT]
        subprocess.run(build, check=True, capture_output=True)
        return next(tmp_path.glob("*.whl"))
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
def test_the_demo_finds_what_was_pasted(environment, source, tmp_path):
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", environment / "python"]
    subprocess.run([*install, "--reinstall-package", "spotmark", source], check=True)
    assert not list(environment.parent.glob("lib/*/site-packages/torch"))

    def demo(*arguments):
        offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
        offline["NUMBA_CACHE_DIR"] = str(environment.parent / "kernels")  # Outlasts a reinstall.
        command = [environment / "spotmark", "demo", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=offline, text=True)

    assert "Watermark found" in demo("--html", "demo.html")
    assert "<mark" in (tmp_path / "demo.html").read_text(encoding="utf-8")
    record = json.loads(demo("--json"))
    found, [truth] = record["passages"], record["truth"]
    ends = [found[0]["start"], found[-1]["end"]]
    assert ends == pytest.approx([truth["start"], truth["end"]], abs=30)
