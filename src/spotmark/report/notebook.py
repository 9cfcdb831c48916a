"""A result as a fragment of HTML, for a notebook or for someone else's page.

A style sheet would apply to the whole page, so the fragment has only inline styles. It takes its
colours from the page, except in the passages.
"""

from spotmark.documents.document import Document, DocumentText
from spotmark.errors import InputError
from spotmark.report.document import CheckedDocument
from spotmark.report.html import load_template
from spotmark.result import Result
from spotmark.text.display import visible
from spotmark.text.limits import as_text


def render_fragment(result: Result, source: Document | None) -> str:
    """Return a result's verdict, and with a `source` also its text, shaded as a report's is."""
    source = source or Document("", not_checked=result.not_checked)
    document = CheckedDocument("", source, result).for_sharing()
    stretches = [
        (visible(document.text, left, right, keep_direction=True), kind, document.profile_of(place))
        for start, end, place in document.sections()
        for left, right, kind in document.stretches(start, end)
    ]
    template = load_template("spotmark.report", "fragment.html")
    html = template.render(document=document, stretches=stretches)
    # A fragment cannot declare its encoding, so it is plain ASCII.
    return html.encode("ascii", "xmlcharrefreplace").decode()


def document_for(result: Result, text: str) -> Document:
    """Return the document of a caller's text, unless its length shows that it was not checked."""
    tokens = result.tokens
    if tokens is None or tokens.end is None:
        raise InputError("This result has no places in a text: it is of token ids, or a verdict.")
    text_length = len(as_text(text, "The text"))
    is_same_length = tokens.end[-1] == text_length if len(tokens) else not text.strip()
    if not is_same_length:
        raise InputError("This is not the text that was checked: its length differs.")
    if isinstance(text, DocumentText):
        return text.document
    return Document(text, not_checked=result.not_checked)
