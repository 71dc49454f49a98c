"""Optical density against the smear's own glass, and the few image operations that every step shares."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Plane = NDArray[np.float32]

WHITE = 230.0
"""The grey level to which glass is scaled."""
FLARE = 12.0
"""Grey levels added before the logarithm, so that noise in near-black pixels does not dominate."""


def glass_colour(pixels: Rgb) -> Plane:
    """The colour of bare glass: that of the brightest pixels, short of glints."""
    sample = pixels.reshape(-1, 3)[:: max(1, pixels.size // 9000) | 1]
    order = np.argsort(sample[:, 1], kind="stable")
    return np.median(sample[order[int(0.86 * len(order)) : int(0.97 * len(order)) + 1]], axis=0).astype(np.float32)


def optical_density(pixels: Rgb, glass: Plane) -> Plane:
    """Natural-log density per channel. It is 0 on glass, whatever the lamp's colour and brightness."""
    balanced = np.arange(256)[:, None] * WHITE / np.maximum(glass, 1)
    table = -np.log((balanced + FLARE) / (WHITE + FLARE))
    return np.asarray(cv2.LUT(pixels, table[None].astype(np.float32)), np.float32)


def purple(density: Plane) -> Plane:
    """How much nuclear stain there is: azure-eosin passes blue, which haemoglobin and dirt absorb."""
    return density @ np.array([0.4, 1.0, -1.2], np.float32)


def blur(plane: Plane, sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


def quantile(values: NDArray[np.float32], share: float) -> float:
    """The nearest value, at a fraction of the cost of `np.quantile`."""
    rank = int(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])


def shrink(pixels: Rgb, factor: float) -> Rgb:
    """The image at `factor` times its size."""
    return resized(pixels, max(1, round(pixels.shape[1] * factor)), max(1, round(pixels.shape[0] * factor)))


def resized(pixels: Rgb, width: int, height: int) -> Rgb:
    """Halving first averages nearly as well as OpenCV's area filter, and is several times faster."""
    while pixels.shape[1] > 2 * width and pixels.shape[0] > 2 * height:
        pixels = np.asarray(cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)), np.uint8)
    method = cv2.INTER_LINEAR if pixels.shape[1] > width else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def depth(mask: Mask) -> Plane:
    """Each pixel's distance to the nearest one outside the mask."""
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5), np.float32)


def pieces(mask: Mask) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """The connected parts numbered from 1, and the area of each number. Number 0, the outside, has area 0."""
    # OpenCV's own statistics take three times as long as labelling and counting.
    count, found = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    labels = np.asarray(found, np.int32)
    return labels, np.bincount(labels[mask], minlength=count)


def contours(mask: Mask) -> list[NDArray[np.int32]]:
    """The outer outline of each part."""
    found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [np.asarray(outline, np.int32) for outline in found]


def filled(mask: Mask) -> Mask:
    """The mask without its holes."""
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), contours(mask), -1, (1,), cv2.FILLED) > 0


def hull(mask: Mask) -> Mask:
    """The convex hull of a mask that is not empty."""
    return cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), cv2.convexHull(np.vstack(contours(mask))), (1,)) > 0


@dataclass(frozen=True)
class Window:
    """A square of an image, in that image's pixels. It may reach past the edge."""

    left: int
    top: int
    side: int

    @classmethod
    def around(cls, x: float, y: float, side: float) -> "Window":
        return cls(round(x - side / 2), round(y - side / 2), max(2, round(side)))

    def cut(self, image: Rgb, size: int) -> tuple[Rgb, Mask]:
        """Its pixels at `size` square, mirrored past the image's edge, and which of them are real."""
        height, width = image.shape[:2]
        right, bottom = self.left + self.side, self.top + self.side
        margins = max(0, -self.top), max(0, bottom - height), max(0, -self.left), max(0, right - width)
        inside = image[max(0, self.top) : bottom, max(0, self.left) : right]
        square = cv2.copyMakeBorder(inside, *margins, cv2.BORDER_REFLECT)
        pixels = resized(np.asarray(square, np.uint8), size, size)
        steps = (np.arange(size) + 0.5) * self.side / size
        rows, columns = steps + self.top, steps + self.left
        return pixels, np.outer((rows > 0) & (rows < height), (columns > 0) & (columns < width))

    def carry(self, mask: Mask, target: "Window", size: int) -> Mask:
        """A mask over this window, redrawn over `target` at `size` square."""
        step, target_step = self.side / len(mask), target.side / size
        scale = target_step / step
        shift = (np.array([target.left - self.left, target.top - self.top]) + target_step / 2) / step - 0.5
        matrix = np.array([[scale, 0, shift[0]], [0, scale, shift[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(mask.astype(np.float32), matrix, (size, size), flags=flags) > 0.5
