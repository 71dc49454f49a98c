"""A small picture of the whole slide, with its scale and the colour of its glass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.errors import SlideError
from trephine.objects.raster import mask_of, polygons_of, smoothed
from trephine.slides.slide import Rgb, Slide
from trephine_models.stains import WHITE, looked_up

PIXEL_UM = 8.0
MAX_PIXELS = 24_000_000
FINEST_UM, COARSEST_UM, COARSE_UM = 0.04, 1.1, 0.7


def pixel_size(slide: Slide, mpp: float | None) -> tuple[float, float]:
    """Pixel width and height in µm: `mpp` if given, else the slide's own. It is never guessed."""
    size = (mpp, mpp) if mpp else slide.pixel_size_um
    if size is None:
        raise SlideError(f"{slide.path}: has no pixel size. Give it with --mpp, in µm per pixel, or set it in QuPath.")
    if max(size) > COARSEST_UM:
        raise SlideError(
            f"{slide.path}: at {max(size):.3g} µm per pixel it is too coarse to see nuclei; the limit is "
            f"{COARSEST_UM}. Scan at 20× or 40×, or correct the pixel size with --mpp."
        )
    if min(size) < FINEST_UM:
        raise SlideError(f"{slide.path}: no light microscope has pixels of {min(size):.3g} µm. Give --mpp in µm.")
    return size


def could_be_glass(colours: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Bright, and no pinker than a lamp or a camera may make it."""
    red, green, blue = colours.T
    return np.asarray((green > 140) & ((red + blue) / 2 - green < 20))


@dataclass(frozen=True)
class Overview:
    pixels: Rgb
    """As scanned."""
    scale: NDArray[np.float64]
    """Slide pixels across one overview pixel, in x and y."""
    pixel_um: float
    scanned: NDArray[np.bool_] | None
    backgrounds: Sequence[Geometry]

    @classmethod
    def read(cls, slide: Slide, pixel_size_um: tuple[float, float], backgrounds: Sequence[Geometry]) -> "Overview":
        size_um = np.multiply(slide.size_px, pixel_size_um)
        pixel_um = max(min(PIXEL_UM, size_um.max() / 150), float(np.sqrt(size_um.prod() / MAX_PIXELS)))
        width, height = (max(round(side / pixel_um), 1) for side in size_um)
        pixels = slide.read((0, 0, *slide.size_px), (width, height))
        scale = np.divide(slide.size_px, (width, height))
        return cls(pixels, scale, pixel_um, slide.scanned((width, height)), backgrounds)

    def mask(self, area: Geometry) -> NDArray[np.bool_]:
        return mask_of(shapely.transform(area, lambda points: points / self.scale), self.pixels.shape[:2])

    def outlines(self, mask: NDArray[np.bool_]) -> NDArray[np.object_]:
        """The mask's parts as polygons on the slide."""
        parts = smoothed(polygons_of(mask))
        whole = shapely.box(0, 0, *self.pixels.shape[1::-1])
        return shapely.transform(shapely.intersection(parts, whole), lambda points: points * self.scale)

    @cached_property
    def white(self) -> NDArray[np.float64] | None:
        """The colour of bare glass: in the `Background` annotations, else of the brightest flat parts, if any."""
        if self.backgrounds and (marked := self.mask(shapely.union_all(self.backgrounds))).any():
            return np.median(self.pixels[marked], axis=0)
        green = cv2.extractChannel(self.pixels, 1)
        flat = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= 6
        step = max(round(np.sqrt(green.size / 5e5)), 1)
        chosen = (flat if self.scanned is None else flat & self.scanned)[::step, ::step]
        glass = self.pixels[::step, ::step][chosen].astype(float)
        glass = glass[could_be_glass(glass)]
        if len(glass) < 0.002 * chosen.size or not len(glass):
            return None
        return np.median(glass[glass[:, 1] >= np.quantile(glass[:, 1], 0.6)], axis=0)

    @cached_property
    def _balance(self) -> NDArray[np.uint8]:
        gains = np.ones(3) if self.white is None else WHITE / np.maximum(self.white, 1)
        return np.clip(np.arange(256)[:, None, None] * gains + 0.5, 0, 255).astype(np.uint8)

    def balanced(self, pixels: Rgb) -> Rgb:
        """Any pixels of this slide, with its glass made neutral and of a fixed brightness."""
        return looked_up(pixels, self._balance)
