"""How much evidence is left in a screenshot of an answer, and in a scan of a printed one.

    python benchmarks/scans.py benchmarks/data/test.jsonl

Chromium renders each answer's Markdown. A scan is its printed PDF at 200 dpi, turned a little,
blurred, with noise, and saved as JPEG in a PDF. The tests use the same pictures.
"""

import argparse
import json
import random
import shutil
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2
from markdown_it import MarkdownIt
from PIL import Image, ImageFilter
from playwright.sync_api import sync_playwright

import spotmark

# How many answers of each kind are taken. They are about the shares among the English answers.
KINDS = {"prose": 4, "markdown": 4, "rewrite": 2, "sums": 1, "code": 1}
CHAT = "font: 16px/1.6 'Liberation Sans'; width: 720px; margin: 24px"
# The style of each screenshot's page, and the screen's pixels for each of the page's.
SCREENS = {
    "screenshot": (CHAT, 1),
    "dark screenshot, dense screen": (f"{CHAT}; background: #212121; color: #ececec", 2),
    "screenshot, small type": ("font: 12px/1.5 'DejaVu Sans'; width: 600px; margin: 16px", 1),
}
PRINTED = "font: 12pt/1.3 'Liberation Serif'"
WRONG_KEYS = 40


def page_of(markdown: str, style: str) -> str:
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown)
    rules = "pre {white-space: pre-wrap} td, th {padding: 4px 16px; text-align: left}"
    return f'<style>{rules}</style><body style="{style}">{body}'


def screenshot(browser: Any, markdown: str, style: str = CHAT, scale: int = 1) -> bytes:
    with browser.new_page(
        viewport={"width": 800, "height": 300}, device_scale_factor=scale
    ) as page:
        page.set_content(page_of(markdown, style))
        return page.screenshot(full_page=True)


def printed(browser: Any, markdown: str) -> bytes:
    with browser.new_page() as page:
        page.set_content(page_of(markdown, PRINTED))
        margin = dict.fromkeys(("top", "right", "bottom", "left"), "25mm")
        return page.pdf(format="A4", margin=margin)


def scanned_pages(pdf: bytes, seed: int = 0) -> list[Image.Image]:
    rng = np.random.default_rng(seed)
    pages = []
    for page in pypdfium2.PdfDocument(pdf):
        image = page.render(200 / 72, grayscale=True).to_pil()
        skew = rng.uniform(0.5, 1.5) * rng.choice([-1, 1])
        image = image.rotate(skew, Image.Resampling.BICUBIC, fillcolor=255)
        grey = 25 + 0.85 * np.asarray(image.filter(ImageFilter.GaussianBlur(0.6)))
        pages.append(Image.fromarray(rng.normal(grey, 8).clip(0, 255).astype(np.uint8)))
    return pages


def as_pdf(pages: list[Image.Image]) -> bytes:
    file = BytesIO()
    pages[0].save(file, "PDF", save_all=True, append_images=pages[1:], resolution=200, quality=70)
    return file.getvalue()


def chosen_answers(path: Path) -> list[dict[str, Any]]:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(rows)
    # A few answers stray into other scripts, which are another language's to read.
    rows = [row for row in rows if np.mean([char.isascii() for char in row["text"]]) > 0.95]
    return [
        row
        for kind, count in KINDS.items()
        for row in [row for row in rows if row["kind"] == kind][:count]
    ]


def pictures_of(rows: list[dict[str, Any]], build: Path) -> Iterator[tuple[str, list[Path]]]:
    forms = [*SCREENS, "scan"]
    files = {form: [build / form / row["id"] for row in rows] for form in forms}
    if not all(file.exists() for form in forms for file in files[form]):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for form in forms:
                (build / form).mkdir(parents=True, exist_ok=True)
                for seed, (row, file) in enumerate(zip(rows, files[form], strict=True)):
                    if form == "scan":
                        file.write_bytes(as_pdf(scanned_pages(printed(browser, row["text"]), seed)))
                    else:
                        file.write_bytes(screenshot(browser, row["text"], *SCREENS[form]))
    yield from files.items()


def check(row: dict[str, Any], text: str, key: int | None = None) -> spotmark.Result:
    config = row["config"] if key is None else row["config"] | {"key": key}
    profile = spotmark.Profile(row["format"], config, row["tokenizer"])
    return spotmark.Verifier(profile).check(text, localize=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build/scans"))
    arguments = parser.parse_args()
    rows = chosen_answers(arguments.answers)
    written = [check(row, row["text"]) for row in rows]
    whole = sum(result.log10_p for result in written)
    print(f"as written: {sum(r.verdict == 'watermarked' for r in written)} of {len(rows)} found")
    keys = random.Random(1)
    for form, files in pictures_of(rows, arguments.build):
        read = list(zip(rows, map(spotmark.read_document, files), strict=True))
        results = [check(row, text) for row, text in read]
        found = sum(result.verdict == "watermarked" for result in results)
        kept = sum(result.log10_p for result in results) / whole
        warned = sum(bool(result.not_checked) for result in results)
        print(f"{form}: {found} found, {kept:.1%} of the evidence kept, {warned} with a warning")
        if form == "scan":  # Under another key, a text is unmarked.
            null = np.array(
                [check(*each, keys.getrandbits(63)).p_value for each in read * WRONG_KEYS]
            )
            rates = (f"{np.mean(null <= level):.2%} at {level}" for level in (0.05, 0.01, 0.001))
            print(f"{len(null):,} checks of the scans under wrong keys: {', '.join(rates)}")


if __name__ == "__main__":
    main()
