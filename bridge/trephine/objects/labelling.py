"""Between objects and the pixel labels that networks are trained on. Both are in the pixels of one image."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from shapely import Geometry

from trephine.objects import classes
from trephine.objects.batch import Batch, valid_areas
from trephine.objects.raster import fill, polygons_of, smoothed
from trephine_models.labels import Instances, Labels


def labels_of(objects: Mapping[str, Batch], shape: tuple[int, int]) -> Labels:
    """`objects` holds a batch for each of `classes.DETECTED`."""
    labels = Labels.empty(shape)
    numbered: dict[str, NDArray[np.generic]] = {
        classes.MYELOID_CELL: labels.cells,
        classes.MEGAKARYOCYTE: labels.megakaryocytes,
        classes.ADIPOCYTE: labels.adipocytes,
        classes.BONE: labels.bone.view(np.uint8),
    }
    for kind, canvas in numbered.items():
        for number, (outline, nucleus) in enumerate(zip(objects[kind].outlines, objects[kind].nuclei, strict=True), 1):
            fill(canvas, outline, 1 if kind == classes.BONE else number)
            if nucleus is not None:
                fill(labels.nuclei.view(np.uint8), nucleus, 1)
    labels.cells[labels.megakaryocytes > 0] = 0
    return replace(labels, centres=objects[classes.MYELOID_CELL].anchors)


def objects_of(labels: Labels) -> Iterator[Batch]:
    def outline(mask: NDArray[np.bool_], corner: tuple[int, int]) -> Geometry | None:
        parts = polygons_of(mask, corner)
        return shapely.union_all(smoothed(parts)) if len(parts) else None

    def batch(kind: str, instances: Instances, *, nucleated: bool) -> Batch:
        windows = [(number, window) for number, window in enumerate(ndimage.find_objects(instances), 1) if window]
        outlines, nuclei = np.full((2, len(windows)), None)
        for index, (number, window) in enumerate(windows):
            own, corner = instances[window] == number, (window[1].start, window[0].start)
            outlines[index] = outline(own, corner)
            nuclei[index] = outline(own & labels.nuclei[window], corner) if nucleated else None
        found = Batch(kind, valid_areas(outlines), valid_areas(nuclei), np.full(len(windows), np.nan))
        return found[~shapely.is_missing(nuclei if kind == classes.MYELOID_CELL else outlines)]

    yield batch(classes.MYELOID_CELL, labels.cells, nucleated=True)
    yield batch(classes.MEGAKARYOCYTE, labels.megakaryocytes, nucleated=True)
    yield batch(classes.ADIPOCYTE, labels.adipocytes, nucleated=False)
    yield batch(classes.BONE, ndimage.label(labels.bone)[0], nucleated=False)
