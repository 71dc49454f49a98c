"""What is measured on a cell. A feature that cannot be measured is NaN, and the networks leave it out."""

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.leukocytes.pixels import Mask, Plane, blur, contours, depth, hull, pieces
from trephine_models.leukocytes.segmentation import Cell

PAPER = (
    "compactness",
    "dispersion",
    "first_hu_moment",
    "nucleus_share",
    "nucleus_energy",
    "cytoplasm_energy",
    "cytoplasm_red",
    "cytoplasm_green",
    "cytoplasm_blue",
)
SHAPE = (
    "cell_size",
    "cell_irregularity",
    "nucleus_concavity",
    "nucleus_elongation",
    "nucleus_thickness",
    "nucleus_lobes",
    "nucleus_offset",
    "nucleus_at_rim",
)
_OF_A_REGION = (
    "density",
    "blueness",
    "orangeness",
    "palest",
    "darkest",
    "hue_spread",
    "fine_grain",
    "medium_grain",
    "coarse_grain",
    "speck_skew",
    "hue_grain",
)
APPEARANCE = tuple(f"{region}_{name}" for region in ("nucleus", "cytoplasm", "rim") for name in _OF_A_REGION)
FEATURES = PAPER + SHAPE + APPEARANCE

FEWEST_PIXELS = 30
CUT_FOR_SIZE = 0.2
GREY_LEVELS = 16


def measure(cell: Cell | None) -> NDArray[np.float64]:
    """The cell's values of `FEATURES`; all are missing if there is no cell."""
    if cell is None:
        return np.full(len(FEATURES), np.nan)
    inward = depth(cell.body)
    # Pixels on a border mix two regions' colours, so each region keeps only its interior.
    nucleus = _interior(cell.nucleus)
    cytoplasm = _interior(cell.body & ~cell.nucleus)
    rim = (inward > 2) & (inward < 0.3 * inward.max())
    values = _shape(cell, inward)

    density = blur(cell.density, 0.7)
    red, green, blue = np.ascontiguousarray(density.transpose(2, 0, 1))
    blueness, orangeness = (red - green) / (np.abs(green) + 0.15), (blue - green) / (np.abs(green) + 0.15)
    medium, coarse = blur(green, 1.5), blur(green, 3.0)
    specks = green - medium
    planes = np.stack(
        [
            green,
            blueness,
            orangeness,
            cell.density[..., 1] - green,
            specks,
            medium - coarse,
            blueness - blur(blueness, 2.0),
        ]
    ).reshape(7, -1)
    for name, region in {"nucleus": nucleus, "cytoplasm": cytoplasm, "rim": rim}.items():
        if region.sum() >= FEWEST_PIXELS:
            found = _appearance(planes.compress(region.ravel(), axis=1))
            values |= {f"{name}_{key}": value for key, value in zip(_OF_A_REGION, found, strict=True)}
    light = np.exp(-cell.density)
    grey = np.minimum(light @ np.full(3, GREY_LEVELS / 3, np.float32), GREY_LEVELS - 1).astype(np.intp)
    if nucleus.sum() >= FEWEST_PIXELS:
        values["nucleus_energy"] = _energy(grey, nucleus)
    if cytoplasm.sum() >= FEWEST_PIXELS:
        values["cytoplasm_energy"] = _energy(grey, cytoplasm)
        # As shares of their sum: three raw means would each repeat how deeply the smear was stained.
        colour = light[cytoplasm].mean(axis=0)
        values |= dict(zip(PAPER[-3:], colour / colour.sum(), strict=True))
    return np.array([values.get(name, np.nan) for name in FEATURES], np.float64)


def _interior(region: Mask) -> Mask:
    inward = depth(region)
    interior = inward > 2.5
    return interior if interior.sum() >= 3 * FEWEST_PIXELS else inward > 1


def _shape(cell: Cell, inward: Plane) -> dict[str, float]:
    """Ratios with a long tail are given as logarithms, which suit a Gaussian node."""
    area, cell_area = cell.nucleus.sum(), cell.body.sum()
    moments, of_cell = (cv2.moments(mask.astype(np.uint8), True) for mask in (cell.nucleus, cell.body))
    centre, cell_centre = (np.array([m["m10"], m["m01"]]) / m["m00"] for m in (moments, of_cell))
    hu = cv2.HuMoments(moments).ravel()
    outlines = contours(cell.nucleus)
    perimeter = sum(cv2.arcLength(outline, True) for outline in outlines)
    farthest = ((np.vstack(outlines).reshape(-1, 2) - centre) ** 2).sum(axis=1).max()
    thickness = depth(cell.nucleus)
    _, lobes = pieces(thickness > 0.6 * thickness.max())
    values = {
        "compactness": 4 * np.pi * area / max(perimeter, 1) ** 2,
        "dispersion": np.log(np.pi * (farthest + 1) / area),
        "first_hu_moment": np.log(max(2 * np.pi * hu[0] - 1, 0) + 0.02),
        "nucleus_share": area / cell_area,
        "cell_irregularity": np.log(hull(cell.body).sum() / cell_area - 0.98),
        "nucleus_concavity": np.log(hull(cell.nucleus).sum() / area - 0.98),
        "nucleus_elongation": np.sqrt(hu[1]) / max(hu[0], 1e-6),
        "nucleus_thickness": thickness.max() / np.sqrt(area / np.pi),
        "nucleus_lobes": np.log(lobes.sum() ** 2 / (lobes.astype(float) ** 2).sum()),
        "nucleus_offset": np.hypot(*(centre - cell_centre)) / np.sqrt(cell_area / np.pi),
        "nucleus_at_rim": cell.nucleus[cell.body & (inward < max(0.25 * inward.max(), 1.5))].mean(),
    }
    if cell.red_cell_px and cell.cut_share < CUT_FOR_SIZE:
        values["cell_size"] = np.log(2 * np.sqrt(cell.body.mean() / np.pi) * cell.window.side / cell.red_cell_px)
    return values


def _appearance(planes: Plane) -> list[float]:
    green, blueness, orangeness, fine, specks, coarse, speck_blueness = planes
    level = max(float(green.mean()), 0) + 0.15
    ordered = np.sort(green)
    specks = specks - specks.mean()
    spread = float(specks.std()) + 1e-3

    def contrast(plane: Plane) -> float:
        return np.log(np.abs(plane).mean() / level + 0.002)

    return [
        np.log(level),
        blueness.mean(),
        orangeness.mean(),
        ordered[len(ordered) // 10] / level,
        ordered[-len(ordered) // 10] / level,
        np.log(blueness.std() + 0.005),
        contrast(fine),
        contrast(specks),
        contrast(coarse),
        np.arcsinh((specks * specks * specks).mean() / spread**3),
        np.log(speck_blueness.std() + 0.002),
    ]


def _energy(grey: NDArray[np.intp], region: Mask) -> float:
    """The logarithm of the co-occurrence matrix's energy, over neighbours to the right and below."""
    across = (grey[:, :-1] * GREY_LEVELS + grey[:, 1:])[region[:, :-1]]
    down = (grey[:-1] * GREY_LEVELS + grey[1:])[region[:-1]]
    shares = np.bincount(np.concatenate([across, down])) / (len(across) + len(down))
    return float(np.log((shares**2).sum()))
