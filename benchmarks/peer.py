"""The engines' own watermark code, from their releases, without installing the engines.

It is unpacked from each wheel into build/. The parts of an engine that it imports but does not
run on a CPU are stood in for.
"""

import importlib
import subprocess
import sys
import tempfile
import zipfile
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

VERSIONS = {"vllm": "0.35.0", "sglang": "1.0.1"}
LIBRARIES = {"markllm": "0.1.5", "synthid_text": "0.2.1", "textseal": "0.0.5"}


def vllm_watermarking() -> ModuleType:
    sys.modules["vllm.v1.worker.gpu.sample.gumbel"] = sys.modules["vllm.logger"] = MagicMock()
    sys.modules["vllm.config.utils"] = MagicMock()
    return _unpacked("vllm.v1.watermarking", "vllm/config/watermarking.py")


def sglang_watermarking() -> ModuleType:
    return _unpacked("sglang.srt.sampling.watermarking", "sglang/kernels/ops/sampling/synthid.py")


def library(module: str) -> ModuleType:
    """One module of a library, without what the packages above it would import."""
    package, *between, _ = module.split(".")
    folder = _folder(package, f"{package}/", f"{package}/")
    for name in accumulate([package, *between], "{}.{}".format):
        sys.modules.setdefault(name, ModuleType(name)).__path__ = [
            str(folder / name.replace(".", "/"))
        ]
    return importlib.import_module(module)


def _unpacked(module: str, file: str) -> ModuleType:
    sys.path.insert(0, str(_folder(module.partition(".")[0], module.replace(".", "/") + "/", file)))
    return importlib.import_module(module)


def _folder(package: str, *inside: str) -> Path:
    version = (VERSIONS | LIBRARIES)[package]
    folder = Path(__file__).parent.parent / "build" / f"{package}-{version}"
    if not (folder / inside[-1]).exists():
        with tempfile.TemporaryDirectory() as downloads:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            release = f"{package}=={version}"
            subprocess.run([*pip, "--only-binary=:all:", "--dest", downloads, release], check=True)
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [n for n in wheel.namelist() if n.startswith(inside)])
    return folder
