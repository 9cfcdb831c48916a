"""Delete characters from text as it is stored.

A cut never parses a row and writes it again, since that would respell its numbers, escapes and
encoding. It maps the ranges to delete back through each layer, down to the stored bytes: from a
string's characters to the JSON that spells it, which may itself be in a string, and on to bytes.
"""

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from spotmark.errors import InputError
from spotmark.records.log_walk import Steps, events_in
from spotmark.records.spellings import JSON_CHARACTER
from spotmark.text.files import detect_encoding

Span: TypeAlias = tuple[int, int]  # A start and an end, as in a slice.
_Items = TypeVar("_Items", str, bytes, list[int])

_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# A string, which a truncated text may leave open; a mark of structure; or any other value.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\],:]|[^\s"{}\[\],:]+', re.DOTALL)
# UTF-32's come first, since one of them opens with one of UTF-16's.
_UNICODE_ENCODINGS = "utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be"
_BYTE_ORDER_MARKS = ["\ufeff".encode(encoding) for encoding in _UNICODE_ENCODINGS]


class Cut(NamedTuple):
    """This names ranges to delete from the string, or the list of token ids, at a path in a row."""

    path: Steps  # Keys and list indexes, as ("messages", 1, "content"). Empty for the whole value.
    spans: Sequence[Span]  # In characters of the decoded string, or in items of the list.
    of_token_ids: bool = False
    empties_list: bool = False  # Whether it takes every item of a list of any values.

    def one_step_down(self) -> "Cut":
        """Return the same cut, without the first step of its path."""
        return self._replace(path=self.path[1:])


def without(items: _Items, spans: Iterable[Span]) -> _Items:
    """Return the items less these ranges, which may overlap.

    >>> without("abcdef", [(3, 5), (1, 2), (4, 5)])
    'acf'
    """
    left = items[:0]
    done = 0
    for start, end in sorted(spans):
        left += items[done:start]
        done = max(done, end)
    return left + items[done:]


def with_gaps(text: str, spans: Iterable[Span]) -> list[Span]:
    """Sort some spans of a text, and join those between which there is no letter or digit.

    If no letter or digit would be left at all, the one span that is returned is the whole text.

    >>> with_gaps("One. Two. - Three. Four. Five.", [(12, 18), (5, 9), (25, 30)])
    [(5, 18), (25, 30)]
    >>> with_gaps(" One. Two.\\n", [(1, 5), (6, 9)])
    [(0, 11)]
    """
    joined: list[Span] = []
    for start, end in sorted(spans):
        if start == end:
            continue
        if joined and not _LETTER_OR_DIGIT.search(text, joined[-1][1], start):
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    if joined and not _LETTER_OR_DIGIT.search(without(text, joined)):
        return [(0, len(text))]
    return joined


def spans_to_delete(text: str, cuts: Iterable[Cut]) -> list[Span]:
    """Return the spans of `text` to delete in order to make these cuts.

    For a cut with a path, the text is read as JSON. With no path, the cut is of the text's own
    characters or, if it is of token ids, of the numbers that the text lists.
    """
    spans: list[Span] = []
    deeper = []
    for cut in cuts:
        if cut.path or cut.empties_list:
            deeper.append(cut)
        elif cut.of_token_ids:
            numbers = [number.span() for number in re.finditer(r"[\d.]+", text)]
            spans += _spans_of_items(numbers, cut.spans)
        else:
            spans += cut.spans
    return spans + _spans_in_json(text, deeper) if deeper else spans


def _spans_in_json(text: str, cuts: list[Cut]) -> list[Span]:
    """Find the characters of a JSON text, or of a stream of events, that make up some cuts."""
    values: dict[Steps, Span] = {}
    lists: dict[Steps, Span] = {}
    events = events_in(text)
    for number, (start, end) in enumerate(events or [(0, len(text))]):
        for path, (low, high), is_list in _locate(text[start:end]):
            found = lists if is_list else values
            found[(number, *path) if events else path] = start + low, start + high
    spans = []
    by_string = defaultdict(list)  # So that a string with many cuts is decoded only once.
    for cut in cuts:
        if cut.empties_list and cut.path in lists:
            spans.append(lists[cut.path])
            continue
        depths = (depth for depth in range(len(cut.path) + 1) if cut.path[:depth] in values)
        if (depth := next(depths, None)) is not None:
            # The rest of the path leads into JSON that is held in this string.
            by_string[cut.path[:depth]].append(cut._replace(path=cut.path[depth:]))
            continue
        items = [span for path, span in values.items() if path[:-1] == cut.path]
        if not (cut.of_token_ids and items):
            raise InputError("The marked text of a row is not in valid JSON, so it cannot be cut.")
        spans += _spans_of_items(items, cut.spans)
    for path, inner_cuts in by_string.items():
        content, offsets = read_string(text, *values[path])
        spans += [(offsets[a], offsets[b]) for a, b in spans_to_delete(content, inner_cuts)]
    return spans


