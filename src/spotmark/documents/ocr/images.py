"""This module makes any picture of text into what Tesseract reads best: level black on white.

*Ink* is a grey picture of how far each pixel is from the background around it. It is the same for
dark letters on paper, light ones on a dark screen, and a page that lies partly in shadow.
"""

import math

import numpy as np
from PIL import Image, ImageChops, ImageFilter

MOST_PIXELS = 30_000_000
_LONGEST_SIDE = 30_000  # Tesseract counts pixels in 16 bits.
_LINE_HEIGHT = 34  # Pixels, from the top of a d to the foot of a p, to which text is scaled.
_FAINTEST = 30  # Of 255. Fainter ink is noise.
_MOST_SKEW = 10  # Degrees.
_STRIP = 250  # Pixels. A strip this narrow mostly lies within one column of text.


def to_grey(picture: Image.Image) -> Image.Image:
    """Return a picture in 256 shades of grey, on a background against which it shows."""
    if picture.mode.startswith(("I", "F")):  # Conversion would cut these off at 255.
        values = np.asarray(picture, np.float32)
        return Image.fromarray((values * (255 / max(values.max(), 1))).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture.convert("L")
    grey, opacity = picture.convert("RGBA").convert("LA").split()
    counts = grey.histogram(opacity)
    background = 0 if sum(counts[128:]) > sum(counts[:128]) else 255
    return Image.composite(grey, Image.new("L", grey.size, background), opacity)


def ink_of(grey: Image.Image) -> Image.Image | None:
    """Return a grey picture's ink, level and at the best size, or None if it is blank."""
    ink = _without_background(_scaled(grey, 1))
    counts = np.cumsum(ink.histogram()[_FAINTEST:])
    if counts[-1] < _LINE_HEIGHT:
        return None
    darkest = _FAINTEST + int(counts.searchsorted(0.9 * counts[-1]))
    ink = ink.point([min(255, 255 * value // darkest) for value in range(256)])
    skew = _skew(ink)
    height = _line_height(ink.rotate(skew))
    ink = _scaled(ink, min(max(_LINE_HEIGHT / height, 0.3), 4))
    return ink.rotate(skew, Image.Resampling.BICUBIC, expand=True) if skew else ink


def has_columns(ink: Image.Image) -> bool:
    """Return whether several lines have a gap down them, with a column's width on each side."""
    is_inked = np.asarray(ink) > 127
    for top in range(0, ink.height, 5 * _LINE_HEIGHT):
        band = is_inked[top : top + 15 * _LINE_HEIGHT]
        columns = band.sum(axis=0) > 2
        edges = np.flatnonzero(np.diff(columns, prepend=False, append=False))
        for start, end in zip(edges[1::2], edges[2::2], strict=False):
            if end - start > 0.8 * _LINE_HEIGHT:
                sides = band[:, :start], band[:, end:]
                width = min(columns[:start].sum(), columns[end:].sum())
                height = min(side.any(axis=1).sum() for side in sides)
                if width > 9 * _LINE_HEIGHT and height > 3 * _LINE_HEIGHT:
                    return True
    return False


def _scaled(picture: Image.Image, factor: float) -> Image.Image:
    """Scale a picture by this factor, or by as much as the limits on its size allow."""
    by_area = math.sqrt(MOST_PIXELS / (picture.width * picture.height))
    factor = min(factor, by_area, _LONGEST_SIDE / max(picture.size))
    width, height = (max(1, round(side * factor)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.LANCZOS)


def _without_background(grey: Image.Image) -> Image.Image:
    """Return each pixel's distance from the median shade around it.

    At the edge of a panel, such as a speech bubble, both shades count as background.
    """
    step = max(4, min(grey.size) // 200)
    width, height = (math.ceil(side / step) for side in grey.size)
    median = grey.resize((width, height), Image.Resampling.NEAREST)
    median = median.filter(ImageFilter.MedianFilter(11))
    darker, lighter = (
        median.filter(extreme).resize(grey.size, Image.Resampling.NEAREST)
        for extreme in (ImageFilter.MinFilter(3), ImageFilter.MaxFilter(3))
    )
    return ImageChops.lighter(ImageChops.subtract(darker, grey), ImageChops.subtract(grey, lighter))


def _skew(ink: Image.Image) -> float:
    """Return the turn, in degrees, after which the rows of pixels differ most in their ink."""
    rows, columns = np.nonzero(np.asarray(ink) > 127)
    step = 1 + len(rows) // 50_000
    rows, columns = rows[::step], columns[::step]
    if not len(rows):
        return 0

    def sharpness(degrees: float) -> float:
        """Return the sum of the squares of the ink in each row, were the picture so turned."""
        level = np.rint(rows - columns * math.tan(math.radians(degrees))).astype(np.int64)
        return float(np.square(np.bincount(level - level.min())).sum())

    best = max((tenths / 10 for tenths in range(-10 * _MOST_SKEW, 10 * _MOST_SKEW)), key=sharpness)
    return best if sharpness(best) > 1.03 * sharpness(0) else 0


def _line_height(ink: Image.Image) -> float:
    """Return the usual height of the bands of ink, which in a picture of text are its lines."""
    is_inked = np.asarray(ink) > 127
    heights: list[int] = []
    for left in range(0, ink.width, _STRIP):
        rows = is_inked[:, left : left + _STRIP].sum(axis=1) > 1
        edges = np.flatnonzero(np.diff(rows, prepend=False, append=False))
        heights += [height for height in edges[1::2] - edges[::2] if height > 4]
    return float(np.median(heights)) if heights else _LINE_HEIGHT
