"""vLLM's own watermark code, from its release on PyPI, without installing vLLM.

The detector and the CPU sampler are plain torch. They are unpacked from the wheel into build/,
and the parts of the engine that they import but do not run on a CPU are stood in for.
"""

import importlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

VERSION = "0.35.0"
_FOLDER = Path(__file__).parent.parent / "build" / f"vllm-{VERSION}"


def vllm_watermarking() -> ModuleType:
    if not _FOLDER.exists():
        with tempfile.TemporaryDirectory() as downloads:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run(
                [*pip, "--only-binary=:all:", "--dest", downloads, f"vllm=={VERSION}"], check=True
            )
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                wanted = [n for n in wheel.namelist() if n.startswith("vllm/v1/watermarking/")]
                wheel.extractall(_FOLDER, wanted)
    for unused in "vllm.config.watermarking", "vllm.v1.worker.gpu.sample.gumbel":
        sys.modules[unused] = MagicMock()
    sys.path.insert(0, str(_FOLDER))
    return importlib.import_module("vllm.v1.watermarking")
