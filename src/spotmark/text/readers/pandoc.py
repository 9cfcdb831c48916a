"""RTF and LaTeX, through pandoc. In its sandbox it opens no file that a document names."""

import re
import shutil

from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.files import decode
from spotmark.text.formatting import Formatted, formatting_of
from spotmark.text.readers.extract import EMBEDDED, LARGE_PICTURES, Extract
from spotmark.text.readers.programs import TOO_LARGE, run_reader
from spotmark.text.readers.web_page import read_markup

# pandoc leaves these out of an RTF file, and says nothing.
_UNREAD_RTF = {
    rb"\\shptxt\b|\\dptxbxtext\b": "its text boxes",
    rb"\\pichgoal([4-9]|\d\d)\d{3}": LARGE_PICTURES,
    rb"\\objemb\b": EMBEDDED,
    rb"\\annotation\b": "its comments",
}
_PICTURE_DATA = re.compile(rb"[\da-fA-F\r\n]{1000,}")
_INCLUDED = re.compile(r"\\(input|include|subfile|import|includepdf|lstinputlisting)\b")
_SKIPPED_WORDS = re.compile(r"^\[INFO\] Skipped '(\\\w+)[^']*?(?:\w+,?\s+){8}", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*%.*\n|(?<!\\)%.*", re.MULTILINE)
# So that the title and the abstract are shown, which pandoc takes for data about the document.
_AS_BODY = re.compile(r"\\(begin|end)\{abstract\}")
_OUT_OF_MEMORY = 251


def read_rtf(content: bytes) -> Extract:
    markup, _ = _converted(decode(_PICTURE_DATA.sub(b"", content.rstrip(b"\0"))), "rtf")
    unread = tuple(what for sign, what in _UNREAD_RTF.items() if re.search(sign, content))
    return Extract(read_markup(markup).text, not_checked=unread)


def read_latex(content: bytes) -> Extract:
    """A model may have written the LaTeX itself, so the source is kept for a reading."""
    source = re.sub("\r\n?", "\n", decode(content))
    uncommented = _COMMENT.sub("", source)
    unread = ["the files that it includes"] * bool(_INCLUDED.search(uncommented))
    try:
        markup, log = _converted(_AS_BODY.sub("\n\n", source), "latex")
    except InputError as error:
        typeset = f"its text as typeset, so only the raw LaTeX was scored ({str(error)[:-1]})"
        return Extract(source, not_checked=(typeset, *unread))
    if commands := ", ".join(list(dict.fromkeys(_SKIPPED_WORDS.findall(log)))[:5]):
        unread.append(f"text within LaTeX commands that pandoc does not know: {commands}")
    unread += [LARGE_PICTURES] * ("\\includegraphics" in uncommented)
    text = read_markup(markup).text
    formatting = formatting_of(text)._replace(source=uncommented)
    return Extract(Formatted.of(text, formatting), not_checked=tuple(unread))


def _converted(source: str, kind: str) -> tuple[str, str]:
    """As HTML, with pandoc's log."""
    if (program := shutil.which("pandoc")) is None:
        raise InputError("Reading it needs pandoc 2.15 or later on the path. Install that.")
    if len(source) > limits.MAX_MARKUP_BYTES:
        raise InputError(
            f"It is over the limit of {limits.MAX_MARKUP_BYTES // 10**6} MB of markup."
        )
    memory = "+RTS", f"-M{limits.MAX_READING_MEMORY}", "-RTS"
    options = "--sandbox", "--verbose", "--wrap=none", "--no-highlight", "--mathjax", "--to=html"
    done = run_reader([program, *memory, *options, f"--from={kind}"], source.encode())
    if done.returncode == _OUT_OF_MEMORY:
        raise InputError(f"It {TOO_LARGE}. Split it.")
    if done.returncode:  # Its message would quote the text.
        line = re.search(rb"Error at .*?line (\d+)", done.stderr)
        where = f", at line {int(line[1])}" if line else ""
        raise InputError(f"It is damaged, or pandoc cannot follow it{where}. Save it as a PDF.")
    return done.stdout.decode(), done.stderr.decode(errors="replace")
