"""A lab's table about its slides, matched to the slides' names."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import pandas as pd

from trephine.cohort.notes import naming
from trephine.cohort.slide_table import SlideTable
from trephine.errors import InputError
from trephine.slides.open import SLIDE_SUFFIXES, slide_stem
from trephine.tables import read_table


def name_key(name: str) -> str:
    """The same whatever the letter case, the spacing, or the way in which a Mac stores accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _stem(name: str) -> str:
    is_file = name.casefold().endswith((*SLIDE_SUFFIXES, ".vsi", ".isyntax"))
    return slide_stem(PureWindowsPath(name).name).strip() if is_file else name


def _as_spreadsheets_keep_it(name: str) -> str:
    stem = name_key(_stem(name))
    return stem.lstrip("0") if stem.isdigit() else stem


_KEYS: tuple[Callable[[str], str], ...] = (str, _stem, lambda name: name_key(_stem(name)), _as_spreadsheets_keep_it)
"""From the strictest to the loosest. The first that finds a slide decides."""


@dataclass(frozen=True)
class Labels:
    path: Path
    rows: pd.DataFrame
    """Indexed by the name of the slide that each row fits. A slide may have several."""
    notes: list[str]

    @classmethod
    def read(
        cls, path: Path, table: SlideTable, required: Collection[str] = (), numeric: Collection[str] = ()
    ) -> "Labels":
        """All columns are text, apart from those in `numeric` that hold numbers."""
        rows = read_table(path, required=["slide", *required], text=True, known=numeric, numeric=numeric)
        slides = list(table.rows.index)
        indexes: list[dict[str, list[str]]] = [defaultdict(list) for _ in _KEYS]
        for slide in slides:
            for key, index in zip(_KEYS, indexes, strict=True):
                index[key(slide)].append(slide)
        matched, unmatched, padded = {}, [], []
        spelt_out = {name_key(_stem(name)) for name in rows["slide"]}
        for row, name in enumerate(rows["slide"]):
            fits = [index.get(key(name), []) if name else [] for key, index in zip(_KEYS, indexes, strict=True)]
            found = next((some for some in fits if some), [])
            if len(found) > 1:
                raise InputError(f"{path}: {name!r} fits the slides {' and '.join(found)}. Give each its exact name.")
            # Labels that have both `7` and `007` mean two slides.
            if not found or (not any(fits[:-1]) and name_key(_stem(found[0])) in spelt_out):
                unmatched.append(name or f"(row {row + 1} under the header, with no name)")
                continue
            matched[row] = found[0]
            if not any(fits[:-1]):
                padded.append(f"{name} as {found[0]}")
        if not matched:
            raise InputError(
                f"{path}: names none of the table's slides. It has {', '.join(unmatched[:3]) or 'no rows'}, "
                f"and the table has {', '.join(slides[:3])}."
            )
        for group in table.namesakes:
            typed = {rows["slide"][row] for row, slide in matched.items() if slide in group}
            # A lab writes the file's name, which any of them could be. Only a list of all shows that it knows.
            if typed and typed != set(group):
                files = " and ".join(f"{slide} ({table.origins[slide].path})" for slide in group)
                raise InputError(f"{path}: {min(typed)!r} could mean {files}. Give each a row under that exact name.")
        notes = naming(f"In {path.name} but not in the table", unmatched)
        notes += naming("Matched apart from leading zeros", padded)
        return cls(path, rows.iloc[list(matched)].set_axis(list(matched.values())), notes)


def one_each(values: pd.Series, path: Path, of: str) -> pd.Series:
    """The one value that each slide or patient in the index has. Gaps are filled, and conflicts are refused."""
    stated = values[values.notna() & (values != "")]
    kinds = stated.groupby(level=0).nunique()
    if conflicts := [
        f"{name} ({' and '.join(map(str, stated[name].unique()))})" for name in kinds.index[kinds.to_numpy() > 1]
    ]:
        raise InputError(f"{path}: has conflicting values of {values.name} for {of} {', '.join(conflicts)}.")
    return stated[~stated.index.duplicated()]
