"""A whole simulated section."""

from dataclasses import dataclass, field, replace

import numpy as np

from trephine_models.labels import Labels, Mask, nucleus_centres
from trephine_models.simulator import structures
from trephine_models.simulator.canvas import Canvas
from trephine_models.simulator.megakaryocytes import Megakaryocytes, add_megakaryocytes
from trephine_models.simulator.small_cells import add_red_cells, add_small_cells
from trephine_models.stains import Rgb


@dataclass(frozen=True)
class Marrow:
    """What a simulated section is like. Each share is of the space that the ones before it left."""

    glass_margin_um: float = 0.0
    bone_share: float = 0.12
    tear_share: float = 0.01
    sinuses_per_mm2: float = 6.0
    fat_share: float = 0.4
    adipocyte_radius_um: float = 28.0
    megakaryocytes: Megakaryocytes = field(default_factory=Megakaryocytes)
    blood_share: float = 0.08
    fibrosis: float = 0.0
    cell_spacing_um: float = 10.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Marrow":
        """Anything from aplastic to packed, for training."""

        def sometimes(chance: float, low: float, high: float) -> float:
            return rng.uniform(low, high) * (rng.random() < chance)

        megakaryocytes = Megakaryocytes(rng.uniform(30, 250), rng.uniform(9, 22), rng.uniform(1.2, 6), rng.random())
        return cls(
            glass_margin_um=sometimes(0.2, 40, 80),
            bone_share=sometimes(0.55, 0.1, 0.4),
            tear_share=sometimes(0.45, 0.03, 0.15),
            sinuses_per_mm2=rng.uniform(0, 45),
            fat_share=sometimes(0.85, 0.03, 0.98),
            adipocyte_radius_um=rng.uniform(18, 42),
            megakaryocytes=megakaryocytes,
            blood_share=rng.uniform(0, 0.3),
            fibrosis=sometimes(0.25, 0.1, 0.7),
            cell_spacing_um=rng.uniform(7.5, 12.5),
        )


@dataclass(frozen=True)
class Section:
    pixels: Rgb
    labels: Labels
    tissue: Mask


def simulate_section(marrow: Marrow, shape: tuple[int, int], pixel_size_um: float, seed: int) -> Section:
    """Draw a section of `shape` (height, width) pixels. The same arguments give the same section."""
    canvas, labels = Canvas(np.random.default_rng(seed), shape, pixel_size_um), Labels.empty(shape)
    tissue = structures.add_glass(canvas, marrow.glass_margin_um)
    structures.add_bone(canvas, labels, marrow.bone_share)
    structures.add_tears(canvas, marrow.tear_share)
    add_red_cells(canvas, structures.add_sinuses(canvas, marrow.sinuses_per_mm2), canvas.rng.uniform(0.3, 1))
    structures.add_adipocytes(canvas, labels, marrow.fat_share, marrow.adipocyte_radius_um)
    add_megakaryocytes(canvas, labels, marrow.megakaryocytes)
    add_small_cells(canvas, labels, marrow.cell_spacing_um, marrow.blood_share, marrow.fibrosis)
    return Section(canvas.pixels(), replace(labels, centres=nucleus_centres(labels.cells, labels.nuclei)), tissue)
