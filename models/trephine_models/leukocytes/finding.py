"""Finding the white cells of an image by their nuclear stain."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from trephine_models.leukocytes.pixels import (
    Mask,
    Plane,
    Rgb,
    blur,
    contours,
    glass_colour,
    optical_density,
    pieces,
    purple,
    quantile,
    shrink,
)
from trephine_models.leukocytes.segmentation import Cell, Seed, segment

RED_CELL_PX = 14
"""Fields are searched at the scale where a red cell is this wide."""
NARROWEST_RED_CELL_PX = 12
"""Below this a nucleus has no shape to measure."""
RED_CELL_PER_NUCLEUS = 0.85
"""A typical ratio of their widths."""
FAINTEST_NUCLEUS = 0.3
"""In purple density."""
SMALLEST_LOBE = 0.15
SMALLEST_NUCLEUS = 0.5
"""Areas, in red cells. Platelets fall below them."""
MOST_CUT = 0.36
"""A cell with more of its outline on the image's edge is mostly out of view, and is not counted."""

_RED_CELL_AREA = np.pi / 4 * RED_CELL_PX**2


def find_cells(image: Rgb, red_cell_px: float | None) -> Iterator[Cell]:
    """Every white cell of a field in which red cells are `red_cell_px` wide.

    Without that scale, the largest nucleus stands in for a red cell, and the cells' sizes stay unknown.
    """
    scale = red_cell_px or _largest_nucleus_width(image)
    if scale < NARROWEST_RED_CELL_PX:
        return
    factor = RED_CELL_PX / scale
    unclaimed = _nuclei(_stain(shrink(image, factor)))
    labels, areas = pieces(unclaimed)
    boxes = ndimage.find_objects(labels)
    for number in np.argsort(-areas, kind="stable")[:-1]:
        box = boxes[number - 1]
        # One blob may be the nuclei of several touching cells, and one cell may claim several blobs.
        while True:
            parts, sizes = pieces(unclaimed[box] & (labels[box] == number))
            if sizes.max() < SMALLEST_LOBE * _RED_CELL_AREA:
                break
            ys, xs = np.nonzero(parts == sizes.argmax())
            ys, xs = ys + box[0].start, xs + box[1].start
            seed = Seed((xs.mean() + 0.5) / factor, (ys.mean() + 0.5) / factor, scale, red_cell_px is not None)
            cell = _settled(image, seed)
            claimed = 0 if cell is None else _claim(unclaimed, cell, factor)
            if unclaimed[ys, xs].all():
                unclaimed[ys, xs] = False
            if cell is not None and _is_white_cell(cell, claimed, factor):
                yield cell


def _nuclei(stain: Plane) -> Mask:
    """Stained pixels that come near the deepest stain around them, which cytoplasm does not."""
    deepest = cv2.dilate(blur(stain, 1.0), np.ones((2 * RED_CELL_PX + 1,) * 2, np.uint8))
    floor = max(FAINTEST_NUCLEUS, quantile(stain, 0.7) + FAINTEST_NUCLEUS / 2)  # Red cells can be purplish.
    return (stain > floor) & (stain > 0.6 * deepest)


def _settled(image: Rgb, seed: Seed) -> Cell | None:
    """The cell at a seed, outlined again from its own centre if the seed was an outlying lobe."""
    cell = segment(image, seed)
    if cell is None or np.hypot(cell.centre[0] - seed.x, cell.centre[1] - seed.y) < 0.25 * seed.scale_px:
        return cell
    return segment(image, Seed(*cell.centre, seed.scale_px, seed.measured)) or cell


def _claim(unclaimed: Mask, cell: Cell, factor: float) -> int:
    """Strike the cell from the nuclear pixels, and count those that no other cell had."""
    before = np.count_nonzero(unclaimed)
    outline = (cell.in_image(np.vstack(contours(cell.body))) * factor - 0.5).round().astype(np.int32)
    cv2.fillPoly(unclaimed.view(np.uint8), [outline], (0,))
    return int(before - np.count_nonzero(unclaimed))


def _is_white_cell(cell: Cell, claimed: int, factor: float) -> bool:
    """Not a platelet, nor a remnant of a cell already found, nor mostly out of view."""
    nucleus = cell.nucleus.mean() * (cell.window.side * factor) ** 2
    return claimed >= max(SMALLEST_NUCLEUS * _RED_CELL_AREA, 0.4 * nucleus) and cell.cut_share < MOST_CUT


def _largest_nucleus_width(image: Rgb) -> float:
    factor = min(1.0, 256 / max(image.shape[:2]))
    _, areas = pieces(_nuclei(_stain(shrink(image, factor))))
    return float(RED_CELL_PER_NUCLEUS * 2 * np.sqrt(areas.max() / np.pi) / factor)


def centred_cell(image: Rgb, red_cell_px: float | None) -> Cell | None:
    """The white cell in the middle of a crop, or None if nothing there is stained like a nucleus."""
    factor = 96 / max(image.shape[:2])
    stain = _stain(shrink(image, factor))
    rows, columns = np.indices(stain.shape) + 0.5
    off_centre = np.hypot(rows / stain.shape[0] - 0.5, columns / stain.shape[1] - 0.5)
    peak = quantile(stain[off_centre <= max(0.25, off_centre.min())], 0.95)
    if peak < FAINTEST_NUCLEUS / 2:
        return None
    labels, areas = pieces(stain > 0.6 * peak)
    weights = np.bincount(labels.ravel(), np.exp(-0.5 * (off_centre.ravel() / 0.15) ** 2)) * (areas > 0)
    nucleus = (weights > 0.3 * weights.max()).take(labels)
    width = 2 * np.sqrt(nucleus.sum() / np.pi) / factor
    x, y = columns[nucleus].mean() / factor, rows[nucleus].mean() / factor
    if red_cell_px is None or width > 2.5 * red_cell_px:
        return segment(image, Seed(x, y, RED_CELL_PER_NUCLEUS * width, measured=False))
    if width < 0.5 * red_cell_px:
        return None
    return segment(image, Seed(x, y, red_cell_px))


def only_cell(image: Rgb, red_cell_px: float | None) -> Cell | None:
    """The cell that a labelled picture is of: its one white cell if that lies off centre, else the central one."""
    cells = list(find_cells(image, red_cell_px)) if red_cell_px else []
    middle = np.array(image.shape[1::-1]) / 2
    if cells and all(np.hypot(*(cell.centre - middle)) > cell.window.side / 2 for cell in cells):
        return cells[0] if len(cells) == 1 else None
    return centred_cell(image, red_cell_px)


def _stain(small: Rgb) -> Plane:
    return blur(purple(optical_density(small, glass_colour(small))), 0.8)
