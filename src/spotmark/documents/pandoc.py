"""This module reads LaTeX through pandoc, and makes up for what pandoc leaves out."""

import re
from collections.abc import Iterator
from itertools import groupby

from spotmark.documents.document import LARGE_PICTURES, Document, join_documents
from spotmark.documents.html import parse_html
from spotmark.documents.subprocesses import convert_to_html
from spotmark.errors import InputError
from spotmark.text.files import decode

# pandoc leaves these parts out, and says nothing.
_UNREAD_LATEX = {
    "the files that it includes": r"\\(input|include|subfile|import|includepdf|lstinputlisting)\b",
    LARGE_PICTURES: r"\\includegraphics",
}
_LATEX_COMMENT = re.compile(
    r"(?m)^[ \t]*%.*\n|(?<!\\)%.*|\\iffalse\b(?s:.*?)(?:\\fi\b|\Z)"
    r"|\\begin\{comment\}(?s:.*?)(?:\\end\{comment\}|\Z)"
)
_LATEX_COMMAND = re.compile(
    r"\\(?:begin|end|input|include\w*|label|\w*ref|cite\w*)(?:\[[^]\n]*\])?\{[^{}\n]*\}|\\[A-Za-z]+\*?|[{}]"
)
_ABSTRACT = re.compile(r"\\(begin|end)\{abstract\}")  # pandoc takes it for metadata, and hides it.
_APOSTROPHE = re.compile(r"\\textquotesingle(?:\{\}| )?")  # pandoc 2 drops it.
_WORD = re.compile(r"[^\W\d_]+")
_FEWEST_DROPPED_WORDS = 8
_LEAST_SHARE_OF_LETTERS = 0.7  # With fewer, it is a formula or code, and not prose.


def read_latex(content: bytes) -> Document:
    """Read a LaTeX file as it would be typeset, or as it stands if pandoc fails on it.

    A model may have written the LaTeX itself, so the source is kept in the formatting.
    """
    source = re.sub("\r\n?", "\n", decode(content))
    uncommented = _LATEX_COMMENT.sub("", source)
    unread = tuple(part for part, regex in _UNREAD_LATEX.items() if re.search(regex, uncommented))
    simplified = _APOSTROPHE.sub("'", _ABSTRACT.sub("\n\n", source))
    try:
        typeset = parse_html(convert_to_html(simplified, "latex"))
    except InputError as error:
        failure = f"its text as typeset, so only the raw LaTeX was scored ({str(error)[:-1]})"
        return Document(source, not_checked=(failure, *unread))
    document = join_documents([typeset, *map(Document, _dropped_prose(uncommented, typeset.text))])
    formatting = document.formatting._replace(source=uncommented)
    return Document(document.text, formatting, not_checked=unread)


def _dropped_prose(source: str, typeset: str) -> Iterator[str]:
    """Yield the prose of a LaTeX source that is missing from the text that pandoc made of it.

    pandoc drops whatever is within a command that it does not know. A word counts as kept if it
    is one of three in a row that the typeset text also has.
    """
    body = _LATEX_COMMAND.sub("", _APOSTROPHE.sub("'", source).split("\\begin{document}")[-1])
    typeset_words = _WORD.findall(typeset)
    trigrams = set(zip(typeset_words, typeset_words[1:], typeset_words[2:], strict=False))
    words = list(_WORD.finditer(body))
    kept = set()
    for i in range(len(words)):
        if tuple(word[0] for word in words[i : i + 3]) in trigrams:
            kept.update(words[i : i + 3])
    for is_kept, group in groupby(words, lambda word: word in kept):
        stretch = list(group)
        if not is_kept and len(stretch) >= _FEWEST_DROPPED_WORDS:
            prose = body[stretch[0].start() : stretch[-1].end() + 1].strip()
            letters = sum(map(str.isalpha, prose))
            if letters >= _LEAST_SHARE_OF_LETTERS * len(" ".join(prose.split())):
                yield prose
