"""The annotations that the Prepare script proposes."""

from pathlib import Path

import cv2
import numpy as np
import shapely

from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.regions.overview import Overview, pixel_size
from trephine.regions.tissue import detect_tissue
from trephine.workspaces.open_image import OpenImage

PATCH_UM, CLEARANCE_UM = 150.0, 50.0
GLASS_TOLERANCE = 6
"""Grey levels by which the pixels of a Background patch may differ from the slide's white."""


def propose_annotations(request: Path) -> None:
    """Answer with GeoJSON of the tissue that `analyze` would detect, and of a patch of bare glass if there is one."""
    image = OpenImage.load(request)
    with image.open_slide() as slide:
        overview = Overview.read(slide, pixel_size(slide, None), [])
    tissue = detect_tissue(overview)
    proposed = [Feature(piece, classification=classes.TISSUE, name=f"Tissue {n}") for n, piece in enumerate(tissue, 1)]
    if patch := _glass_patch(overview, shapely.union_all(tissue)):
        proposed.append(Feature(patch, classification=classes.BACKGROUND))
    write_features(image.folder / "proposed.geojson", proposed)
    image.answer(image.folder / "proposed.geojson")


def _glass_patch(overview: Overview, tissue: shapely.Geometry) -> shapely.Polygon | None:
    """A square of clean glass, as near the tissue as it can lie clear of it: lighting varies across a slide."""
    if overview.white is None or tissue.is_empty:
        return None
    outside = ~overview.mask(tissue)
    glass = outside & (np.abs(overview.pixels - overview.white.astype(np.int16)).max(axis=2) <= GLASS_TOLERANCE)
    if overview.scanned is not None:
        glass &= overview.scanned
    side = np.ones((round((PATCH_UM + 2 * CLEARANCE_UM) / overview.pixel_um) | 1,) * 2, np.uint8)
    fits = cv2.erode(glass.view(np.uint8), side, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)).view(bool)
    if not fits.any():
        return None
    distance = cv2.distanceTransform(outside.view(np.uint8), cv2.DIST_L2, 3)
    row, column = np.unravel_index(np.where(fits, distance, np.inf).argmin(), fits.shape)
    centre, half = np.array([column, row]) + 0.5, PATCH_UM / overview.pixel_um / 2
    return shapely.box(*((centre - half) * overview.scale).round(), *((centre + half) * overview.scale).round())
