"""New megakaryocytes from few: a known cell's cytoplasm and edge, around lobes made of other real nuclei."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from trephine_models.cmlcgan.presets import Preset
from trephine_models.labels import Mask
from trephine_models.simulator.canvas import Canvas
from trephine_models.stains import STAINS, Floats, from_density, optical_density
from trephine_models.training.pasting import Cutting, tone
from trephine_models.training.samples import Sample

MIN_DONOR_UM2, MAX_LOBE_UM2 = 22, 110
RIM_UM = 1.5
CLEFT_CHANCE = 0.25


@dataclass(frozen=True)
class Donor:
    """One real nucleus, at the image's pixel size."""

    density: Floats
    """Relative to the tone of its section."""
    cover: Floats


def _enlarged(sample: Sample, preset: Preset, name: str) -> Floats:
    plane = sample.targets[..., preset.maps.index(name)] / np.float32(255)
    return np.asarray(cv2.resize(plane, sample.pixels.shape[1::-1]), np.float32)


def donor_nuclei(sample: Sample, preset: Preset) -> list[Donor]:
    """The large nuclei that touch no other, megakaryocytes' included."""
    cover, density = _enlarged(sample, preset, "nucleus"), optical_density(sample.pixels) / tone(sample.pixels)
    nuclei, centres = ndimage.label(cover > 0.5)[0], _enlarged(sample, preset, "centre") > 0.6
    donors = []
    for number, tight in enumerate(ndimage.find_objects(nuclei), 1):
        window = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in tight)
        own = nuclei[window] == number
        if own.sum() * preset.pixel_size_um**2 > MIN_DONOR_UM2 and ndimage.label(centres[window] & own)[1] <= 1:
            donors.append(Donor(density[window], cover[window] * ndimage.binary_dilation(own)))
    return donors


def _healed(density: Floats, hole: Mask, source: Mask) -> Floats:
    """With the hole filled by the mirror image of the cytoplasm around it."""
    nearest = ndimage.distance_transform_edt(~source, return_distances=False, return_indices=True)
    mirrored = np.clip(2 * nearest - np.indices(hole.shape), 0, np.array(hole.shape)[:, None, None] - 1)
    rows, columns = np.where(source[tuple(mirrored)], mirrored, nearest)
    return np.where(hole[..., None], cv2.GaussianBlur(density[rows, columns], (0, 0), 0.5), density)


def renucleated(rng: np.random.Generator, cutting: Cutting, donors: list[Donor], preset: Preset) -> Cutting:
    """The same cell with other lobes: joined or apart, dark or cut so thinly that they are pale."""
    sample, pixel_um = cutting.sample, preset.pixel_size_um
    depth = ndimage.distance_transform_edt(_enlarged(sample, preset, "megakaryocyte") > 0.5) * pixel_um
    old = ndimage.binary_dilation(_enlarged(sample, preset, "nucleus") > 0.3, iterations=2) & (depth > 0)
    cytoplasm = (depth > RIM_UM) & ~old
    if cytoplasm.sum() < 0.15 * np.count_nonzero(depth):
        return cutting
    density, nucleus = _healed(optical_density(sample.pixels), old, cytoplasm), np.zeros(depth.shape, np.float32)
    lobes, share, strength = rng.choice([1, 1, 2, 2, 3, 3, 4, 5, 7]), 0.6 * 0.2 ** rng.random(), rng.uniform(0.5, 1.2)
    nucleus_um2 = share * np.count_nonzero(depth) * pixel_um**2
    lobes = max(lobes, int(np.ceil(nucleus_um2 / MAX_LOBE_UM2)))
    lobe_px2 = max(nucleus_um2 / lobes, 32 if lobes == 1 else 16) / pixel_um**2
    spots = np.argwhere(depth >= min(0.9 * np.sqrt(lobe_px2 / np.pi) * pixel_um, 0.8 * depth.max()))[:, ::-1]
    at, reach = spots[rng.integers(len(spots))], np.sqrt(lobe_px2 / np.pi) * rng.uniform(1.2, 2.4)
    for _ in range(lobes):
        # Of a few donors, the one that needs the least enlarging, which would coarsen its chromatin.
        some = [donors[index] for index in rng.integers(len(donors), size=6)]
        donor = min(some, key=lambda one: abs(np.log(one.cover.sum() / lobe_px2)))
        zoom, stretch = np.sqrt(lobe_px2 / donor.cover.sum()) * rng.lognormal(0, 0.15), rng.lognormal(0, 0.18)
        linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2] * (stretch, 1 / stretch)
        move = np.c_[linear, at - linear @ (np.array(donor.cover.shape[::-1]) / 2)]
        moved = cv2.warpAffine(np.dstack([donor.density, donor.cover]), move, depth.shape[::-1], flags=cv2.INTER_CUBIC)
        cover = np.clip(moved[..., 3], 0, 1) * np.clip(depth / RIM_UM, 0, 1).astype(np.float32)
        opacity = np.float32(min(strength * rng.lognormal(0, 0.2), 1)) * cover[..., None]
        density += opacity * (moved[..., :3] * cutting.tone - density)
        nucleus = np.maximum(nucleus, cover)
        at = spots[np.argmin(np.abs(np.hypot(*(spots - at).T) - reach) + rng.uniform(0, 4, len(spots)))]
    maps, channel = sample.maps.copy(), preset.maps.index("nucleus")
    inside = sample.targets[..., preset.maps.index("megakaryocyte")] > 0
    maps[inside, channel] = 255 * cv2.resize(nucleus, inside.shape[::-1], interpolation=cv2.INTER_AREA)[inside]
    return replace(cutting, sample=Sample(from_density(density), maps))


def restyled(rng: np.random.Generator, cutting: Cutting, preset: Preset) -> Cutting:
    """The same cell, fixed otherwise: its cytoplasm mottled and grainy, or shrunk from its lobes."""
    sample = cutting.sample
    density, canvas = optical_density(sample.pixels), Canvas(rng, sample.pixels.shape[:2], preset.pixel_size_um)
    cell, nucleus = _enlarged(sample, preset, "megakaryocyte"), _enlarged(sample, preset, "nucleus")
    blue = rng.uniform(0, 0.1) * canvas.noise(rng.uniform(6, 16))
    grain = rng.uniform(0.02, 0.12) * canvas.noise(rng.uniform(0.6, 1.6)) + rng.uniform(0, 0.12) * canvas.noise(5)
    edge = rng.uniform(-0.35, 0.15) * np.exp(-canvas.depth(cell > 0.5) / rng.uniform(1, 3))
    cytoplasm = density + (blue * density[..., 1])[..., None] * (STAINS[0] - 0.8 * STAINS[1])
    cytoplasm *= np.exp(rng.normal(-0.03, 0.14) + grain + edge)[..., None]
    cytoplasm_share = cell * (1 - nucleus)
    density += cytoplasm_share[..., None] * (cytoplasm - density)
    if rng.random() < CLEFT_CHANCE:
        width_um = rng.uniform(0, 0.6) + rng.uniform(0.3, 0.9) * canvas.noise(rng.uniform(5, 12))
        cleft = np.clip((width_um - canvas.depth(nucleus < 0.5)) / preset.pixel_size_um + 1, 0, 1)
        density *= 1 - (rng.uniform(0.4, 0.9) * cleft * cytoplasm_share)[..., None]
    return replace(cutting, sample=Sample(from_density(density), sample.maps))
