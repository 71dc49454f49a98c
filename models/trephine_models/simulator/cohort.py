"""Simulated patients. The numbers caricature textbook descriptions, and come from no real cohort."""

from dataclasses import replace

import numpy as np

from trephine_models.simulator.marrow import Marrow
from trephine_models.simulator.megakaryocytes import Megakaryocytes

DIAGNOSES = {
    "PV": Marrow(fat_share=0.15, megakaryocytes=Megakaryocytes(70, 13.5, 2.5, 0.3)),
    "ET": Marrow(fat_share=0.45, megakaryocytes=Megakaryocytes(90, 18, 5, 0.25)),
    "pre-PMF": Marrow(fat_share=0.27, megakaryocytes=Megakaryocytes(110, 16, 1.7, 0.75)),
}


def simulate_patient(diagnosis: str, rng: np.random.Generator, glass_margin_um: float) -> Marrow:
    typical = DIAGNOSES[diagnosis]
    cells = typical.megakaryocytes
    cells = replace(
        cells, per_mm2=cells.per_mm2 * rng.lognormal(0, 0.2), radius_um=cells.radius_um * rng.lognormal(0, 0.08)
    )
    fat_share = float(np.clip(typical.fat_share + rng.normal(0, 0.07), 0.03, 0.9))
    return replace(typical, glass_margin_um=glass_margin_um, fat_share=fat_share, megakaryocytes=cells)
