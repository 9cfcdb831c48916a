"""RTF and LaTeX, through pandoc. In its sandbox it opens no file that a document names."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from spotmark.documents.document import Document
from spotmark.documents.extract import EMBEDDED, LARGE_PICTURES, join_documents
from spotmark.documents.programs import TOO_LARGE, run_reader
from spotmark.documents.web_page import read_markup
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.files import decode

# pandoc leaves these out of an RTF file, and says nothing.
_UNREAD_RTF = {
    rb"\\shptxt\b|\\dptxbxtext\b": "its text boxes",
    rb"\\pichgoal([4-9]|\d\d)\d{3}": LARGE_PICTURES,
    rb"\\objemb\b": EMBEDDED,
    rb"\\annotation\b": "its comments",
}
_PICTURE_DATA = re.compile(rb"[\da-fA-F\r\n]{1000,}")
_INCLUDED = re.compile(r"\\(input|include|subfile|import|includepdf|lstinputlisting)\b")
_UNSHOWN = re.compile(
    r"^[ \t]*%.*\n|(?<!\\)%.*|\\iffalse\b(?s:.*?)(?:\\fi\b|\Z)"
    r"|\\begin\{comment\}(?s:.*?)(?:\\end\{comment\}|\Z)",
    re.MULTILINE,
)
_COMMAND = re.compile(
    r"\\(?:begin|end|input|include\w*|label|\w*ref|cite\w*)(?:\[[^]\n]*\])?\{[^{}\n]*\}|\\[A-Za-z]+\*?|[{}]"
)
_WORD = re.compile(r"[^\W\d_]+")
_PHRASE, _FEWEST_DROPPED, _LEAST_LETTERS = 3, 8, 0.7  # Words, words, and a share of characters.
# So that the abstract is shown, which pandoc takes for data about the document.
_AS_BODY = re.compile(r"\\(begin|end)\{abstract\}")
_APOSTROPHE = re.compile(r"\\textquotesingle(?:\{\}| )?")  # Which pandoc 2 drops.
_OUT_OF_MEMORY = 251


def read_rtf(content: bytes) -> Document:
    markup = _converted(decode(_PICTURE_DATA.sub(b"", content.rstrip(b"\0"))), "rtf")
    unread = tuple(what for sign, what in _UNREAD_RTF.items() if re.search(sign, content))
    return replace(read_markup(markup), not_checked=unread)


def read_latex(content: bytes) -> Document:
    """A model may have written the LaTeX itself, so the source is kept for a reading."""
    source = re.sub("\r\n?", "\n", decode(content))
    shown = _UNSHOWN.sub("", source)
    unread = ["the files that it includes"] * bool(_INCLUDED.search(shown))
    unread += [LARGE_PICTURES] * ("\\includegraphics" in shown)
    plainer = _APOSTROPHE.sub("'", _AS_BODY.sub("\n\n", source))
    try:
        typeset = read_markup(_converted(plainer, "latex"))
    except InputError as error:
        why = f"its text as typeset, so only the raw LaTeX was scored ({str(error)[:-1]})"
        return Document(source, not_checked=(why, *unread))
    document = join_documents([typeset, *map(Document, _dropped(shown, typeset.text))])
    formatting = document.formatting._replace(source=shown)
    return Document(document.text, formatting, not_checked=tuple(unread))


def _dropped(source: str, typeset: str) -> Iterator[str]:
    """Prose that pandoc left out, as it does whatever is within a command that it does not know."""
    source = _COMMAND.sub("", _APOSTROPHE.sub("'", source).split("\\begin{document}")[-1])
    found, kept = list(_WORD.finditer(source)), _WORD.findall(typeset)
    words, is_kept = [each[0] for each in found], [False] * len(found)
    phrases = set(zip(*(kept[i:] for i in range(_PHRASE)), strict=False))
    for i in range(len(words)):
        if tuple(words[i : i + _PHRASE]) in phrases:
            is_kept[i : i + _PHRASE] = [True] * _PHRASE
    for were_kept, group in groupby(range(len(words)), is_kept.__getitem__):
        if not were_kept and len(own := list(group)) >= _FEWEST_DROPPED:
            prose = source[found[own[0]].start() : found[own[-1]].end() + 1].strip()
            if sum(map(str.isalpha, prose)) >= _LEAST_LETTERS * len(" ".join(prose.split())):
                yield prose


def _converted(source: str, kind: str) -> str:
    """As HTML."""
    if (program := shutil.which("pandoc")) is None:
        raise InputError("Reading it needs pandoc 2.15 or later on the path. Install that.")
    if len(source) > limits.MAX_MARKUP_BYTES:
        raise InputError(
            f"It is over the limit of {limits.MAX_MARKUP_BYTES // 10**6} MB of markup."
        )
    memory = "+RTS", f"-M{limits.MAX_READING_MEMORY}", "-RTS"
    options = "--sandbox", "--wrap=none", "--no-highlight", "--mathjax", "--to=html"
    done = run_reader([program, *memory, *options, f"--from={kind}"], source.encode())
    if done.returncode == _OUT_OF_MEMORY:
        raise InputError(f"It {TOO_LARGE}. Split it.")
    if done.returncode:  # Its message would quote the text.
        line = re.search(rb"Error at .*?line (\d+)", done.stderr)
        where = f", at line {int(line[1])}" if line else ""
        raise InputError(f"It is damaged, or pandoc cannot follow it{where}. Save it as a PDF.")
    return done.stdout.decode()
