"""A cut mail loses its passages from every part, and keeps everything else."""

import email
import email.policy
import io
import re
import textwrap
from email.message import EmailMessage
from pathlib import Path

import pytest
from corpora import left_by
from documents import run, word_file
from support import PROSE_AFTER, PROSE_BEFORE

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning.changes import Changes
from spotmark.corpus.cleaning.documents import copy_mailbox
from spotmark.corpus.plan import ScanSettings
from spotmark.documents import parse_document
from spotmark.records.inputs import find_inputs

SEPARATOR = b"From a@example.org Sat Jan  3 01:05:34 2026\n"
OPENING = "Dear Anne, here is what it told me about the tides in the old harbour:"
CLOSING = "Tell me by Friday what you make of it, and whether we should sail."
PLAIN = """Zebras don't *gallop* past cafés
<https://example.org/zebra> when quokkas yawn.

   1. Xylophones & kazoos jangle
   2. Okapis hum

Wombats vanish quickly."""
RICH = """<p>Zebras don&#39;t <b>gal</b>lop past <a href="https://example.org/zebra">caf&eacute;s</a>
when&nbsp;quokkas yawn.</p><ol><li>Xylophones &amp; kazoos jangle<li>Okapis hum</ol>
<div>Wombats vanish quickly.</div>"""
MARKED_WORDS = re.compile("Zebra|gal|caf|quokka|Xylo|kazoo|Okapi|Wombat|quickly")
PICTURE = b"\x89" + bytes(range(256))  # Of no known kind, so that no text recognition is run.


def mail(text, **options):
    message = EmailMessage()
    message["Subject"] = "Tides"
    message.set_content(text, **options)
    return message


def mailbox_of(*mails):
    return b"".join(SEPARATOR + bytes(message) + b"\n" for message in mails)


def cut(folder, content, first="Zebras", last="quickly."):
    """Cut a mailbox of one mail, as if a scan had found a passage from `first` to `last`."""
    text = parse_document(content, "a.eml").text
    passage = {"start": text.index(first), "end": text.index(last) + len(last)}
    row = {"position": 1, "passages": [passage], "undecided": []}
    (folder / "a.mbox").write_bytes(content)
    [file] = find_inputs([str(folder / "a.mbox")]).files
    changes = Changes([row].__iter__, False, ScanSettings(), SecretFinder([]))
    copy_mailbox(file, out := io.BytesIO(), changes)
    return out.getvalue(), changes.failures


def bodies(content):
    message = email.message_from_bytes(content, policy=email.policy.default)
    return [part.get_content() for part in message.walk() if not part.is_multipart()]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
@pytest.mark.parametrize("cte", ["8bit", "quoted-printable", "base64"])
def test_both_forms_of_a_body_are_cut(tmp_path, cte, charset, line_end):
    message = mail(f"{OPENING}\n\n{PLAIN}\n\n{CLOSING}\n", cte=cte, charset=charset)
    rich = f"<style>p {{color: red}}</style><p>{OPENING}</p>{RICH}<p>{CLOSING}</p>"
    message.add_alternative(rich, subtype="html", cte=cte, charset=charset)
    message.add_attachment(PICTURE, "image", "png", filename="a.png")
    message.add_attachment("Zulu time, when the tide turns.\n", filename="notes.txt")
    content = mailbox_of(message).replace(b"\n", line_end)
    left, failures = cut(tmp_path, content)
    assert failures == []
    assert set(re.findall(rb"\r\n?|\n", left)) == {line_end}
    plain, html, *attachments = bodies(left.replace(line_end, b"\n"))
    assert plain.split() == f"{OPENING} {CLOSING}".split()
    assert not MARKED_WORDS.search(html)
    assert re.findall("<.*?>", html) == re.findall("<.*?>", rich)
    assert parse_document(html.encode(), "a.html").text.split() == plain.split()
    assert attachments == [PICTURE, "Zulu time, when the tide turns.\n"]


