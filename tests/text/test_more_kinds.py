"""Slides, spreadsheets, subtitles, older Office files, and the kinds that are refused by name."""

import random
import struct
import subprocess
import tarfile
import zipfile
import zlib
from contextlib import suppress

import compressed_rtf
import pytest
from documents import RELATIONS, archive, compound_file, needs_libreoffice, run, word_file

import spotmark
from spotmark.documents import parse_document
from spotmark.documents.discovery import gather
from spotmark.report.numbering import Numbering

_NAMESPACES = {
    "office": "office",
    "text": "text",
    "draw": "drawing",
    "table": "table",
    "presentation": "presentation",
    "svg": "svg-compatible",
}


def flat(kind, body):
    spaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in _NAMESPACES.items()
    )
    return (
        f'<?xml version="1.0"?><office:document {spaces} xmlns:xlink="http://www.w3.org/1999/xlink"'
        f' office:version="1.2" office:mimetype="application/vnd.oasis.opendocument.{kind}">'
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document>"
    ).encode()


def frame(text, purpose=""):
    purpose = f'presentation:class="{purpose}"' if purpose else ""
    box = f"<draw:text-box><text:p>{text}</text:p></draw:text-box>"
    return f'<draw:frame {purpose} svg:width="9cm" svg:height="3cm">{box}</draw:frame>'


def sheet(name, *cells):
    row = "".join(f"<table:table-cell><text:p>{c}</text:p></table:table-cell>" for c in cells)
    return (
        f'<table:table table:name="{name}"><table:table-row>{row}</table:table-row></table:table>'
    )


def flat_files(text):
    notes = f"<presentation:notes>{frame(text, 'notes')}</presentation:notes>"
    slides = f"<draw:page>{frame('Één')}</draw:page><draw:page>{frame('Two')}{notes}</draw:page>"
    return {
        "fodt": flat("text", f"<text:p>Één</text:p><text:p>Two</text:p><text:p>{text}</text:p>"),
        "fodp": flat("presentation", slides),
        "fods": flat("spreadsheet", sheet("A", "Één") + sheet("B", "Two", text)),
    }


def place_of(document, words):
    start = document.text.index(words)
    return Numbering(document).place(start, start + len(words))


def related(**targets):
    """Each keyword is an id, with a type and a target."""
    each = (
        f'<Relationship Id="{name}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for name, (kind, target) in targets.items()
    )
    return f"<Relationships>{''.join(each)}</Relationships>"


def shape(purpose, *texts, properties=""):
    body = "".join(f"<p><pPr>{properties}</pPr><r><t>{text}</t></r></p>" for text in texts)
    return f'<sp><nvSpPr><nvPr><ph type="{purpose}"/></nvPr></nvSpPr><txBody>{body}</txBody></sp>'


def powerpoint(notes, members=None):
    order = "".join(f'<sldId id="256" r:id="{name}"/>' for name in "cba")
    steps = shape("body", "One", "Two", properties="<buAutoNum/>")
    return archive(
        {
            "_rels/.rels": related(a=("officeDocument", "ppt/presentation.xml")),
            "ppt/presentation.xml": f'<p xmlns:r="{RELATIONS}"><sldIdLst>{order}</sldIdLst></p>',
            "ppt/_rels/presentation.xml.rels": related(**{n: ("slide", f"{n}.xml") for n in "abc"}),
            "ppt/c.xml": f"<sld>{shape('title', 'Title')}{shape('body', 'Point')}</sld>",
            "ppt/b.xml": "<sld/>",
            "ppt/a.xml": f"<sld>{steps}{shape('sldNum', '3')}</sld>",
            "ppt/_rels/a.xml.rels": related(a=("notesSlide", "n.xml"), b=("comments", "x.xml")),
            "ppt/n.xml": f"<notes>{shape('body', notes)}</notes>",
            **(members or {}),
        }
    )


def excel(shared_string, cells):
    return archive(
        {
            "_rels/.rels": related(a=("officeDocument", "xl/workbook.xml")),
            "xl/workbook.xml": '<w><sheets><sheet id="a"/></sheets></w>',
            "xl/_rels/workbook.xml.rels": related(
                a=("worksheet", "a.xml"), b=("sharedStrings", "/xl/b.xml")
            ),
            "xl/a.xml": f"<w><sheetData><row>{cells}</row></sheetData></w>",
            "xl/b.xml": f"<sst><si>{shared_string}</si></sst>",
        }
    )


