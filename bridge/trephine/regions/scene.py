"""An open slide with its scale and its regions: what detecting, measuring and reporting all start from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.errors import SlideError
from trephine.objects import classes
from trephine.objects.batch import Geometries
from trephine.objects.feature import Feature
from trephine.regions.overview import COARSE_UM, Overview, could_be_glass, pixel_size
from trephine.regions.rois import Regions, choose_regions, of_class
from trephine.regions.stain import check_stain, tissue_patches
from trephine.slides.slide import Rgb, Slide
from trephine_models.cmlcgan.presets import Preset
from trephine_models.stains import LEVELS, standard_colouring

EDGE_UM = 1.5

_Shapes = TypeVar("_Shapes", Geometry, Geometries)


@dataclass(frozen=True)
class Scene:
    slide: Slide
    pixel_size_um: tuple[float, float]
    overview: Overview
    regions: Regions
    backgrounds: Sequence[Feature]

    @classmethod
    def of(cls, slide: Slide, annotations: Sequence[Feature], mpp: float | None, roi_class: str | None) -> "Scene":
        """Raises `SlideError` for a slide that cannot be measured, or whose annotations leave the intent unclear."""
        size, backgrounds = pixel_size(slide, mpp), of_class(annotations, classes.BACKGROUND)
        overview = Overview.read(slide, size, [one.geometry for one in backgrounds])
        if backgrounds and overview.white is not None and not could_be_glass(overview.white):
            raise SlideError(
                f"{slide.path}: its '{classes.BACKGROUND}' annotation lies on tissue, which would spoil the white "
                "balance. Move it onto bare glass, or delete it."
            )
        regions = choose_regions(slide, overview, annotations, roi_class)
        check_stain(slide.path, overview, regions.whole)
        return cls(slide, size, overview, regions, backgrounds)

    @property
    def pixel_area_um2(self) -> float:
        return self.pixel_size_um[0] * self.pixel_size_um[1]

    @property
    def warnings(self) -> list[str]:
        coarse = f"At {max(self.pixel_size_um):.2g} µm per pixel, small nuclei may be missed."
        return [*self.regions.warnings, *([coarse] if max(self.pixel_size_um) > COARSE_UM else [])]

    def colouring(self, preset: Preset) -> Callable[[Rgb], Rgb]:
        """What turns any pixels of this slide into those that a network of `preset` expects."""
        if not preset.standard_colour:
            return self.overview.balanced
        return standard_colouring(tissue_patches(self.slide, self.overview), self.overview.balanced(LEVELS))

    def in_um(self, shapes: _Shapes) -> _Shapes:
        return shapely.transform(shapes, lambda points: points * self.pixel_size_um)

    def is_whole(self, outlines: Geometries) -> NDArray[np.bool_]:
        """Whether each is an area that keeps clear of the image's edge."""
        bounds, margin = shapely.bounds(outlines), EDGE_UM / np.array(self.pixel_size_um)
        clear = (bounds[:, :2] > margin) & (bounds[:, 2:] < self.slide.size_px - margin)
        return np.asarray(clear.all(axis=1) & (shapely.area(outlines) > 0))

    def picture(self, box: Sequence[float], pixel_um: float) -> tuple[Rgb, Callable[[Geometry], Geometry]]:
        """The pixels of a box on the slide, and the function that moves shapes from the slide onto them."""
        corner, step = np.array(box[:2]), pixel_um / np.array(self.pixel_size_um)
        size = np.maximum(np.ceil((box[2:] - corner) / step - 1e-6), 1).astype(int)
        right, bottom = corner + size * step
        pixels = self.slide.read((box[0], box[1], right, bottom), (int(size[0]), int(size[1])))
        return pixels, lambda shapes: shapely.transform(shapes, lambda points: (points - corner) / step)
