"""Small cells: a peak for each nucleus, and outlines along rays from it, for all cells of a tile at once."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.inference import LIKELY, Maps
from trephine_models.labels import Mask
from trephine_models.neighbours import nearest
from trephine_models.stains import Floats

RAYS = 16
NEIGHBOURS = 7
MIN_SPACING_UM = 3.0
MIN_RADIUS_UM, MAX_NUCLEUS_RADIUS_UM = 1.2, 7.0
MIN_CYTOPLASM_UM = 0.25

_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)
_CELLS_AT_ONCE = 1024


@dataclass(frozen=True)
class Cells:
    """Star-shaped outlines as (cell, ray, xy). They cannot cross themselves, nor reach past halfway to a neighbour."""

    outlines: Floats
    nuclei: Floats | None
    """None if the network does not draw nuclei."""


def find_cells(
    maps: Maps, taken: Mask, own: tuple[int, ...], pixel_um: float, *, threshold: float, expansion_um: float
) -> Cells:
    """The cells outside `taken` whose centres lie in the box `own`.

    Each grows from its nucleus by `expansion_um` at most, while the `cell` map lasts.
    """
    room = maps["cell"] * ~taken
    every = _peaks(_centre_map(maps, room, pixel_um), threshold, taken, pixel_um)
    size = np.array(taken.shape[::-1], np.float32)
    # A peak on the very edge is the rim of a nucleus whose centre lies beyond it.
    every = every[(np.minimum(every, size - every) * pixel_um > 1).all(axis=1)]
    centres = every[((every >= own[:2]) & (every < own[2:])).all(axis=1)]
    to_edge = np.where(_DIRECTIONS > 0, size - centres[:, None], centres[:, None]) / np.abs(_DIRECTIONS).clip(1e-6)
    limits = np.minimum(_halfway(centres, every), np.minimum(to_edge[..., 0], to_edge[..., 1]))
    nuclear, inner = np.full(limits.shape, MIN_RADIUS_UM / pixel_um, np.float32), MIN_CYTOPLASM_UM / pixel_um
    expansion = expansion_um / pixel_um
    if "nucleus" in maps:
        nuclear = _walk(maps["nucleus"], centres, nuclear, (MAX_NUCLEUS_RADIUS_UM - MIN_RADIUS_UM) / pixel_um)
        nuclear = np.minimum((2 * nuclear + np.roll(nuclear, 1, 1) + np.roll(nuclear, -1, 1)) / 4, limits - inner)
    else:
        expansion += 2 / pixel_um
    whole = np.minimum(np.maximum(_walk(room, centres, nuclear, expansion), nuclear + inner), limits)

    def outlines(radii: Floats) -> Floats:
        return centres[:, None] + radii[..., None] * _DIRECTIONS

    return Cells(outlines(whole), outlines(nuclear) if "nucleus" in maps else None)


def _centre_map(maps: Maps, room: NDArray[np.uint8], pixel_um: float) -> Floats:
    if "centre" in maps:
        return np.asarray(cv2.GaussianBlur(maps["centre"] * np.float32(1 / 255), (0, 0), 1.1 / pixel_um), np.float32)
    # The paper's network draws regions alone; a cell's centre is then a deepest point of one.
    depth = cv2.distanceTransform((room >= LIKELY).astype(np.uint8), cv2.DIST_L2, 5) * pixel_um
    return np.asarray(cv2.GaussianBlur(depth / 8, (0, 0), 1 / pixel_um), np.float32)


def _peaks(heat: Floats, threshold: float, taken: Mask, pixel_um: float) -> Floats:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(2 / pixel_um) + 1,) * 2)
    found = np.flatnonzero((heat >= cv2.dilate(heat, disc)) & (heat > threshold) & ~taken)
    rows, columns = np.divmod(found, heat.shape[1])
    peak = heat[rows, columns]

    def between_pixels(before: Floats, after: Floats) -> Floats:
        return np.clip((after - before) / (2 * (2 * peak - before - after) + 1e-6), -0.45, 0.45)

    height, width = heat.shape
    dx = between_pixels(heat[rows, np.maximum(columns - 1, 0)], heat[rows, np.minimum(columns + 1, width - 1)])
    dy = between_pixels(heat[np.maximum(rows - 1, 0), columns], heat[np.minimum(rows + 1, height - 1), columns])
    centres = (np.stack([columns + dx, rows + dy], axis=1) + 0.5).astype(np.float32)
    rivals, rank = nearest(centres, centres, 3), np.argsort(np.argsort(-peak, kind="stable"))
    close = ((centres[rivals] - centres[:, None]) ** 2).sum(axis=2) <= (MIN_SPACING_UM / pixel_um) ** 2
    return centres[~(close & (rank[rivals] < rank[:, None])).any(axis=1)]


def _halfway(centres: Floats, every: Floats) -> Floats:
    """How far each ray runs before it is nearer to another cell's centre."""
    offsets = every[nearest(every, centres, NEIGHBOURS + 1)[:, 1:].T] - centres
    inverted = 2 * offsets / (offsets[..., :1] ** 2 + offsets[..., 1:] ** 2)
    closeness = np.full((RAYS, len(centres)), 1e-6, np.float32)
    for x, y in inverted.transpose(0, 2, 1).copy():
        np.maximum(closeness, _DIRECTIONS[:, :1] * x + _DIRECTIONS[:, 1:] * y, out=closeness)
    return np.reciprocal(closeness.T)


def _walk(probability: NDArray[np.uint8], centres: Floats, start: Floats, farthest: float) -> Floats:
    """How far along each ray, from `start` on, the probability stays above a half. Off the map it is 0."""
    radii = start.copy()
    steps = int(np.ceil(farthest))
    for first in range(0, len(centres) if steps else 0, _CELLS_AT_ONCE):
        some = slice(first, first + _CELLS_AT_ONCE)
        going = np.ones(start[some].shape, np.float32)
        for step in range(steps):
            along = start[some] + np.float32((step + 0.5) * farthest / steps)
            x, y = (centres[some, axis, None] - 0.5 + along * _DIRECTIONS[:, axis] for axis in (0, 1))
            # A steep ramp in place of a threshold puts the edge between two samples.
            level = cv2.remap(probability, x, y, cv2.INTER_LINEAR) * np.float32(2 / 255) - 0.5
            going = np.minimum(going, np.maximum(level, 0))
            radii[some] += going * np.float32(farthest / steps)
    return radii