def test_slides_are_read_in_the_order_of_the_show_with_their_notes():
    found = parse_document(powerpoint("Spoken"))
    assert found.text == "Title\n\n- Point\n\n1. One\n2. Two\n\nSpoken"
    assert [place_of(found, words) for words in ("Point", "Spoken")] == ["slide 1", "slide 3"]
    assert found.not_checked == ("its comments",)


def test_the_prompts_of_a_slides_template_are_not_taken_for_missed_text():
    prompts = "".join(
        f"<t>Click {letter} to edit the text of this one here. </t>" for letter in "ab" * 20
    )
    members = {"ppt/_rels/a.xml.rels": related(), "ppt/slideLayouts/a.xml": prompts}
    assert parse_document(powerpoint("", members)).not_checked == ()


def test_a_sheets_cells_are_read_as_they_were_saved():
    cells = (
        '<c t="s"><v>0</v></c><c/><c t="inlineStr"><is><t>own</t></is></c>'
        '<c t="str"><f>A1</f><v>result</v></c><c><v>42</v></c>'
    )
    found = parse_document(
        excel("<r><t>a_x000D_\n</t></r><r><t>b</t></r><rPh><t>x</t></rPh>", cells)
    )
    assert (found.text, place_of(found, "own")) == ("a\nb\n\nown\n\nresult\n\n42", "sheet 1")


def test_cells_that_repeat_one_long_string_are_refused_at_the_limit():
    with pytest.raises(spotmark.InputError, match="5,000,000 characters"):
        parse_document(excel(f"<t>{'a' * 30_000}</t>", '<c t="s"><v>0</v></c>' * 20_000))


@pytest.mark.parametrize(("suffix", "place"), [("fodp", "slide 2"), ("fods", "sheet 2")])
def test_flat_opendocument_is_read_as_its_kind(suffix, place):
    found = parse_document(flat_files("Last")[suffix])
    assert (found.text, place_of(found, "Last")) == ("Één\n\nTwo\n\nLast", place)


SUBTITLES = {
    "srt": "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>It was</i>\r\na dark\r\n\r\n"
    "2\r\n00:00:02,000 --> 00:00:03,000\r\n{\\an8}night, 1 < 2.\r\n\r\n"
    "3\r\n00:01:00,000 --> 00:01:01,000\r\n1984\r\n",
    "vtt": "WEBVTT\n\nSTYLE\n::cue {}\n\nfirst\n00:01.000 --> 00:02.000 align:start\n"
    "<v Ann>It<00:01.500><c> was</c> a dark\n\nsecond\n00:02.000 --> 00:03.000\n"
    "<v Ann>It was a dark\nnight, 1 &lt; 2.\n\n00:03.000 --> 00:04.000\n<v Bo>1984\n",
    "ass": "[Script Info]\n[Events]\nDialogue: 0,0:00:03.00,0:00:04.00,Default,Bo,0,0,0,,1984\n"
    "Dialogue: 0,0:00:01.00,0:00:03.00,Default,Ann,0,0,0,,{\\i1}It was\\Na dark night, 1 < 2.\n",
}


