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
    sys.modules["vllm.v1.worker.gpu.sample.gumbel"] = sys.modules["vllm.logger"] = MagicMock()
    sys.modules["vllm.config.utils"] = MagicMock()
    return _unpacked("vllm.v1.watermarking", "vllm/config/watermarking.py")


def sglang_watermarking() -> ModuleType:
    return _unpacked("sglang.srt.sampling.watermarking", "sglang/kernels/ops/sampling/synthid.py")


def _unpacked(module: str, file: str) -> ModuleType:
    package = module.partition(".")[0]
    folder = Path(__file__).parent.parent / "build" / f"{package}-{VERSIONS[package]}"
    if not (folder / file).exists():
        with tempfile.TemporaryDirectory() as downloads:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            release = f"{package}=={VERSIONS[package]}"
            subprocess.run([*pip, "--only-binary=:all:", "--dest", downloads, release], check=True)
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                inside = module.replace(".", "/") + "/", file
                wheel.extractall(folder, [n for n in wheel.namelist() if n.startswith(inside)])
    sys.path.insert(0, str(folder))
    return importlib.import_module(module)
