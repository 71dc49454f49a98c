"""Dividing the ROIs into tiles. Everything here is in map pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.objects.raster import mask_of, stroke
from trephine_models.cmlcgan.presets import Preset

BLOCK_UM = 32
MARGIN_BLOCKS = 2
"""Around the ROIs, so that an object on their edge is outlined whole."""
MAX_PLAIN_TILE_UM = 192
"""A network without a stem keeps far more in memory for each µm²."""

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Tile:
    core: Box
    """The part that this tile answers for. No two cores overlap."""
    seen: Box
    """The core and the context around it, as far as the image goes."""
    mirrored: Box
    """How much context is missing at the left, top, right and bottom."""
    wanted: NDArray[np.bool_]
    """Which blocks of `seen` lie in or near an ROI."""


def block_px(preset: Preset) -> int:
    return round(BLOCK_UM / preset.map_pixel_size_um)


def plan_tiles(area: Geometry, size: tuple[int, int], preset: Preset, tile_um: float) -> list[Tile]:
    """Tiles whose cores cover the blocks in and near `area`. Which blocks those are does not depend on `tile_um`."""
    if area.is_empty:
        return []
    block = block_px(preset)
    halo = math.ceil(4 * preset.stride_px * preset.pixel_size_um / BLOCK_UM)
    in_blocks = shapely.transform(area, lambda points: points / block)
    touched = mask_of(in_blocks, (-(-size[1] // block), -(-size[0] // block))).view(np.uint8)
    stroke(touched, [in_blocks], (255, 255, 255), smooth=False)
    wanted = cv2.dilate(touched, np.ones((2 * MARGIN_BLOCKS + 1,) * 2, np.uint8)) > 0

    most = int((tile_um if preset.stem else min(tile_um, MAX_PLAIN_TILE_UM)) // BLOCK_UM)
    left, top, columns, rows = cv2.boundingRect(wanted.view(np.uint8))
    # Tiles of one size waste the least on context.
    across, down = (math.ceil(extent / math.ceil(extent / most)) for extent in (columns, rows))
    limits, tiles = np.array(size * 2), []
    for y in range(top, top + rows, down):
        for x in range(left, left + columns, across):
            dx, dy, width, height = cv2.boundingRect(wanted[y : y + down, x : x + across].astype(np.uint8))
            if width:
                core = np.array([x + dx, y + dy, x + dx + width, y + dy + height])
                around = core + np.array([-halo, -halo, halo, halo])
                seen = np.clip(around * block, 0, limits)
                blocks = wanted[max(around[1], 0) : around[3], max(around[0], 0) : around[2]]
                boxes = np.minimum(core * block, limits), seen, np.abs(around * block - seen)
                core_box, seen_box, mirrored = (tuple(box.tolist()) for box in boxes)
                tiles.append(Tile(core_box, seen_box, mirrored, blocks))
    return tiles
