"""Scanners' own formats, through OpenSlide."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openslide

from trephine.slides.calibration import credible
from trephine.slides.level import Level, Pixels, Window, blocks_under, canvas, downsample_of, paste
from trephine.slides.pyramid import PyramidSlide

_BLOCK_PX = 512


@contextmanager
def open_scanned(path: Path) -> Iterator[PyramidSlide]:
    """Open a slide cropped to the scanned bounds, as QuPath crops it."""
    with openslide.OpenSlide(path) as handle:
        stated = handle.properties
        bounds = [stated.get(f"openslide.bounds-{name}") for name in ("x", "y", "width", "height")]
        left, top, width, height = (
            (int(value) for value in bounds if value) if all(bounds) else (0, 0, *handle.dimensions)
        )
        pixel_size = credible(stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y"))
        levels = [_level(handle, index) for index in range(handle.level_count)]
        yield PyramidSlide(path, (width, height), pixel_size, levels, origin=(left, top))


def _level(handle: openslide.OpenSlide, index: int) -> Level:
    size, ratio = handle.level_dimensions[index], handle.level_downsamples[index]

    def region(window: Window) -> Pixels:
        corner = round(window[0] * ratio), round(window[1] * ratio)
        return np.asarray(handle.read_region(corner, index, (window[2] - window[0], window[3] - window[1])))

    def from_blocks(window: Window) -> Pixels:
        # OpenSlide takes a corner in whole pixels of level 0 and interpolates by what is left over after dividing by
        # the ratio. Only a fixed grid of corners gives a place the same pixels every time.
        pixels = canvas(window, 4)
        for column, row in blocks_under(window, (_BLOCK_PX, _BLOCK_PX)):
            left, top = column * _BLOCK_PX, row * _BLOCK_PX
            paste(pixels, window, region((left, top, left + _BLOCK_PX, top + _BLOCK_PX)), left, top)
        return pixels

    read = region if ratio.is_integer() else from_blocks
    return Level(size, downsample_of(handle.dimensions, size), read, (_BLOCK_PX, _BLOCK_PX), transparent=True)
