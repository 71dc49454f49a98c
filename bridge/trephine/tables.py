"""Tables in and out, as CSV or xlsx: finding the header, and telling numbers from text."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from trephine.errors import InputError
from trephine.spreadsheets import Grid, check_cells, grids, write_csv, write_workbook

TEXT_COLUMNS = frozenset(
    {"slide", "roi", "patient", "image", "label", "diagnosis", "status", "error", "warnings", "method"}
    | {"model_hash", "settings_hash", "roi_source"}
)
"""Columns that are text even where they look like numbers."""

_HEADER_WITHIN_ROWS = 30
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?inf", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPING_SPACE = re.compile(r"(?<=\d)\s(?=\d{3}(?!\d))")


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Replace `path` in one step, as xlsx if it is so named, else as CSV. Missing values are empty."""
    write = write_workbook if path.suffix.lower() == ".xlsx" else write_csv
    finite = frame.replace([np.inf, -np.inf], np.nan)
    # NumPy's scalars keep a float32 short, but its booleans are numbers to a workbook.
    columns = (column.tolist() if column.dtype.kind == "b" else column.array for _, column in finite.items())
    rows = ([None if pd.isna(cell) else cell for cell in row] for row in zip(*columns, strict=True))
    write(path, [frame.columns, *rows])


def read_table(
    path: Path | str,
    *,
    required: Collection[str] = (),
    known: Collection[str] = (),
    text: Collection[str] | bool = (),
    numeric: Collection[str] = (),
) -> pd.DataFrame:
    """Read CSV with commas, semicolons or tabs, or xlsx.

    The header is the first row with all `required` columns. These, `known` ones and `TEXT_COLUMNS` match in any letter
    case and get the spelling asked for. A column of numbers, or of True and False, gets that type with NaN for what is
    missing, unless it has leading zeros or is in `TEXT_COLUMNS` or `text`; `text=True` means all but `numeric`.
    Missing text is "".
    """
    path = Path(path)
    try:
        header, grid = _find_header(grids(path), required)
        spellings = {column_key(name): name for name in (*known, *TEXT_COLUMNS, *required)}
        columns = _columns([spellings.get(column_key(name), name) for name in header], _body(header, grid))
        as_text = TEXT_COLUMNS.union(set(columns) - set(numeric) if text is True else text or ())
        typed = {
            name: pd.Series(cells, dtype=str) if name in as_text else _typed(cells) for name, cells in columns.items()
        }
        _check_decimal_marks({name: columns[name] for name in typed if typed[name].dtype == float}, grid.separator)
    except UnicodeError as error:
        raise InputError(f'{path}: is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    return pd.DataFrame(typed)


def column_key(name: str) -> str:
    """The same for `Follow-up`, `follow up` and `FOLLOW_UP`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _find_header(readings: list[Grid], required: Collection[str]) -> tuple[list[str], Grid]:
    """The header, and the grid that has it, read up to that row."""
    keys = {column_key(name) for name in required}
    found, first_rows, faults = [], [], []
    for grid in readings:
        try:
            for index, (_, row) in enumerate(islice(grid.rows, _HEADER_WITHIN_ROWS)):
                first_rows += [row] if index == 0 else []
                if keys <= {column_key(cell) for cell in row}:
                    found.append((row, grid))
                    break
        except ValueError as fault:  # Which may only mean that this is the wrong separator.
            faults.append(fault)
    if not found:
        if faults or not first_rows:
            raise faults[0] if faults else ValueError("is empty")
        first = ", ".join(repr(cell[:30]) for cell in max(first_rows, key=len)[:12])
        raise ValueError(f"needs a header with the columns {', '.join(required)}; its first row has {first}")
    if found[0][1].separator:
        return max(found, key=lambda one: len(one[0]))
    if len(found) > 1 and required:
        raise ValueError(f"{len(found)} sheets have the columns {', '.join(required)}. Save the right one on its own")
    return found[0]


def _body(header: list[str], grid: Grid) -> list[list[str]]:
    rows = []
    for number, row in grid.rows:
        if len(row) > len(header):
            raise ValueError(
                f"row {number} has {len(row)} cells under a header of {len(header)}. "
                "Name the last column, or put quotes around text that holds the separator"
            )
        if row != header:  # Tables that were pasted together repeat it.
            rows.append(row)
        check_cells(len(rows) * len(header))
    return rows


def _columns(header: list[str], rows: list[list[str]]) -> dict[str, list[str]]:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise ValueError(f"has the column {twice[0]!r} twice")
    # A column without a name is the row numbers that R and pandas write.
    return {name: [row[index] if index < len(row) else "" for row in rows] for index, name in enumerate(header) if name}


def is_missing(cell: str) -> bool:
    """Whether a cell is empty or says, as people and programs do, that it has no value."""
    return cell.casefold() in _MISSING


def as_number(cell: str) -> float | None:
    """The number in a cell, with a point or a comma as its decimal mark, else None."""
    plain = _GROUPING_SPACE.sub("", cell).replace("−", "-").replace(",", ".")
    return float(plain) if _NUMBER.fullmatch(plain) else None


def _typed(cells: list[str]) -> pd.Series:
    stated = {cell for cell in cells if not is_missing(cell)}
    if stated and {cell.casefold() for cell in stated} <= {"true", "false"}:
        flags = pd.Series([{"true": True, "false": False}.get(cell.casefold()) for cell in cells], dtype="boolean")
        return flags if flags.hasnans else flags.astype(bool)
    numbers = {cell: as_number(cell) for cell in stated}
    if None in numbers.values() or any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in stated):
        return pd.Series(cells, dtype=str)
    values = pd.Series([numbers.get(cell) for cell in cells], dtype=float)
    return values.astype(int) if cells and all(cell.lstrip("+-").isdigit() for cell in cells) else values


def _check_decimal_marks(columns: dict[str, list[str]], separator: str | None) -> None:
    """Refuse a number like 1,234 or 1.234 unless the rest of the table shows that its mark is a decimal one."""
    marks = {
        name: {mark for cell in cells for mark in ".," if mark in cell and not _THOUSANDS.fullmatch(cell)}
        for name, cells in columns.items()
    }
    # Semicolons separate cells where the comma is the decimal mark.
    in_table = set().union(*marks.values()) or {".", *("," if separator == ";" else "")}
    for name, cells in columns.items():
        for cell in filter(_THOUSANDS.fullmatch, cells):
            if cell[-4] not in (marks[name] or in_table):
                raise ValueError(
                    f"in column {name!r}, the {cell[-4]!r} of {cell!r} may mark decimals or thousands. "
                    "Save the numbers with one decimal mark and no thousands separator"
                )
