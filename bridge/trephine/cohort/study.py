"""A labelled cohort, read from its two files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trephine.cohort.features import choose_features
from trephine.cohort.labels import Labels
from trephine.cohort.notes import naming
from trephine.cohort.patients import Patients
from trephine.cohort.slide_table import SlideTable
from trephine.errors import InputError, UsageError
from trephine.tables import column_key
from trephine_models.cohort.cohort import Cohort
from trephine_models.cohort.diagnoses import is_unclassifiable
from trephine_models.cohort.identity import digests, distinctive
from trephine_models.cohort.protocols import PROTOCOLS, Protocol
from trephine_models.cohort.selection import usable
from trephine_models.cohort.validation import check_cohort
from trephine_models.errors import ModelError


@dataclass(frozen=True)
class Study:
    protocol: Protocol
    cohort: Cohort
    unclassifiable: pd.DataFrame
    """The features of the patients labelled MPN-NOS or MPN-U, who are not in `cohort`."""
    patients: Patients
    clinical: list[str]
    provenance: dict[str, str]
    notes: list[str]


def read_study(table: Path, labels: Path, protocol_name: str, features: str, clinical: Sequence[str]) -> Study:
    if protocol_name not in PROTOCOLS or features not in ("paper", "all"):
        raise UsageError(
            f"The protocol is `mpn` or `cml` and the features `paper` or `all`, not {protocol_name!r} and {features!r}."
        )
    protocol, slide_table = PROTOCOLS[protocol_name], SlideTable.read(table)
    named = {column_key(name): name for name in clinical}
    patients = Patients.join(slide_table, Labels.read(labels, slide_table, ["diagnosis"], clinical))
    diagnoses = patients.diagnoses()
    used = patients.slides(diagnoses.index)
    provenance = slide_table.provenance(used)
    measured, feature_notes = choose_features(slide_table.rows, protocol, features, named)
    if not measured and not clinical:
        raise InputError(f"{slide_table.path}: has no numeric column that could be a feature.")
    values = patients.values(diagnoses.index, measured, list(named.values()))
    notes = patients.notes + feature_notes
    unlabelled = patients.slides(sorted(set(patients.names) - set(diagnoses.index)))
    notes += naming("Left out because they have no diagnosis", unlabelled)
    notes += naming("Left out because none of the features was measured", values.index[values.isna().all(axis=1)])
    values = values.dropna(how="all")
    notes += _copies(values[measured])
    held_back = diagnoses[values.index].map(is_unclassifiable).astype(bool)
    try:
        cohort = Cohort.of(values[~held_back], list(diagnoses[values.index][~held_back]))
        check_cohort(cohort, protocol)
    except ModelError as error:
        raise InputError(" ".join([f"{labels} with {slide_table.path}: {error}.", *notes])) from error
    notes += naming("Predicted and not trained on, being MPN-NOS or MPN-U", values.index[held_back])
    notes += naming("Constant, or missing in more than half of the patients", values.columns[~usable(cohort.values)])
    if "reviewed" in slide_table.rows and slide_table.rows.loc[used, "reviewed"].nunique() > 1:
        notes.append(
            "Some slides were reviewed and some were not. If that follows the diagnosis, it biases the result."
        )
    return Study(protocol, cohort, values[held_back], patients, list(named.values()), provenance, notes)


def _copies(measured: pd.DataFrame) -> list[str]:
    telling = measured[distinctive(measured)]
    alike = telling.index.groupby(np.array(digests(telling))).values()
    return naming(
        "These patients have the same measurements. If they are copies of one slide, they flatter the result; "
        "give them one `patient`, or keep one",
        sorted(" = ".join(names) for names in alike if len(names) > 1),
    )
