"""The cells of CSV and xlsx files, as text. `tables.py` gives them a header and types. Faults raise ValueError."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Any

from trephine.files import replacing

MAX_BYTES = 256 * 2**20
"""Of a CSV file, and of an xlsx file once it is unpacked."""
MAX_CELLS = 10_000_000
"""Empty ones included."""

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_QUOTED_NUMBER = re.compile(r'="([^"]*)"')
_END = "\0"

Row = tuple[int, list[str]]
"""Its number in the file and its cells, without empty ones at the end."""


@dataclass(frozen=True)
class Grid:
    """One way to read a file: a sheet of a workbook, or CSV cut at one separator."""

    separator: str | None
    rows: Iterator[Row]
    """Without the empty ones."""


def grids(path: Path) -> list[Grid]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB for a table")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError("this kind of spreadsheet is not read. Save it as .xlsx or CSV")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return [Grid(None, _filled(_sheet_rows(sheet))) for sheet in _sheets(path)]
    content = path.read_text(encoding="utf-8-sig")
    if _END in content:
        raise UnicodeError
    check_cells(content.count("\n") + max(map(content.count, ",;\t")))
    return [Grid(separator, _filled(_csv_rows(content, separator))) for separator in ",;\t"]


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"has more than the limit of {MAX_CELLS:,} cells")


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    for number, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _csv_rows(content: str, separator: str) -> Iterator[Row]:
    # A quote that is never closed swallows the rest of the file, and the mark at its end shows that.
    reader = csv.reader(io.StringIO(f"{content}\n{_END}"), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise ValueError(f"line {number} opens a quote that is never closed")
            yield number, [_unguarded(cell) for cell in row]
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {number} cannot be read; a quote may not be closed ({error})") from error


def _guarded(value: Any) -> Any:
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def _unguarded(cell: str) -> str:
    cell = cell.strip()
    if quoted := _QUOTED_NUMBER.fullmatch(cell):  # How other programs keep leading zeros from Excel.
        return quoted[1]
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _sheets(path: Path) -> list[Any]:
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        book = None if unpacked > MAX_BYTES else openpyxl.load_workbook(content, read_only=True, data_only=True)
    except Exception as error:  # A damaged workbook fails in whichever way its zip or XML parser happens to.
        raise ValueError(f"is not an xlsx workbook, or is damaged or has a password ({error})") from error
    if book is None:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES // 2**20} MiB for a table")
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    count = 0
    try:
        sheet.reset_dimensions()  # Some writers state a wrong extent.
        for number, row in enumerate(sheet.iter_rows(), 1):
            if (count := count + max(len(row), 1)) > MAX_CELLS:
                break
            yield number, [_shown(cell.value, cell.number_format or "") for cell in row]
    except Exception as error:
        raise ValueError(f"is a damaged workbook ({error})") from error
    check_cells(count)


def _shown(value: Any, number_format: str) -> str:
    """A cell's value as text, keeping the zeros of an ID and the sign of a percentage that its format shows."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if number_format.endswith("%"):
            return f"{value * 100:.12g}%"
        if float(value).is_integer():
            return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else str(value).strip()


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """None is an empty cell. What a spreadsheet would run as a formula gets a leading `'`, which reading removes."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_guarded, row) for row in rows)


def write_workbook(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = book.active.cell(number, column, value)
            if cell.data_type in "fe":  # openpyxl takes text that starts with = or # for a formula or an error.
                cell.data_type = "s"
    with replacing(path) as scratch:
        book.save(scratch)
