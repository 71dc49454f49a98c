"""What the rest of Trephine knows of a slide."""

from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
"""Pixels as (height, width, 3)."""


class Slide(Protocol):
    """An RGB brightfield image. Coordinates are QuPath's: full-resolution pixels, from the scanned bounds' corner."""

    @property
    def path(self) -> Path: ...

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height."""

    @property
    def pixel_size_um(self) -> tuple[float, float] | None:
        """Pixel width and height as QuPath's calibration or the file states them; None where neither does."""

    def read(self, box: tuple[float, float, float, float], size: tuple[int, int]) -> Rgb:
        """The pixels of `box` (left, top, right, bottom), resampled to `size` (width, height).

        What lies off the image or was not scanned is pure white. Several threads may read at once.
        """

    def scanned(self, size: tuple[int, int]) -> NDArray[np.bool_] | None:
        """Which parts of the whole image, shrunk to `size`, were scanned; None if all of it was."""