@pytest.mark.parametrize("suffix", SUBTITLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_subtitles_are_read_as_running_text(suffix, encoding):
    for name in f"a.{suffix}", "":
        found = parse_document(SUBTITLES[suffix].encode(encoding), name)
        assert found.text == "It was a dark night, 1 < 2.\n\n1984"


def outlook(code_page=1252, attached=(), **properties):
    table = bytes(32) + struct.pack("<I4xI4x", 0x3FFD0003, code_page)
    tree = {"__properties_version1.0": table}
    for tag, value in properties.items():
        tree[f"__substg1.0{tag}"] = value.encode("utf-16-le") if isinstance(value, str) else value
    return tree | {f"__attach_version1.0_#{i:08}": each for i, each in enumerate(attached)}


def test_an_outlook_message_is_read_with_its_attachments():
    rich = compressed_rtf.compress(rb"{\rtf1 The {\b rich} form}")
    attached = [
        outlook(_3707001F="é.docx", _37010102=word_file(f"<w:p>{run('Essay')}</w:p>")),
        outlook(_3701000D=outlook(1251, _1000001E="Да".encode("cp1251"))),
        outlook(_3701000D=outlook(_1000001F="The rich form", _10090102=rich)),
        outlook(_3707001F="a.7z", _37010102=b"7z\xbc\xaf\x27\x1c"),
    ]
    message = outlook(attached=attached, _1000001F="See it", _10130102=b"<p>See <b>it</b>")
    found = parse_document(compound_file(message))
    assert found.text == "See it\n\nEssay\n\nДа\n\nThe rich form"
    assert (found.kind, len(found.formatting.spans)) == ("mail", 2)
    assert found.not_checked == ("the attachment “a.7z” (It is a 7z archive. Unpack it first)",)


def test_an_old_word_files_pieces_are_read_in_their_order():
    narrow = "Café \x13 PAGE \x141\x15 ".encode("cp1252")
    wide = "мир\r\x02 Note\r".encode("utf-16-le")
    main = bytearray(1024) + wide + narrow
    struct.pack_into("<H", main, 0, 0xA5EC)
    struct.pack_into("<2I", main, 0x4C, len(narrow) + 4, 7)  # The body, and the footnotes.
    offsets = 2 * (1024 + len(wide)) + 2**30, 1024
    pieces = struct.pack("<3I2xI4xI2x", 0, len(narrow), len(narrow) + 11, *offsets)
    table = struct.pack("<BI", 2, len(pieces)) + pieces
    struct.pack_into("<2I", main, 0x1A2, 0, len(table))
    found = parse_document(compound_file({"WordDocument": bytes(main), "0Table": table}))
    assert (found.kind, found.text) == ("doc", "Café 1 мир\n\nNote")
    assert place_of(found, "Note") == "the notes"


def test_old_slides_are_read_as_their_last_edit_left_them():
    def record(number, data, options=0):
        return struct.pack("<HHI", options, number, len(data)) + data

    def append(data):
        stream.extend(data)
        return len(stream) - len(data)

    def save(text, previous_edit):
        slide = append(record(0x03EE, record(0x0FA0, text.encode("utf-16-le")), 0xF))
        directory = append(record(0x1772, struct.pack("<3I", 2 * 2**20 + 1, 0, slide)))
        return append(record(0x0FF5, struct.pack("<8x3I", previous_edit, directory, 1)))

    slides = record(0x0FF0, record(0x03F3, struct.pack("<I8xI4x", 2, 256)), 0xF)
    stream = bytearray(record(0x03E8, slides, 0xF))
    user = struct.pack("<16xI", save("Één\rTwo", save("Since deleted", 0)))
    found = parse_document(
        compound_file({"PowerPoint Document": bytes(stream), "Current User": user})
    )
    assert (found.text, place_of(found, "Two")) == ("Één\n\nTwo", "slide 1")


def apple_mail(text):
    mail = f"From: a@example.org\nContent-Type: text/plain; charset=utf-8\n\n{text}\n".encode()
    return b"%-10d\n%s<plist><dict/></plist>\n" % (len(mail), mail)


def test_apples_wrapper_is_taken_off_a_mail():
    found = parse_document(apple_mail("Één"))
    assert (found.kind, found.text) == ("mail", "Één")


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0", "a.jpg", "HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0", "", "AVIF"),
        (b"\0\0\0\x20ftypisom\0\0\2\0", "", "video"),
        (b"ID3\4\0\0", "", "audio"),
        (b"RIFF\n\0\0\0WAVEfmt ", "", "audio"),
        (b"Rar!\x1a\x07\1\0", "", "RAR"),
        (tarfile.TarInfo("a").tobuf(), "", "tar archive"),
        (b"MZ\x90" + bytes(61), "", "program"),
        (archive({"Index/Document.iwa": ""}), "", "Pages"),
        (archive({"xl/workbook.bin": ""}), "", "xlsb"),
        (compound_file({"VisioDocument": b"x"}), "", "Visio"),
        (compound_file({"WordDocument": bytes(11) + b"\1"}), "", "encrypted"),
        (compound_file({"WordDocument": b"\xdc\xa5"}), "", "Word 95"),
        (compound_file({"WORKBOOK": b"\x2f\0\0\0"}), "", "encrypted"),
        (compound_file({"PP40": b"x"}), "", "PowerPoint 95"),
        (bytes(range(256)) * 4, "a.blend", r"named \.blend.* not read"),
        (b"", "a.pptx", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_kind_that_is_not_read_is_refused_by_its_name(content, name, cause):
    with pytest.raises(spotmark.InputError, match=cause) as refusal:
        parse_document(content, name)
    assert "UTF-8" not in str(refusal.value)


@pytest.mark.parametrize("text", ["MZ is a code. " * 9, "ID3 tags", "12\nNote: a", "ясно, что так"])
@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-32"])
def test_text_that_opens_like_another_kind_is_still_text(text, encoding):
    assert parse_document(text.encode(encoding), "a.log").kind == "text"


def names_in_zip(folder, stored_names, extra=b""):
    """Zip files under names in any bytes, which zipfile would not write, and find them again."""
    stand_ins = {chr(ord("A") + i) * len(name): name for i, name in enumerate(stored_names)}
    with zipfile.ZipFile(path := folder / "a.zip", "w") as file:
        for stand_in in stand_ins:
            (member := zipfile.ZipInfo(stand_in)).extra = extra
            file.writestr(member, "text")
    for stand_in, name in stand_ins.items():
        path.write_bytes(path.read_bytes().replace(stand_in.encode(), name))
    found = gather([str(path)])
    assert {each.read() for each in found} == {b"text"}
    return {each.name.removeprefix(f"{path}/") for each in found}


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp866", ["Иванов/Сочинение.txt", "Петрова/Эссе.txt"]),
        ("cp932", ["山田太郎/レポート.txt", "鈴木花子/発表.txt"]),  # 表 ends in a backslash's byte.
        ("gbk", ["张伟/论文.txt", "王芳/作业.txt"]),
        ("cp850", ["João/Redação.txt", "Müller/Übung.txt"]),
        ("cp437", ["Hélène/Résumé.txt"]),
    ],
)
def test_names_in_a_zip_are_read_in_their_code_page(tmp_path, encoding, names):
    assert names_in_zip(tmp_path, [name.encode(encoding) for name in names]) == set(names)


