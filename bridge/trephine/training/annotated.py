"""Labels from QuPath objects: reviewed detections and drawn outlines inside `Training` and `Validation` regions."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from shapely import Geometry

from trephine.errors import InputError
from trephine.measurements.tally import Tally, inside
from trephine.objects import classes
from trephine.objects.batch import Batch, batches_of
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.objects.geometry import valid_for_qupath
from trephine.regions.rois import of_class
from trephine.regions.scene import Scene
from trephine.training.patch import Patch
from trephine.workspaces.entry import Entry
from trephine_models.cmlcgan.presets import Preset

PATCH_UM, CONTEXT_UM = 768, 48


def annotated_patches(entry: Entry, mpp: float | None, preset: Preset) -> Iterator[Patch]:
    """`labelled` holds the classes that this slide's regions have; its patient is its name."""
    annotations = entry.annotations()
    training, validation = (of_class(annotations, name) for name in (classes.TRAINING, classes.VALIDATION))
    if not training + validation:
        return
    as_rois = [replace(one, classification=classes.TISSUE) for one in training + validation]
    guides = [one for name in (classes.BACKGROUND, classes.ARTIFACT) for one in of_class(annotations, name)]
    with entry.open_slide() as slide, entry.current_objects() as current:
        scene = Scene.of(slide, as_rois + guides, mpp, None)
        objects, detected = _objects(read_features(current) if current else iter(annotations), scene.regions.whole)
        if (shapely.area(objects[classes.MEGAKARYOCYTE].outlines) == 0).any():
            raise InputError(f"{entry.path}: a megakaryocyte in a labelled region is a point. Outline it.")
        labelled = {kind for kind in classes.DETECTED if len(objects[kind])}
        # A reviewed analysis with no bone, or a region marked with nothing in it, says that there is none.
        labelled |= set(classes.DETECTED[1:]) if detected and classes.MYELOID_CELL in labelled else set()
        labelled = labelled or {classes.MEGAKARYOCYTE}
        usable = scene.regions.whole.difference(shapely.union_all(objects[classes.ARTIFACT].outlines))
        colouring = scene.colouring(preset)
        held_out = shapely.union_all([one.geometry for one in validation])
        for for_validation, area in (False, usable.difference(held_out)), (True, usable.intersection(held_out)):
            for core in _cores(area, PATCH_UM / np.array(scene.pixel_size_um)):
                margin = np.tile(CONTEXT_UM / np.array(scene.pixel_size_um), 2) * (-1, -1, 1, 1)
                box = np.clip(core.bounds + margin, 0, slide.size_px * 2).tolist()
                pixels, placed = scene.picture(box, preset.pixel_size_um)
                near = {
                    kind: objects[kind][shapely.intersects(shapely.box(*box), objects[kind].outlines)]
                    for kind in classes.DETECTED
                }
                near = {
                    kind: replace(b, outlines=placed(b.outlines), nuclei=placed(b.nuclei)) for kind, b in near.items()
                }
                pixels = colouring(pixels)
                yield Patch(entry.name, entry.name, for_validation, pixels, placed(core), near, frozenset(labelled))


def _objects(features: Iterator[Feature], region: Geometry) -> tuple[dict[str, Batch], bool]:
    """Those that touch the region, each once, as `measure` counts them; and whether any small cell was detected."""
    tally, cells = Tally([]), []
    shapely.prepare(region)
    for batch in batches_of(features):
        batch = batch[shapely.intersects(region, batch.outlines)]
        if batch.kind == classes.MYELOID_CELL:
            cells.append(batch)
        else:
            tally.add(batch)
    large, small = tally.objects().large, Batch.joined(classes.MYELOID_CELL, cells)
    small = small[~inside(shapely.union_all(large[classes.MEGAKARYOCYTE].outlines), small.anchors)]
    return large | {classes.MYELOID_CELL: small}, any(len(batch) and not batch.drawn for batch in cells)


def _cores(area: Geometry, side: np.ndarray) -> Iterator[Geometry]:
    for part in shapely.get_parts(area):
        if part.area > 0:
            low, high = np.reshape(part.bounds, (2, 2))
            x, y = (np.linspace(a, b, int(np.ceil((b - a) / s)) + 1) for a, b, s in zip(low, high, side, strict=True))
            for (left, right), (top, bottom) in itertools.product(itertools.pairwise(x), itertools.pairwise(y)):
                core = valid_for_qupath(part.intersection(shapely.box(left, top, right, bottom)))
                if core.area > 0:
                    yield core
