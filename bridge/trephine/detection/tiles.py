"""Dividing the ROIs into tiles. Everything here is in map pixels."""

import math
from collections.abc import Iterator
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
FEWEST_TILES, SMALL_TILE_BLOCKS = 8, 16
"""A small area gets smaller tiles, so that it too keeps several cores busy."""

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

    @property
    def own(self) -> tuple[int, ...]:
        """The core, measured from the corner of `seen`."""
        return tuple(edge - origin for edge, origin in zip(self.core, self.seen[:2] * 2, strict=True))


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

    most = min(int(tile_um // BLOCK_UM), max(math.isqrt(int(wanted.sum()) // FEWEST_TILES), SMALL_TILE_BLOCKS))
    limits, tiles = np.array(size * 2), []
    for core in _cores(wanted, most, halo):
        around = core + np.array([-halo, -halo, halo, halo])
        seen = np.clip(around * block, 0, limits)
        blocks = wanted[max(around[1], 0) : around[3], max(around[0], 0) : around[2]]
        boxes = np.minimum(core * block, limits), seen, np.abs(around * block - seen)
        core_box, seen_box, mirrored = (tuple(box.tolist()) for box in boxes)
        tiles.append(Tile(core_box, seen_box, mirrored, blocks))
    # The largest first: the network's memory then seldom has to grow, and the threads finish close together.
    return sorted(tiles, key=lambda tile: -tile.wanted.size)


def _cores(wanted: NDArray[np.bool_], most: int, halo: int) -> Iterator[NDArray[np.int_]]:
    left, top, columns, rows = cv2.boundingRect(wanted.view(np.uint8))
    # Tiles of one size waste the least on context.
    across, down = (math.ceil(extent / math.ceil(extent / most)) for extent in (columns, rows))
    for y in range(top, top + rows, down):
        for x in range(left, left + columns, across):
            blocks = np.argwhere(wanted[y : y + down, x : x + across])[:, ::-1] + (x, y)
            yield from _boxes_around(blocks, halo) if len(blocks) else ()


def _boxes_around(blocks: NDArray[np.int_], halo: int) -> Iterator[NDArray[np.int_]]:
    """One box, or several where cutting it in two saves more on bare glass than it costs in context."""

    def work(ordered: NDArray[np.int_]) -> NDArray[np.int_]:
        """For the box around the first block, around the first two, and so on."""
        return (np.maximum.accumulate(ordered) - np.minimum.accumulate(ordered) + 1 + 2 * halo).prod(axis=1)

    least, halves = 0.95 * work(blocks)[-1], None
    for axis in (0, 1):
        ordered = blocks[np.argsort(blocks[:, axis])]
        cuts = np.flatnonzero(np.diff(ordered[:, axis])) + 1
        totals = work(ordered)[cuts - 1] + work(ordered[::-1])[::-1][cuts]
        if len(cuts) and totals.min() < least:
            least, halves = totals.min(), np.split(ordered, [cuts[totals.argmin()]])
    if halves is None:
        yield np.r_[blocks.min(axis=0), blocks.max(axis=0) + 1]
    for half in halves or ():
        yield from _boxes_around(half, halo)
