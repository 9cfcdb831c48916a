"""Make clean copies of single documents and of mailboxes."""

import base64
import binascii
import re
from contextlib import suppress
from difflib import SequenceMatcher
from email.message import Message
from itertools import pairwise
from typing import IO

from spotmark.corpus.cleaning.changes import Changes, noting_failure, spans_of
from spotmark.corpus.cleaning.deletions import Cut, Span, cut_bytes, with_gaps, without
from spotmark.corpus.cleaning.secret_search import require_no_secret
from spotmark.documents import mail_parts, parse_document
from spotmark.documents.document import Document
from spotmark.documents.file_types import detect_file_type
from spotmark.errors import InputError
from spotmark.records import mailbox, streams
from spotmark.records.spellings import WORD, strip_markup, without_list_markers
from spotmark.records.storage import InputFile
from spotmark.text.files import decode, detect_encoding

_CANNOT_CUT = "Its passages cannot be cut without changing the rest, so all of it is left out."
_FEWEST_SHARED_WORDS = 8  # In a row, to show that two texts are forms of one.
_SHORTEST_COPY = 100  # Characters. A person may have written a shorter stretch too.
_FROM_LINE = re.compile(rb"[\r\n]From ")  # To a mail program, a new one opens another mail.


def clean_document(file: InputFile, changes: Changes) -> bytes | None:
    """Return what is left of a flagged document, or None if it is dropped."""
    with file.open() as stream:
        content = stream.read()
    if len(mail_parts.split_mailbox(content)) > 1:
        raise InputError("It is a mailbox. Scan it with --input-format mbox to clean each mail.")
    return _drop_or_cut(content, file.name, changes, file.name)


