"""What a report says of how a result came about, so that someone else can repeat it."""

from spotmark.report.document import CheckedDocument
from spotmark.report.formatting import counted, listed
from spotmark.report.hidden import list_hidden_characters
from spotmark.report.numbering import PAGE_NOUNS
from spotmark.result import Result
from spotmark.text.display import visible_line
from spotmark.text.readings import AS_WRITTEN

_FILE_TYPES = {
    "text": "plain text",
    "html": "HTML",
    "docx": "Word file",
    "doc": "Word 97 file",
    "slides": "slides",
    "spreadsheet": "spreadsheet",
    "subtitles": "subtitles",
    "pdf": "PDF",
    "odt": "OpenDocument text",
    "rtf": "RTF",
    "epub": "EPUB",
    "latex": "LaTeX",
    "notebook": "Jupyter notebook",
    "mail": "mail or saved web page",
    "picture": "picture",
}
_REPAIRS = {
    "invisible": "invisible characters",
    "odd_spaces": "unusual spaces",
    "look_alikes": "look-alike letters",
    "ligatures": "ligatures",
    "compatibility": "wide or styled characters",
    "accents": "split accents",
    "odd_breaks": "unusual line breaks",
    "reply_marks": "reply marks",
    "tables": "the copying of a table",
    "wrapping": "line wrapping",
    "string_escapes": "a string's escapes",
    "backslashes": "backslashes before punctuation",
    "entities": "HTML entities",
    "mojibake": "a wrong code page",
    "line_numbers": "line numbers",
    "note_numbers": "the numbers of notes",
    "indents": "indents",
    "doubled_spaces": "doubled spaces",
    "paragraphs": "lost blank lines",
    "quotes": "curly quotes",
    "dashes": "typeset dashes",
    "markdown": "the rendering of Markdown",
    "formulas": "the typesetting of formulas",
    "note_marks": "added note marks and citations",
    "source": "the typesetting of LaTeX",
}


def provenance(document: CheckedDocument) -> dict[str, str]:
    """Return the lines of the section "How it was checked", by label."""
    source = document.source
    method = document.result.method
    size = counted(len(source.text), "character")
    if source.page_starts:
        noun = PAGE_NOUNS.get(source.kind, "page")
        size = f"{counted(len(source.page_starts), noun)}, {size}"
    lines = {"Input": f"{_FILE_TYPES[source.kind]}, {size}", "SHA-256": source.sha256}
    if recognition := describe_recognition(document):
        lines["Input"] += f", read {recognition}"
    if document.coarse:
        lines["Profiles"] = f"{method.profiles_tried:,} tried"
        lines["Detail"] = "limited by the access token: evidence is given only in bands"
    else:
        lines |= _describe_method(document)
    lines["Version"] = f"spotmark {method.spotmark_version}"
    if document.result.hidden_characters:
        lines["Hidden"] = list_hidden_characters(document.result.hidden_characters)
    return lines


def _describe_method(document: CheckedDocument) -> dict[str, str]:
    """Return the lines on the profile, the reading and the tests behind a result, by label."""
    result = document.result
    method = result.method
    repairs = describe_repairs(result)
    reading = f"after undoing {repairs}" if repairs else "as written"
    lines = {
        "Profile": _best_of(visible_line(result.profile), method.profiles_tried),
        "Format": f"{method.format} ({method.format_version}), "
        f"context width {method.context_width}",
        "Reading": _best_of(reading, method.readings_tried),
        "Verdict": f"{method.test} test ({method.calibration}), "
        f"reference {visible_line(method.reference)}",
    }
    if method.assist:
        features = listed(str(method.assist_gave).replace("_", " ").split("+"))
        lines["Assist"] = f"{visible_line(method.assist)}, with {features}"
    if method.localizer:
        basis = "the edit model"  # Token ids have no sentences.
        if document.text:
            basis = "a sentence model, and a test of each sentence by itself"
        lines["Passages"] = f"{method.passages}: {basis}"
        lines["Token marks"] = f"{method.localizer} localizer"
    return lines


def describe_recognition(document: CheckedDocument) -> str | None:
    """Say that text recognition was used, and in which language. Return None if it was not."""
    language = document.source.ocr_language or document.result.ocr_language
    return f"with text recognition (OCR) in the language {language}" if language else None


def describe_repairs(result: Result) -> str | None:
    """List in words what was undone before the text was scored. Return None if nothing was."""
    if result.reading is None or result.reading == AS_WRITTEN:
        return None
    return listed([_REPAIRS[name] for name in result.reading.split("+")])


def _best_of(choice: str, tried: int) -> str:
    """Add to a choice how many were tried, if it was not the only one."""
    return f"{choice} (the best of {tried:,} tried)" if tried > 1 else choice
