"""Small files of each kind, built by hand, and marked Markdown to put in them."""

import re
import shutil
import struct
import zipfile
from io import BytesIO

import numpy as np
import pytest
from support import MODEL, keyed_of

from spotmark.text.tokenizer import load_tokenizer

needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
needs_pandoc = pytest.mark.skipif(not shutil.which("pandoc"), reason="needs pandoc")

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_NOUNS = (
    "time water house light money world field river stone paper plant table music night road book "
    "fire game land life line love name point power room school side star story team tree wall word"
)


def saved(thing, **options):
    thing.save(content := BytesIO(), **options)
    return content.getvalue()


def archive(members):
    with zipfile.ZipFile(content := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return content.getvalue()


def compound_file(tree):
    """A file of old Office's. `tree` has a name and either under 4,096 bytes or a tree for each."""
    none, end = 0xFFFFFFFF, 0xFFFFFFFE
    entries, small, small_chains = [], bytearray(), []

    def chain(first, count):
        return [*range(first + 1, first + count), end][:count]

    def add(name, content, sibling):
        index, child, first, size = len(entries), none, end, 0
        entries.append(None)
        if isinstance(content, dict):
            for inner in content.items():
                child = add(*inner, child)
        else:
            first, size = len(small_chains), len(content)
            small.extend(content + bytes(-size % 64))
            small_chains.extend(chain(first, -(-size // 64)))
        entry_type = 2 if isinstance(content, bytes) else 1
        if index == 0:  # The root holds all the small streams, from the first sector on.
            entry_type, first, size = 5, 0, len(small)
        wide = name.encode("utf-16-le")
        fields = wide, len(wide) + 2, entry_type, none, sibling, child, first, size
        entries[index] = struct.pack("<64sHBx3I36xIQ", *fields)
        return index

    add("Root Entry", tree, none)
    sectors, chains, firsts = b"", [], []
    for data in small, struct.pack(f"<{len(small_chains)}I", *small_chains), b"".join(entries):
        firsts.append(len(chains))
        sectors += data + bytes(-len(data) % 512)
        chains += chain(len(chains), -(-len(data) // 512))
    fields = 1, firsts[2], 0, 4096, firsts[1], firsts[2] - firsts[1], end, 0, len(chains)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x9I", 62, 3, 0xFFFE, 9, 6, *fields
    )
    table = struct.pack(f"<{len(chains) + 1}I", *chains, 0xFFFFFFFD)
    return header.ljust(512, b"\xff") + sectors + table.ljust(512, b"\xff")


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def word_file(body, related=(), namespace=WORD, main="word/document.xml"):
    """`related` has a kind, a target and any content for each, whose ids are r0, r1 and so on."""

    def relations(rows):
        each = (
            f'<Relationship Id="r{i}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
            for i, (kind, target, *_) in enumerate(rows)
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    folder, name = main.split("/")
    spaces = f'xmlns:w="{namespace}" xmlns:r="{RELATIONS}"'
    return archive(
        {
            "_rels/.rels": relations([("officeDocument", f"/{main}")]),
            main: f"<w:document {spaces}><w:body>{body}</w:body></w:document>",
            f"{folder}/_rels/{name}.rels": relations(related),
            **{f"{folder}/{target}": content for _, target, content in related if content},
        }
    )


def open_document(body, **members):
    content = f"<document><body><text>{body}</text></body></document>"
    media_type = "application/vnd.oasis.opendocument.text"
    return archive({"mimetype": media_type, "content.xml": content, **members})


def drawn(lines, x=50, y=780):
    """Operators that draw lines one below the other, each by itself."""
    return [f"BT /F 10 Tf {x} {y - 13 * i} Td ({line}) Tj ET" for i, line in enumerate(lines)]


def pdf_file(*pages, letters=None, annotation=""):
    """Each page is a list of operators. `letters` says what some codes of its font extract as."""

    def stream(text):
        return f"<</Length {len(text)}>>\nstream\n{text}\nendstream"

    pairs = " ".join(f"<{ord(a):02X}> <{ord(b):04X}>" for a, b in (letters or {}).items())
    kids = " ".join(f"{6 + 2 * i} 0 R" for i in range(len(pages)))
    is_field = "/Widget" in annotation
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{'/AcroForm<</Fields[5 0 R]>>' * is_field}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Courier/ToUnicode 4 0 R>>",
        stream(f"begincmap {len(letters or ())} beginbfchar {pairs} endbfchar endcmap"),
        f"<</Type/Annot/Rect[50 50 500 300]{annotation}>>",
    ]
    for operators in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents {len(objects) + 2} 0 R"
            f"/Resources<</Font<</F 3 0 R>>>>{'/Annots[5 0 R]' * bool(annotation)}>>",
            stream("\n".join(operators)),
        ]
    body = "".join(f"{i} 0 obj\n{each}\nendobj\n" for i, each in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("latin-1")


def marked_markdown(profile, template):
    """The key chooses a word for each `_`. The rest of the template is written as it stands."""
    tokenizer, text, rng = load_tokenizer(MODEL), "", np.random.default_rng(0)
    seen = set()

    def choose(words):
        logits = np.full(50257, -np.inf, dtype=np.float32)
        tokens = tokenizer.tokenize(words, offsets=False)
        logits[[each.ids[0] for each in tokens if len(each.ids) == 1]] = 0
        context = tokenizer.tokenize([text], offsets=False)[0].ids[-4:]
        if context.tobytes() in seen:  # An engine does not use the key twice on one context.
            return rng.choice(words)
        seen.add(context.tobytes())
        return tokenizer.decode(np.array([keyed_of(profile).choose(context, logits)]))[0]

    for piece in re.split("( ?_)", template):
        if piece == " _":
            piece = choose([f" {noun}" for noun in _NOUNS.split()])
        text += choose(_NOUNS.title().split()) if piece == "_" else piece
    return text
