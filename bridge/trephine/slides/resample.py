"""Resampling that gives a place the same pixels whichever box asks for it.

Every step is tied to the slide's own grid and not to the box: whole-number shrinking averages fixed squares, the blur
reads a margin, and positions are rounded in slide coordinates before they become relative to a window.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine.slides.level import Level, Pixels, Window, blocks_under, canvas, paste

COARSER_LEVEL_TOLERANCE = 1.02
"""A level up to this much coarser than what is wanted still counts: a 0.2528 µm/px slide halves to 0.5056."""
_STEPS_PER_PIXEL = 32
_CHUNK_PX = 1024
_LARGEST_WINDOW_PX = 5000


def level_for(levels: Sequence[Level], scale: tuple[float, float]) -> tuple[Level, int]:
    """The coarsest level that is fine enough for `scale`, and the power of two by which it can be shrunk further."""

    def spare(level: Level) -> float:
        return COARSER_LEVEL_TOLERANCE * min(scale[0] / level.downsample[0], scale[1] / level.downsample[1])

    level = min((level for level in levels if spare(level) >= 1), key=spare, default=levels[0])
    factor = min(spare(level), _CHUNK_PX)
    return level, 2 ** max(0, math.floor(math.log2(factor)))


def shrunk(level: Level, factor: int) -> Level:
    """An opaque level averaged over squares of `factor` pixels. It reads its source a chunk at a time."""
    if factor == 1:
        return level
    chunk = _chunk_of(level, factor)

    def read(window: Window) -> Pixels:
        pixels = canvas(window, 3)
        for column, row in blocks_under(window, chunk):
            x0, y0 = max(column * chunk[0], window[0]), max(row * chunk[1], window[1])
            x1, y1 = min((column + 1) * chunk[0], window[2]), min((row + 1) * chunk[1], window[3])
            piece = _read_padded(level, (x0 * factor, y0 * factor, x1 * factor, y1 * factor))
            paste(pixels, window, _pixels(cv2.resize(piece, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)), x0, y0)
        return pixels

    size = math.ceil(level.size[0] / factor), math.ceil(level.size[1] / factor)
    return replace(level, size=size, downsample=(level.downsample[0] * factor, level.downsample[1] * factor), read=read)


def _chunk_of(level: Level, factor: int) -> tuple[int, int]:
    """A chunk's size after shrinking. It spans whole blocks, or nearly, so that few are decoded twice."""
    width, height = level.block
    across = width * math.ceil(_CHUNK_PX / width)
    down = height * math.ceil(_CHUNK_PX**2 / across / height)
    return math.ceil(across / factor), math.ceil(down / factor)


@dataclass(frozen=True)
class _Axis:
    """Where the output's pixels lie in a level along one axis, 0 being the centre of the level's first pixel."""

    positions: NDArray[np.float64]
    sigma: float

    @classmethod
    def of(cls, centres: NDArray[np.float64], scale: float, downsample: float) -> "_Axis":
        # The small offset settles the exact ties of simple scales, which rounding errors would settle either way.
        positions = np.floor((centres / downsample - 0.5) * _STEPS_PER_PIXEL + 0.500123) / _STEPS_PER_PIXEL
        ratio = round(scale / downsample, 6)
        # The source already has the blur of one of its pixels; this adds what an output pixel has beyond that.
        return cls(positions, 0.42 * math.sqrt(ratio**2 - 1) if ratio > 1.15 else 0.0)

    @property
    def on_grid(self) -> bool:
        return not self.sigma and bool(
            np.array_equal(self.positions, int(self.positions[0]) + np.arange(len(self.positions)))
        )

    @property
    def radius(self) -> int:
        return math.ceil(2.5 * self.sigma)

    def span(self, margin: int) -> tuple[int, int]:
        return math.floor(self.positions[0]) - margin, math.floor(self.positions[-1]) + margin + 1

    def parts(self) -> list[tuple[slice, "_Axis"]]:
        count = min(len(self.positions), 1 + int((self.positions[-1] - self.positions[0]) // _LARGEST_WINDOW_PX))
        step = math.ceil(len(self.positions) / count)
        slices = [slice(start, start + step) for start in range(0, len(self.positions), step)]
        return [(part, replace(self, positions=self.positions[part])) for part in slices]


def sample(
    level: Level, xs: NDArray[np.float64], ys: NDArray[np.float64], scale: tuple[float, float], out: Pixels
) -> None:
    """Fill `out` from an opaque level. `xs` and `ys` are its pixels' centres, `scale` apart at full resolution."""
    across, down = _Axis.of(xs, scale[0], level.downsample[0]), _Axis.of(ys, scale[1], level.downsample[1])
    copied = across.on_grid and down.on_grid
    for rows, y in down.parts():
        for columns, x in across.parts():
            if copied:
                (left, right), (top, bottom) = x.span(0), y.span(0)
                out[rows, columns] = _read_padded(level, (left, top, right, bottom))
            else:
                _interpolate(level, x, y, out[rows, columns])


def _interpolate(level: Level, x: _Axis, y: _Axis, out: Pixels) -> None:
    (left, right), (top, bottom) = x.span(x.radius + 3), y.span(y.radius + 3)
    source = _read_padded(level, (left, top, right, bottom))
    if x.sigma or y.sigma:
        source = _pixels(cv2.GaussianBlur(source, (2 * x.radius + 1, 2 * y.radius + 1), x.sigma, sigmaY=y.sigma))
    band = 64  # Keeps the two coordinate maps in the processor's cache.
    map_x = np.tile((x.positions - left).astype(np.float32), (band, 1))
    map_y = np.empty_like(map_x)
    for start in range(0, len(out), band):
        rows = y.positions[start : start + band] - top
        map_y[: len(rows)] = rows[:, None]
        # Cubic, because linear interpolation blurs more between pixels than on them, which shows as bands.
        out[start : start + band] = cv2.remap(source, map_x[: len(rows)], map_y[: len(rows)], cv2.INTER_CUBIC)


def _read_padded(level: Level, window: Window) -> Pixels:
    """Read a window that may overhang the level, whose edge is then repeated."""
    xs = np.arange(window[0], window[2]).clip(0, level.size[0] - 1)
    ys = np.arange(window[1], window[3]).clip(0, level.size[1] - 1)
    pixels = level.read((int(xs[0]), int(ys[0]), int(xs[-1]) + 1, int(ys[-1]) + 1))
    if pixels.shape[:2] == (len(ys), len(xs)):
        return pixels
    left, top = int((xs == xs[0]).sum()) - 1, int((ys == ys[0]).sum()) - 1
    right, bottom = len(xs) - left - pixels.shape[1], len(ys) - top - pixels.shape[0]
    return _pixels(cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE))


def _pixels(array: np.ndarray) -> Pixels:
    """OpenCV's annotations forget the element type."""
    return array
