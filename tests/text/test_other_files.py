"""Mails, notebooks, LaTeX, RTF and e-books, and the shared files that once went wrong."""

import json
import textwrap
from email.message import EmailMessage

import pytest
import rendering
from documents import archive, marked_markdown, needs_pandoc, run, word_file
from support import CHAT_MODEL, PROSE_BEFORE, overlap, shared

import spotmark
from spotmark.documents import parse_document
from spotmark.text import limits


def mail(text="See attached.", **options):
    message = EmailMessage()
    message["From"] = "a@example.org"
    message.set_content(text, **options)
    return message


def attach(message, content, name):
    message.add_attachment(content, "application", "octet-stream", filename=name)
    return message


@pytest.mark.parametrize("charset", ["utf-8", "koi8-r"])
@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
def test_a_mails_body_is_decoded(charset, cte):
    text = "Привет, мир. " * 20 + "Конец"
    assert parse_document(bytes(mail(text, charset=charset, cte=cte)), "a.eml").text == text


def test_a_mail_is_read_once_with_its_attachments(verifier, answer):
    message = mail("Plain form")
    message.add_alternative("<p>Rich <b>form</b>", subtype="html")
    attach(message, word_file(f"<w:p>{run(answer)}</w:p>"), "essay.docx")
    attach(message, b"\x89PNG", "photo.png")
    message.add_attachment(attach(mail("Forwarded"), b"Notes", "notes.txt"))
    document = parse_document(bytes(message))
    result, text = verifier.check(document), document.text
    assert text == f"Rich form\n\n{answer}\n\nForwarded\n\nNotes"
    assert result.verdict == "watermarked"
    [unread] = result.to_dict()["not_checked"]
    assert unread.startswith("the attachment “photo.png” (It is a picture")


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b"  \n"])
def test_a_mails_line_ends_do_not_break_its_words(line_end):
    head, body = bytes(mail("word" * 40, cte="quoted-printable")).split(b"\n\n")
    content = (head + b"\n\n").replace(b"\n", line_end.strip(b" ")) + body.replace(b"\n", line_end)
    assert parse_document(content, "a.eml").text.strip() == "word" * 40


@pytest.mark.parametrize("opening", [b"\xef\xbb\xbf", b"\n", b"From a Sat Jan  3 01:05:34 2026\n"])
def test_a_mail_is_known_by_its_content(opening):
    assert parse_document(opening + bytes(mail("Words", cte="base64"))).text == "Words"


def test_a_mailbox_gives_every_mail_and_a_stub_gives_way_to_the_plain_form():
    message, line = mail("The whole of the text"), b"From a Sat Jan  3 01:05:34 2026\n"
    message.add_alternative("<p>Stub", subtype="html")
    content = line + bytes(message) + b"\n" + line + bytes(mail("Next", cte="base64"))
    assert parse_document(content).text == "The whole of the text\n\nNext"


def test_flowed_lines_are_joined():
    content = (
        b"MIME-Version: 1.0\r\nContent-Type: text/plain; format=flowed\r\n\r\nOne \r\nline\r\nTwo"
    )
    assert parse_document(content).text == "One line\nTwo"


def test_attachments_share_the_mails_limits(monkeypatch):
    message = mail("Deep")
    for _ in range(7):
        message = attach(mail(), bytes(message), "inner.eml")
    assert "too deep" in parse_document(bytes(message)).not_checked[0]
    monkeypatch.setattr(limits, "MAX_CHARACTERS", 30)
    with pytest.raises(spotmark.InputError, match="over the limit"):
        parse_document(bytes(attach(attach(mail(), b"a" * 40, "a.txt"), b"b", "b.txt")))


def test_a_notebook_gives_its_cells_and_what_they_show():
    outputs = [
        {"text": ["Prin"]},
        {"text": "ted\n"},
        {"data": {"text/plain": ["'It\\'s one\\nor two'"]}},
        {"data": {"text/html": "<p>A table", "text/plain": "The same table"}},
        {"data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
    ]
    cells = [{"source": ["# Title\n", '**"Bold"**']}, {"source": "x = 1", "outputs": outputs}]
    source = parse_document(json.dumps({"cells": cells}, indent=1).encode())
    assert source.text == '# Title\n**"Bold"**\n\nx = 1\n\nPrinted\n\nIt\'s one\nor two\n\nA table'
    assert (source.kind, source.not_checked) == ("notebook", ("any text in its large pictures",))


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"cells": [{"source": 1}]}'])
def test_a_damaged_notebook_is_refused(content):
    with pytest.raises(spotmark.InputError, match="damaged notebook"):
        parse_document(content, "a.ipynb")


