"""The report as one HTML file that loads nothing and runs nothing."""

import datetime
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import jinja2
from markupsafe import Markup

from spotmark._base.writing import CHECKSUM_PLACEHOLDER, add_checksum
from spotmark.report import chart, files
from spotmark.report.document import CheckedDocument
from spotmark.report.files import FileRow
from spotmark.report.markup import colour_of, has_token_detail, marked_up
from spotmark.report.provenance import provenance
from spotmark.report.wording import dateline, wording_of
from spotmark.text.display import visible_line

_SIGNATURE = b'<meta name="generator" content="spotmark">'


class ReportPart(NamedTuple):
    """One file's share of a report. It takes far less memory than its `CheckedDocument`."""

    row: FileRow
    article: Markup = Markup()
    anchor: str = ""

    @classmethod
    def of(cls, document: CheckedDocument, number: int | None = None) -> Self:
        """It has a `number` in a report of several."""
        document = document.for_sharing()
        anchor, row = f"text-{number or 1}", FileRow.of(document)
        article = template("spotmark.report", "document.html").render(
            document=document,
            row=row,
            summary=wording_of(document),
            id=anchor,
            is_listed=bool(number),
        )
        return cls(row, Markup(article), anchor)


def render_html(documents: Sequence[CheckedDocument]) -> str:
    several = len(documents) > 1
    parts = [ReportPart.of(each, n if several else None) for n, each in enumerate(documents, 1)]
    return render_parts(parts, documents[0].reference, is_list=several)


def render_parts(parts: Sequence[ReportPart], reference: str, *, is_list: bool) -> str:
    return render_page(
        "spotmark.report",
        "report.html",
        parts=sorted(parts, key=lambda part: part.row.rank),
        rows=[part.row for part in parts],
        is_list=is_list,
        dateline=dateline(datetime.date.today(), reference),
    )


def render_page(package: str, name: str, **values: Any) -> str:
    """Render the template of a whole page, with a checksum that shows if it is edited later."""
    page = template(package, name).render(checksum=CHECKSUM_PLACEHOLDER, **values)
    return add_checksum(page.encode()).decode()


def is_report(content: bytes) -> bool:
    """Whether a file, by its opening, is an earlier report."""
    return _SIGNATURE in content[:512]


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
    helpers = provenance, marked_up, colour_of, has_token_detail
    environment.globals.update({each.__name__: each for each in helpers}, chart=chart, files=files)
    return environment.get_template(name)
