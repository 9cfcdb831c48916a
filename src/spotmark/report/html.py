"""The report as one HTML file that loads nothing and runs nothing."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from spotmark.report.document import Document, visible_line
from spotmark.report.wording import summarize

_SIGNATURE = b'<meta name="generator" content="spotmark">'


def render_html(documents: Sequence[Document]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spotmark.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["visible"] = visible_line
    return environment.get_template("report.html").render(documents=documents, summarize=summarize)


def is_report(path: Path) -> bool:
    """Whether a file is an earlier report, which a new one may replace."""
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
