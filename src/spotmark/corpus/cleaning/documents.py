"""Clean copies of single documents and of mailboxes."""

import base64
import email
import quopri
import re
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import IO

from spotmark.corpus.cleaning.changes import Changes
from spotmark.corpus.cleaning.deletions import Cut, Span, cut_bytes, without
from spotmark.documents import parse_document
from spotmark.errors import InputError
from spotmark.records import mailbox, streams
from spotmark.records.storage import InputFile
from spotmark.text.files import decode

_CANNOT_CUT = "Its passages cannot be cut without changing the rest, so all of it is left out."


def cleaned_document(file: InputFile, changes: Changes) -> bytes | None:
    """Return what is left of a flagged document, or None if it is dropped."""
    with file.open() as stream:
        content = stream.read()
    if mailbox.holds_several_mails(content):
        raise InputError("It is a mailbox. Scan it with --input-format mbox to clean each mail.")
    return _cleaned(content, file.name, changes, file.name)


def copy_mailbox(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    with streams.opened(file) as (stream, _), streams.written_like(file, out) as copy:
        for position, numbered in groupby(mailbox.numbered_lines(stream), itemgetter(0)):
            lines = (line for _, line in numbered)
            if position == changes.next_position:
                place = f"{file.name}:{position}"
                copy.write(_cleaned(b"".join(lines), mailbox.MAIL_NAME, changes, place) or b"")
            else:
                copy.writelines(lines)


def _cleaned(content: bytes, name: str, changes: Changes, place: str) -> bytes | None:
    spans = [(span["start"], span["end"]) for span in changes.take()]
    if changes.drops:
        return None
    try:
        return _cut_document(content, name, spans)
    except (InputError, LookupError):
        changes.leave_out(f"{place}: {_CANNOT_CUT}")
        return None


def _cut_document(content: bytes, name: str, spans: list[Span]) -> bytes:
    """Cut plain text, or markup that holds the passages word for word. Else raise InputError."""
    source = parse_document(content, name)
    if source.kind == "text":
        return cut_bytes(content, [Cut((), spans)])
    lines = [line for start, end in sorted(spans) for line in source.text[start:end].splitlines()]
    if source.kind == "mail":
        left = _cut_mail(content, lines)
    elif source.kind in ("html", "latex"):
        left = cut_bytes(content, [_cut_of_lines(decode(content), lines)])
    else:
        raise InputError(_CANNOT_CUT)
    if parse_document(left, name).text.split() != without(source.text, spans).split():
        raise InputError(_CANNOT_CUT)
    return left


def _cut_mail(content: bytes, lines: Sequence[str]) -> bytes:
    """Cut a mail of one part. One of several may hold the same words in another form too."""
    message = email.message_from_bytes(content)
    body = message.get_payload(decode=True)
    blank_line = re.search(rb"\n(\r?\n)", content)
    if not isinstance(body, bytes) or blank_line is None:
        raise InputError(_CANNOT_CUT)
    encoding = message.get_content_charset() or "utf-8"
    left = cut_bytes(body, [_cut_of_lines(body.decode(encoding, "replace"), lines)], encoding)
    transfer = str(message["Content-Transfer-Encoding"]).strip().lower()
    if transfer == "quoted-printable":
        left = quopri.encodestring(left)
    elif transfer == "base64":
        ending = content[len(content.rstrip()) :]
        left = base64.encodebytes(left).rstrip().replace(b"\n", blank_line[1]) + ending
    return content[: blank_line.end()] + left


def _cut_of_lines(source: str, lines: Sequence[str]) -> Cut:
    """Find these lines one after another, however the source wraps them."""
    spans = [(0, 0)]
    for line in filter(str.strip, lines):
        found = re.compile(r"\s+".join(map(re.escape, line.split()))).search(source, spans[-1][1])
        if found is None:
            raise InputError(_CANNOT_CUT)
        spans.append(found.span())
    return Cut((), spans)
