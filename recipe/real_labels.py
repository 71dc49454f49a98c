"""Labels for the public images, at 0.5 µm/px.

The nucleus dots of the marrow fields are those of Kainz et al. Everything else is model-labelled: megakaryocyte
outlines are in `megakaryocytes.json`, frayed and fibrous parts without fat are in `not_fat.json`, boxes around pale
bone are in `pale_bone.json`, and the rest comes from the thresholds here, which were checked on overlays.
Whatever a threshold cannot settle is left unlabelled.
"""

import json
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from trephine.slides.open import open_slide
from trephine_models.labels import Instances, Labels, Mask
from trephine_models.stains import WHITE, Floats, Rgb, optical_density

PIXEL_UM = 0.5
MEGAKARYOCYTES = json.loads(Path(__file__).with_name("megakaryocytes.json").read_text())
NOT_FAT = json.loads(Path(__file__).with_name("not_fat.json").read_text())
PALE_BONE = json.loads(Path(__file__).with_name("pale_bone.json").read_text())
SLIDE_PIXEL_UM = {"fatty-core-40x": 0.2528, "bone-and-fat-20x": 0.5}


def _disc(radius_um: float) -> NDArray[np.uint8]:
    side = 2 * round(radius_um / PIXEL_UM) + 1
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), np.uint8)


def _morph(mask: Mask, operation: int, radius_um: float) -> Mask:
    return cv2.morphologyEx(mask.astype(np.uint8), operation, _disc(radius_um)) > 0


def _blur(values: Floats, sigma_um: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma_um / PIXEL_UM), np.float32)


def _distance_um(to: Mask) -> Floats:
    return np.asarray(cv2.distanceTransform((~to).astype(np.uint8), cv2.DIST_L2, 5) * PIXEL_UM, np.float32)


def _ridges(density: Floats) -> Floats:
    """How much darker than its surroundings a thin line is."""
    return np.asarray(cv2.morphologyEx(_blur(density, 0.5), cv2.MORPH_TOPHAT, _disc(2.5)), np.float32)


def _dots(shape: tuple[int, ...], points: NDArray[np.float64]) -> Mask:
    mask = np.zeros(shape, bool)
    columns, rows = np.minimum(points.reshape(-1, 2).astype(int), np.array(shape[::-1]) - 1).T
    mask[rows, columns] = True
    return mask


