"""Giving each megakaryocyte its nucleus and its confidence. In map pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from trephine.detection.pieces import Pieces, cut_pieces, join_pieces
from trephine.detection.tiles import Tile
from trephine.objects import classes
from trephine.objects.batch import Batch, Geometries
from trephine.objects.geometry import valid_for_qupath
from trephine.objects.raster import rounded
from trephine.settings import Settings
from trephine_models.cmlcgan.inference import LIKELY, Maps

MIN_LOBE_UM2, MIN_NUCLEUS_UM2 = 5.0, 20.0
_SPOT_PX, _ROUNDING_REACH_PX = 4, 3


@dataclass(frozen=True)
class Evidence:
    """What one tile's core shows of its megakaryocytes."""

    lobes: Pieces | None
    """None if the network does not draw nuclei."""
    spots: NDArray[np.float32]
    """Of their pixels in each square of a grid that is the same for every tiling: mean x, y, probability; and count."""


def gather_evidence(maps: Maps, mask: NDArray[np.bool_], tile: Tile, size: tuple[int, int]) -> Evidence:
    lobes = cut_pieces(mask & (maps["nucleus"] >= LIKELY), tile, size) if "nucleus" in maps else None
    left, top, right, bottom = tile.own
    rows, columns = np.divmod(np.flatnonzero(mask[top:bottom, left:right]), right - left)
    _, spot, counts = np.unique(rows // _SPOT_PX * right + columns // _SPOT_PX, return_inverse=True, return_counts=True)
    probability = maps["megakaryocyte"][rows + top, columns + left] / 255
    values = columns + tile.core[0] + 0.5, rows + tile.core[1] + 0.5, probability
    spots = np.column_stack([*(np.bincount(spot, one) / counts for one in values), counts])
    return Evidence(lobes, spots.astype(np.float32))


def complete_megakaryocytes(
    outlines: Geometries, evidence: Sequence[Evidence], pixel_um: float, settings: Settings
) -> Batch:
    """Those that the network is sure enough of, and that hold a nucleus. Confidence is the mean probability inside."""
    cells, spots = shapely.STRtree(outlines), np.concatenate([one.spots for one in evidence])
    spot, owner = cells.query(shapely.points(spots[:, :2]), "within")
    probability, pixels = spots[spot, 2:].T
    totals, counts = (np.bincount(owner, weights, len(outlines)) for weights in (probability * pixels, pixels))
    confidence = np.round(totals / np.maximum(counts, 1), 3)
    kept, nuclei = confidence >= settings.mk_min_confidence, np.full(len(outlines), None)
    if pieces := [one.lobes for one in evidence if one.lobes]:
        lobes = np.concatenate([*(p.whole for p in pieces), join_pieces([p.at_seam for p in pieces])])
        lobes = rounded(lobes[np.unique(cells.query(lobes, "dwithin", _ROUNDING_REACH_PX)[0])])
        lobes = lobes[shapely.area(lobes) * pixel_um**2 >= MIN_LOBE_UM2]
        near = shapely.STRtree(lobes)
        for index in np.flatnonzero(kept):
            inside = shapely.union_all(lobes[near.query(outlines[index])]).intersection(outlines[index].buffer(-0.05))
            nuclei[index] = valid_for_qupath(inside)
        kept &= shapely.area(nuclei) * pixel_um**2 >= MIN_NUCLEUS_UM2
    return Batch(classes.MEGAKARYOCYTE, outlines, nuclei, confidence)[kept]