def test_a_zips_own_unicode_name_is_preferred(tmp_path):
    field = struct.pack("<BI", 1, zlib.crc32(b"___.txt")) + "Ωμέ.txt".encode()
    extra = struct.pack("<HH", 0x7075, len(field)) + field
    assert names_in_zip(tmp_path, [b"___.txt"], extra) == {"Ωμέ.txt"}


def saved_as(source, suffix):
    settings = source.parent / "settings"
    private = f"-env:UserInstallation={settings.as_uri()}"
    command = ["soffice", private, "--headless", "--convert-to", suffix, "--outdir", source.parent]
    subprocess.run([*command, source], check=True, capture_output=True)
    return source.with_suffix(f".{suffix}").read_bytes()


@needs_libreoffice
@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "suffix", "place"),
    [
        ("fodt", "doc", "paragraph 3"),
        *(("fodp", suffix, "slide 2") for suffix in ("ppt", "pptx", "odp")),
        *(("fods", suffix, "sheet 2") for suffix in ("xls", "xlsx", "ods")),
    ],
)
def test_what_libreoffice_saves_is_read_alike(source, suffix, place, tmp_path):
    text = " ".join(["城市 😀 and “words”"] * 500)
    (file := tmp_path / f"a.{source}").write_bytes(flat_files(text)[source])
    content = saved_as(file, suffix)
    found = parse_document(content)
    assert (found.text, found.not_checked) == (f"Één\n\nTwo\n\n{text}", ())
    assert place_of(found, text) == place
    rng = random.Random(0)
    for _ in range(30):  # Damage gives a refusal or some text, and no other error.
        damaged = bytearray(content)
        for _ in range(40):
            damaged[rng.randrange(8, len(damaged))] = rng.randrange(256)
        with suppress(spotmark.InputError):
            parse_document(bytes(damaged))


@needs_libreoffice
@pytest.mark.slow
def test_an_old_word_file_is_read_as_word_shows_it(tmp_path):
    (file := tmp_path / "a.rtf").write_text(
        r"{\rtf1{\stylesheet{\s1 heading 1;}}{\*\revtbl{A;}}{\s1 Title\par}"
        r"\pard A {\b bold}{\deleted\revauthdel0  gone}{\v  is hidden from the reader} "
        r'{\field{\*\fldinst HYPERLINK "a.txt"}{\fldrslt link}}{\chftn{\footnote\chftn Note}}'
        r"{\*\atnid A}\chatn{\*\annotation Remark}\par"
        r"\trowd\cellx999\cellx1999\intbl a\cell b\cell\row\pard End\par}"
    )
    found = parse_document(saved_as(file, "doc"))
    assert found.text.split("\n\n") == ["Title", "A bold link", "a", "b", "End", "Note"]
    roles = [(role.kind, role.level, role.zone) for *_, role in found.formatting.blocks]
    assert roles[0] == ("heading", 1, "body")
    assert roles[2:4] == [("cell", 0, "table"), ("cell", 1, "table")]
    assert [found.text[span.start : span.end] for span in found.formatting.spans] == ["bold"]
    assert found.not_checked[0] == "its comments"
    assert "hidden text" in found.not_checked[1]
