"""Large objects as the pieces that each tile sees, and joining those across the seams. In map pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from trephine.detection.tiles import Tile
from trephine.objects.batch import Geometries
from trephine.objects.raster import polygons_of
from trephine_models.neighbours import chains

MIN_SHARED_PX = 2.0
"""Two tiles may put a wall a pixel apart. That must not join the objects on its two sides."""


@dataclass(frozen=True)
class Pieces:
    whole: Geometries
    at_seam: Geometries


def cut_pieces(mask: NDArray[np.bool_], tile: Tile, size: tuple[int, int]) -> Pieces:
    """The polygons of a mask of `tile.seen`, inside the core and the first row and column of the next tiles.

    Outlines run through the middles of pixels, so two pieces of one object meet exactly on that shared line.
    """
    left, top, right, bottom = tile.core
    x, y = tile.own[:2]
    polygons = polygons_of(mask[y : y + bottom - top + 1, x : x + right - left + 1], (left, top))
    inner = np.array([left > 0, top > 0, right < size[0], bottom < size[1]])
    at_seam = ((shapely.bounds(polygons) == np.add(tile.core, 0.5)) & inner).any(axis=1)
    return Pieces(polygons[~at_seam], polygons[at_seam])


def join_pieces(pieces: Sequence[Geometries]) -> Geometries:
    """One polygon for each chain of pieces that share a stretch of seam."""
    polygons = np.concatenate([np.empty(0, object), *pieces])
    pairs = shapely.STRtree(polygons).query(polygons, "intersects")
    pairs = pairs[:, pairs[0] < pairs[1]]
    shared = shapely.length(shapely.intersection(polygons[pairs[0]], polygons[pairs[1]]))
    chain = chains(len(polygons), pairs[:, shared >= MIN_SHARED_PX])
    order = np.argsort(chain, kind="stable")
    groups = np.split(polygons[order], np.flatnonzero(np.diff(chain[order])) + 1)
    return shapely.get_parts([shapely.union_all(group) for group in groups if len(group)] or np.empty(0, object))
