"""Patients with a diagnosis, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trephine_models.errors import ModelError
from trephine_models.morphometry.columns import COLUMNS

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_PATIENTS = 20_000
MAX_CLASSES = 20


@dataclass(frozen=True)
class Cohort:
    patients: tuple[str, ...]
    features: tuple[str, ...]
    classes: tuple[str, ...]
    values: Floats
    """Patients by features; NaN where one is missing."""
    truth: Indices
    """Each patient's place in `classes`."""

    @classmethod
    def of(cls, values: pd.DataFrame, diagnoses: Sequence[str]) -> "Cohort":
        """From a table with a row per patient, indexed by name, and the diagnosis of each row."""
        classes = tuple(sorted(set(diagnoses), key=str.casefold))
        if len(classes) < 2:
            raise ModelError(f"two diagnoses or more are needed, and there is {classes[0] if classes else 'none'}")
        if len(classes) > MAX_CLASSES or len(values) > MAX_PATIENTS:
            raise ModelError(
                f"{len(values):,} patients with {len(classes)} different diagnoses are beyond the limits of "
                f"{MAX_PATIENTS:,} and {MAX_CLASSES}"
            )
        truth = np.array([classes.index(diagnosis) for diagnosis in diagnoses])
        return cls(tuple(values.index), tuple(values.columns), classes, values.to_numpy(float), truth)

    @property
    def counts(self) -> Indices:
        return np.bincount(self.truth)


def combine_slides(values: pd.DataFrame, patients: pd.Series, areas: pd.Series) -> pd.DataFrame:
    """A row per patient, sorted by name, from a row per slide.

    Totals are added and extremes kept. Anything else is the mean of the slides that have it, weighted by `areas`.
    """
    weights = values.notna().mul(areas, axis=0)
    weights /= weights.groupby(patients).transform("sum")
    combined = (values * weights).groupby(patients).sum(min_count=1)
    for name in values:
        if name in COLUMNS and COLUMNS[name].combine != "mean":
            combined[name] = values[name].groupby(patients).agg(COLUMNS[name].combine, min_count=1)
    return combined
