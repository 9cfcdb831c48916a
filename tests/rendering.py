"""Markdown as pandoc, LibreOffice and Chromium render it, and what is left of its mark."""

import hashlib
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from forms import saved_by_libreoffice
from playwright.sync_api import sync_playwright

import spotmark

_MARKDOWN = re.compile(r"\*\*|^ *(#|[-*] |\d+\. |```|\|)", re.MULTILINE)
_BY_PANDOC = {kind: kind for kind in ("docx", "odt", "html", "rtf", "epub")}
_BY_PANDOC |= {"tex": "latex", "txt": "plain"}
_BY_LIBREOFFICE = "docx", "odt", "html", "rtf", "txt", "pdf"


def by_pandoc(markdown: str, file: Path) -> Path:
    whole = ["--standalone", "--metadata=pagetitle:Answer"] * (file.suffix != ".txt")
    command = ["pandoc", "--from=gfm", f"--to={_BY_PANDOC[file.suffix[1:]]}", *whole, "-o", file]
    subprocess.run(command, input=markdown.encode(), check=True, capture_output=True)
    return file


def copied(page: Any, html: str) -> dict[str, str]:
    """What selecting all of a page, and pasting it, gives a form and a rich editor."""
    page.set_content(html)
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.press("ControlOrMeta+C")
    page.set_content("<textarea onpaste=\"this.rich = event.clipboardData.getData('text/html')\">")
    page.locator("textarea").press("ControlOrMeta+V")
    return page.locator("textarea").evaluate("box => ({txt: box.value, html: box.rich})")


def _render(texts: list[str], folder: Path) -> None:
    for name in "pandoc", "LibreOffice", "Chromium":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for i, text in enumerate(texts):
        for suffix in _BY_PANDOC:
            by_pandoc(text, folder / f"pandoc/{i}.{suffix}")
    pages = [folder / f"pandoc/{i}.html" for i in range(len(texts))]
    for kind in _BY_LIBREOFFICE:
        saved_by_libreoffice(pages, kind, folder / "LibreOffice")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for i, file in enumerate(pages):
            for suffix, content in copied(page, file.read_text(encoding="utf-8")).items():
                (folder / f"Chromium/{i}.{suffix}").write_text(content, encoding="utf-8")
            page.set_content(file.read_text(encoding="utf-8"))
            page.pdf(path=folder / f"Chromium/{i}.pdf")
    (folder / "done").touch()


def forms_of(texts: list[str], build: Path) -> Iterator[tuple[str, list[Path]]]:
    folder = build / hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
    if not (folder / "done").exists():
        _render(texts, folder)
    for first in sorted(folder.glob("*/0.*"), key=lambda file: (file.suffix, file.parent)):
        files = [first.with_stem(str(i)) for i in range(len(texts))]
        yield f"{first.suffix} by {first.parent.name}", files


def answers_in(paths: list[str]) -> Iterator[tuple[str, spotmark.Profile]]:
    for path in paths:
        for row in map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()):
            name = re.sub("-(gumbel|dual-key)$", "", row["format"])
            yield row["text"], spotmark.Profile(name, row["config"], row["tokenizer"])


def evidence_kept(paths: list[str], build: Path) -> Iterator[tuple[str, str, float, float]]:
    """For each form, how many are found, and the shares kept as written and with readings."""
    texts, profiles = zip(*(a for a in answers_in(paths) if _MARKDOWN.search(a[0])), strict=True)

    def measured(versions: list[str], readings: str = "auto") -> tuple[str, float]:
        results = [
            spotmark.Verifier(profile, readings=readings).check(text, localize=False)
            for profile, text in zip(profiles, versions, strict=True)
        ]
        found = sum(result.verdict == "watermarked" for result in results)
        return f"{found} of {len(results)}", sum(result.log10_p for result in results)

    found, whole = measured(list(texts))
    yield "as generated", found, 1, 1
    for name, files in forms_of(list(texts), build):
        versions = list(map(spotmark.read_document, files))
        (found, kept), (_, unaided) = measured(versions), measured(versions, "as_written")
        yield name, found, unaided / whole, kept / whole
