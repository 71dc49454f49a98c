"""Reading an image's white cells: one from a crop, or all of a region, tile by tile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.errors import SlideError
from trephine.regions.overview import FINEST_UM
from trephine.slides.slide import Rgb, Slide
from trephine_models.leukocytes.finding import NARROWEST_RED_CELL_PX, find_cells
from trephine_models.leukocytes.pixels import Mask
from trephine_models.leukocytes.red_cells import RED_CELL_UM, red_cell_width
from trephine_models.leukocytes.segmentation import Cell

TILE_PX = 2048
FINEST_RED_CELL_PX = 110
"""Pixels finer than this add nothing to a cell's portrait."""
LARGEST_CROP_PX = 1024
MARGIN_RED_CELLS = 3.5
RULER_TILES = 5

Pair = NDArray[np.float64]
"""Across and down."""


@dataclass(frozen=True)
class Scale:
    red_cell_px: Pair | None
    """A red cell's width and height in the slide's pixels."""
    source: str
    """`pixel size`, `red cells`, or `nuclei` if there is neither."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Placed:
    """A cell, and where the picture in which it was found lies on the slide."""

    cell: Cell
    corner: Pair
    step: Pair

    @property
    def centre(self) -> Pair:
        return self.corner + self.step * self.cell.centre

    def outline(self, part: Mask) -> Geometry:
        """The cell's body or nucleus in the slide's pixels."""
        # Contours run through pixel centres, which would shave half a pixel off; smaller pixels lose less.
        doubled = part.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
        rings, nesting = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        corners = (np.asarray(cv2.approxPolyDP(ring, 1.4, True), float) / 2 - 0.25 for ring in rings)
        points = [self.corner + self.step * self.cell.in_image(ring) for ring in corners]
        inside = {n: parent for n, parent in enumerate(nesting[0, :, 3]) if len(points[n]) > 2}
        shells = [n for n, parent in inside.items() if parent < 0]
        polygons = [shapely.Polygon(points[n], [points[hole] for hole in inside if inside[hole] == n]) for n in shells]
        return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def read_single(
    slide: Slide, mpp: float | None, pick: Callable[[Rgb, float | None], Cell | None]
) -> tuple[Placed | None, str]:
    """The one cell that `pick` finds in the whole image, and the source of its scale as in `Scale`."""
    stated, size = _stated(slide, mpp), np.array(slide.size_px, float)
    shape = np.ones(2) if stated is None else stated / stated.min()
    pixels, step = _read(slide, np.zeros(2), size, shape * max(1, (size / shape).max() / LARGEST_CROP_PX))
    width = red_cell_width(pixels) if stated is None else float(np.mean(stated / step))
    cell = pick(pixels, width)
    source = "pixel size" if stated is not None else "red cells" if cell and cell.red_cell_px else "nuclei"
    return Placed(cell, np.zeros(2), step) if cell else None, source


def scale_of(slide: Slide, region: Geometry, mpp: float | None) -> Scale:
    """From the pixel size if there is one, else from the red cells of a few tiles in and around the region."""
    stated = _stated(slide, mpp)
    tiles = _tiles(slide, region, np.full(2, TILE_PX), np.full(2, TILE_PX / 4))
    sample = tiles[len(tiles) // (2 * RULER_TILES) :: max(1, len(tiles) // RULER_TILES)]
    widths = [width for tile in sample if (width := red_cell_width(_read(slide, *tile.padded, np.ones(2))[0]))]
    if stated is not None:
        ratio = median(widths) / stated.mean() if widths else 1
        doubt = f"At its pixel size the red cells would be {ratio * RED_CELL_UM:.1f} µm wide. Check it, or give --mpp."
        return Scale(stated, "pixel size", () if 0.6 < ratio < 1.6 else (doubt,))
    if widths and median(widths) >= NARROWEST_RED_CELL_PX:
        return Scale(np.full(2, median(widths)), "red cells")
    doubt = "It has no pixel size and no free red cells to measure, so platelets may be counted. Give --mpp."
    return Scale(None, "nuclei", (doubt,))


def cells_in(slide: Slide, region: Geometry, scale: Scale, on_tile: Callable[[int, int], None]) -> Iterator[Placed]:
    """Each white cell whose centre is in the region, once."""
    red_cell = np.full(2, FINEST_RED_CELL_PX) if scale.red_cell_px is None else scale.red_cell_px
    step = red_cell / min(red_cell.min(), FINEST_RED_CELL_PX)
    tiles = _tiles(slide, region, np.ceil(TILE_PX * step), np.ceil(MARGIN_RED_CELLS * red_cell))
    recent = np.empty((0, 2))
    for number, tile in enumerate(tiles):
        on_tile(number, len(tiles))
        pixels, exact_step = _read(slide, *tile.padded, step)
        recent = recent[recent[:, 1] > tile.start[1] - 2 * red_cell[1]]
        for cell in find_cells(pixels, None if scale.red_cell_px is None else float(np.mean(red_cell / exact_step))):
            placed = Placed(cell, tile.padded[0], exact_step)
            centre, radius = placed.centre, cell.window.side * exact_step / 4
            # Two tiles outline a cell on their seam a little differently, so both may take it and the first wins.
            near = (centre >= tile.start - red_cell / 2).all() and (centre < tile.end + red_cell / 2).all()
            if near and shapely.intersects_xy(region, *centre) and not (abs(recent - centre) < radius).all(1).any():
                recent = np.vstack([recent, centre])
                yield placed


@dataclass(frozen=True)
class _Tile:
    start: Pair
    end: Pair
    padded: tuple[Pair, Pair]


def _tiles(slide: Slide, region: Geometry, side: Pair, margin: Pair) -> list[_Tile]:
    """Row by row. None reaches past the image, so that a cell on the image's edge is seen to be cut."""
    first, last = np.floor(region.bounds[:2]), np.ceil(region.bounds[2:])
    shapely.prepare(region)
    tiles = []
    for top in np.arange(first[1], last[1], side[1]):
        for left in np.arange(first[0], last[0], side[0]):
            start = np.array([left, top])
            end = np.minimum(start + side, last)
            if region.intersects(shapely.box(*start, *end)):
                tiles.append(
                    _Tile(start, end, (np.maximum(start - margin, 0), np.minimum(end + margin, slide.size_px)))
                )
    return tiles


def _read(slide: Slide, start: Pair, end: Pair, step: Pair) -> tuple[Rgb, Pair]:
    """The pixels of a box, and the step that a whole number of them comes to."""
    width, height = np.maximum(np.round((end - start) / step), 1).astype(int).tolist()
    return slide.read((start[0], start[1], end[0], end[1]), (width, height)), (end - start) / (width, height)


def _stated(slide: Slide, mpp: float | None) -> Pair | None:
    size = (mpp, mpp) if mpp else slide.pixel_size_um
    if size is None:
        return None
    finest, coarsest = FINEST_UM / 4, RED_CELL_UM / NARROWEST_RED_CELL_PX
    if not finest <= min(size) <= max(size) <= coarsest:
        raise SlideError(
            f"{slide.path}: white cells cannot be typed at {max(size):.3g} µm per pixel; the range is {finest} to "
            f"{coarsest:.2f}. Image the smear at 40× or more, or correct the pixel size with --mpp."
        )
    return RED_CELL_UM / np.array(size)
