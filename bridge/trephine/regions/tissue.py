"""Finding the tissue on a slide."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.objects.geometry import valid_for_qupath
from trephine.regions.overview import Overview
from trephine_models.stains import WHITE

STAINED_PINKNESS, FAINT_PINKNESS, FAINT_RIDGE = 4, 1, 3
"""In grey levels. Pinkness is how far red and blue exceed green; a ridge is darker than what lies on both sides.
The walls of packed fat are faint ridges. They count near stained tissue, as dust on glass does not."""
WALL_REACH_UM, BRIDGE_UM, THINNEST_UM = 400, 70, 60
GLASS_CLEARANCE_UM = 100
MAX_HOLE_UM2, MIN_PIECE_UM2 = 25_000, 50_000


def detect_tissue(overview: Overview) -> list[Geometry]:
    """Each piece of tissue. Fat is as white as glass, so gaps of up to an adipocyte's size count as tissue."""
    pixels = overview.balanced(overview.pixels)
    pinkness = cv2.transform(pixels, np.array([[0.5, -1, 0.5]]))
    ridges = cv2.morphologyEx(cv2.extractChannel(pixels, 1), cv2.MORPH_BLACKHAT, np.ones((3, 3), np.uint8))

    def disc(across_um: float) -> cv2.typing.MatLike:
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(across_um / overview.pixel_um) | 1,) * 2)

    def without_small(parts: cv2.typing.MatLike, below_um2: float) -> NDArray[np.uint8]:
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(parts, connectivity=4)
        large = stats[:, cv2.CC_STAT_AREA] >= min(below_um2 / overview.pixel_um**2, 0.2 * parts.size)
        large[0] = False
        return large.view(np.uint8)[np.asarray(numbers, np.int32)]

    stained = without_small((pinkness >= STAINED_PINKNESS).view(np.uint8), 400)
    near = cv2.dilate(stained, np.ones((round(2 * WALL_REACH_UM / overview.pixel_um) | 1,) * 2, np.uint8))
    walls = ((pinkness >= FAINT_PINKNESS) & (ridges >= FAINT_RIDGE) & (near > 0)).view(np.uint8)
    closed = cv2.morphologyEx(without_small(stained | walls, 400), cv2.MORPH_CLOSE, disc(BRIDGE_UM))
    filled = 1 - without_small(1 - closed, MAX_HOLE_UM2)
    tissue = without_small(cv2.morphologyEx(filled, cv2.MORPH_OPEN, disc(THINNEST_UM)), MIN_PIECE_UM2).view(bool)
    tissue = cv2.medianBlur(tissue.view(np.uint8), 5).view(bool)
    pieces = overview.outlines(tissue if overview.scanned is None else tissue & overview.scanned)
    return sorted(pieces, key=lambda piece: -piece.area)


def without_bare_glass(overview: Overview, area: Geometry) -> Geometry:
    """`area`, less the parts that lie farther than any adipocyte's radius from the faintest mark."""
    green = cv2.extractChannel(overview.balanced(overview.pixels), 1)
    uneven = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) >= FAINT_RIDGE
    marked = (uneven | (green < WHITE - 4 * FAINT_RIDGE)).view(np.uint8)
    near = cv2.dilate(marked, np.ones((round(2 * GLASS_CLEARANCE_UM / overview.pixel_um) | 1,) * 2, np.uint8)) > 0
    return area if near.all() else valid_for_qupath(area.intersection(shapely.union_all(overview.outlines(near))))
