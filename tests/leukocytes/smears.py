"""Drawn smears, whose cells have known places and sizes, and folders of real cells."""

import shutil

import cv2
import numpy as np
import tifffile

from support import shared

TYPES = ("basophil", "eosinophil", "lymphocyte", "monocyte", "neutrophil")
GLASS, RED_CELL, CYTOPLASM, NUCLEUS = (240, 232, 225), (205, 160, 160), (175, 160, 205), (70, 35, 125)
CELL_RADIUS, NUCLEUS_RADIUS = 0.9, 0.55
"""In red-cell widths."""


def drawn_smear(size, centres, red_cell=40, platelets=()):
    """Round white cells at `centres` (x, y), among ring-shaped red cells."""
    random = np.random.default_rng(0)
    pixels = np.full((size[1], size[0], 3), GLASS, np.uint8)

    def disc(centre, radius, colour):
        cv2.circle(pixels, [round(v) for v in centre], round(radius * red_cell), colour, -1, cv2.LINE_AA)

    for x in np.arange(red_cell, size[0], 1.6 * red_cell):
        for y in np.arange(red_cell, size[1], 1.6 * red_cell):
            if all(np.hypot(x - a, y - b) > 1.5 * red_cell for a, b in (*centres, *platelets)):
                disc((x, y), 0.5, RED_CELL)
                disc((x, y), 0.15, GLASS)
    for radius, colour, places in (
        (CELL_RADIUS, CYTOPLASM, centres),
        (NUCLEUS_RADIUS, NUCLEUS, centres),
        (0.2, NUCLEUS, platelets),
    ):
        for place in places:
            disc(place, radius, colour)
    return pixels - random.integers(0, 5, pixels.shape, np.uint8)


def save(path, pixels, pixel_um=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if pixel_um:
        tifffile.imwrite(path, pixels, tile=(256, 256), resolution=1e4 / np.array(pixel_um), resolutionunit=3)
    else:
        cv2.imwrite(str(path), pixels[..., ::-1])
    return path


def read(path):
    return cv2.imread(str(path))[..., ::-1].copy()


def real_cells(kind, count, start=0):
    return sorted(shared(f"data/leukocytes/pbc/{kind}").iterdir())[start::7][:count]


def class_folders(root, counts, start=0):
    """`counts` maps a folder's name to the type and the number of the real cells in it."""
    for name, (kind, count) in counts.items():
        (root / name).mkdir(parents=True)
        for file in real_cells(kind, count, start):
            shutil.copy(file, root / name)
    return root


def mosaic(kinds, count):
    """A row of real cells for each type: cell n of row r lies near (360 n + 180, 360 r + 180)."""
    return np.vstack([np.hstack([read(file)[:360, :360] for file in real_cells(kind, count)]) for kind in kinds])