def _read(path: Path, pixel_um: float) -> Rgb:
    """The whole image, with its glass made as bright as the network expects."""
    with open_slide(path) as slide:
        width, height = (int(side * pixel_um / PIXEL_UM) // 2 * 2 for side in slide.size_px)
        pixels = slide.read((0, 0, width * PIXEL_UM / pixel_um, height * PIXEL_UM / pixel_um), (width, height))
    sample = pixels[::8, ::8].reshape(-1, 3)
    white = np.median(sample[sample[:, 1] >= np.quantile(sample[:, 1], 0.88)], axis=0)
    return np.asarray(cv2.transform(pixels, np.diag(WHITE / white)), np.uint8)


def _megakaryocytes(name: str, dark: Floats, scale: float) -> tuple[Instances, Mask]:
    cells, nuclei = np.zeros(dark.shape, np.int32), np.zeros(dark.shape, bool)
    outlines = [outline for kind in ("clear", "probable") for outline in MEGAKARYOCYTES.get(name, {}).get(kind, [])]
    for number, outline in enumerate(outlines, 1):
        cv2.fillPoly(cells, [np.rint((np.array(outline) * scale - 0.5) * 16).astype(np.int32)], (number,), shift=4)
    for number, window in enumerate(ndimage.find_objects(cells), 1):
        inside = _morph(cells[window] == number, cv2.MORPH_ERODE, 1)
        smooth = _blur(dark[window], 0.6)
        low, high = np.quantile(smooth[inside], (0.2, 0.97))
        nucleus = ndimage.binary_fill_holes(inside & (smooth > low + 0.3 * (high - low)))
        nuclei[window] |= _morph(nucleus, cv2.MORPH_OPEN, 1)
    return cells, nuclei


def _split(spaces: Mask, depth: Floats) -> Instances:
    """Where a wall is broken, two cells meet at a neck that is much narrower than either."""
    widest = cv2.resize(cv2.dilate(depth[::4, ::4], _disc(6)), depth.shape[::-1])
    _, seeds = cv2.connectedComponents(((depth > 0.62 * widest) & (depth > 5)).astype(np.uint8))
    flooded = seeds.astype(np.float32)
    for ring in np.arange(36, -14, -1.0):
        np.copyto(flooded, cv2.dilate(flooded, _disc(1.5)), where=spaces & (flooded == 0) & (depth >= ring))
    return flooded.astype(np.int32)


def _adipocytes(empty: Mask, speck_um2: float, min_circularity: float = 0) -> tuple[Instances, Mask]:
    """Rounded, walled spaces; and the wide spaces that are surely not fat."""
    _, parts, sizes, _ = cv2.connectedComponentsWithStats((~empty).astype(np.uint8))
    spaces = _morph(empty | (sizes[:, cv2.CC_STAT_AREA] * PIXEL_UM**2 < speck_um2)[parts], cv2.MORPH_OPEN, 3.5)
    depth = _distance_um(~spaces)
    glass = spaces & (_distance_um(depth > 70) < 72)
    flooded, fat = _split(spaces & ~glass, depth), np.zeros(empty.shape, np.int32)
    for number, window in enumerate(ndimage.find_objects(flooded), 1):
        if window is None:
            continue
        part = flooded[window] == number
        outline = max(cv2.findContours(part.astype(np.uint8), cv2.RETR_EXTERNAL, 1)[0], key=cv2.contourArea)
        x, y = (outline[:, 0] + (window[1].start, window[0].start)).T
        cut = (x == 0) | (y == 0) | (x == empty.shape[1] - 1) | (y == empty.shape[0] - 1)
        area, (_, radius) = cv2.contourArea(outline), cv2.minEnclosingCircle(outline)
        if (
            (100 if cut.any() else 300) < area * PIXEL_UM**2 < 15000
            and area > 0.85 * cv2.contourArea(cv2.convexHull(outline))
            and (cut.any() or area > 0.33 * np.pi * radius**2)
            and (cut.any() or 4 * np.pi * area > min_circularity * cv2.arcLength(outline, True) ** 2)
            and np.mean((depth[y, x] < 1.5) | cut) > 0.68
        ):
            fat[window][ndimage.binary_fill_holes(part)] = number
    return fat, glass


def field_labels(path: Path) -> tuple[Rgb, Labels]:
    pixels = _read(path, 0.25)
    published = json.loads((path.parent / "labels" / f"{path.stem}.json").read_text())
    density = optical_density(pixels)
    dark, shape = density[..., 0].copy(), density.shape[:2]
    megakaryocytes, mk_nuclei = _megakaryocytes(path.stem, dark, 0.5)
    unsure = np.zeros(shape, np.uint8)
    for x, y, radius in published["megakaryocytes_unsure"]:
        if not megakaryocytes[y // 2, x // 2]:
            cv2.circle(unsure, (x // 2, y // 2), radius // 2 + 4, (1,), -1)
    sure = unsure == 0

    dots = np.array([(x / 2, y / 2) for x, y in published["nuclei"] if not megakaryocytes[y // 2, x // 2]])
    to_dot = _distance_um(_dots(shape, dots))
    to_optional = _distance_um(_dots(shape, np.array(published["nuclei_optional"]) / 2))
    smooth = _blur(dark, 0.4)
    stained = ndimage.binary_fill_holes(smooth > 0.5 * (np.median(smooth[to_dot < 1.5]) + np.median(smooth)) - 0.04)
    nuclei = _morph(stained, cv2.MORPH_OPEN, 0.5) & (to_dot < 5) & (to_dot <= to_optional) & (megakaryocytes == 0)

    pink = _blur(density[..., 1] - 0.75 * density[..., 0], 0.4)
    empty = (pink < 0.06) & (density[..., 1] < 0.25) & (_ridges(density[..., 1]) < 0.07)
    # Debris in a cell is best ignored, but a loose piece of wall is not debris.
    (adipocytes, _), (walled, _) = _adipocytes(empty, 400), _adipocytes(empty, 40)
    adipocytes = np.where((adipocytes == 0) & (walled > 0), walled + adipocytes.max(), adipocytes)
    unsure_fat = _morph(_morph(empty, cv2.MORPH_OPEN, 4) & (adipocytes == 0), cv2.MORPH_DILATE, 2) & (adipocytes == 0)
    gaps = _morph(empty, cv2.MORPH_OPEN, 2.5) | (adipocytes > 0) | (megakaryocytes > 0)
    # A lone cell lies among red cells or in stroma, which are not its own.
    company = _blur(_dots(shape, dots).astype(np.float32), 9) / np.maximum(_blur((~gaps).astype(np.float32), 9), 0.1)
    reach_um = np.interp(company / PIXEL_UM**2 * 1e6, (2300, 4200), (5.5, 9.5))
    cells = ((to_dot < reach_um) & ~gaps).astype(np.int32)

    near_optional = (to_optional < 3.5) & (to_optional < to_dot)
    known = {
        "cell": sure & ((cells > 0) | gaps | (to_optional > 8)),
        "megakaryocyte": sure,
        "nucleus": sure & (nuclei | (megakaryocytes > 0) | ~(stained | near_optional)),
        "centre": sure & ~near_optional | (megakaryocytes > 0),
        "adipocyte": ~unsure_fat,
        "border": sure & ~_morph(unsure_fat, cv2.MORPH_DILATE, 1),
    }
    bone = np.zeros(shape, bool)
    return pixels, Labels(cells, megakaryocytes, adipocytes, nuclei | mk_nuclei, bone, dots, known)


def slide_labels(path: Path) -> tuple[Rgb, Labels]:
    pixel_um, has_bone = SLIDE_PIXEL_UM[path.stem], path.stem.startswith("bone")
    pixels = _read(path, pixel_um)
    dark, green, blue = (np.asarray(channel, np.float32) for channel in cv2.split(optical_density(pixels)))
    megakaryocytes, mk_nuclei = _megakaryocytes(path.stem, dark, pixel_um / PIXEL_UM)

    bone = maybe_bone = np.zeros(dark.shape, bool)
    if has_bone:
        level = _blur(green, 2)
        rough = np.sqrt(_blur((green - level) ** 2, 4))
        solid = _morph(_morph(level > 0.27, cv2.MORPH_CLOSE, 4), cv2.MORPH_OPEN, 8)
        cores = _morph((level > 0.33) & (rough < 0.04), cv2.MORPH_OPEN, 17)
        bone = ndimage.binary_propagation(cores, mask=solid)
        for left, top, right, bottom in PALE_BONE[path.stem]:
            box = slice(top, bottom), slice(left, right)
            bone[box] |= _morph(_morph(level[box] > 0.13, cv2.MORPH_CLOSE, 3), cv2.MORPH_OPEN, 9)
        maybe_bone = _morph(_morph(level > 0.1, cv2.MORPH_OPEN, 12), cv2.MORPH_DILATE, 3) & ~bone
        maybe_bone &= (_distance_um(bone) < 200) | (level > 0.24)

    # Pigment and red cells absorb more blue light than red; haematoxylin does not.
    purple = dark - np.maximum(blue - 0.85 * dark, 0) * (0.45 if has_bone else 1.5)
    spot = _blur(purple, 1.3) - _blur(purple, 3.5)
    low, high = (0.02, 0.065) if has_bone else (0.035, 0.085)
    elsewhere = (megakaryocytes > 0) | _morph(bone | maybe_bone, cv2.MORPH_DILATE, 3)
    peaks = (spot >= cv2.dilate(spot, _disc(2.5))) & ~elsewhere
    dots = np.argwhere(peaks & (spot > high))[:, ::-1] + 0.5
    to_dot, to_doubt = _distance_um(_dots(dark.shape, dots)), _distance_um(peaks & (spot > low) & (spot <= high))
    smooth = _blur(purple, 0.5)
    nuclei = (to_dot < 4) & (smooth > 0.62 * cv2.dilate(smooth, _disc(3))) & ~elsewhere

    fine = _blur(green, 0.5)
    empty = (fine < 0.055) & (_ridges(green) < 0.014)
    adipocytes, not_fat = _adipocytes(empty, 25, min_circularity=0.58)
    frayed = np.zeros(dark.shape, np.uint8)
    for outline in NOT_FAT.get(path.stem, []):
        cv2.fillPoly(frayed, [np.rint(np.array(outline) * pixel_um / PIXEL_UM).astype(np.int32)], (1,))
    adipocytes[np.isin(adipocytes, np.unique(adipocytes[frayed > 0]))] = 0
    pale = (fine < 0.06) & (adipocytes == 0)
    wide = pale & (_distance_um(_morph(pale, cv2.MORPH_OPEN, 7)) < 5)
    unsure_fat = wide & ~not_fat & (frayed == 0)
    cells = (to_dot < 5.5) & ~_morph(empty, cv2.MORPH_OPEN, 1.5) & ~elsewhere

    doubt = (to_doubt < 3.5) & (to_doubt < to_dot) | maybe_bone
    known = {
        "cell": ~maybe_bone & (cells | (np.minimum(to_doubt + 2, to_dot) > 8) | (adipocytes > 0)),
        "nucleus": ~doubt,
        "centre": ~doubt,
        "adipocyte": ~unsure_fat,
        "border": ~_morph(unsure_fat, cv2.MORPH_DILATE, 1),
        "bone": ~maybe_bone,
    }
    return pixels, Labels(cells.astype(np.int32), megakaryocytes, adipocytes, nuclei | mk_nuclei, bone, dots, known)
