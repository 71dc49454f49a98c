"""A labelled piece of a slide, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from shapely import Geometry

from trephine.objects import classes
from trephine.objects.batch import Batch
from trephine.objects.labelling import labels_of
from trephine.objects.raster import mask_of
from trephine.slides.slide import Rgb
from trephine_models.cmlcgan.presets import Preset
from trephine_models.labels import Labels, Mask
from trephine_models.training.samples import Sample, make_sample


@dataclass(frozen=True)
class Patch:
    """In a preset's colours and pixel size. Shapes are in its own pixels."""

    slide: str
    patient: str
    for_validation: bool
    pixels: Rgb
    region: Geometry
    """The part that is completely labelled. The rest is context."""
    objects: Mapping[str, Batch]
    """A batch for each of `classes.DETECTED`."""
    labelled: frozenset[str]
    """The classes of which every object is there."""
    single_cells: bool = True
    """Whether each `Myeloid cell` is one cell, and not a region of them, as in a mask."""

    @property
    def mask(self) -> Mask:
        return mask_of(self.region, self.pixels.shape[:2])

    def labels(self) -> Labels:
        labels, region = labels_of(self.objects, self.pixels.shape[:2]), self.mask
        in_megakaryocyte, in_fat = (labels.megakaryocytes > 0) & region, (labels.adipocytes > 0) & region
        # Inside an outline it is known that there is nothing else, whatever was labelled around it.
        taken = in_megakaryocyte | in_fat | (labels.bone & region)
        known = {name: region if kind in self.labelled else taken for kind, name in classes.MAP_NAMES.items()}
        with_nucleus = self.objects[classes.MEGAKARYOCYTE]
        with_nucleus = shapely.union_all(with_nucleus.outlines[~shapely.is_missing(with_nucleus.nuclei)])
        known["nucleus"] = (region & ~in_megakaryocyte if "nucleus" in self.maps else in_fat) | (
            mask_of(with_nucleus, region.shape) & region
        )
        known["centre"] = region if "centre" in self.maps else taken
        around = cv2.dilate((in_megakaryocyte | in_fat).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        known["border"] = region if "border" in self.maps else around & region
        return replace(labels, known=known)

    @property
    def maps(self) -> set[str]:
        """The network's maps that are known all over the region."""
        cells = self.objects[classes.MYELOID_CELL]
        names = {classes.MAP_NAMES[kind] for kind in self.labelled}
        if "cell" in names and self.single_cells:
            names |= {"centre"} if shapely.is_missing(cells.nuclei).sum() > len(cells) / 2 else {"centre", "nucleus"}
        return names | ({"border"} if {"megakaryocyte", "adipocyte"} <= names else set())

    def sample(self, preset: Preset) -> Sample:
        return make_sample(self.pixels, self.labels(), preset)
