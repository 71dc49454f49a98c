"""One resolution of a slide, as each reader supplies it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Window = tuple[int, int, int, int]
"""Left, top, right and bottom in a level's own pixels."""


@dataclass(frozen=True)
class Level:
    size: tuple[int, int]
    downsample: tuple[float, float]
    """Full-resolution pixels per pixel of this level, across and down."""
    read: Callable[[Window], Pixels]
    """The RGB pixels of a window inside the level; RGBA, not premultiplied, if the level is `transparent`."""
    block: tuple[int, int] = (1, 1)
    """The size of the pieces that are decoded together."""
    transparent: bool = False


def downsample_of(full: tuple[int, int], size: tuple[int, int]) -> tuple[float, float]:
    """How much a level of `size` is shrunk.

    Scanners shrink by a whole number and then round the size. The plain ratio of the sizes would misplace the far
    corner by up to a pixel of the level, so a whole number that fits is preferred, as it is in QuPath.
    """
    ratios = full[0] / size[0], full[1] / size[1]
    longer = ratios[full[1] > full[0]]
    for whole in 2.0 ** round(np.log2(longer)), float(round(longer)):
        if whole and all(abs(before / whole - after) < 2 for before, after in zip(full, size, strict=True)):
            return whole, whole
    return ratios


def blocks_under(window: Window, block: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """The column and row of each block of a regular grid that `window` touches."""
    for row in range(window[1] // block[1], (window[3] - 1) // block[1] + 1):
        for column in range(window[0] // block[0], (window[2] - 1) // block[0] + 1):
            yield column, row


def paste(target: Pixels, window: Window, piece: Pixels, left: int, top: int) -> None:
    """Copy into `target`, which shows `window`, what it shares with a piece whose corner is at (left, top)."""
    x0, y0 = max(left, window[0]), max(top, window[1])
    x1, y1 = min(left + piece.shape[1], window[2]), min(top + piece.shape[0], window[3])
    target[y0 - window[1] : y1 - window[1], x0 - window[0] : x1 - window[0]] = piece[
        y0 - top : y1 - top, x0 - left : x1 - left
    ]


def canvas(window: Window, channels: int) -> Pixels:
    """Zeros in the shape of `window`, which in RGBA are transparent."""
    return np.zeros((window[3] - window[1], window[2] - window[0], channels), np.uint8)
