"""Joining a table of slides with its labels, into a row per patient."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pandas as pd

from trephine.cohort.labels import Labels, name_key, one_each
from trephine.cohort.notes import naming
from trephine.cohort.numbers import numbers_of
from trephine.cohort.slide_table import SlideTable
from trephine.errors import InputError
from trephine.tables import column_key, is_missing
from trephine_models.cohort.cohort import combine_slides
from trephine_models.cohort.diagnoses import diagnosis_key
from trephine_models.morphometry.columns import BOOKKEEPING

_PATIENT_COLUMNS = ("patient", "patient_id", "patientid", "patient_no", "patient_no.", "patient_number", "patient_#")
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
        columns = _columns(table, labels, "patient")
        if not columns:
            notes.append("There is no patient column, so slides were taken as independent.")
            return cls(table, labels, slides, True, notes)
        named = (one_each(_one_spelling(_text(column), name_key), path, "slide") for column, path in columns)
        stated = _one_spelling(reduce(_with_gaps_filled, named), name_key)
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
        found = _columns(self.table, self.labels, name)
        if not found:
            return pd.Series(dtype=str)
        column, path = found[0]
        # `None` is how a lab writes that it found no disease, which is a diagnosis.
        stated = self._by_patient(_one_spelling(_text(column, keep="none"), diagnosis_key), path)
        return stated[stated.index.isin(self.names)].sort_index()

    def values(self, patients: Sequence[str], measured: Sequence[str], clinical: Sequence[str]) -> pd.DataFrame:
        """Patients by features."""
        slides = self.slides(patients)
        columns = pd.DataFrame({name: self.table.numbers(name)[slides] for name in measured}, index=slides)
        values = combine_slides(columns, self.of_slide[slides], self.table.areas(self.of_slide[slides]))
        for name in clinical:
            if column_key(name) in (*BOOKKEEPING, *_PATIENT_COLUMNS, "diagnosis"):
                raise InputError(f"{self.table.path}: {name} describes the run or the answer, and cannot be a feature.")
            found = _columns(self.table, self.labels, name)
            if not found:
                files = " or ".join(str(source.path) for source in (self.labels, self.table) if source)
                raise InputError(f"There is no column {name!r} in {files}.")
            column, path = found[0]
            values = values.assign(**{name: self._by_patient(numbers_of(column, path), path).reindex(values.index)})
        return values.loc[list(patients)]

    def _by_patient(self, values: pd.Series, path: Path) -> pd.Series:
        by_slide = one_each(values, path, "slide")
        return one_each(by_slide.set_axis(self.of_slide[by_slide.index].to_numpy()), path, "patient")


def _columns(table: SlideTable, labels: Labels | None, name: str) -> list[tuple[pd.Series, Path]]:
    """The columns of that name, by slide, with the files that they are from. The labels' come first."""
    spellings = _SPELLINGS.get(name, (column_key(name),))
    sources: list[Labels | SlideTable] = [labels, table] if labels else [table]
    return [
        (source.rows[column].rename(name), source.path)
        for source in sources
        for column in source.rows
        if column_key(column) in spellings
    ]


def _with_gaps_filled(patients: pd.Series, others: pd.Series) -> pd.Series:
    """The two may call a patient differently, so a slide that only `others` names follows its fellow slides there."""
    both = others.index.intersection(patients.index)
    translation = dict(zip(others[both], patients[both], strict=True))
    return pd.concat([patients, others.drop(both).map(lambda name: translation.get(name, name))])


def _text(column: pd.Series, keep: str | None = None) -> pd.Series:
    """The cells that are not missing, or that say `keep`."""
    cells = column.dropna().astype(str)
    return cells.loc[[not is_missing(cell) or cell.casefold() == keep for cell in cells]]


def _one_spelling(cells: pd.Series, key: Callable[[str], str]) -> pd.Series:
    commonest = {key(text): text for text, _ in sorted(Counter(cells).items(), key=lambda pair: pair[::-1])}
    return cells.map(lambda text: commonest[key(text)])
