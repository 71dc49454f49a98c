"""Drawing training batches from labelled samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.presets import Preset
from trephine_models.training.augment import posed, rescanned, restained, twinned
from trephine_models.training.pasting import Cutting, paste, paste_megakaryocytes, soiled, tone, torn
from trephine_models.training.samples import Sample

SPOT_SPACING_UM = 4


class Source:
    """Samples of one kind. A crop is centred on a labelled spot, and by `focus` on a spot of a rare map."""

    def __init__(
        self,
        samples: Sequence[Sample],
        preset: Preset,
        *,
        weight: float = 1.0,
        focus: dict[str, float] | None = None,
        paste_chance: float = 0.0,
        bone_chance: float = 0.0,
        tear_chance: float = 0.0,
        dirt_chance: float = 0.0,
    ) -> None:
        self.samples, self.weight, self.paste_chance, self.bone_chance = samples, weight, paste_chance, bone_chance
        self.tear_chance, self.dirt_chance = tear_chance, dirt_chance
        step = round(SPOT_SPACING_UM / preset.map_pixel_size_um)

        def spots(masks: list[NDArray[np.bool_]]) -> NDArray[np.int32]:
            rows = [np.insert(np.argwhere(mask) * step, 0, index, axis=1) for index, mask in enumerate(masks)]
            return np.concatenate(rows).astype(np.int32)

        known = [sample.known[::step, ::step] > 127 for sample in samples]
        self.spots = [(1 - sum((focus or {}).values()), spots([np.asarray(mask.any(axis=2)) for mask in known]))]
        for name, chance in (focus or {}).items():
            channel = preset.maps.index(name)
            present = [sample.targets[::step, ::step, channel] > 127 for sample in samples]
            self.spots.append((chance, spots([p & k[..., channel] for p, k in zip(present, known, strict=True)])))
        self.spots = [(chance, found) for chance, found in self.spots if len(found) and chance > 0]

    def crop(self, rng: np.random.Generator, side: int) -> Sample:
        chances = np.array([chance for chance, _ in self.spots])
        _, spots = self.spots[rng.choice(len(chances), p=chances / chances.sum())]
        index, row, column = spots[rng.integers(len(spots))]
        sample = self.samples[index]
        size = np.array(sample.maps.shape[1::-1])
        inset = np.minimum(0.35 * side, size / 2)
        x, y = np.clip((column, row) + rng.uniform(-0.3, 0.3, 2) * side, inset, size - inset)
        return posed(rng, sample, (x, y), side, np.exp(rng.uniform(-0.25, 0.22)))


@dataclass(frozen=True)
class Batches:
    """A step's batch depends on the seed and the step alone, so that a resumed run sees what an unbroken one would."""

    sources: Sequence[Source]
    preset: Preset
    seed: int = 0
    size: int = 8
    crop_um: float = 128
    cuttings: list[Cutting] = field(default_factory=list)
    bone: Source | None = None
    """Where bone is taken from, to be pasted into other marrow."""
    twins: bool = False
    """Whether each crop comes twice in a row: much as it was scanned, and then moved, restained and rescanned."""

    def __call__(self, step: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Images and maps, as in `Sample`, stacked."""
        rng = np.random.default_rng([self.seed, step])
        # Every batch holds the sources in nearly their due shares, which steadies batch normalisation.
        shares = np.cumsum([source.weight for source in self.sources])
        count = self.size // 2 if self.twins else self.size
        picks = np.searchsorted(shares, (np.arange(count) + rng.random()) / count * shares[-1])
        crops = [self._crop(rng, self.sources[pick]) for pick in picks]
        shown = [image for crop in crops for image in self._imaged(rng, crop)]
        return np.stack([one.pixels for one in shown]), np.stack([one.maps for one in shown])

    def _imaged(self, rng: np.random.Generator, crop: Sample) -> list[Sample]:
        pixels, pixel_um = crop.pixels, self.preset.pixel_size_um
        if not self.twins:
            stained = restained(rng, pixels) if rng.random() < 0.85 else pixels
            return [Sample(rescanned(rng, stained, pixel_um), crop.maps)]
        mild = restained(rng, pixels, 0.5) if rng.random() < 0.5 else pixels
        wild = rescanned(rng, restained(rng, pixels, 1.35), pixel_um)
        return [Sample(mild, crop.maps), twinned(Sample(wild, crop.maps))]

    def _crop(self, rng: np.random.Generator, source: Source) -> Sample:
        side = round(self.crop_um / self.preset.map_pixel_size_um)
        crop = source.crop(rng, side)
        if self.bone and rng.random() < source.bone_chance:
            guest = self.bone.crop(rng, side)
            where = guest.targets[..., self.preset.maps.index("bone")] / np.float32(255)
            crop = paste(rng, crop, guest, where.astype(np.float32), tone(guest.pixels) * rng.uniform(1, 2.2))
        if rng.random() < source.paste_chance / 3:
            crop = self._patched(rng, crop, source.crop(rng, side))
        if self.cuttings and rng.random() < source.paste_chance:
            paste_megakaryocytes(rng, crop, self.cuttings, self.preset)
        if rng.random() < source.tear_chance:
            crop = torn(rng, crop, self.preset)
        if source.dirt_chance and rng.random() < source.dirt_chance:
            crop = soiled(rng, crop, self.preset)
        return crop

    def _patched(self, rng: np.random.Generator, host: Sample, guest: Sample) -> Sample:
        """Paste a round patch of plain marrow, so that a seam or a tint alone does not give a megakaryocyte away."""
        where = np.zeros(host.maps.shape[:2], np.float32)
        x, y = rng.uniform(0, len(where), 2)
        width, height = rng.uniform(16, 40, 2) / self.preset.map_pixel_size_um
        cv2.ellipse(where, ((x, y), (width, height), rng.uniform(0, 180)), (1,), -1)
        large = [self.preset.maps.index(n) for n in ("megakaryocyte", "adipocyte", "bone") if n in self.preset.maps]
        if any(sample.targets[where > 0][:, large].any() for sample in (host, guest)):
            return host
        pixels = restained(rng, guest.pixels, 0.5) if rng.random() < 0.5 else guest.pixels
        return paste(rng, host, Sample(pixels, guest.maps), where, tone(guest.pixels))
