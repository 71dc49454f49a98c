"""A table of features with a row per slide: `slides.csv`, or any other with a `slide` column."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trephine.cohort.notes import naming
from trephine.errors import InputError
from trephine.results.names import Known, Names
from trephine.results.record import decode
from trephine.tables import as_number, column_key, is_missing, read_table
from trephine_models.cohort.protocols import PROTOCOLS, Protocol
from trephine_models.morphometry.columns import BOOKKEEPING, COLUMNS

PROVENANCE = ("method", "model_hash", "settings_hash")

_NEVER_A_FEATURE = re.compile(
    r"(.*_)?(id|index|seconds|elapsed|timing|duration|runtime|mpp|pixel_size|roi_area)(_.*)?|time_.*|.*_(s|ms|time)"
    r"|patient|diagnosis|histology|follow_up|label|class|target|fold|unnamed:.*"
)
_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "+", "pos", "positive", "present", "mutated", "m", "male"), 1.0),
    **dict.fromkeys(("no", "n", "false", "neg", "negative", "absent", "wt", "wild type", "f", "female"), 0.0),
}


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
        """Groups of slides whose files have the same stem, such as `HE` and `HE-2`."""
        groups = defaultdict(list)
        for slide in self.rows.index.intersection(list(self.origins)):
            groups[self.origins[slide].stem.casefold()].append(slide)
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

    def features(self, protocol: Protocol, choice: str, clinical: Collection[str]) -> tuple[list[str], list[str]]:
        """The measured columns to use, and notes on that choice. `clinical` holds keys of columns to pass over."""
        columns = [name for name in self.rows if name not in BOOKKEEPING and column_key(name) not in clinical]
        missing = [name for name in protocol.features if name not in self.rows]
        if choice == "paper" and len(missing) < len(protocol.features) / 2:
            present = [name for name in protocol.features if name in columns]
            return present, naming("The table lacks these features of the paper", missing)
        notes = [] if choice == "all" else ["The table lacks the paper's features, so its numeric columns are used."]
        numeric = [name for name in columns if _is_feature(self.rows[name])]
        ours = all(name in self.rows for one in PROTOCOLS.values() for name in one.features)
        chosen = [
            name for name in numeric if name in COLUMNS or not (ours or _NEVER_A_FEATURE.fullmatch(column_key(name)))
        ]
        unused = [name for name in columns if name not in (*chosen, *COLUMNS, "patient", "diagnosis")]
        return chosen, notes + naming("Not features unless named with --clinical", unused)


def _some(slides: list[str]) -> str:
    return ", ".join(slides[:3]) + (f" and {len(slides) - 3} more" if len(slides) > 3 else "")


def _is_feature(column: pd.Series) -> bool:
    """A feature with a typing error in it is still a feature, so that the error is reported."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.notna().any())
    if column.name in COLUMNS:
        return True
    stated = [cell for cell in column if not is_missing(cell)]
    return sum(as_number(cell) is not None for cell in stated) > len(stated) / 2 and not any(
        re.fullmatch(r"0\d+", cell) for cell in stated
    )


def numbers_of(column: pd.Series, path: Path) -> pd.Series:
    """A column, indexed by slide, as finite numbers or NaN. Words like yes and no, or M and F, are 1 and 0."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).replace([np.inf, -np.inf], np.nan)
    values = [_WORDS.get(cell.casefold(), np.nan if is_missing(cell) else as_number(cell)) for cell in column]
    if "-" in set(column) and "+" in set(column):  # Beside plus signs, a dash is a result and not a gap.
        values = [0.0 if cell == "-" else value for cell, value in zip(column, values, strict=True)]
    for slide, cell, value in zip(column.index, column, values, strict=True):
        if value is None:
            raise InputError(
                f"{path}: {column.name} of slide {slide} is {cell!r}. It must be a number, yes or no, or empty."
            )
    return pd.Series(values, column.index, float, column.name).replace([np.inf, -np.inf], np.nan)
