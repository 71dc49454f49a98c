"""Looking again at what may be a megakaryocyte, from every side.

On a cell unlike those that it learned from, a network's answer swings with the way that the slide happens to lie.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.inference import LIKELY, PLAUSIBLE, Maps, Network
from trephine_models.labels import Mask
from trephine_models.stains import Rgb

WINDOW_UM, REDRAWN_RADIUS_UM, FADE_UM = 64, 25, 4
POSSIBLE, CERTAIN = 25, 245
"""Of 255."""
MIN_POSSIBLE_UM2, MIN_CERTAIN_UM2, RIM_UM = 65, 130, 3
NEGLIGIBLE_SHARE = 0.7
"""Of the smallest megakaryocyte's area."""
REDRAWN_MAPS = ("megakaryocyte", "border")

_TURNS = [np.linalg.matrix_power([[0, -1], [1, 0]], turns) * (1, mirror) for mirror in (1, -1) for turns in range(4)]
_SHIFTS_PX = (-7, 2), (-5, -7), (-4, -2), (-2, 5), (0, -5), (2, 0), (5, 7), (7, -4)
"""In map pixels. They put the cell at another place on the network's grids in each pose."""
_ROUNDS = (1, 2), (3, 0), (4, 5), (6, 7)
"""Which poses go through the network together. The first pass has seen pose 0, so others come before it."""


def look_again(network: Network, pixels: Rgb, maps: Maps, own: tuple[int, ...], min_area_um2: float) -> None:
    """Around each doubtful place that reaches into the box `own`, make `maps` the mean over up to eight poses."""
    pixel_um = network.preset.map_pixel_size_um
    reach, places = round(REDRAWN_RADIUS_UM / pixel_um), _doubtful_places(maps["megakaryocyte"], pixel_um)
    for place in places[((places + reach > own[:2]) & (places - reach < own[2:])).all(axis=1)]:
        left, top = np.maximum(place - reach, 0)
        right, bottom = np.minimum(place + reach, maps["megakaryocyte"].shape[::-1])
        offsets = np.dstack(np.meshgrid(np.arange(left, right), np.arange(top, bottom))) + 0.5 - place
        weight = np.clip((reach - np.linalg.norm(offsets, axis=2)) * pixel_um / FADE_UM, 0, 1)
        seen: list[Maps] = []
        for poses in _ROUNDS:
            seen += _in_poses(network, pixels, place, offsets, poses)
            if _settled(np.array([one["megakaryocyte"][weight > 0.5] for one in seen]), min_area_um2 / pixel_um**2):
                break
        for name in seen[0]:
            old = maps[name][top:bottom, left:right]
            old[:] = old + weight * (np.mean([one[name] for one in seen], axis=0) - old) + 0.5


def _settled(poses: NDArray[np.uint8], min_area_px: float) -> bool:
    """Two poses can show that nothing is there. Agreeing on a cell takes four, or its outline would vary too much."""
    highest, lowest, negligible = poses.max(axis=0), poses.min(axis=0), NEGLIGIBLE_SHARE * min_area_px
    if len(poses) < 4:
        return int(np.sum(highest >= PLAUSIBLE)) < negligible
    most, least = int(np.sum(highest >= LIKELY)), int(np.sum(lowest >= LIKELY))
    return most - least < negligible and not least < min_area_px <= most


def _doubtful_places(likelihood: NDArray[np.uint8], pixel_um: float) -> NDArray[np.int_]:
    """x and y of each possible cell, or part of one, that is not the rim of a large and certain middle."""
    middles = _outlines(likelihood >= CERTAIN, MIN_CERTAIN_UM2 / pixel_um**2)
    rest = likelihood.copy()
    for thickness in cv2.FILLED, 2 * round(RIM_UM / pixel_um) + 1:
        cv2.drawContours(rest, middles, -1, (0,), thickness)
    moments = map(cv2.moments, _outlines(rest >= POSSIBLE, MIN_POSSIBLE_UM2 / pixel_um**2))
    centres = [(one["m10"] / one["m00"], one["m01"] / one["m00"]) for one in moments]
    return np.rint(np.reshape(centres, (-1, 2)) + 0.5).astype(int)


def _outlines(mask: Mask, min_area_px: float) -> list[cv2.typing.MatLike]:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [outline for outline in outlines if cv2.contourArea(outline) >= min_area_px]


def _in_poses(
    network: Network, pixels: Rgb, place: NDArray[np.int_], offsets: NDArray[np.float64], poses: Sequence[int]
) -> list[Maps]:
    """For each pose, the maps at the given offsets from `place`. They go through the network as one image."""
    scale, side = network.preset.image_px_per_map_px, round(WINDOW_UM / network.preset.map_pixel_size_um)
    windows, where, strides = [], [], np.array([1.0, side])
    for number, pose in enumerate(poses):
        turn, middle = _TURNS[pose], np.add(side // 2, _SHIFTS_PX[pose])
        move = np.c_[turn, middle * scale - 0.5 - turn @ (place * scale - 0.5)]
        windows.append(cv2.warpAffine(pixels, move, (side * scale,) * 2, None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT))
        where.append((offsets @ (strides @ turn) + (middle - 0.5) @ strides + number * side**2).astype(int))
    drawn = network.predict(np.vstack(windows))
    return [{name: drawn[name].take(own) for name in REDRAWN_MAPS if name in drawn} for own in where]
