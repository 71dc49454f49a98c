"""PNG and JPEG, which are decoded whole."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError, DecompressionBombWarning
from PIL.ImageFile import ImageFile

from trephine.slides.brightfield import not_brightfield
from trephine.slides.calibration import UM_PER_INCH, from_resolution
from trephine.slides.level import Level, Pixels, Window
from trephine.slides.limits import check_decodable, too_large_a_piece
from trephine.slides.pyramid import PyramidSlide


@contextmanager
def open_picture(path: Path, reader: type[ImageFile]) -> Iterator[PyramidSlide]:
    """Pixels stay as they are stored: QuPath ignores EXIF rotation, and coordinates are QuPath's."""
    try:
        # Pillow warns below Trephine's limit and refuses above it, by a global that belongs to the whole process.
        with warnings.catch_warnings(action="ignore", category=DecompressionBombWarning):
            image = reader(path)
    except DecompressionBombError as error:
        raise too_large_a_piece(path) from error
    with closing(image):
        if image.mode not in ("RGB", "RGBA", "P", "CMYK"):
            raise not_brightfield(path, "it is greyscale")
        check_decodable(path, image.size)
        image.load()
        mode = "RGBA" if image.has_transparency_data else "RGB"

        def read(window: Window) -> Pixels:
            return np.asarray(image.crop(window).convert(mode))

        across, down = image.info.get("dpi", (0, 0))
        level = Level(image.size, (1, 1), read, transparent=mode == "RGBA")
        yield PyramidSlide(path, image.size, from_resolution(float(across), float(down), UM_PER_INCH), [level])
