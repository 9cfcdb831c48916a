"""What a report says of how a result came about, so that someone else can repeat it."""

import unicodedata
from collections import Counter
from collections.abc import Mapping

from spotmark.report.document import CheckedDocument
from spotmark.result import Result
from spotmark.text.display import visible_line
from spotmark.text.readings import AS_WRITTEN
from spotmark.text.repairs.characters import BLANKS

_KINDS = {
    "text": "plain text",
    "html": "HTML",
    "docx": "Word file",
    "pdf": "PDF",
    "odt": "OpenDocument text",
    "rtf": "RTF",
    "epub": "EPUB",
    "latex": "LaTeX",
    "notebook": "Jupyter notebook",
    "mail": "mail or saved web page",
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
    "indents": "indents",
    "doubled_spaces": "doubled spaces",
    "paragraphs": "lost blank lines",
    "quotes": "curly quotes",
    "dashes": "typeset dashes",
    "markdown": "the rendering of Markdown",
    "source": "the typesetting of LaTeX",
}
_MOST_LISTED = 8


def undone(result: Result) -> str | None:
    if result.reading in (None, AS_WRITTEN):
        return None
    return listed([_REPAIRS[name] for name in str(result.reading).split("+")])


def hidden_kinds(counts: Mapping[str, int]) -> str:
    """
    >>> hidden_kinds({"U+200B": 2, "U+0430": 1200, "U+00A0": 1})
    '1,200 look-alike letters, 2 invisible characters and 1 unusual space'
    """
    kinds: Counter[str] = Counter()
    for code, count in counts.items():
        character = _character(code)
        if character.isspace() or character in BLANKS:
            kinds["unusual space"] += count
        elif unicodedata.category(character)[0] in "CM":
            kinds["invisible character"] += count
        else:
            kinds["look-alike letter"] += count
    return listed([counted(count, kind) for kind, count in kinds.most_common()])


def provenance(document: CheckedDocument) -> dict[str, str]:
    result, method, source = document.result, document.result.method, document.source
    size = counted(len(source.text), "character")
    if source.page_starts:
        size = f"{counted(len(source.page_starts), 'page')}, {size}"
    withheld = {
        "Profiles": f"{method.profiles_tried:,} tried",
        "Detail": "limited by the access token: evidence is given only in bands",
    }
    facts = {
        "Input": f"{_KINDS[source.kind]}, {size}",
        "SHA-256": source.sha256,
        **(withheld if document.coarse else _how(result)),
        "Version": f"spotmark {method.spotmark_version}",
    }
    if found := Counter(result.hidden_characters).most_common():
        names = [
            f"{code} {unicodedata.name(_character(code), '').lower()} × {n:,}" for code, n in found
        ]
        facts["Hidden"] = listed(names, _MOST_LISTED)
    return facts


def _how(result: Result) -> dict[str, str]:
    method = result.method
    reading = f"after undoing {repairs}" if (repairs := undone(result)) else "as written"
    gave = listed(str(method.assist_gave).split("+"))
    places = {
        "Passages": f"{method.passages}: the edit model, and a test of each paragraph by itself",
        "Token marks": f"{method.localizer} localizer",
    }
    return {
        "Profile": visible_line(result.profile) + _best_of(method.profiles_tried),
        "Format": f"{method.format} ({method.format_version}), "
        f"context width {method.context_width}",
        "Reading": reading + _best_of(method.readings_tried),
        "Verdict": f"{method.test} test ({method.calibration}), "
        f"reference {visible_line(method.reference)}",
        **({"Assist": f"{visible_line(method.assist)}, with {gave}"} if method.assist else {}),
        **(places if method.localizer else {}),
    }


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _best_of(tried: int) -> str:
    return f" (the best of {tried:,} tried)" * (tried > 1)


def _character(code: str) -> str:
    return chr(int(code.removeprefix("U+"), 16))


def listed(items: list[str], most: int = 99) -> str:
    *head, last = items if len(items) <= most else [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(head)} and {last}" if head else last
