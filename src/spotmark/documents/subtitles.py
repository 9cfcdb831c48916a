"""This module reads subtitles as the running text that they were cut from.

SubRip (.srt) and WebVTT (.vtt) have a block of lines for each *cue*, which is what is on the screen
at one time. SubStation Alpha (.ass, .ssa) has a line for each.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from spotmark.documents.document import COMMENTS, Document
from spotmark.text.files import decode

_TIME = r"(?:\d{1,3}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,3})?"
_TIMING = re.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})")
# The fields are the layer, start, end, style, speaker, three margins, effect and text.
_DIALOGUE = re.compile(
    rf"(?m)^Dialogue:[^,\n]*,({_TIME}),({_TIME}),[^,\n]*,([^,\n]*),(?:[^,\n]*,){{4}}(.*)"
)
_OVERRIDES = re.compile(r"\{[^{}]*\}")
_TAGS = re.compile(r"(?i)</?(?:[bciuv]|font|lang|ruby|rt|\d[\d:.]+)\b[^<>]*>|\{\\[^{}]*\}")
_VOICE = re.compile(r"<v[.\w]* ([^<>]*)>")
_NEW_SPEAKER = re.compile(r"(?:-|>>) ")
_WIDE = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"  # Chinese and Japanese have no spaces.
_BETWEEN_WIDE = re.compile(f"(?<={_WIDE})\n(?={_WIDE})")
_LONG_PAUSE = 3.0  # Seconds.


class _Cue(NamedTuple):
    """A cue has its times in seconds, its speaker if it names one, and its lines."""

    start: float
    end: float
    speaker: str
    lines: list[str]


def read_subtitles(content: bytes) -> Document:
    """Read the spoken words. A new speaker or a long pause starts a paragraph."""
    source = re.sub("\r\n?", "\n", decode(content)).removeprefix("\ufeff")
    cues = sorted(_dialogue_cues(source), key=lambda cue: cue.start) or list(_block_cues(source))
    if not cues:
        return Document(source)
    paragraphs: list[list[str]] = [[]]
    previous = cues[0]._replace(lines=[])
    for cue in cues:
        if cue.speaker != previous.speaker or cue.start - previous.end > _LONG_PAUSE:
            paragraphs.append([])
        lines = [line.strip() for line in cue.lines if line.strip()]
        # Captions that roll up the screen open with the last line of the cue before.
        if paragraphs[-1] and lines[:1] == paragraphs[-1][-1:]:
            del lines[0]
        for line in lines:
            if _NEW_SPEAKER.match(line):
                paragraphs.append([])
            paragraphs[-1].append(line)
        previous = cue
    joined = (_BETWEEN_WIDE.sub("", "\n".join(lines)) for lines in paragraphs if lines)
    text = "\n\n".join(paragraph.replace("\n", " ") for paragraph in joined)
    has_comments = re.search(r"\n\nNOTE\s|\nComment:", source)
    return Document(text, not_checked=(COMMENTS,) if has_comments else ())


def _block_cues(source: str) -> Iterator[_Cue]:
    """Yield the cues of SubRip or WebVTT. Any other text after the first goes with its cue."""
    source = re.sub(r"\n\n(?:NOTE|STYLE|REGION)(?=\s).*(?:\n.+)*", "", source)
    lines = source.split("\n")
    timings = {i: timing for i, line in enumerate(lines) if (timing := _TIMING.match(line))}
    ends = [*list(timings)[1:], len(lines)]
    for (i, timing), end in zip(timings.items(), ends, strict=False):
        # The line before the next timing is that cue's number or name.
        if end < len(lines) and (lines[end - 1].strip().isdecimal() or not lines[end - 2]):
            end -= 1
        text = "\n".join(lines[i + 1 : end])
        voice = _VOICE.search(text)
        words = html.unescape(_TAGS.sub("", text))
        speaker = voice[1] if voice else ""
        yield _Cue(_seconds(timing[1]), _seconds(timing[2]), speaker, words.split("\n"))


def _dialogue_cues(source: str) -> Iterator[_Cue]:
    """Yield the cues of SubStation Alpha."""
    for start, end, speaker, text in _DIALOGUE.findall(source):
        lines = re.split(r"\\[Nn]", _OVERRIDES.sub("", text).replace("\\h", " "))
        yield _Cue(_seconds(start), _seconds(end), speaker, lines)


def _seconds(time: str) -> float:
    """Return the seconds in a time such as 01:02:03,500."""
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * 60.0**power for power, part in enumerate(parts))
