"""The workers' jobs for a list of files that the caller keeps, as the web page does.

The service holds nothing between requests, and a class's files do not fit in one. So it unpacks an
archive for the caller, checks each file alone, and is then told what the files have in common.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from spotmark.documents.discovery import Submission, gather_upload
from spotmark.errors import InputError
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.inputs import Content, Prompt
from spotmark.pipeline.shared_text import PhraseCounts
from spotmark.report import files, wording
from spotmark.report.document import CheckedDocument
from spotmark.report.html import OWN_OUTPUT, is_own_output, render_unread
from spotmark.service.refusals import Refusal
from spotmark.service.schemas import LONGEST_NAME, MOST_LISTED, Listing, Member, Members, Table
from spotmark.stats.prior.boilerplate import Digests

_MOST_GROWTH = 5  # An archive may unpack to this many times the limit for a request.
_ARCHIVE = "archive.zip"  # In place of the caller's name for it, which no error may quote.
_LEAST_LOG10_P = -1e9


def unpack(content: bytes, body_limit: int) -> Members:
    """Return the files of a .zip, or raise a 413 `Refusal` if they are too many or too large."""
    most_bytes = _MOST_GROWTH * body_limit
    try:
        found = list(islice(gather_upload(_ARCHIVE, content, most_bytes), MOST_LISTED + 1))
    except InputError:
        message = f"Unpacked, it is over the limit of {most_bytes / 1e6:g} MB."
        raise Refusal(413, f"{message} Unpack it yourself, and send its files.") from None
    if len(found) > MOST_LISTED:
        raise Refusal(413, f"It holds over {MOST_LISTED} files. Send a part of them.")
    return {"files": [_member(submission, body_limit) for submission in found]}


def _member(submission: Submission, body_limit: int) -> Member:
    """Read one file of an archive. The path is empty if it stands for the archive itself."""
    path = submission.name.removeprefix(_ARCHIVE).removeprefix("/")[-LONGEST_NAME:]
    try:
        content = submission.read()
    except InputError as error:
        return {"path": path, "error": str(error)}
    if len(content) > body_limit:
        return {"path": path, "error": f"It is over the limit of {body_limit / 1e6:g} MB."}
    if is_own_output(content):
        return {"path": path, "error": OWN_OUTPUT}
    return {"path": path, "content": content}


def compared(
    engine: Engine,
    document: CheckedDocument,
    checked: tuple[Content, Prompt],
    phrases: Digests,
    listing: Listing,
) -> CheckedDocument:
    """Judge a finding again, given what the other files share with it, or say that it was not."""
    if not document.is_found:
        return document
    if listing.provisional:
        not_checked = (*document.source.not_checked, wording.NOT_COMPARED)
        return replace(document, source=replace(document.source, not_checked=not_checked))
    in_order = sorted(listing.shared)
    shared = PhraseCounts(
        np.array([int(digest, 16) for digest in in_order], np.uint64),
        np.array([listing.shared[digest] for digest in in_order], np.int64),
    )
    review = engine.review(*checked, document.result.log10_p, phrases, shared)
    return document.reviewed(review, listing.sharers)


def in_hex(phrases: Digests) -> str:
    """Write the digests of phrases with 16 digits each. No key goes into them."""
    return phrases.astype(">u8").tobytes().hex()


def table(rows: list[files.FileRow]) -> Table:
    """Make the table of the rows. It checks nothing, so it tells no more than they hold."""
    for row in rows:
        shares = (row.extent.low, row.extent.high) if row.extent else ()
        is_in_range = _LEAST_LOG10_P <= row.log10_p <= 0 and all(0 <= x <= 1 for x in shares)
        if row.outcome not in files.OUTCOMES or not is_in_range:
            raise Refusal(422, "One of the rows is not as an answer gave it.")
    unread = [row for row in rows if row.verdict == "not_checked"]
    return {
        "csv": files.render_csv(rows, "").decode(),
        "unread_reports": [render_unread(row, row.reference) for row in unread],
    }
