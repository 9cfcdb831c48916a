"""What was released stays, and the source keeps its shape."""

import re
import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from support import ROOT
from surface import commands, documented, offered

from spotmark.cli import common
from spotmark.formats.registry import BUILT_IN
from spotmark.stats.detection import TESTS
from spotmark.stats.fraction import ESTIMATORS
from spotmark.stats.localization import LOCALIZERS

SOURCES = sorted((ROOT / "src").rglob("*.py"))


def test_nothing_that_a_release_documented_is_gone():
    released = (ROOT / "tests/released_surface.txt").read_text(encoding="utf-8").splitlines()
    assert len(released) > 500
    assert sorted(set(released) - set(offered())) == []


def test_the_list_for_a_new_release_has_only_what_the_docs_show():
    lines = set(documented())
    assert {"spotmark.Verifier.check(date)", "$ spotmark check --alpha", "POST /detect"} <= lines
    assert {"spotmark.scan", "spotmark.scan(out)"} <= lines
    assert "spotmark.formats.Fields.invalid" in set(offered()) - lines


@pytest.mark.parametrize(
    ("shown", "known", "released"),
    [
        (
            common.FORMAT_NAMES,
            sorted({*BUILT_IN, *entry_points(group="spotmark.formats").names}),
            "gumbel hf-greenlist hf-synthid inverse li sglang sglang-synthid vllm",
        ),
        (
            common.TEST_NAMES,
            TESTS,
            "auto combined edit sum ars log ind optimal neg optimal-inverse trgof",
        ),
        (common.LOCALIZER_NAMES, LOCALIZERS, "auto edit spot aol"),
        (common.ESTIMATOR_NAMES, ESTIMATORS, "auto edit optimal refined initial"),
    ],
)
def test_help_lists_every_method_and_no_name_is_gone(shown, known, released):
    assert shown.split(", ") == list(known)
    assert set(released.split()) <= set(known)


def test_help_and_the_version_load_nothing_heavy():
    lines = [line.split()[2:] for line, _ in commands()]
    paths = [line[:-1] for line in lines if line[-1:] == ["--config"] or line[-1:] == ["--out"]]
    program = f"""
import sys
from spotmark.cli.main import app
for arguments in [["--version"], *([*path, "--help"] for path in {paths})]:
    app(arguments, standalone_mode=False)
sys.exit(" ".join({{"numba", "numpy", "tokenizers"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Usage:") == len(paths) > 15


def test_no_source_file_looks_like_a_test():
    assert [file.name for file in SOURCES if re.search("^test_|_test$", file.stem)] == []
