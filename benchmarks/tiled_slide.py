"""A JPEG pyramid of any size, tiled from the public marrow fields."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile

from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features

PIXEL_UM, FIELD_PX, TILE_PX, LEVELS = 0.25, 1024, 256, 6


def write_tiled_slide(path: Path, fields: list[Path], tissue_mm2: float, glass_share: float = 0.0) -> float:
    """Writes one ROI over all of it, glass included. Returns the area of tissue in mm²."""
    pictures = [np.rot90(tifffile.imread(field)[:FIELD_PX, :FIELD_PX], turn) for field in fields for turn in range(4)]
    pictures.append(np.full_like(pictures[0], 236))
    field_mm2 = (FIELD_PX * PIXEL_UM / 1000) ** 2
    rows = int(np.ceil(np.sqrt(tissue_mm2 / field_mm2 / (1 - glass_share))))
    columns = int(np.ceil(tissue_mm2 / field_mm2 / rows))
    layout = np.random.default_rng(0).integers(len(pictures) - 1, size=(rows, rows if glass_share else columns))
    layout[:, columns:] = len(pictures) - 1

    @cache
    def shrunk(index: int, level: int) -> np.ndarray:
        return cv2.resize(pictures[index], (FIELD_PX >> level,) * 2, interpolation=cv2.INTER_AREA)

    @cache
    def jpeg(level: int, indices: tuple[tuple[int, ...], ...], x: int, y: int) -> bytes:
        part = np.vstack([np.hstack([shrunk(i, level) for i in row]) for row in indices])[y:, x:][:TILE_PX, :TILE_PX]
        part = np.pad(part, ((0, TILE_PX - part.shape[0]), (0, TILE_PX - part.shape[1]), (0, 0)), mode="edge")
        return imagecodecs.jpeg8_encode(part, 85, subsampling=(2, 2))

    def tiles(level: int) -> Iterator[bytes]:
        side = FIELD_PX >> level
        for top in range(0, layout.shape[0] * side, TILE_PX):
            for left in range(0, layout.shape[1] * side, TILE_PX):
                under = layout[top // side :, left // side :][: max(TILE_PX // side, 1), : max(TILE_PX // side, 1)]
                yield jpeg(level, tuple(map(tuple, under.tolist())), left % side, top % side)

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for level in range(LEVELS):
            tiff.write(
                tiles(level),
                shape=(*(count * (FIELD_PX >> level) for count in layout.shape), 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(level > 0),
                resolution=(1e4 / PIXEL_UM / 2**level,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
    whole = shapely.box(0, 0, layout.shape[1] * FIELD_PX, rows * FIELD_PX)
    write_features(path.with_suffix(".geojson"), [Feature(whole, classification="Tissue Boundaries")])
    return rows * columns * field_mm2
