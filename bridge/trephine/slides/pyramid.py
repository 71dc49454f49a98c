"""A slide made of levels, whichever reader supplies them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine.errors import SlideError
from trephine.slides.level import Level, Pixels, Window
from trephine.slides.resample import level_for, sample, shrunk
from trephine.slides.slide import Rgb

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class PyramidSlide:
    """Implements `Slide`."""

    path: Path
    size_px: tuple[int, int]
    pixel_size_um: tuple[float, float] | None
    levels: Sequence[Level]
    """The finest first."""
    origin: tuple[int, int] = (0, 0)
    """Where the slide's corner lies in the finest level."""

    def read(self, box: Box, size: tuple[int, int]) -> Rgb:
        return self._resampled(box, size, _on_white)

    def scanned(self, size: tuple[int, int]) -> NDArray[np.bool_] | None:
        if not any(level.transparent for level in self.levels):
            return None
        mask = self._resampled((0, 0, *self.size_px), size, _opacity)[..., 0] > 127
        return None if mask.all() else mask

    def _resampled(self, box: Box, size: tuple[int, int], view: Callable[[Pixels], Pixels]) -> Rgb:
        scale = (box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1]
        columns, xs = _centres_on_image(box[0], scale[0], size[0], self.size_px[0])
        rows, ys = _centres_on_image(box[1], scale[1], size[1], self.size_px[1])
        pixels = np.empty((size[1], size[0], 3), np.uint8)
        if (len(xs), len(ys)) != size:
            pixels[:] = 255
        if len(xs) and len(ys):
            level, factor = level_for(self.levels, scale)
            opaque = replace(level, read=lambda window: view(self._decoded(level, window)), transparent=False)
            sample(shrunk(opaque, factor), xs + self.origin[0], ys + self.origin[1], scale, pixels[rows, columns])
        return pixels

    def _decoded(self, level: Level, window: Window) -> Pixels:
        try:
            return level.read(window)
        except (SlideError, MemoryError):
            raise
        except Exception as error:  # Each codec has exceptions of its own.
            raise unreadable(self.path, error) from error


def unreadable(path: Path, error: Exception) -> SlideError:
    """What to raise when a library fails on a slide."""
    if not path.exists():
        return SlideError(f"{path}: the file does not exist, or has gone while it was being read.")
    if isinstance(error, OSError) and error.strerror:
        return SlideError(f"{path}: cannot be read ({error.strerror}).")
    return SlideError(f"{path}: cannot be read; it is damaged or truncated ({error}). Copy or export it again.")


def _centres_on_image(start: float, scale: float, count: int, limit: int) -> tuple[slice, NDArray[np.float64]]:
    centres = start + (np.arange(count) + 0.5) * scale
    on_image = slice(*np.searchsorted(centres.round(6), [0, limit]))
    return on_image, centres[on_image]


def _on_white(pixels: Pixels) -> Pixels:
    if pixels.shape[2] == 3:
        return pixels
    colour = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    if pixels[..., 3].min() < 255:
        colour = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(colour), _opacity(pixels), scale=1 / 255))
    return np.asarray(colour, np.uint8)


def _opacity(pixels: Pixels) -> Pixels:
    if pixels.shape[2] == 3:
        return np.full_like(pixels, 255)
    return np.asarray(cv2.cvtColor(cv2.extractChannel(pixels, 3), cv2.COLOR_GRAY2RGB), np.uint8)
