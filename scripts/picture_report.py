"""Take the README's picture of the demo's report. Needs chromium on the path."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from spotmark.demo import check_sample
from spotmark.report.html import render_html

OUTPUT = Path(__file__).parent.parent / "docs/report.png"

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 880, "height": 1010})
    page.set_content(render_html([check_sample()[0]]))
    page.screenshot(path=OUTPUT)