def test_a_body_that_is_all_marked_is_left_empty_in_both_forms(tmp_path):
    message = mail(PLAIN)
    message.add_alternative(RICH, subtype="html")
    left, failures = cut(tmp_path, mailbox_of(message))
    assert failures == []
    assert [re.sub(r"<.*?>|\s", "", body) for body in bodies(left)] == ["", ""]


@pytest.mark.parametrize("closing", ["", CLOSING])
def test_the_marks_of_a_plain_form_go_with_their_words(tmp_path, closing):
    words = "gallop past the cafés whenever the quokkas yawn."
    message = mail(f"1. **Zebras** {words}\n2. Wombats vanish *quickly.*\n\n{closing}")
    rich = f"<ol><li><b>Zebras</b> {words}<li>Wombats vanish <i>quickly.</i></ol>"
    message.add_alternative(f"{rich}<p>{closing}", subtype="html")
    left, failures = cut(tmp_path, mailbox_of(message))
    assert failures == []
    assert bodies(left)[0].strip() == closing


@pytest.mark.parametrize("form", ["text", "bytes", "forwarded", "saved", "twice"])
def test_an_attached_text_is_cut(tmp_path, form):
    text = f"{OPENING}\r\n\r\n{PLAIN}\r\n\r\n{CLOSING}\r\n"
    message = mail(text if form == "twice" else "See the notes.")
    if form == "bytes":
        message.add_attachment(text.encode("utf-16"), "application", "x", filename="a.txt")
    elif form == "forwarded":
        message.add_attachment(mail(text))
    elif form == "saved":
        message.add_attachment(bytes(mail(text)), "application", "x", filename="a.eml")
    else:
        message.add_attachment(text, filename="a.txt")
    left, failures = cut(tmp_path, mailbox_of(message))
    assert failures == []
    body = f"{OPENING} {CLOSING}" if form == "twice" else "See the notes."
    assert parse_document(left).text.split() == f"{body} {OPENING} {CLOSING}".split()


def test_a_lists_numbers_are_not_taken_for_its_full_stops(tmp_path):
    items = f"{OPENING} Zebras gallop.", "Okapis hum.", f"Wombats vanish quickly. {CLOSING}"
    message = mail("".join(f"{n}. {item}\n" for n, item in enumerate(items, 1)))
    message.add_alternative("<ol><li>" + "<li>".join(items), subtype="html")
    left, failures = cut(tmp_path, mailbox_of(message), last="hum.")
    assert failures == []
    assert re.findall("<li>([^<]*)", bodies(left)[1].rstrip()) == [f"{OPENING} ", "", items[2]]


def test_a_padded_mail_is_cut(tmp_path):
    text = " ".join(f"{OPENING} {PLAIN} {CLOSING}".split())
    content = mailbox_of(mail(text, cte="quoted-printable")).replace(b"=\n", b"= \t\n")
    left, failures = cut(tmp_path, content)
    assert (bodies(left)[0].split(), failures) == (f"{OPENING} {CLOSING}".split(), [])


def test_a_mail_that_cannot_be_cut_is_left_out_with_its_cause(tmp_path):
    attached = mail("See the essay.")
    essay = word_file(f"<w:p>{run('Zebras vanish quickly.')}</w:p>")
    attached.add_attachment(essay, "application", "x", filename="a.docx")
    left, [failure] = cut(tmp_path, mailbox_of(attached))
    assert (left, "a.mbox:1: Its passages cannot be cut" in failure) == (b"", True)


def test_lines_that_open_with_from_stay_escaped_in_a_mailbox(tmp_path):
    text = f"{OPENING}\n>From me\nZebras\n>From afar vanish quickly.From then on\n>>From you\n"
    left, failures = cut(tmp_path, mailbox_of(mail(text, cte="8bit")))
    assert failures == []
    assert bodies(left)[0].strip() == f"{OPENING}\n>From me\n>From then on\n>>From you"


