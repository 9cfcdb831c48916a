"""The engines' own watermark code, from their releases, without installing the engines.

It is unpacked from each wheel into build/. The parts of an engine that it imports but does not
run on a CPU are stood in for.
"""

import importlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

VERSIONS = {"vllm": "0.35.0", "sglang": "1.0.1"}


def vllm_watermarking() -> ModuleType:
    for unused in "vllm.config.watermarking", "vllm.v1.worker.gpu.sample.gumbel":
        sys.modules[unused] = MagicMock()
    # Only dual key needs this. Any derived key takes as long to detect.
    sys.modules["vllm.config.watermarking"].derive_watermark_key = lambda key, label: (
        key ^ label[-1]
    )
    return _unpacked("vllm.v1.watermarking")


def sglang_watermarking() -> ModuleType:
    return _unpacked("sglang.srt.sampling.watermarking")


def _unpacked(module: str) -> ModuleType:
    package = module.partition(".")[0]
    folder = Path(__file__).parent.parent / "build" / f"{package}-{VERSIONS[package]}"
    if not folder.exists():
        with tempfile.TemporaryDirectory() as downloads:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            release = f"{package}=={VERSIONS[package]}"
            subprocess.run([*pip, "--only-binary=:all:", "--dest", downloads, release], check=True)
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                inside = module.replace(".", "/") + "/"
                wheel.extractall(folder, [n for n in wheel.namelist() if n.startswith(inside)])
    sys.path.insert(0, str(folder))
    return importlib.import_module(module)
