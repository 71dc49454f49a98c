"""Write the marrow fields with their labels as GeoJSON: python recipe/export.py ../shared/data OUT"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from real_labels import field_labels
from scipy.spatial import KDTree

from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.objects.labelling import objects_of
from trephine.tables import write_table


def main(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    fields = sorted(data.glob("marrow-fields/*.tif"))
    for field in fields:
        _, labels = field_labels(field)
        labels.cells[labels.cells > 0] = KDTree(labels.centres).query(np.argwhere(labels.cells)[:, ::-1] + 0.5)[1] + 1
        batches = [
            replace(batch, outlines=_doubled(batch.outlines), nuclei=_doubled(batch.nuclei))
            for batch in objects_of(labels)
        ]
        region = Feature(shapely.box(0, 0, 1200, 1200), classification=classes.TRAINING)
        write_features(out / f"{field.stem}.geojson", [region, *(one for batch in batches for one in batch.features())])
        shutil.copyfile(field, out / field.name)
    rows = [{"slide": field.stem, "patient": field.stem.split("_")[1]} for field in fields]
    write_table(out / "patients.csv", pd.DataFrame(rows))


def _doubled(shapes: np.ndarray) -> np.ndarray:
    return shapely.transform(shapes, lambda points: 2 * points)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
