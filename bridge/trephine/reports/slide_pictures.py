"""The pictures of the slide report."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import Geometry

from trephine.measurements.rows import Measurements
from trephine.objects import classes
from trephine.objects.raster import paint, stroke
from trephine.regions.scene import Scene
from trephine.reports.page import image_uri
from trephine_models.morphometry.summary import Values

OVERVIEW_PX, MAP_PX = 1400, 640
GALLERY_CELLS, GALLERY_UM, GALLERY_PIXEL_UM = 48, 64.0, 0.5
DENSE, LOOSE, SINGLE = (214, 39, 40), (255, 150, 0), (90, 100, 120)


@dataclass(frozen=True)
class Picture:
    uri: str
    bar_um: float
    bar_share: float
    """Of the picture's width."""

    @classmethod
    def of(cls, pixels: np.ndarray, pixel_um: float) -> "Picture":
        width_um = pixels.shape[1] * pixel_um
        lengths = [step * 10**power for power in range(6) for step in (1, 2, 5)]
        bar_um = max((length for length in lengths if length <= width_um / 4), default=1)
        return cls(image_uri(pixels), bar_um, bar_um / width_um)


def _frame(scene: Scene) -> tuple[list[float], float]:
    """The box around the ROIs, and its longer side in µm."""
    bounds = np.array(scene.regions.whole.bounds)
    margin = 0.02 * (bounds[2:] - bounds[:2]).max()
    box = np.clip(bounds + np.array([-1, -1, 1, 1]) * margin, 0, scene.slide.size_px * 2)
    return box.tolist(), float(((box[2:] - box[:2]) * scene.pixel_size_um).max())


def overview(scene: Scene, measured: Measurements) -> Picture:
    box, extent_um = _frame(scene)
    pixel_um = max(extent_um / OVERVIEW_PX, 0.25)
    pixels, placed = scene.picture(box, pixel_um)
    large = {kind: placed(batch.outlines) for kind, batch in measured.objects.large.items()}
    tinted = pixels.copy()
    for kind in (classes.ADIPOCYTE, classes.BONE, classes.ARTIFACT):
        paint(tinted, large[kind], classes.COLOURS[kind])
    pixels = np.asarray(cv2.addWeighted(pixels, 0.65, tinted, 0.35, 0), np.uint8)
    if pixel_um < 3:
        anchors = (measured.objects.cell_anchors - box[:2]) * scene.pixel_size_um / pixel_um
        columns, rows = anchors[((anchors >= 0) & (anchors < pixels.shape[1::-1])).all(axis=1)].astype(int).T
        dots = np.zeros(pixels.shape[:2], np.uint8)
        dots[rows, columns] = 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(2 / pixel_um) | 1,) * 2)
        pixels[cv2.dilate(dots, disc) > 0] = classes.COLOURS[classes.MYELOID_CELL]
        stroke(pixels, large[classes.ADIPOCYTE], classes.COLOURS[classes.ADIPOCYTE])
    stroke(pixels, large[classes.BONE], classes.COLOURS[classes.BONE], 2)
    stroke(pixels, large[classes.MEGAKARYOCYTE], classes.COLOURS[classes.MEGAKARYOCYTE], 2)
    stroke(pixels, [placed(area) for area in scene.regions.areas], classes.COLOURS[classes.TISSUE], 2)
    return Picture.of(pixels, pixel_um)


def cluster_map(scene: Scene, measured: Measurements) -> Picture:
    box, extent_um = _frame(scene)
    pixel_um = extent_um / MAP_PX
    step = pixel_um / np.array(scene.pixel_size_um)

    def placed(shapes: Geometry) -> Geometry:
        return shapely.transform(shapes, lambda points: (points - box[:2]) / step)

    width, height = np.ceil(np.subtract(box[2:], box[:2]) / step).astype(int)
    pixels = np.full((height, width, 3), 255, np.uint8)
    paint(pixels, placed(np.array([scene.regions.whole])), (236, 238, 243))
    paint(pixels, placed(measured.objects.large[classes.BONE].outlines), (176, 222, 232))
    each, anchors = measured.megakaryocytes, measured.objects.large[classes.MEGAKARYOCYTE].anchors
    rank = np.where(each["dense_cluster"] > 0, 2, each["loose_cluster"] > 0)
    radii = np.maximum(np.nan_to_num(each["radius_um"], nan=10) / pixel_um, 2)
    for index in np.argsort(rank):
        x, y = ((anchors[index] - box[:2]) / step).astype(int).tolist()
        cv2.circle(pixels, (x, y), round(radii[index]), (SINGLE, LOOSE, DENSE)[rank[index]], -1, cv2.LINE_AA)
    return Picture.of(pixels, pixel_um)


def gallery(scene: Scene, measured: Measurements, order: Values, most: int = GALLERY_CELLS) -> list[dict[str, object]]:
    """Megakaryocytes from the lowest `order` up, all at one scale; of very many, an even spread."""
    batch, ranked = measured.objects.large[classes.MEGAKARYOCYTE], np.argsort(order, kind="stable")
    ranked = ranked[np.isfinite(order[ranked])]
    shown = []
    for index in ranked[np.unique(np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int))]:
        bounds = np.array(batch.outlines[index].bounds)
        side_um = max(GALLERY_UM, ((bounds[2:] - bounds[:2]) * scene.pixel_size_um).max() + 8)
        middle, half = (bounds[:2] + bounds[2:]) / 2, side_um / 2 / np.array(scene.pixel_size_um)
        pixels, placed = scene.picture([*(middle - half), *(middle + half)], GALLERY_PIXEL_UM)
        pixels = pixels.copy()
        stroke(pixels, [placed(batch.outlines[index])], classes.COLOURS[classes.MEGAKARYOCYTE])
        stroke(pixels, [placed(batch.nuclei[index])], (255, 230, 0))
        diameter = 2 * measured.megakaryocytes["radius_um"][index]
        shown.append({"uri": image_uri(pixels), "diameter": diameter, "confidence": batch.confidence[index]})
    return shown
