"""Joining a table of slides with its labels, into a row per patient."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from trephine.cohort.labels import Labels, name_key, one_each
from trephine.cohort.notes import naming
from trephine.cohort.slide_table import SlideTable, numbers_of
from trephine.errors import InputError
from trephine.tables import column_key, is_missing
from trephine_models.cohort.cohort import combine_slides
from trephine_models.cohort.diagnoses import diagnosis_key
from trephine_models.morphometry.columns import BOOKKEEPING

_PATIENT_COLUMNS = ("patient", "patient_id", "patientid", "patient_no", "patient_number")
_SPELLINGS = {"patient": _PATIENT_COLUMNS, "follow_up": ("follow_up", "followup")}


@dataclass(frozen=True)
class Patients:
    """The patients whose slides were analysed."""

    table: SlideTable
    labels: Labels | None
    of_slide: pd.Series
    """The patient of every slide, failed ones included, since their rows of labels still tell of the patient."""
    slides_are_independent: bool
    notes: list[str]

    @classmethod
    def join(cls, table: SlideTable, labels: Labels | None) -> "Patients":
        slides = table.rows.index.to_series()
        notes = table.analysis_notes() + (labels.notes if labels else [])
        found = _column(table, labels, "patient")
        if found is None:
            notes.append("There is no patient column, so slides were taken as independent.")
            return cls(table, labels, slides, True, notes)
        stated = one_each(_one_spelling(_text(found[0]), name_key), found[1], "slide")
        alone = slides.drop(stated.index)
        labelled = alone.index.intersection(labels.rows.index) if labels else alone.index
        notes += naming("These slides name no patient, and were taken as independent", labelled)
        own = alone.where(~alone.isin(stated), "slide " + alone)
        return cls(table, labels, pd.concat([stated, own]).reindex(slides.index), False, notes)

    @property
    def names(self) -> list[str]:
        return sorted(set(self.of_slide.drop(self.table.failed)))

    def slides(self, patients: Sequence[str]) -> list[str]:
        """Their slides that were analysed."""
        return sorted(self.of_slide.index[self.of_slide.isin(patients)].difference(self.table.failed))

    def diagnoses(self, name: str = "diagnosis") -> pd.Series:
        """A column of diagnoses by patient, each in its commonest spelling, without the patients who have none."""
        found = _column(self.table, self.labels, name)
        if found is None:
            return pd.Series(dtype=str)
        stated = self._by_patient(_one_spelling(_text(found[0]), diagnosis_key), found[1])
        return stated[stated.index.isin(self.names)].sort_index()

    def values(self, patients: Sequence[str], measured: Sequence[str], clinical: Sequence[str]) -> pd.DataFrame:
        """Patients by features."""
        slides = self.slides(patients)
        columns = pd.DataFrame({name: self.table.numbers(name)[slides] for name in measured}, index=slides)
        values = combine_slides(columns, self.of_slide[slides], self.table.areas(self.of_slide[slides]))
        for name in clinical:
            if column_key(name) in (*BOOKKEEPING, *_PATIENT_COLUMNS, "diagnosis"):
                raise InputError(f"{self.table.path}: {name} describes the run or the answer, and cannot be a feature.")
            found = _column(self.table, self.labels, name)
            if found is None:
                files = " or ".join(str(source.path) for source in (self.labels, self.table) if source)
                raise InputError(f"There is no column {name!r} in {files}.")
            values = values.assign(**{name: self._by_patient(numbers_of(*found), found[1]).reindex(values.index)})
        return values.loc[list(patients)]

    def _by_patient(self, values: pd.Series, path: Path) -> pd.Series:
        by_slide = one_each(values, path, "slide")
        return one_each(by_slide.set_axis(self.of_slide[by_slide.index].to_numpy()), path, "patient")


def _column(table: SlideTable, labels: Labels | None, name: str) -> tuple[pd.Series, Path] | None:
    """A column by slide, from the labels or else the table, and the file that it is from."""
    for source in labels, table:
        for column in source.rows if source else ():
            if source and column_key(column) in _SPELLINGS.get(name, (column_key(name),)):
                return source.rows[column].rename(name), source.path
    return None


def _text(column: pd.Series) -> pd.Series:
    cells = column.dropna().astype(str)
    # `None` is how a lab writes that it found no disease, which is a diagnosis.
    return cells[[not is_missing(cell) or cell.casefold() == "none" for cell in cells]]


def _one_spelling(cells: pd.Series, key: Callable[[str], str]) -> pd.Series:
    commonest = {key(text): text for text, _ in sorted(Counter(cells).items(), key=lambda pair: pair[::-1])}
    return cells.map(lambda text: commonest[key(text)])