def _spans_of_items(items: list[Span], ranges: Iterable[Span]) -> list[Span]:
    """Find the characters to delete so that a written list loses some ranges of its items.

    `items` has the span of each item in the text. Each takes one separator with it.
    """
    kept = set(without(list(range(len(items))), ranges))
    last_kept = max(kept, default=-1)
    spans = [(items[i][0], items[i + 1][0]) for i in range(last_kept) if i not in kept]
    if last_kept < len(items) - 1:
        # The items after the last one that is kept take the separator before them.
        spans.append((items[last_kept][1] if kept else items[0][0], items[-1][1]))
    return spans


def json_values(text: str) -> dict[Steps, Span]:
    """Locate each string, number and constant in a JSON text, by its path.

    >>> json_values('{"a": [1.10, "b"]}')
    {('a', 0): (7, 11), ('a', 1): (13, 16)}
    """
    return {path: span for path, span, is_list in _locate(text) if not is_list}


def _locate(text: str) -> Iterator[tuple[Steps, Span, bool]]:
    """Yield the path and the span of each plain value and of each list's items, and say which."""
    path: list[str | int] = []
    starts = []  # Of the contents of the objects and lists that are open.
    expects_name = False
    for token in _JSON_TOKEN.finditer(text):
        word = token[0]
        if word in ("{", "["):
            expects_name = word == "{"
            path.append("" if expects_name else 0)
            starts.append(token.end())
        elif word in ("}", "]"):
            if word == "]" and starts:
                yield tuple(path[:-1]), (starts[-1], token.start()), True
            del path[-1:], starts[-1:]
            expects_name = False
        elif word == "," and path:
            if isinstance(path[-1], int):
                path[-1] += 1
            else:
                expects_name = True
        elif expects_name:
            path[-1], _ = read_string(text, *token.span())
            expects_name = False
        elif word != ":":
            yield tuple(path), token.span(), False


def read_string(text: str, start: int, end: int) -> tuple[str, list[int]]:
    """Decode the JSON string `text[start:end]`, which may lack its closing quotation mark.

    The second result lists where in `text` each character begins, and where the last one ends.
    """
    characters = list(JSON_CHARACTER.finditer(text, start + 1, end))
    offsets = [start + 1, *(character.end() for character in characters)]
    try:
        return json.loads(text[start : offsets[-1]] + '"', strict=False), offsets
    except ValueError:  # A model may write an escape that JSON does not have.
        return "".join(character[0][-1] for character in characters), offsets


def cut_bytes(content: bytes, cuts: Iterable[Cut], encoding: str | None = None) -> bytes:
    """Apply cuts to encoded text, and leave every other byte as it is."""
    return without(content, byte_spans(content, cuts, encoding))


def byte_spans(content: bytes, cuts: Iterable[Cut], encoding: str | None = None) -> list[Span]:
    """Return the spans of bytes to delete in order to make these cuts.

    By default the encoding is told from the bytes. Raise InputError if deleting those bytes would
    change how the rest is decoded.
    """
    encoding = encoding or detect_encoding(content)
    text = content.decode(encoding, "replace")
    spans = spans_to_delete(text, cuts)
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    position = len(next((bom for bom in _BYTE_ORDER_MARKS if content.startswith(bom)), b""))
    decoded = len(decoder.decode(content[:position]))
    offsets = {0: 0} if decoded else {}
    for boundary in sorted({boundary for span in spans for boundary in span} - offsets.keys()):
        while decoded < boundary and position < len(content):
            step = boundary - decoded  # No character takes less than a byte.
            decoded += len(decoder.decode(content[position : position + step]))
            position += step
        offsets[boundary] = position
    found = [(offsets[start], offsets[end]) for start, end in spans]
    if without(content, found).decode(encoding, "replace") != without(text, spans):
        raise InputError(f"A row in the encoding {encoding} cannot be cut without other changes.")
    return found
