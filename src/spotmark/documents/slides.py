"""This module reads slides, from PowerPoint's and OpenDocument's XML, with the speaker's notes."""

from collections.abc import Iterator
from typing import Any

from spotmark.documents import shapes
from spotmark.documents.archive import Archive, read_relationships
from spotmark.documents.document import Document
from spotmark.documents.embedded_pictures import PictureReader
from spotmark.documents.paragraphs import Paragraph


def read_pptx(archive: Archive, main_part: str, pictures: PictureReader) -> Document:
    """Read a PowerPoint file's slides in the order of the show, each followed by its notes."""
    relationships = read_relationships(archive, main_part)
    unread: list[str] = []

    def read_slide(entry: Any) -> Iterator[Paragraph]:
        """Yield the paragraphs of the slide that an entry in the list of slides refers to."""
        # The entry has two ids. The one with a namespace is the relationship's.
        [part] = (
            relationships[value].target for key, value in entry.items() if key.endswith("}id")
        )
        yield from shapes.read_drawing(archive, part, pictures, unread)
        for related in read_relationships(archive, part).values():
            if related.type == "notesSlide" and related.target in archive:
                yield from shapes.read_drawing(archive, related.target, pictures, unread)

    entries = archive.xml(main_part).iterfind("{*}sldIdLst/{*}sldId")
    return shapes.join_pages(map(read_slide, entries), unread)


def read_odp(root: Any, pictures: PictureReader, archive: Archive | None) -> Document:
    """Read OpenDocument slides from their XML, where a slide ends with its notes."""
    reader = shapes.OpenShapes(root, pictures, archive)
    return shapes.join_pages(map(reader.read, root.iterfind("{*}body/*/{*}page")), reader.unread)
