"""Recognising a patient by their values, so that no name need be stored."""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TELLING_DIGITS = 4
"""Beyond each value's first. A mutation, a haemoglobin and an age have three, and strangers share those."""


def digests(patients: pd.DataFrame) -> list[str]:
    """A hash of each row."""
    rows = (" ".join(f"{value:.9g}" for value in row) for row in patients.to_numpy(float))
    return [hashlib.sha256(row.encode()).hexdigest()[:16] for row in rows]


def distinctive(patients: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows are so precise that another patient would hardly have them by chance."""
    digits = [sum(map(_further_digits, row[~np.isnan(row)])) for row in patients.to_numpy(float)]
    return np.array(digits) >= TELLING_DIGITS


def _further_digits(value: float) -> int:
    return len(f"{value:.8e}".partition("e")[0].partition(".")[2].rstrip("0"))
