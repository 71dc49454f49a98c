"""Does fine-tuning help on marrow unlike the shipped model's? python benchmarks/fine_tuning.py

Everything here is simulated: dwarf megakaryocytes in crowded marrow, whose haematoxylin has faded. Only the
megakaryocytes are labelled, as outlines. It is no evidence of accuracy on real marrow.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
import tifffile

from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.objects.labelling import objects_of
from trephine.training.train import train
from trephine_models.simulator.marrow import Marrow, simulate_section
from trephine_models.simulator.megakaryocytes import Megakaryocytes
from trephine_models.stains import from_density, optical_density

SIDE_PX = 800
UNLIKE = Marrow(fat_share=0.1, bone_share=0, cell_spacing_um=8, megakaryocytes=Megakaryocytes(70, 8, 1.2, 0.2))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for seed, role in enumerate([classes.TRAINING] * 3 + [classes.VALIDATION] * 4, 7000):
            section = simulate_section(UNLIKE, (SIDE_PX, SIDE_PX), 0.5, seed)
            density = optical_density(section.pixels)
            faded = density - np.float32([0.7, 0.6, 0.35]) * density[..., :1]
            tifffile.imwrite(f"{scratch}/{seed}.tif", from_density(faded))
            cells = next(batch for batch in objects_of(section.labels) if batch.kind == classes.MEGAKARYOCYTE)
            outlines = [replace(one, object_type="annotation", nucleus=None) for one in cells.features()]
            region = Feature(shapely.box(0, 0, SIDE_PX, SIDE_PX), classification=role)
            write_features(f"{scratch}/{seed}.geojson", [region, *outlines])
            print(f"{role}: {len(outlines)} megakaryocytes")
        start = time.perf_counter()
        trained = train(scratch, Path(scratch, "weights"), mpp=0.5)
        print(trained.scores.round(3).to_string(index=False), f"\n{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
