"""A table of features with a row per slide: `slides.csv`, or any other with a `slide` column."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trephine.cohort.notes import naming
from trephine.cohort.numbers import numbers_of
from trephine.errors import InputError
from trephine.results.names import Known, Names
from trephine.results.record import decode
from trephine.tables import read_table
from trephine_models.morphometry.columns import BOOKKEEPING, COLUMNS

PROVENANCE = ("method", "model_hash", "settings_hash")


@dataclass(frozen=True)
class SlideTable:
    path: Path
    rows: pd.DataFrame
    """Indexed by slide, failed ones included."""
    origins: dict[str, Known]
    """The file and project entry behind each name, if the table is in its results folder."""

    @classmethod
    def read(cls, path: Path) -> "SlideTable":
        """`path` may be a results folder."""
        path = path / "slides.csv" if path.is_dir() else path
        rows = read_table(path, required=["slide"], known=[*BOOKKEEPING, *COLUMNS])
        if rows.empty:
            raise InputError(f"{path}: has no rows under its header.")
        if (rows["slide"] == "").any():
            raise InputError(f"{path}: row {np.argmax(rows['slide'] == '') + 1} under the header has no slide name.")
        if twice := list(rows["slide"][rows["slide"].duplicated()].unique()):
            advice = "Give slides.csv, not rois.csv." if "roi" in rows else "Keep one row for each slide."
            raise InputError(f"{path}: has several rows for {', '.join(twice[:10])}. {advice}")
        names = path.with_name("names.json")
        origins = decode(names, Names).slides if names.exists() else []
        return cls(path, rows.set_index("slide"), {known.name: known for known in origins})

    @property
    def namesakes(self) -> list[list[str]]:
        """Groups of slides that one file name could mean: two files called `HE`, or `HE-2` and the second of those."""
        groups = defaultdict(list)
        slides = self.rows.index.intersection(list(self.origins))
        for slide in slides:
            groups[self.origins[slide].stem.casefold()].append(slide)
        for slide in slides:
            if slide.casefold() in groups and slide not in groups[slide.casefold()]:
                groups[slide.casefold()].append(slide)
        return [group for group in groups.values() if len(group) > 1]

    @property
    def failed(self) -> list[str]:
        status = self.rows.get("status", pd.Series(dtype=str)).str.casefold()
        return list(status.index[status == "failed"])

    def analysis_notes(self) -> list[str]:
        warnings = self.rows.get("warnings", pd.Series(dtype=str)).drop(self.failed, errors="ignore")
        return naming("Left out because their analysis failed", self.failed) + naming(
            f"See the warnings in {self.path.name} for", warnings.index[warnings != ""]
        )

    def provenance(self, slides: Sequence[str]) -> dict[str, str]:
        """The method, model and settings that made these rows, which must be the same for all."""
        shared = {}
        for name in self.rows.columns.intersection(PROVENANCE):
            groups = self.rows.loc[list(slides)].groupby(name).groups
            if len(groups) > 1:
                kinds = "; ".join(f"{value!r} ({_some(list(members))})" for value, members in groups.items())
                raise InputError(
                    f"{self.path}: its rows differ in {name}: {kinds}. A classifier could learn that difference "
                    "instead of the diagnosis. Analyse all slides again in the same way."
                )
            shared[name] = str(next(iter(groups), ""))
        return shared

    def require(self, features: Sequence[str], provenance: dict[str, str], slides: Sequence[str], model: Path) -> None:
        """Refuse rows that were not measured as a model's training rows were."""
        own = self.provenance(slides)
        for name, wanted in provenance.items():
            if own.get(name, "") != wanted:
                raise InputError(
                    f"{self.path}: its {name} is {own.get(name) or 'not stated'}, but {model} was fitted on features "
                    f"made with {wanted or 'none'}. Analyse these slides in that way, or fit the model again."
                )
        if missing := [name for name in features if name not in self.rows]:
            raise InputError(f"{self.path}: lacks the columns {', '.join(missing)}, which {model} needs.")

    def cellularity(self) -> pd.Series:
        if "cellularity" not in self.rows:
            raise InputError(f"{self.path}: has no column `cellularity`.")
        values = self.numbers("cellularity")
        if len(wrong := values[(values < 0) | (values > 1)]):
            raise InputError(f"{self.path}: cellularity is from 0 to 1, but {wrong.index[0]} has {wrong.iloc[0]}.")
        return values

    def areas(self, patients: pd.Series) -> pd.Series:
        """The weights with which the slides in the index are combined for their patients; equal without the column."""
        if "roi_area_mm2" not in self.rows:
            return pd.Series(1.0, patients.index)
        areas = self.numbers("roi_area_mm2")[patients.index].where(patients.duplicated(keep=False), 1.0)
        if lacking := list(areas.index[~(areas > 0)]):
            raise InputError(f"{self.path}: {_some(lacking)} needs a roi_area_mm2 to be combined with other slides.")
        return areas

    def numbers(self, name: str) -> pd.Series:
        return numbers_of(self.rows[name], self.path)


def _some(slides: list[str]) -> str:
    return ", ".join(slides[:3]) + (f" and {len(slides) - 3} more" if len(slides) > 3 else "")
