"""A section being drawn, as amounts of stain."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from trephine_models.labels import Mask
from trephine_models.stains import Floats, Rgb, from_density

Window = tuple[slice, slice]

# Optical density of one unit of nuclear stain, of cytoplasm and of red cells.
_COLOURS = np.array([[0.34, 0.38, 0.19], [0.035, 0.31, 0.13], [0.02, 0.42, 0.27]], np.float32)


class Canvas:
    """Lengths are in µm."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int], pixel_size_um: float) -> None:
        self.rng, self.shape, self.pixel_size_um = rng, shape, pixel_size_um
        self.stain = np.zeros((*shape, 3), np.float32)
        self.free: Mask = np.ones(shape, bool)
        """Where nothing has been drawn yet."""
        self.x = ((np.arange(shape[1], dtype=np.float32) + 0.5) * pixel_size_um)[None, :]
        self.y = ((np.arange(shape[0], dtype=np.float32) + 0.5) * pixel_size_um)[:, None]
        self.size_um = np.array(shape[::-1]) * pixel_size_um

    def noise(self, grain_um: float, along_um: float | None = None) -> Floats:
        """Smooth noise of about unit variance; streaky in x if `along_um` is given."""
        columns, rows = (self.size_um / (along_um or grain_um, grain_um)).astype(int) + 2
        coarse = self.rng.standard_normal((rows, columns), np.float32)
        return np.asarray(cv2.resize(coarse, self.shape[::-1], interpolation=cv2.INTER_CUBIC) * 1.15, np.float32)

    def depth(self, mask: Mask) -> Floats:
        """How far each pixel lies inside `mask`."""
        pixels = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return np.asarray(np.minimum(pixels, 1e4) * self.pixel_size_um, np.float32)

    def paint(self, where: Mask, nuclear: ArrayLike, eosin: ArrayLike, red: ArrayLike = 0.0) -> None:
        for channel, amount in enumerate((nuclear, eosin, red)):
            np.copyto(self.stain[..., channel], np.maximum(amount, 0), where=where, casting="unsafe")

    def window(self, x: float, y: float, reach_um: float) -> Window:
        left, top = (max(int((v - reach_um) / self.pixel_size_um), 0) for v in (x, y))
        right, bottom = (max(int((v + reach_um) / self.pixel_size_um) + 1, 1) for v in (x, y))
        return slice(top, bottom), slice(left, right)

    def blob(self, window: Window, x: float, y: float, radius_um: float, stretch: float, wobble: float) -> Floats:
        """Distance from a point, in units of the radius of a random rounded shape: below 1 is inside."""
        dx, dy = self.x[:, window[1]] - np.float32(x), self.y[window[0]] - np.float32(y)
        angle = np.arctan2(dy, dx) - np.float32(self.rng.uniform(0, np.pi))
        scale = np.hypot(np.cos(angle) / np.float32(stretch**0.5), np.sin(angle) * np.float32(stretch**0.5))
        for order in (3, 4, 5):
            scale *= 1 + self.rng.uniform(0, 3 * wobble / order) * np.cos(order * angle + self.rng.uniform(0, 7))
        return np.asarray(np.hypot(dx, dy) * scale / radius_um, np.float32)

    def pixels(self) -> Rgb:
        density = cv2.GaussianBlur(self.stain @ _COLOURS, (0, 0), 0.28 / self.pixel_size_um)
        return from_density(np.asarray(density + 0.003 * self.noise(0.6)[..., None], np.float32))
