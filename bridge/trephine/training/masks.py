"""Labels from pairs of an image and its mask: blue for megakaryocytes, white for other cells, as in the paper."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from trephine.errors import InputError
from trephine.objects import classes
from trephine.objects.batch import Batch
from trephine.objects.feature import Feature
from trephine.objects.raster import polygons_of, smoothed
from trephine.regions.scene import Scene
from trephine.slides.open import open_slide, slide_stem
from trephine.training.patch import Patch
from trephine.workspaces.files import Folder
from trephine_models.cmlcgan.presets import Preset

MAX_SIDE_PX = 8192
_MASK_ENDING = re.compile(r"[ _.-](mask|label|gt)s?$", re.IGNORECASE)
_COLOURS = {None: (0, 0, 0), classes.MEGAKARYOCYTE: (0, 0, 255), classes.MYELOID_CELL: (255, 255, 255)}
_MAX_STRAY_SHARE = 0.03


def mask_pairs(folder: Path) -> list[tuple[Path, Path]]:
    """`images/x.png` with `masks/x.png`, or `x.png` with `x_mask.png`. Empty if the folder holds no masks."""
    inner = {path.name.casefold(): path for path in folder.iterdir() if path.is_dir()}
    files = Folder(inner.get("images", folder)).slides
    masks = Folder(inner["masks"]).slides if "masks" in inner else [f for f in files if _MASK_ENDING.search(f.stem)]
    if not masks:
        return []
    by_stem = {_MASK_ENDING.sub("", slide_stem(mask)).casefold(): mask for mask in masks}
    images = [file for file in files if file not in masks]
    lone = [image for image in images if slide_stem(image).casefold() not in by_stem]
    lone += [by_stem[stem] for stem in by_stem.keys() - {slide_stem(image).casefold() for image in images}]
    if lone:
        raise InputError(
            f"{folder}: each image needs one mask; these have no partner: {', '.join(p.name for p in lone[:10])}."
        )
    return [(image, by_stem[slide_stem(image).casefold()]) for image in images]


def mask_patches(pairs: Sequence[tuple[Path, Path]], mpp: float | None, preset: Preset) -> list[Patch]:
    patches = [_patch(image, mask, mpp, preset) for image, mask in pairs]
    labelled = frozenset(kind for patch in patches for kind in classes.DETECTED if len(patch.objects[kind]))
    if classes.MEGAKARYOCYTE not in labelled:
        raise InputError(
            f"{pairs[0][1].parent}: no mask has any blue, so it is unclear what they show. Masks are blue (0, 0, 255) "
            "on megakaryocytes, white on other nucleated cells, and black elsewhere."
        )
    return [replace(patch, labelled=labelled) for patch in patches]


def _patch(image: Path, mask: Path, mpp: float | None, preset: Preset) -> Patch:
    with open_slide(image) as slide:
        nearest = _read_mask(mask, slide.size_px)
        whole = shapely.box(0, 0, *slide.size_px)
        scene = Scene.of(slide, [Feature(whole, classification=classes.TISSUE)], mpp, None)
        pixels, placed = scene.picture(whole.bounds, preset.pixel_size_um)
        pixels = scene.colouring(preset)(pixels)
    objects = {kind: Batch.joined(kind, []) for kind in classes.DETECTED}
    for index, kind in enumerate(_COLOURS):
        if kind:
            outlines = smoothed(polygons_of(nearest == index))
            # A compressed mask has a fringe of the wrong colour.
            objects[kind] = Batch.of(kind, placed(outlines[shapely.area(outlines) * scene.pixel_area_um2 > 5]))
    name = slide_stem(image)
    return Patch(name, name, False, pixels, placed(whole), objects, frozenset(), single_cells=False)


def _read_mask(path: Path, size: tuple[int, int]) -> np.ndarray:
    """The index of each pixel's colour."""
    try:
        with Image.open(path) as picture:
            if picture.size != size or max(size) > MAX_SIDE_PX:
                raise InputError(
                    f"{path}: is {picture.width} × {picture.height} px and its image {size[0]} × {size[1]}. They must "
                    f"be the same, and at most {MAX_SIDE_PX} a side."
                )
            colours = np.asarray(picture.convert("RGB"), np.int16)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a mask ({error}).") from error
    distances = np.stack([np.abs(colours - np.array(colour, np.int16)).max(axis=2) for colour in _COLOURS.values()])
    if (distances.min(axis=0) > 110).mean() > _MAX_STRAY_SHARE:
        raise InputError(f"{path}: has colours other than black, blue (megakaryocytes) and white (other cells).")
    return np.asarray(distances.argmin(axis=0))