@pytest.mark.parametrize("cte", ["base64", "quoted-printable"])
def test_an_encoded_forwarded_mail_is_cut(tmp_path, cte):
    inner = bytes(mail(f"{OPENING}\n\n{PLAIN}\n\n{CLOSING}\n", cte="quoted-printable"))
    outer = mail("See below.")
    outer.add_attachment(inner, "message", "x", cte=cte)
    left, failures = cut(tmp_path, mailbox_of(outer).replace(b"message/x", b"message/rfc822"))
    assert failures == []
    assert parse_document(left).text.split() == f"See below. {OPENING} {CLOSING}".split()


def test_a_passage_that_only_the_plain_form_has_is_cut(tmp_path):
    message = mail(f"{OPENING}\n\nZebras {'gallop and okapis hum, ' * 6}quickly.\n")
    message.add_alternative(f"<p>{OPENING}<p>{CLOSING}", subtype="html")
    left, failures = cut(tmp_path, mailbox_of(message))
    assert failures == []
    assert [body.strip() for body in bodies(left)] == [OPENING, f"<p>{OPENING}<p>{CLOSING}"]


def test_a_quoted_flowed_passage_is_cut(tmp_path):
    quoted = f"> {OPENING} \n> Zebras gallop \n> and vanish quickly. {CLOSING}\n"
    message = mail(quoted, cte="8bit", params={"format": "flowed"})
    left, failures = cut(tmp_path, mailbox_of(message))
    assert failures == []
    assert parse_document(left).text.split() == f"> {OPENING} {CLOSING}".split()


def test_a_scan_cuts_a_mail_of_two_forms(scan, document):
    paragraphs = document.split("\n\n")
    message = mail("\n\n".join(textwrap.fill(p, break_on_hyphens=False) for p in paragraphs))
    message.add_alternative("".join(f"<p>{p}</p>" for p in paragraphs), subtype="html")
    Path("a.eml").write_bytes(bytes(message))
    done = scan("a.eml", "--clean", "clean", "--clean-mode", "cut")
    assert (done.status, done.summary["clean"]["cut"]) == (0, 1)
    left = left_by(done.rows[0], parse_document(bytes(message), "a.eml").text)
    for body in bodies(Path("clean/a.eml").read_bytes()):
        assert re.sub("</?p>", " ", body).split() == "".join(left).split()


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_a_mailbox_has_a_row_a_mail_whatever_its_line_ends(scan, document, line_end):
    def stored(*texts):
        mails = (mail(text, cte="quoted-printable") for text in texts)
        return mailbox_of(*mails).replace(b"\n", line_end)

    for name in "a.mbox", "Inbox":
        Path(name).write_bytes(stored(PROSE_BEFORE, document, PROSE_AFTER))
    done = scan("a.mbox", "--clean", "clean")
    assert (done.status, done.summary["rows"], done.summary["watermarked"]) == (0, 3, 1)
    assert Path("clean/a.mbox").read_bytes() == stored(PROSE_BEFORE, PROSE_AFTER)
    unnamed = scan("Inbox", "--clean", "other", out="again")
    assert (unnamed.status, "--input-format mbox" in unnamed.err) == (2, True)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("padding", [b"", b" ", b" \t "])
def test_padding_is_no_part_of_quoted_printable_text(padding, line_end):
    lines = b"Content-Transfer-Encoding: quoted-printable", b"in t=", b"he end,=20", b"it is="
    header, *body = (line + padding + line_end for line in lines)
    content = header + line_end + b"".join(body)
    assert parse_document(content, "a.eml").text == "in the end, \nit is"


def test_a_space_after_an_equals_sign_stays_in_other_text():
    content = b"Content-Type: text/plain; format=flowed\n\nx = \ny"
    assert parse_document(content, "a.eml").text == "x = y"
