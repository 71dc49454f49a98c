"""The small cells of simulated marrow: erythroid islands, granulocytes, precursors, red cells and stroma."""

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.labels import Instances, Labels, Mask
from trephine_models.simulator.canvas import Canvas
from trephine_models.stains import Floats

CELL_RADIUS_UM = 8.0
ERYTHROID, GRANULOCYTE, PRECURSOR, SPINDLE = range(4)


def _scatter(canvas: Canvas, spacing_um: float, where: Mask) -> NDArray[np.intp]:
    """Row and column of points on a shaken hexagonal grid."""
    row, column = np.mgrid[: canvas.size_um[1] / spacing_um / 0.87 + 1, : canvas.size_um[0] / spacing_um + 1]
    points = np.stack([row * 0.87, column + row % 2 / 2], -1).reshape(-1, 2)
    points = (points + canvas.rng.uniform(-0.24, 0.24, points.shape)) * spacing_um / canvas.pixel_size_um
    pixels = points[((points >= 0) & (points < canvas.shape)).all(1)].astype(np.intp)
    return pixels[where[pixels[:, 0], pixels[:, 1]]]


def _territories(canvas: Canvas, seeds: NDArray[np.intp]) -> tuple[Instances, Floats, Floats]:
    """For each pixel, its nearest seed and its x and y from that seed."""
    others = np.ones(canvas.shape, np.uint8)
    others[seeds[:, 0], seeds[:, 1]] = 0
    _, numbers = cv2.distanceTransformWithLabels(others, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    found = np.asarray(numbers, np.int32)
    index = np.zeros(found.max() + 1, np.int32)
    index[found[seeds[:, 0], seeds[:, 1]]] = np.arange(len(seeds))
    owner = index[found]
    return owner, canvas.x - canvas.x[0, seeds[:, 1]][owner], canvas.y - canvas.y[seeds[:, 0], 0][owner]


def add_red_cells(canvas: Canvas, where: Mask, filled: float) -> None:
    """Bright discs or, as acid decalcification leaves them, pale ghosts."""
    seeds = _scatter(canvas, canvas.rng.uniform(4.6, 6), where)
    seeds = seeds[canvas.rng.random(len(seeds)) < filled]
    if not len(seeds):
        return
    owner, dx, dy = _territories(canvas, seeds)
    reach = np.hypot(dx, dy) / canvas.rng.uniform(1.8, 3, len(seeds))[owner] + 0.12 * canvas.noise(2.5)
    if canvas.rng.random() < 0.35:
        canvas.paint(where & (reach < 1.1), 0.04, 0.9)
        canvas.paint(where & (reach < 0.75), 0.0, canvas.rng.uniform(0.05, 0.5))
    else:
        canvas.paint(where & (reach < 1), 0.02, 0.2, canvas.rng.uniform(0.5, 1.6) * (0.7 + 0.4 * reach))


def add_small_cells(canvas: Canvas, labels: Labels, spacing_um: float, blood_share: float, fibrosis: float) -> None:
    """Fill the free space."""
    rng, free = canvas.rng, canvas.free
    pools, strands = canvas.noise(35) + 0.5 * canvas.noise(10), canvas.noise(90, 260)
    blood = free & (pools < np.quantile(pools[::4, ::4], blood_share))
    fibrous = free & ~blood & (strands < np.quantile(strands[::4, ::4], fibrosis))
    stroma = rng.uniform(0.25, 0.8) * (1 + 0.5 * canvas.noise(1.6) + 0.3 * canvas.noise(5))
    canvas.paint(free, 0.12 * stroma, stroma)
    collagen = rng.uniform(0.4, 0.9) * (1 + 0.4 * canvas.noise(1.3, 14))
    canvas.paint(fibrous, 0.06 * collagen, collagen)
    add_red_cells(canvas, blood, 0.95)

    seeds = _scatter(canvas, spacing_um, (canvas.depth(free) > 2) & ~blood)
    in_fibres = fibrous[seeds[:, 0], seeds[:, 1]]
    seeds = seeds[rng.random(len(seeds)) < np.where(in_fibres, 0.1, 0.93)]
    if not len(seeds):
        return
    at = seeds[:, 0], seeds[:, 1]
    kind = np.where(rng.random(len(seeds)) < rng.uniform(0.25, 0.75), GRANULOCYTE, PRECURSOR)
    kind[canvas.noise(40)[at] + 0.5 * rng.standard_normal(len(seeds)) > rng.uniform(0, 0.9)] = ERYTHROID
    kind[fibrous[at]] = SPINDLE
    owner, dx, dy = _territories(canvas, seeds)

    def each(*ranges: tuple[float, float]) -> Floats:
        """For each pixel, a value of its cell, drawn from the range of that cell's kind."""
        low, high = np.array(ranges * (4 // len(ranges)))[kind].T
        return np.asarray(rng.uniform(low, high), np.float32)[owner]

    radius = each((2.0, 3.1), (2.6, 3.6), (2.9, 4.6), (2.0, 2.8))
    turn = each((0, 6.3), (0, 6.3), (0, 6.3), (-0.3, 0.3))
    stretch = each((1, 1.1), (1, 1.2), (1, 1.3), (1.4, 2))
    along, across = dx * np.cos(turn) + dy * np.sin(turn), dy * np.cos(turn) - dx * np.sin(turn)
    reach = np.hypot(along / stretch, across * stretch) / radius + 0.04 * canvas.noise(2)
    angle = np.arctan2(across, along)
    # A granulocyte's nucleus is an open ring, pinched into segments.
    thickness = 0.4 + each((0, 0.24)) * np.cos(angle * each((2.5, 4.5)))
    segmented = (np.abs(reach - 0.58) < thickness) & (np.abs(angle) < each((1.9, 2.9)))
    edges = cv2.morphologyEx(owner.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    nucleus = np.where(kind[owner] == GRANULOCYTE, segmented, reach < 1) & free & ~edges

    body = free & (reach < each((1.3, 1.9), (1.4, 1.9), (1.3, 1.9), (1, 1.2)))
    granules = 1 + each((0, 0.1), (0.1, 0.3), (0.05, 0.25), (0, 0.1)) * canvas.noise(0.7)
    blue = each((0, 0.45), (0, 0.15), (0.1, 0.5), (0, 0.1)) * granules
    eosinophil = (each((0, 1)) < 0.06) * granules
    canvas.paint(body, blue, each((0.1, 0.8), (0.5, 1.1), (0.4, 1), (0.5, 0.9)) * granules, eosinophil)
    canvas.stain[body & edges] *= rng.uniform(0.4, 1.1)
    chromatin = 1 + each((0.02, 0.15), (0.1, 0.2), (0.2, 0.45), (0.1, 0.2)) * canvas.noise(0.9)
    membrane = each((0, 0), (0, 0), (0.2, 0.7), (0, 0.2)) * (reach > 0.8)
    canvas.paint(nucleus, each((1.7, 2.7), (1.4, 2.3), (0.7, 1.6), (1, 1.8)) * (chromatin + membrane), 0.45)

    territory = free & ~blood & ~fibrous & (np.hypot(dx, dy) < CELL_RADIUS_UM)
    labels.cells[:] = np.where(territory | body | nucleus, owner + 1, 0)
    labels.nuclei[nucleus] = True
