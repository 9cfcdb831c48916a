"""What a reviewer is handed."""

import io
import textwrap
import zipfile

import docx
from documents import drawn, pdf_file, saved
from support import PROSE_AFTER, PROSE_BEFORE

MARKED = "essay-12.docx", "essay-25.pdf", "essay-39.txt"
# A picture as large as the page, as a scanner makes.
_SCAN = ["q 595 0 0 842 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G ID abcd EI Q"]


def word(*paragraphs):
    """A list among them is a table's row."""
    file = docx.Document()
    for each in paragraphs:
        if isinstance(each, str):
            file.add_paragraph(each)
        else:
            for cell, words in zip(file.add_table(1, len(each)).rows[0].cells, each, strict=True):
                cell.text = words
    return saved(file)


def pdf(text, scanned_pages=0):
    plain = text.encode("ascii", "ignore").decode().translate({ord(c): None for c in "()\\"})
    return pdf_file(drawn(textwrap.wrap(plain, 80)), *[_SCAN] * scanned_pages)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def class_of_eighty(answers):
    """By path, as a learning platform lays them out. Three students used one of the answers."""
    used = dict(zip((11, 42, 77), answers, strict=True))
    files = {}
    for n in range(80):
        parts = [f"Essay {n}. {PROSE_BEFORE}", *([used[n]] if n in used else []), PROSE_AFTER]
        name = "Zoë Müller" if n == 42 else f"Student {n}"
        files[f"{name}_{1000 + n}_assignsubmission_file/Essay.docx"] = word(*parts)
    return files


def forty_files(answer):
    """By name. Beside the MARKED, one is a picture, one partly scanned and one very short."""
    files = {}
    for n in range(1, 41):
        suffix = {12: "docx", 25: "pdf", 7: "pdf", 39: "txt"}.get(n, ("txt", "docx", "html")[n % 3])
        name = f"essay-{n}.{suffix}"
        parts = [f"Essay {n}. {PROSE_BEFORE}", *[answer] * (name in MARKED), PROSE_AFTER]
        files[name] = {
            "docx": lambda parts: word(*parts),
            "pdf": lambda parts: pdf(" ".join(parts), scanned_pages=2 * (len(parts) == 2)),
            "html": lambda parts: "".join(f"<p>{each}</p>" for each in parts).encode(),
            "txt": lambda parts: "\n\n".join(parts).encode(),
        }[suffix](parts)
    del files["essay-2.html"]
    return files | {"essay-2.png": b"\x89PNG\0", "essay-3.txt": b"See attached."}
