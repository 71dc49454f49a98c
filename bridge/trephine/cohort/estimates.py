"""Cellularity as pathologists type it."""

import re
from pathlib import Path

import pandas as pd

from trephine.errors import InputError
from trephine.tables import is_missing

_NUMBER = r"(\d+(?:[.,]\d+)?|[.,]\d+)\s*%?"
_ESTIMATE = re.compile(
    rf"(?:(?:~|≈|ca\.?|about|approx\.?)\s*|([<>≤≥])=?\s*)?{_NUMBER}(?:\s*(?:[-–—−]|to)\s*{_NUMBER})?"
)


def upper_bounds(cells: pd.Series, path: Path) -> pd.Series:
    """Shares from 0 to 1, by slide, of cells such as `60`, `60%`, `0.6`, `50-60` or `<5`. Empty ones are left out.

    A number without `%` is a share below 1 and a percentage above it. A 1 follows the rest of the column.
    """
    stated = cells[[not is_missing(cell) for cell in cells]]
    parsed = [_upper_bound(slide, cell, path) for slide, cell in stated.items()]
    units = {100 if top > 1 else 1 for top, marked in parsed if not marked and top not in (0, 1)}
    shares = []
    for (slide, cell), (top, marked) in zip(stated.items(), parsed, strict=True):
        if top == 1 and not marked and len(units) != 1:
            raise InputError(
                f"{path}: {cells.name} of slide {slide} is {cell!r}. Write 1% or 100%, whichever is meant."
            )
        shares.append(top / (100 if marked or top > 1 else min(units) if top == 1 else 1))
    return pd.Series(shares, stated.index, float, cells.name).round(9)


def _upper_bound(slide: str, cell: str, path: Path) -> tuple[float, bool]:
    """The number, and whether it is surely a percentage."""
    found = _ESTIMATE.fullmatch(cell.casefold())
    numbers = [float(part.replace(",", ".")) for part in found.groups()[1:] if part] if found else []
    if not found or max(numbers) > 100 or numbers != sorted(numbers):
        raise InputError(
            f"{path}: {slide} has the cellularity {cell!r}. Write it as 60, 60%, 0.6 or 50-60. "
            "A spreadsheet turns a range like 5-10 into a date unless the column is text."
        )
    return (100, True) if found[1] in (">", "≥") else (numbers[-1], "%" in cell)
