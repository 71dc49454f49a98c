"""Made-up cohorts with known answers."""

import numpy as np
import pandas as pd

from trephine.tables import write_table
from trephine_models.cohort.cohort import Cohort
from trephine_models.morphometry.columns import COLUMNS

MPN = {"ET": 10, "pre-PMF": 10, "PV": 10}
SIGNAL = {"ET": (-1, 0), "pre-PMF": (0, 1), "PV": (1, 0), "CML": (1, 1), "Control": (0, 0), "MPN-NOS": (1, 0)}


def tables(counts=MPN, effect=5.0, seed=0, prefix="S"):
    """A slides.csv of noise in which `cellularity` and two MK features follow the diagnosis, and its labels."""
    random = np.random.default_rng(seed)
    diagnoses = [name for name, count in counts.items() for _ in range(count)]
    slides = [f"{prefix}{index:03}" for index in range(len(diagnoses))]
    features = pd.DataFrame(random.normal(20, 1, (len(slides), len(COLUMNS))), columns=list(COLUMNS))
    first, second = effect * np.array([SIGNAL[name] for name in diagnoses]).T
    features["cellularity"] = (features["cellularity"] + first) / 40
    features["mk_nucleus_area_mean_um2"] += second
    features["mk_per_mm2"] += second
    run = {"status": "ok", "method": "network", "model_hash": "0123abcd", "settings_hash": "4567", "mpp": 0.5}
    table = pd.DataFrame({"slide": slides, **run, "roi_area_mm2": 10.0}).join(features)
    return table, pd.DataFrame({"slide": slides, "diagnosis": diagnoses})


def saved(folder, table, labels):
    write_table(folder / "slides.csv", table)
    write_table(folder / "labels.csv", labels)
    return folder / "slides.csv", folder / "labels.csv"


def cohort_of(values, truth):
    frame = pd.DataFrame(values).rename(index=str, columns=str)
    return Cohort.of(frame, [str(one) for one in truth])
