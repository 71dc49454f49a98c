"""Where in a smear to count."""

from collections.abc import Collection, Sequence

import shapely

from trephine.leukocytes.cell_types import type_name
from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.regions.overview import Overview
from trephine.regions.rois import Regions, choose_regions, of_class
from trephine.slides.slide import Slide

WHOLE_IMAGE = "whole image"
NOMINAL_PIXEL_UM = 0.25
"""It sets only how finely unscanned parts are outlined."""


def smear_regions(
    slide: Slide, annotations: Sequence[Feature], roi_class: str | None, types: Collection[str]
) -> Regions:
    """The rules for a biopsy, but with the whole image in place of detected tissue, and no least size.

    Annotations that label single cells, as for training, are not ROIs.
    """
    drawn = [one for one in annotations if type_name(one.classification) not in types]
    outlined = any(classes.known_class(one.classification) == classes.TISSUE for one in drawn)
    others = [one for one in drawn if one.geometry.area > 0 and not classes.known_class(one.classification)]
    if not (roi_class or outlined or others):
        artifacts = of_class(drawn, classes.ARTIFACT)
        image = shapely.box(0, 0, *slide.size_px)
        usable = image.difference(shapely.union_all([one.geometry for one in artifacts])) if artifacts else image
        return Regions([Feature(image)], WHOLE_IMAGE, artifacts, usable)
    if not (roi_class or outlined) and any(not one.classification for one in others):
        roi_class = "unclassified"
    overview = Overview.read(slide, (NOMINAL_PIXEL_UM, NOMINAL_PIXEL_UM), [])
    return choose_regions(slide, overview, annotations, roi_class)
