"""Megakaryocytes, adipocytes and bone as masks in which no two objects touch."""

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.inference import LIKELY, PLAUSIBLE, Maps
from trephine_models.labels import Mask

MAX_CORE_BORDER = 55
"""Of 255. Between two cells that touch, the `border` map is often only faint."""
MIN_CORE_UM = 5.0
GROWTH_UM = 4.0

_SQUARE = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def separated(maps: Maps, name: str, allowed: Mask, pixel_um: float) -> Mask:
    """Where the map is likely, cut along the `border` map."""
    mask = maps[name] >= LIKELY
    if name == "megakaryocyte" and "nucleus" in maps:
        # The outline of a doubtful cell would otherwise run through its nucleus.
        mask |= (maps[name] >= PLAUSIBLE) & (maps["nucleus"] >= LIKELY)
    mask &= allowed
    cores = mask & (maps["border"] < MAX_CORE_BORDER) if "border" in maps and name != "bone" else mask
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(MIN_CORE_UM / pixel_um) | 1,) * 2)
    opened = cv2.morphologyEx(cores.view(np.uint8), cv2.MORPH_OPEN, disc)
    return grown_apart(opened, mask, round(GROWTH_UM / pixel_um)) if opened.any() else opened > 0


def grown_apart(cores: NDArray[np.uint8] | cv2.typing.MatLike, within: Mask, steps: int) -> Mask:
    """Grow each core inside `within`, and leave a gap of one pixel where two meet."""
    _, numbered = cv2.connectedComponents(cores, ltype=cv2.CV_16U)
    free = (within & (numbered == 0)).view(np.uint8)
    for step in range(steps):
        cv2.copyTo(cv2.dilate(numbered, _SQUARE if step % 2 else _CROSS), free, numbered)
        free &= numbered == 0
    return np.asarray((numbered > 0) & (cv2.dilate(numbered, _SQUARE) == numbered))


def split_at_necks(mask: Mask, min_depth_px: float) -> Mask:
    """Cut a shape wherever it narrows to well under the width of what lies on both sides."""
    depth = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
    widest = cv2.dilate(depth, np.ones((round(4 * min_depth_px) | 1,) * 2, np.uint8))
    cores = (depth > 0.7 * widest) & (depth > min_depth_px)
    return grown_apart(cores.view(np.uint8), mask, round(0.8 * float(depth.max())) + 4)
