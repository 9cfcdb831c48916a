"""The report as one HTML file that loads nothing and runs nothing."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import jinja2
from markupsafe import Markup

from spotmark._base.writing import CHECKSUM_PLACEHOLDER, add_checksum
from spotmark.report import chart, files, markup, places, wording
from spotmark.report.document import CheckedDocument
from spotmark.report.figures import figures
from spotmark.report.files import FileRow
from spotmark.report.formatting import dateline
from spotmark.report.hidden import HIDDEN_LEGEND
from spotmark.report.provenance import provenance
from spotmark.text.display import visible_line

OWN_OUTPUT = "It is one of spotmark's own reports or tables."
_PACKAGE = "spotmark.report"
_SIGNATURE = b'<meta name="generator" content="spotmark">'
_UNREAD_SIGNATURE = b'<article class="not_checked">'


class ReportPart(NamedTuple):
    """One file's part of a report. It takes far less memory than its `CheckedDocument`."""

    row: FileRow
    article: Markup = Markup()
    anchor: str = ""

    @classmethod
    def of(cls, document: CheckedDocument, number: int | None = None) -> Self:
        """Render a document's part. It has a `number` only in a report of several files.

        A report of several is the reviewer's. A report of one may be handed to that file's
        author, so it names no other file.
        """
        anchor = f"text-{number or 1}"
        row = FileRow.of(document)
        article = load_template(_PACKAGE, "document.html").render(
            document=document.for_sharing(), row=row, id=anchor, is_listed=number is not None
        )
        return cls(row, Markup(article), anchor)


def render_html(documents: Sequence[CheckedDocument]) -> str:
    """Return the whole report on one document, or on several with a list of them at the top."""
    is_list = len(documents) > 1
    parts = [ReportPart.of(one, n if is_list else None) for n, one in enumerate(documents, 1)]
    return render_parts(parts, documents[0].reference, is_list=is_list)


def render_parts(parts: Sequence[ReportPart], reference: str, *, is_list: bool) -> str:
    """Put rendered parts into one page, the flagged files first. `is_list` adds their table."""
    return render_page(_PACKAGE, "report.html", parts=parts, reference=reference, is_list=is_list)


def render_unread(row: FileRow, reference: str) -> str:
    """Return the whole report on one file that could not be checked, which says why."""
    article = load_template(_PACKAGE, "unread.html").render(row=row, reference=reference)
    return render_parts([ReportPart(row, Markup(article))], reference, is_list=False)


def render_page(package: str, name: str, **values: Any) -> str:
    """Render the template of a whole page, with a checksum that shows if it is edited later."""
    page = load_template(package, name).render(checksum=CHECKSUM_PLACEHOLDER, **values)
    return add_checksum(page.encode()).decode()


def is_report(content: bytes) -> bool:
    """Return whether a file opens like a report that spotmark wrote."""
    return _SIGNATURE in content[:512]


def is_own_output(content: bytes) -> bool:
    """Return whether a file is a report or a table that spotmark wrote."""
    return is_report(content) or files.is_table(content)


def is_unread_report(content: bytes) -> bool:
    """Return whether a whole report is one of `render_unread`, and so holds no result."""
    return _UNREAD_SIGNATURE in content


@cache
def load_template(package: str, name: str) -> jinja2.Template:
    """Load one of a package's templates. It may include this package's, such as the style."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(_PACKAGE)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["visible"] = visible_line
    environment.globals.update(chart=chart, files=files, markup=markup, places=places)
    environment.globals.update(wording=wording, HIDDEN_LEGEND=HIDDEN_LEGEND)
    environment.globals.update(dateline=dateline, figures=figures, provenance=provenance)
    return environment.get_template(name)