def copy_mailbox(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    """Copy a mailbox mail by mail. One that cannot be cut, or may hold a key, is left out."""
    with streams.opened(file) as (stream, _), streams.written_like(file, out) as copy:
        for position, content in enumerate(mailbox.read_mails(stream), 1):
            place = f"{file.name}:{position}"
            if position == changes.next_position:
                content = _drop_or_cut(content, mailbox.MAIL_NAME, changes, place) or b""
            with noting_failure(place, changes.failures):
                require_no_secret(content, "", changes.finder)
                copy.write(content)


def _drop_or_cut(content: bytes, name: str, changes: Changes, place: str) -> bytes | None:
    """Take the next flagged row, which is this document. Return it cut, or None to drop it.

    The cut document is read again. If it lost more than those stretches, or less, it is dropped,
    and a failure is noted under `place`.
    """
    spans = spans_of(changes.take())
    if changes.drops:
        return None
    with suppress(InputError, LookupError, RecursionError):
        source = parse_document(content, name, ocr_language=changes.settings.ocr_language)
        if source.kind == "text":
            spans = with_gaps(source.text, spans)
            left = cut_bytes(content, [Cut((), spans)])
            if not without(source.text, spans):
                changes.counts["emptied"] += 1
            return left
        text = without_list_markers(source)
        if source.kind == "mail":
            spans += _copies(text, spans + with_gaps(text, spans))
        spans = with_gaps(text, spans)
        left = _cut_file(content, name, text, spans)
        text_left = without_list_markers(_read_again(left, name, source))
        if "".join(text_left.split()) == "".join(without(text, spans).split()):
            if not text_left.strip():
                changes.counts["emptied"] += 1
            return left
    changes.counts.update(cut=-1, dropped=1)
    changes.failures.append(f"{place}: {_CANNOT_CUT}")
    return None


def _read_again(left: bytes, name: str, source: Document) -> Document:
    """Read what is left of a document. A page is not refused for having only its scripts left."""
    # Pictures cannot be cut, and any text in them must be read again as it was before.
    if source.kind != "html" or source.ocr_language:
        return parse_document(left, name, ocr_language=source.ocr_language)
    from spotmark.documents.html import parse_html  # It needs an extra, which plain text does not.

    return parse_html(decode(left))


def _copies(text: str, spans: list[Span]) -> list[Span]:
    """Find every exact copy of the longer spans, as when a mail's body is also attached to it."""
    originals = {text[start:end] for start, end in spans if end - start >= _SHORTEST_COPY}
    return [copy.span() for each in originals for copy in re.finditer(re.escape(each), text)]


def _cut_file(
    content: bytes, name: str, text: str, spans: list[Span], encoding: str | None = None
) -> bytes:
    """Delete the words that `spans` cover in `text` from a mail, plain text, HTML or LaTeX.

    Any other kind of file is returned as it is.
    """
    try:
        file_type = detect_file_type(content, name)
    except InputError:  # Such as a picture that is attached to a mail.
        return content
    if file_type == "mail":
        return _cut_mail(content, text, spans)
    encoding = encoding or detect_encoding(content)
    if file_type not in ("text", "html", "latex") or not encoding:
        return content
    stored = content.decode(encoding, "replace")
    if file_type == "html":
        visible, origins = strip_markup(stored)
        ranges = _find_spans(visible, text, spans, takes_gaps=False)
        deleted = [origin for start, end in ranges for origin in origins[start:end]]
    else:
        deleted = _find_spans(stored, text, spans, takes_gaps=file_type == "text")
    return cut_bytes(content, [Cut((), deleted)], encoding)


def _cut_mail(content: bytes, text: str, spans: list[Span]) -> bytes:
    """Cut every part of a mail, including the forms of its body that a reader is not shown."""
    left = content
    for part in mail_parts.all_parts(content):
        if part.is_multipart():
            continue
        body = mail_parts.decoded_body(part)
        charset = mail_parts.declared_charset(part, body)
        cut = _cut_file(body, mail_parts.name_of(part), text, spans, charset)
        if cut != body:
            old, new = mail_parts.stored_body(part), _encode_like(part, cut)
            if mail_parts.is_mailbox(content):
                new = mail_parts.escape_from_lines(new)
                if (escaped := mail_parts.escape_from_lines(old)) in left:
                    old = escaped
            left = left.replace(old, new, 1)
    if len(_FROM_LINE.findall(left)) > len(_FROM_LINE.findall(content)):
        raise InputError(_CANNOT_CUT)
    return left


def _encode_like(part: Message, body: bytes) -> bytes:
    """Encode a part's new body with the transfer encoding and the line ends of its old one."""
    stored = mail_parts.stored_body(part)
    line_end = next((end for end in (b"\r\n", b"\r") if end in stored), b"\n")
    if mail_parts.transfer_encoding(part) == "base64":
        ending = stored[len(stored.rstrip()) :]
        return base64.encodebytes(body).rstrip().replace(b"\n", line_end) + ending
    if mail_parts.transfer_encoding(part) == "quoted-printable":
        lines = body.split(b"\r\n" if line_end == b"\r\n" else b"\n")
        encoded = b"\n".join(binascii.b2a_qp(line, istext=False) for line in lines)
        return encoded.replace(b"\n", line_end)
    return body


def _find_spans(other: str, text: str, spans: list[Span], *, takes_gaps: bool) -> list[Span]:
    """Locate some spans of `text` in another form of it, by aligning the words of the two.

    With `takes_gaps`, what only `other` has within a span is taken too, such as the asterisks and
    addresses that stand for bold type and links in the plain form of a mail.
    """
    words = list(WORD.finditer(text))
    other_words = list(WORD.finditer(other))
    matcher = SequenceMatcher(None, [word[0] for word in words], [word[0] for word in other_words])
    blocks = matcher.get_matching_blocks()
    sizes = [block.size for block in blocks]
    if max(sizes) < _FEWEST_SHARED_WORDS and sum(sizes) < len(other_words) / 2:
        return []  # It is another text, which shares a few words by chance.
    twins = ((words[i + n], other_words[j + n]) for i, j, size in blocks for n in range(size))
    # This maps each matched character of `text` to its offset in `other`.
    offsets = {a.start() + n: b.start() + n for a, b in twins for n in range(len(a[0]))}
    found = []
    for start, end in spans:
        matched = [offsets[offset] for offset in range(start, end) if offset in offsets]
        found += [(offset, offset + 1) for offset in matched]
        found += [(a, b) for a, b in pairwise(matched) if takes_gaps or other[a + 1 : b].isspace()]
    if takes_gaps:
        found += _marks_of_emptied_lines(other, set(offsets.values()), found)
        return with_gaps(other, found)
    return found


def _marks_of_emptied_lines(other: str, matched: set[int], found: list[Span]) -> list[Span]:
    """Find the lines of a plain form that would keep only marks of its own, such as "1." or "**".

    `matched` has the offsets of the characters that the text which was checked has too.
    """
    deleted = {offset for start, end in found for offset in range(start, end)}
    lines = []
    for line in re.finditer(r"[^\r\n]+", other):
        left = set(range(*line.span())) - deleted
        has_words_left = any(offset in matched or other[offset].isalpha() for offset in left)
        if len(left) < len(line[0]) and not has_words_left:
            lines.append(line.span())
    return lines
