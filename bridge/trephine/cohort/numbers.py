"""Columns as numbers, however a lab typed them."""

from pathlib import Path

import numpy as np
import pandas as pd

from trephine.errors import InputError
from trephine.tables import as_number, is_missing

_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "+", "pos", "positive", "present", "mutated", "m", "male"), 1.0),
    **dict.fromkeys(("no", "n", "false", "neg", "negative", "absent", "wt", "wild type", "f", "female"), 0.0),
}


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
