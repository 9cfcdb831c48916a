"""Mails whose text is encoded twice, is in only one of its forms, or was changed in sending."""

import base64
import quopri
import textwrap
from email.message import EmailMessage

import pytest
from support import PROSE_AFTER, PROSE_BEFORE

from spotmark.documents import parse_document


def text_of(headers, body):
    return parse_document(f"MIME-Version: 1.0\n{headers}\n\n".encode() + body, "a.eml").text


def two_forms(plain, rich):
    message = EmailMessage()
    message.set_content(plain)
    message.add_alternative(rich, subtype="html")
    return parse_document(bytes(message), "a.eml").text


@pytest.mark.parametrize("content_type", ["message/rfc822", "message/global"])
@pytest.mark.parametrize(
    ("encoding", "encode"),
    [("base64", base64.encodebytes), ("quoted-printable", quopri.encodestring), ("base64", bytes)],
)
def test_an_encoded_forwarded_mail_is_read(content_type, encoding, encode):
    inner = (
        b'Subject: Old\nContent-Type: multipart/mixed; boundary="b"\n\n--b\n'
        b"Content-Transfer-Encoding: quoted-printable\n\nx =3D y, and s=\no on\n--b--\n"
    )
    headers = f"Content-Type: {content_type}\nContent-Transfer-Encoding: {encoding}"
    assert text_of(headers, encode(inner)) == "x = y, and so on"


def test_what_only_one_form_of_a_body_says_is_read_too():
    before, after = PROSE_BEFORE.strip(), PROSE_AFTER.strip()
    assert two_forms(before, f"<p>{after}") == f"{after}\n\n{before}"
    text = two_forms(f"{before}\n\n{after}", f"<p>{before}<p>{before}")
    assert text == f"{before}\n\n{before}\n\n{after}"


def test_the_same_words_in_two_forms_are_read_once():
    linked = PROSE_BEFORE.replace(". ", ". <https://example.org/a/long/way/to/go/and/back> *")
    plain = f"View this mail in your browser.\n\n{textwrap.fill(linked, break_long_words=False)}"
    assert two_forms(plain, f"<p>{PROSE_BEFORE}") == PROSE_BEFORE.strip()


@pytest.mark.parametrize("disposition", ["inline", "attachment; filename=a.txt"])
@pytest.mark.parametrize(
    ("declared", "true", "text"),
    [
        ("iso-8859-1", "cp1252", "It’s “so” – 5 €"),
        ("iso-8859-1", "utf-8", "Café crème"),
        ("iso-8859-2", "iso-8859-2", "Łódź"),
        ("gb2312", "gbk", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("shift_jis", "cp932", "①の話"),
        ("iso-2022-jp", "iso-2022-jp", "日本語"),
        ("iso-8859-8-i", "iso-8859-8", "שלום"),
        ("windows-874", "cp874", "ไทย"),
        ("utf-7", "utf-7", "Café"),
        ("utf-16be", "utf-16-be", "Ja"),
        ("punycode", "ascii", "plain-text"),
    ],
)
def test_a_declared_charset_is_taken_as_mail_programs_take_it(declared, true, text, disposition):
    headers = (
        f"Content-Type: text/plain; charset={declared}\nContent-Disposition: {disposition}\n"
        "Content-Transfer-Encoding: base64"
    )
    assert text_of(headers, base64.encodebytes(text.encode(true))) == text


def test_one_damaged_byte_does_not_cost_the_rest_of_a_body():
    text = "Привет, мир. " * 5
    body = text.encode() + b"\xd0"
    assert text_of("Content-Type: text/plain; charset=utf-8", body) == text + "\ufffd"


@pytest.mark.parametrize(
    ("parameters", "body", "text"),
    [
        ("", "> One \n> line\n>\n>> Two \n>> too \n> Three", "> One line\n>\n>> Two too \n> Three"),
        ("; delsp=yes", ">Wo \n>rd  \n>next", "> Word next"),
        ("", " From me \n >to you \n-- \nAnne", "From me >to you \n-- \nAnne"),
    ],
)
def test_flowed_lines_are_joined_within_each_depth_of_quoting(parameters, body, text):
    assert text_of(f"Content-Type: text/plain; format=flowed{parameters}", body.encode()) == text


def test_only_a_mailbox_has_its_from_lines_unescaped():
    mail = b"MIME-Version: 1.0\n\n>From here\n>>From there\n> From afar"
    stored = b"From a Sat Jan  3 01:05:34 2026\n" + mail
    assert parse_document(stored).text == "From here\n>From there\n> From afar"
    assert parse_document(mail).text == ">From here\n>>From there\n> From afar"


def test_a_huge_header_does_not_hold_up_the_body():
    assert text_of("Content-Type: text/plain" + "; a=b" * 200_000, b"Words") == "Words"