def test_a_book_is_read_in_the_order_of_its_spine():
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="b/book.opf"/></container>',
        "b/book.opf": '<package><item id="1" href="a%20b.xhtml"/><item id="2" href="c.xhtml"/>'
        '<itemref idref="2"/><itemref idref="1"/></package>',
        "b/a b.xhtml": "<html><head><title/></head><body><p>Second</p></body></html>",
        "b/c.xhtml": "<html><p>First</p></html>",
    }
    assert parse_document(archive(members)).text == "First\n\nSecond"
    members["META-INF/encryption.xml"] = '<a><CipherReference URI="b/c.xhtml"/></a>'
    with pytest.raises(spotmark.InputError, match="copy protection"):
        parse_document(archive(members))


@needs_pandoc
@pytest.mark.parametrize("suffix", ["rtf", "tex"])
def test_a_passage_is_found_in_what_pandoc_writes(suffix, verifier, answer, tmp_path):
    file = rendering.by_pandoc(f"# Notes\n\n{PROSE_BEFORE}\n\n{answer}", tmp_path / f"a.{suffix}")
    text = spotmark.read_document(file)
    assert "\\" not in text
    assert overlap(verifier.check(text).passages, text.index("\n\n", 20) + 2, len(text)) > 0.9


@needs_pandoc
def test_latex_that_a_model_wrote_is_read_as_its_source(verifier):
    items = marked_markdown(
        verifier.profiles[0], "\\begin{itemize}\n" + "\\item \\emph{_ _} _\n" * 25
    )
    source = f"% Mine\n{textwrap.fill(PROSE_BEFORE)}\n\n{items}\\end{{itemize}}\n"
    document = parse_document(source.encode(), "a.tex")
    result, text = verifier.check(document), document.text
    assert result.reading == "source"
    assert overlap(result.passages + result.undecided, text.index("\n- "), len(text)) > 0.8
    assert result.passages[0].start > text.index("\n- ")


@needs_pandoc
def test_latex_opens_no_other_file_and_keeps_what_pandoc_would_drop(tmp_path):
    (tmp_path / "secret.tex").write_text("Secret")
    source = (
        f"\\begin{{abstract}}Gist\\end{{abstract}} Shown as text \\input{{{tmp_path}/secret.tex}}"
        "\\answer{It's one two three four five six seven eight.} \\iffalse " + "no " * 9 + "\\fi"
    )
    found = parse_document(f"% A comment\r{source}".encode(), "a.tex")
    assert found.text == "Gist\n\nShown as text\n\nIt's one two three four five six seven eight."
    assert "includes" in found.not_checked[0]


@needs_pandoc
def test_latex_keeps_its_formulas_as_tex_and_its_code_as_it_is():
    code = "\\begin{lstlisting}[language=Python]\nif a:\n    b(1)\n\\end{lstlisting}"
    text = parse_document(f"So $\\frac{{a}}{{b}}$.\n\n{code}".encode(), "a.tex").text
    assert text == "So \\(\\frac{a}{b}\\).\n\nif a:\n    b(1)"


@needs_pandoc
def test_a_macro_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_READING_SECONDS", 1)
    found = parse_document(b"\\newcommand{\\a}{x \\a\\a}\\a", "a.tex")
    assert "only the raw LaTeX was scored" in found.not_checked[0]


def test_without_pandoc_latex_is_scored_raw_with_a_warning(monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = parse_document(b"\\emph{Text}", "a.tex")
    assert (found.text, "needs pandoc" in found.not_checked[0]) == ("\\emph{Text}", True)


@pytest.mark.parametrize(
    ("name", "clean", "unread"),
    [
        ("docx-bookmark-link.docx", -16, None),
        ("docx-smartart.docx", -16, None),
        ("docx-strict.docx", -16, None),
        ("docx-white-fillers.docx", -16, "hidden text"),
        ("fullwidth-all.txt", -12, None),
        ("html-streamed.html", None, "hidden text"),
        ("pdf-columns-drawn-by-row.pdf", -12, None),
        ("pdf-form-field.pdf", -16, None),
        ("pdf-ti-ligature.pdf", -16, None),
    ],
)
def test_the_shared_documents_give_their_right_results(name, clean, unread):
    verifier = spotmark.Verifier(spotmark.Profile("vllm", {"key": 20261225}, CHAT_MODEL))
    result = verifier.check(spotmark.read_document(shared(f"inputs/{name}")))
    assert clean is None or result.log10_p < 0.9 * clean
    assert [unread in each for each in result.not_checked] == [True] * bool(unread)


@pytest.mark.parametrize("name", ["zh-gbk.txt", "zh-wrapped.html"])
def test_the_shared_chinese_files_give_the_clean_text(name):
    clean, other = (spotmark.read_document(shared(f"inputs/{each}")) for each in ("zh.txt", name))
    assert other.strip() == clean.strip()
