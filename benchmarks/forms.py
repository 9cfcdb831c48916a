"""What editors, pages and evaders make of a text. The tests use these too."""

import json
import re
import subprocess
import tempfile
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

OFFICE_FILTERS = {
    "docx": "docx:MS Word 2007 XML",
    "odt": "odt:writer8",
    "html": "html:HTML (StarWriter)",
    "rtf": "rtf:Rich Text Format",
    "txt": "txt:Text (encoded):UTF8",
    "pdf": "pdf",
}


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def hyphenated(text: str, width: int = 50) -> str:
    """Wrapped, with a long word cut wherever three of its letters fit."""
    lines = []
    for rest in text.split("\n"):
        while len(rest) > width:
            cut = re.match(r"(.* [a-z]{3,})(?=[a-z]{3})[a-z]{3}$", rest[: width + 2])
            line = cut[1] if cut else textwrap.wrap(rest, width, break_on_hyphens=False)[0]
            lines.append(line + "-" * bool(cut))
            rest = rest[len(line) :].lstrip()
        lines.append(rest)
    return "\n".join(lines)


def crlf(text: str) -> str:
    return text.replace("\n", "\r\n")


def typeset(text: str) -> str:
    text = re.sub(r'(?<!\S)"', "“", text).replace('"', "”").replace("'", "’")
    return text.replace(" - ", " – ").replace("--", "—").replace("...", "…")


def swapped(latin: str, other: str) -> Callable[[str], str]:
    return lambda text: text.translate(str.maketrans(latin, other))


def ligatures(text: str) -> str:
    return text.replace("ffi", "ﬃ").replace("ff", "ﬀ").replace("fi", "ﬁ").replace("fl", "ﬂ")


def with_line_numbers(text: str) -> str:
    return "\n".join(f"{n:>3}  {line}" for n, line in enumerate(wrapped(text, 72).split("\n"), 1))


def with_note_numbers(text: str) -> str:
    numbers = count(1)
    return re.sub(r"(?<=[a-z]{2}\.)(?=\s|$)", lambda _: f"[{next(numbers)}]", text)


FORMS: dict[str, Callable[[str], str]] = {
    "CRLF": crlf,
    "curly quotes and dashes": typeset,
    "wrapped at 72": lambda text: wrapped(text, 72),
    "wrapped at 40, CRLF": lambda text: crlf(wrapped(text, 40)),
    "hyphenated at 50": hyphenated,
    "quoted in a reply": lambda text: textwrap.indent(wrapped(text, 68), "> ", lambda _: True),
    "blank lines lost": lambda text: text.replace("\n\n", "\n"),
    "doubled spaces": lambda text: text.replace(" ", "  "),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "zero-width spaces": lambda text: text.replace(" ", " \u200b"),
    "joiners between letters": "\u200d".join,
    "ligatures, split accents": lambda text: unicodedata.normalize("NFD", ligatures(text)),
    "Cyrillic а and е": swapped("ae", "ае"),
    "all look-alikes": swapped("aceijopsxyABCEHIKMOPTX", "асеіјοрѕхуАВСΕНІКМОРТХ"),
    "line numbers": with_line_numbers,
    "a note's number after each sentence": with_note_numbers,
    "backslashes before punctuation": lambda text: re.sub(r"[-.,!()*_#]", r"\\\g<0>", text),
    "a string of JSON": lambda text: json.dumps({"answer": text}),
    "several at once": lambda text: crlf(
        swapped("o", "о")(wrapped(typeset(ligatures(text)), 60)).replace(" ", "\u00a0")
    ),
}


def saved_by_libreoffice(files: Sequence[Path], kind: str, folder: Path) -> list[Path]:
    """`kind` is one of OFFICE_FILTERS. Plain text must be in UTF-8 with a byte order mark."""
    with tempfile.TemporaryDirectory() as settings:
        private = f"-env:UserInstallation={Path(settings).as_uri()}"
        convert = "--headless", "--convert-to", OFFICE_FILTERS[kind], "--outdir", folder
        as_document = ["--infilter=HTML (StarWriter)"] * (files[0].suffix == ".html")
        command = ["soffice", private, *as_document, *convert, *files]
        subprocess.run(command, check=True, capture_output=True)
    return [folder / f"{file.stem}.{kind}" for file in files]
