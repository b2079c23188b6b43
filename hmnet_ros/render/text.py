"""Text in any script, as small pictures. Pillow is imported late, as most nodes never draw."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

RgbImage = NDArray[Any]
Colour = Sequence[int]

TAG_HEIGHT = 16
_SIZE, _BASELINE, _MARGIN = 12, 12, 2
_MAX_CHARACTERS = 80
_log = logging.getLogger(__name__)


def tag(colour: Colour, *texts: str) -> RgbImage:
    """The texts in a row, in black or white on this colour. Each has its own font and direction."""
    ink = 0 if np.dot(colour, (0.3, 0.6, 0.1)) > 125 else 255
    coverage = np.hstack([_coverage(text) for text in texts])[..., None] / np.float32(255)
    return (coverage * ink + (1 - coverage) * np.array(colour, np.float32)).astype(np.uint8)


def paste(picture: RgbImage, piece: RgbImage, x: int, y: int) -> None:
    """Copy as much of the piece as fits, with its top left corner at x, y."""
    target = picture[y : y + piece.shape[0], x : x + piece.shape[1]]
    target[:] = piece[: target.shape[0], : target.shape[1]]


@lru_cache(1024)
def _coverage(text: str) -> NDArray[np.uint8]:
    from PIL import Image, ImageDraw

    text = " ".join(text.split())[:_MAX_CHARACTERS]
    font = None if text.isascii() else _font_with(text)
    if font is None:
        text, font = text.encode("ascii", "backslashreplace").decode(), _ascii_font()
    image = Image.new("L", (round(font.getlength(text)) + 2 * _MARGIN, TAG_HEIGHT))
    ImageDraw.Draw(image).text((_MARGIN, _BASELINE), text, 255, font, anchor="ls")
    return np.asarray(image)


@cache
def _ascii_font() -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(_SIZE)


@cache
def _font_with(text: str) -> Any:
    """The plainest font that has all the characters, of Matplotlib's and the system's, or None."""
    from matplotlib import font_manager, ft2font, get_data_path  # slow, and seldom needed
    from PIL import ImageFont

    def fanciness(path: str) -> tuple[bool, bool, int]:
        name = Path(path).stem
        return "Sans" not in name, "-" in name and not name.endswith("-Regular"), len(name)

    installed = sorted(sorted(font_manager.findSystemFonts()), key=fanciness)
    for path in (f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", *installed):
        with suppress(OSError, RuntimeError):  # a damaged font, or one of a fixed size
            if all(map(ft2font.FT2Font(path).get_char_index, map(ord, text))):
                return ImageFont.truetype(path, _SIZE)
    _log.warning("No font can show %r: install one, such as the package fonts-noto.", text)
    return None
