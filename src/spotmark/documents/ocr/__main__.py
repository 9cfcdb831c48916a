"""This program takes a picture on standard input, and writes its text or an error as JSON."""

import warnings
from collections import defaultdict
from functools import partial
from io import BytesIO
from typing import Any

from PIL import Image, ImageOps

from spotmark.documents.ocr.recognition import Recognizer
from spotmark.documents.pdf.layout import lay_out
from spotmark.documents.pdf.program import describe_pages, output_of, require_few_pages, run
from spotmark.errors import InputError

_FORMATS = "PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP"


def _extract(content: bytes, language: str, deadline: float) -> dict[str, Any]:
    """Return a picture's text. Only a TIFF file has pages."""
    recognizer = Recognizer(language, deadline)
    warnings.simplefilter("ignore")  # Pillow's are of large pictures and odd metadata.
    try:
        picture = Image.open(BytesIO(content), formats=_FORMATS)
        frames = getattr(picture, "n_frames", 1)
        count = frames if picture.format == "TIFF" else 1
        require_few_pages(count)
        pages = [recognizer.read(partial(_load_page, picture, index)) for index in range(count)]
    except Image.DecompressionBombError:
        raise InputError("It is a picture with too many pixels. Save a smaller copy.") from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError):
        raise InputError("It is a picture that is damaged. Ask for another copy.") from None
    if not any(page.lines for page in pages):
        raise InputError(f"It is a picture, and {pages[0].problem}.")
    problems = defaultdict(list)
    for number, page in enumerate(pages, 1):
        if page.problem:
            problems[page.problem].append(number)
    not_checked = [
        f"any unread text {f'on {describe_pages(numbers)}' if count > 1 else 'in it'} ({problem})"
        for problem, numbers in problems.items()
    ]
    if frames > count and picture.format != "MPO":  # That is a camera's JPEG with a preview.
        not_checked.append("all but the first frame of its animation")
    output = output_of(lay_out([page.lines for page in pages]), not_checked, language)
    return output if count > 1 else output | {"page_starts": []}


def _load_page(picture: Image.Image, index: int) -> Image.Image:
    """Decode one page, turned as the camera noted, and with square pixels, which a fax lacks."""
    picture.seek(index)
    page = picture
    across, down = map(float, picture.info.get("dpi", (1, 1)))
    if picture.format == "TIFF" and 0 < 1.5 * down < across < 3 * down:
        page = picture.resize((picture.width, round(picture.height * across / down)))
    return ImageOps.exif_transpose(page)


if __name__ == "__main__":
    run(_extract)
