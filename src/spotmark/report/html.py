"""The report as one HTML file that loads nothing and runs nothing."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from spotmark.report import chart
from spotmark.report.document import Document
from spotmark.report.markup import has_token_detail, marked_up
from spotmark.report.provenance import provenance, span_label
from spotmark.report.wording import wording_of
from spotmark.text.display import visible_line

_SIGNATURE = b'<meta name="generator" content="spotmark">'


def render_html(documents: Sequence[Document], unread: Sequence[str] = ()) -> str:
    """`unread` says of each other file why it was not checked."""
    return template("spotmark.report", "report.html").render(documents=documents, unread=unread)


def is_report(path: Path) -> bool:
    """Whether a file is an earlier report, which a new one may replace."""
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)


@cache
def template(package: str, name: str) -> jinja2.Template:
    """Another package's can include the report's style."""
    loaders = [jinja2.PackageLoader(each) for each in (package, "spotmark.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["visible"] = visible_line
    helpers = wording_of, provenance, span_label, marked_up, has_token_detail
    environment.globals.update({each.__name__: each for each in helpers}, chart=chart)
    return environment.get_template(name)
