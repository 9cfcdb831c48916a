import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_readme_leads_to_each_page_and_no_link_is_broken(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\(([\w/-]+\.md|)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        assert {anchor} <= {"", *anchors(page.parent / name if name else page)}, (name, anchor)


@pytest.mark.parametrize("name", ["methods.md", "architecture.md"])
def test_a_page_names_only_modules_that_exist(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert len(paths) > 20
    assert paths == {
        path for path in paths for at in (ROOT, ROOT / "src/spotmark") if (at / path).exists()
    }


def test_the_reviewers_tutorial_prints_what_it_shows(tmp_path):
    page = (ROOT / "docs/reviewing.md").read_text(encoding="utf-8")
    commands, shown = re.search(
        "```sh\n(mkdir.*?)```\n\n```text\n(.*?)```", page, re.DOTALL
    ).groups()
    (tmp_path / "src").symlink_to(ROOT / "src")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert (
        subprocess.check_output(commands, shell=True, cwd=tmp_path, env=environment, text=True)
        == shown
    )
