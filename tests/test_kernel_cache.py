"""Compiled kernels on disk: missing, damaged, unwritable, and made ahead."""

import os
import subprocess
import sys

import pytest
from support import MODEL, ROOT

from spotmark._base.kernels import cache_folders
from spotmark.cli.compile import compile_kernels
from spotmark.errors import ConfigError

PROGRAM = """
from spotmark.stats.laws.tails import log_gamma_tails as tails
print(round(tails(2, 3.0)[1], 6), "compiled" if tails.stats.cache_misses else "loaded")
"""


def run(folder, program=PROGRAM, **environment):
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"NUMBA_CACHE_DIR": str(folder)} | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr


@pytest.mark.slow
def test_a_damaged_file_is_compiled_anew_and_replaced(tmp_path):
    assert run(tmp_path) == (["-1.613706", "compiled"], "")
    [file] = tmp_path.rglob("*.kernel")
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)
    assert run(tmp_path) == (["-1.613706", "compiled"], "")
    assert run(tmp_path) == (["-1.613706", "loaded"], "")


def test_with_nowhere_to_write_it_works_and_says_so(tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder in a file.
    found, warning = run(tmp_path / "file")
    assert (found, warning.count("No folder can keep")) == (["-1.613706", "compiled"], 1)


def test_compile_fails_at_once_with_nowhere_to_write(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(ConfigError, match="No folder can keep"):
        compile_kernels()


def test_with_no_home_nothing_is_kept_in_the_working_folder(monkeypatch):
    for name in "NUMBA_CACHE_DIR", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    assert [folder.name for folder in cache_folders()] == ["__pycache__"]


@pytest.mark.slow
def test_compile_leaves_nothing_for_a_later_run_at_any_width(tmp_path):
    """Counts the kernels that this process has, so that the cache can be warm."""
    program = f"""
import gc, sys, numba, numpy as np, spotmark
from spotmark.cli.compile import compile_kernels
from spotmark.stats import sum_test
sys.path.insert(0, {str(ROOT / "tests")!r})
from support import *

def loaded():
    kernels = (each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher)
    return {{(each.__name__, str(signature)) for each in kernels for signature in each.signatures}}

compile_kernels()
before, rng = loaded(), np.random.default_rng(0)
for width, kind in enumerate(FORMATS + ENGINE_KINDS, 1):
    config = {{"context_width": width * 3}} if kind.partition("/")[0] in FORMATS else None
    profile = random_profile(kind, rng, {MODEL!r}, config=config)
    text = PROSE_BEFORE * 15
    ids = marked_ids(profile, 99, rng) if keyed_of(profile).embeds else [1, 2]
    for options in {{}}, dict(test="neg", localizer="spot", fraction="refined"), dict(test="trgof"):
        verifier = spotmark.Verifier(profile, **options)
        verifier.check(text), verifier.check(token_ids=ids, prompt_ids=[3])
        verifier.check_many([text, ""], localize=False), verifier.stream().feed(ids)
sys.exit(str(loaded() - before) if loaded() - before else 0)
"""
    run(os.environ.get("NUMBA_CACHE_DIR", ""), program)


def test_a_kernel_is_compiled_anew_when_another_files_constant_or_kernel_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        "import inner\nfrom inner import TABLE, step\nfrom spotmark._base.kernels import kernel\n"
        "@kernel\ndef total():\n    return inner.BASE + TABLE[0] + step()\n"
    )
    program = "from outer import total; print(total(), len(total.stats.cache_misses))"

    def total(base, entry, step):
        (tmp_path / "inner.py").write_text(
            "import numpy\nfrom spotmark._base.kernels import inlined\n"
            f"BASE, TABLE = {base}, numpy.array([{entry}])\n"
            f"@inlined\ndef step():\n    return {step}\n"
        )
        return run(tmp_path, program, PYTHONPATH=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")[0]

    assert total(100, 10, 1) == ["111", "1"]
    assert total(100, 10, 1) == ["111", "0"]
    assert [total(200, 10, 1)[0], total(100, 20, 1)[0], total(100, 10, 2)[0]] == [
        "211",
        "121",
        "112",
    ]


def test_a_kernel_is_compiled_anew_when_the_file_of_an_intrinsic_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import number\nfrom spotmark._base.kernels import kernel\n"
        "@kernel\ndef total():\n    return number()\n"
    )

    def total(value):
        (tmp_path / "inner.py").write_text(
            "from numba import extending, types\n"
            f"def emit(context, *_):\n    return context.get_constant(types.intp, {value})\n"
            "@extending.intrinsic\ndef number(_):\n    return types.intp(), emit\n"
        )
        program = "from outer import total; print(total())"
        return run(tmp_path, program, PYTHONPATH=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")[0]

    assert [total(1), total(2)] == [["1"], ["2"]]


def test_the_command_says_once_on_a_pipe_that_it_compiles_and_a_program_is_told_nothing(tmp_path):
    two_kernels = """
import numpy
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.classes import TokenClassifier
GumbelLaw().cells(numpy.ones(1)), TokenClassifier().classes(numpy.uint32([1]))
"""
    command = f"""
import spotmark.cli.main
from spotmark.__main__ import main
spotmark.cli.main.run = lambda: exec({two_kernels!r})
main()
"""
    notice = "Compiling numerical kernels, which later runs will reuse.\n"
    assert run(tmp_path, command) == ([], notice)
    assert run(tmp_path, command) == ([], "")
    assert run(tmp_path / "other", two_kernels) == ([], "")
