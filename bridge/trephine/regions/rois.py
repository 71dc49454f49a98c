"""The rules that turn a slide's annotations into the regions to measure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import shapely
from shapely import Geometry

from trephine.errors import SlideError
from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geometry import valid_for_qupath
from trephine.regions.overview import Overview
from trephine.regions.tissue import detect_tissue
from trephine.slides.slide import Slide

MIN_UNCLASSIFIED_SHARE = 0.05
MIN_SHARE_ON_IMAGE = 0.5


@dataclass(frozen=True)
class Regions:
    rois: Sequence[Feature]
    """As drawn or detected."""
    source: str
    artifacts: Sequence[Feature]
    usable: Geometry
    """The scanned part of the image, less artifacts."""
    warnings: Sequence[str] = ()

    @cached_property
    def areas(self) -> list[Geometry]:
        """What is measured of each ROI."""
        return [valid_for_qupath(roi.geometry.intersection(self.usable)) for roi in self.rois]

    @cached_property
    def whole(self) -> Geometry:
        """What is measured of the slide; overlapping ROIs count once."""
        return shapely.union_all(self.areas)


def _is_area(feature: Feature) -> bool:
    return feature.geometry.area > 0


def of_class(annotations: Sequence[Feature], name: str) -> list[Feature]:
    """The areas of one of the classes that Trephine knows."""
    return [one for one in annotations if classes.known_class(one.classification) == name and _is_area(one)]


def choose_regions(slide: Slide, overview: Overview, annotations: Sequence[Feature], roi_class: str | None) -> Regions:
    try:
        rois, source, warnings = _choose(overview, annotations, roi_class)
        image = shapely.box(0, 0, *slide.size_px)
        warnings += _check(rois, image)
        artifacts = of_class(annotations, classes.ARTIFACT)
        unscanned = [] if overview.scanned is None else list(overview.outlines(~overview.scanned))
        usable = image.difference(shapely.union_all([*(one.geometry for one in artifacts), *unscanned]))
        regions = Regions(rois, source, artifacts, usable, warnings)
        if regions.whole.is_empty:
            raise ValueError("nothing is left of its ROIs once artifacts and unscanned parts are taken away")
    except ValueError as error:
        raise SlideError(f"{slide.path}: {error}.") from error
    return regions


def _choose(
    overview: Overview, annotations: Sequence[Feature], roi_class: str | None
) -> tuple[list[Feature], str, list[str]]:
    def key(name: str | None) -> str:
        return classes.known_class(name) or " ".join((name or "unclassified").split()).casefold()

    wanted = roi_class or classes.TISSUE
    areas = [one for one in annotations if _is_area(one)]
    named = [
        one
        for one in annotations
        if key(wanted) in (key(one.classification), key((one.classification or "").split(":")[0]))
    ]
    if rois := [one for one in named if _is_area(one)]:
        skipped = [f"{len(named) - len(rois)} '{wanted}' annotations enclose no area and were ignored."]
        return rois, wanted, skipped if len(rois) < len(named) else []
    if named:
        raise ValueError(f"its '{wanted}' annotations are lines or points, which enclose no area. Draw them as areas")
    if roi_class:
        raise ValueError(f"no area has the class '{roi_class}' given by --roi-class; it has {_listed(areas)}")

    unclassified = [one for one in areas if not one.classification]
    unknown = [one for one in areas if one.classification and not classes.known_class(one.classification)]
    advice = f"Give the regions to measure the class '{classes.TISSUE}', or name their class with --roi-class"
    if unknown and not unclassified:
        raise ValueError(f"it is unclear what to measure: its areas are {_listed(unknown)}. {advice}")
    if unclassified:
        drawn = shapely.union_all([one.geometry for one in unclassified]).area
        share = drawn / (overview.scale * overview.pixels.shape[1::-1]).prod()
        if share < MIN_UNCLASSIFIED_SHARE:
            share = drawn / max(sum(piece.area for piece in detect_tissue(overview)), 1)
        if share < MIN_UNCLASSIFIED_SHARE:
            raise ValueError(
                f"it is unclear what to measure: its areas are {_listed(unclassified + unknown)}, and the "
                f"unclassified ones cover only {share:.1%} of the tissue. {advice} (--roi-class unclassified)"
            )
        return unclassified, "unclassified annotations", []
    if not (tissue := detect_tissue(overview)):
        raise ValueError(
            f"no tissue with the colours of H&E was found on it. If there is some, outline it as '{classes.TISSUE}'"
        )
    template = Feature(shapely.Polygon(), classification=classes.TISSUE, colour=classes.COLOURS[classes.TISSUE])
    rois = [replace(template, geometry=valid_for_qupath(p), name=f"Tissue {n}") for n, p in enumerate(tissue, 1)]
    only_marks = ["Its annotations are lines or points, so the detected tissue was measured."]
    return rois, "detected tissue", only_marks if annotations and not areas else []


def _listed(areas: Sequence[Feature]) -> str:
    counts = Counter(f"'{one.classification}'" if one.classification else "unclassified" for one in areas)
    return ", ".join(f"{count} × {name}" for name, count in counts.most_common(12)) or "no areas"


def _check(rois: Sequence[Feature], image: Geometry) -> list[str]:
    warnings = []
    for number, roi in enumerate(rois, 1):
        name, share = roi_name(roi, number), roi.geometry.intersection(image).area / roi.geometry.area
        if roi.plane != (0, 0):
            raise ValueError(f"'{name}' lies on plane z={roi.plane[0]}, t={roi.plane[1]}, and the image has one plane")
        if share < MIN_SHARE_ON_IMAGE and not roi.geometry.buffer(1).covers(image):
            width, height = image.bounds[2:]
            raise ValueError(
                f"{1 - share:.0%} of '{name}' lies outside the image of {width:.0f} × {height:.0f} px. "
                "It may have been drawn for another slide; redraw or delete it"
            )
        if share < 0.98:
            warnings.append(f"{1 - share:.0%} of '{name}' lies outside the image and was not measured.")
    return warnings


def roi_name(roi: Feature, number: int) -> str:
    return roi.name or f"ROI {number}"
