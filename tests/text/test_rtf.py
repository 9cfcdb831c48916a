"""RTF as word processors write it."""

import pytest
from support import CHAT_MODEL, shared

import spotmark
from spotmark.documents import parse_document
from spotmark.text import limits

FONTS = (
    r"{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial Cyr;}{\f2\fcharset128 MS Mincho;}"
    r"{\f3{\*\panose 02}Courier New;}{\f4\fcharset134 SimSun;}{\f5\cpg1253 Greek;}}"
    r"{\colortbl;\red255\green255\blue255;\red0\green0\blue0;}"
    r"{\stylesheet{\s0 Normal;}{\s1\b heading 1;}{\*\cs9 Quote Char;}}{\info{\title No}}"
)


def read(body, code_page=1252):
    return parse_document(
        rf"{{\rtf1\ansi\ansicpg{code_page}\deff0{FONTS}{body}}}".encode("latin-1")
    )


def escaped(text, encoding):
    return "".join(rf"\'{byte:02x}" for byte in text.encode(encoding))


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (rf"caf\'e9 {{\f1 {escaped('мир', 'cp1251')}}} \'e9", "café мир é"),
        (rf"\f3 {escaped('żółć', 'cp1250')}", "żółć"),  # The font leaves it to the file.
        (rf"\f5 {escaped('λόγος', 'cp1253')}", "λόγος"),
        ("\\f4 \\'b3\n\\'c7\\'ca\\'d0", "城市"),
        (r"\f2 \'95\\\'83A", "表ア"),  # A second byte may be written as ASCII.
        (r"a\u-10179?\u-8704?b {\u-10179\'3f}{\u-8704\'3f}", "a😀b 😀"),
        (r"{\uc2\u22478\'b3\'c7}{\uc0\u24066 x}\u233\emdash y", "城市xéy"),
        (r"{\upr{?}{\*\ud{\u1046?}}}", "Ж"),
        ("été".encode().decode("latin-1"), "été"),
        (r"a\~b\-c\line d\tab\{e\}\rquote s\page on", "a\xa0bc\nd\t{e}\u2019s on"),
        ("a{\\pict\\bin6 }}\\\xff{\0}b", "ab"),
        (r"a{\deleted b\par}{\revised c}{\*\unknown d}{\v e}", "ac"),
        (r"{\*\bkmkstart x}a{\field{\*\fldinst PAGEREF x}{\fldrslt 3}}", "a3"),
        (r"a{\super\chftn{\*\footnote\chftn\pard{ }note}} b\par c", "a b\n\nc\n\nnote"),
        (r"a{\shp{\*\shpinst{\sp{\sn x}{\sv 1}}{\shptxt box\par}}{\shprslt box}} b", "a b\n\nbox"),
        (r"{\listtext 1.\tab}a\par{\listtext\'b7\tab}b\par\bullet\tab c", "1. a\n- b\n- c"),
        (r"a\par} b\par", "a\n\n b"),
        (r"\cf1\highlight2 white \cf2\highlight0 and black", "white and black"),
    ],
)
def test_the_text_is_what_a_word_processor_shows(body, text):
    assert read(body, 1250).text == text


def test_tables_within_tables_keep_their_text_and_are_one_place():
    inner = r"\itap2 b\nestcell c\nestcell{\*\nesttableprops\trowd\nestrow}{\nonesttables\par}"
    table = rf"\trowd\pard\intbl a\cell{inner}\pard\intbl d\cell\row\pard "
    found = read(rf"{table}between\par{table}")
    assert found.text.split() == [*"abcd", "between", *"abcd"]
    assert [block.role.zone_id for block in found.formatting.blocks] == [1] * 4 + [0] + [2] * 4


def test_emphasis_links_and_headings_are_kept_for_the_markdown_readings():
    link = r'{\field{\*\fldinst{HYPERLINK "https://example.org"}}{\fldrslt{\ul here}}}'
    found = read(rf"\pard\s1{{\b Title}}\par\pard{{\b bold}} {{\f3 code}} {link}")
    assert found.formatting.blocks[0].role[:2] == ("heading", 1)
    assert [(found.text[s.start : s.end], s.closing) for s in found.formatting.spans] == [
        ("bold", "**"),
        ("code", "`"),
        ("here", "](https://example.org)"),
    ]


@pytest.mark.parametrize(
    ("body", "unread"),
    [
        (r"{\*\annotation a remark}", "comments"),
        (r"{\header " + "word " * 50 + "}", "headers"),
        (r"{\*\shppict{\pict\pichgoal9000 00ff}}", "large pictures"),
        (r"{\object\objemb{\*\objdata 00}}", "embedded"),
        (r"{\cf1 " + "white " * 9 + "}", "hidden text"),
        ("{{", "cut short"),
    ],
)
def test_what_is_left_out_is_named(body, unread):
    found = read(f" Text{body}")
    assert (found.text.strip(), [unread in each for each in found.not_checked]) == ("Text", [True])


def test_a_file_past_a_limit_is_refused(monkeypatch):
    with pytest.raises(spotmark.InputError, match="nested"):
        read("{" * 30_000)
    monkeypatch.setattr(limits, "MAX_READING_SECONDS", -1)
    with pytest.raises(spotmark.InputError, match="seconds"):
        read(" Text")


@pytest.mark.slow
def test_the_shared_files_give_their_right_results():
    verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": 20261225}, CHAT_MODEL))
    expected = {
        "rtf-cp1251.rtf": -19,
        "rtf-footnotes.rtf": -44,
        "rtf-nested-table.rtf": -17,
        "rtf-binary-picture.rtf": -17,
        "subtitles.srt": -10,
        "apple.emlx": -17,
    }
    for name, clean in expected.items():
        result = verifier.check(spotmark.read_document(shared(f"inputs/documents/{name}")))
        assert result.log10_p < 0.85 * clean, name
