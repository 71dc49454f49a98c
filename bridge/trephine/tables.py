"""Tables in and out: the one place that knows CSV and xlsx."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trephine.errors import InputError
from trephine.files import replacing

MAX_BYTES = 256 * 2**20
"""Of a CSV file, and of an xlsx file once it is unpacked."""
MAX_CELLS = 10_000_000

TEXT_COLUMNS = frozenset(
    {"slide", "roi", "patient", "image", "label", "diagnosis", "status", "error", "warnings", "method"}
    | {"model_hash", "settings_hash", "roi_source"}
)
"""Columns that are text even where they look like numbers."""

_HEADER_WITHIN_ROWS = 30
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"})
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_QUOTED_NUMBER = re.compile(r'="([^"]*)"')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?inf", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Replace `path` in one step, as xlsx if it is so named, else as CSV. Missing values are empty.

    In CSV, text that a spreadsheet would run as a formula gets a leading `'`, which `read_table` removes.
    """
    frame = frame.replace([np.inf, -np.inf], np.nan)
    with replacing(path) as scratch:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(scratch, frame)
            return
        guarded = frame.rename(columns=_guarded)
        for name in guarded.select_dtypes(exclude=["number", "bool"]):
            guarded[name] = guarded[name].astype(object).map(_guarded)
        scratch.write_bytes(guarded.to_csv(index=False, lineterminator="\r\n").encode())


def _guarded(value: Any) -> Any:
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def _write_workbook(path: Path, frame: pd.DataFrame) -> None:
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # openpyxl takes text that starts with = for a formula.
                    cell.data_type = "s"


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
        header, rows, decimal_comma = _cells(path, [column_key(name) for name in required])
        spellings = {column_key(name): name for name in (*known, *TEXT_COLUMNS, *required)}
        columns = _columns([spellings.get(column_key(name), name) for name in header], rows)
        as_text = TEXT_COLUMNS.union(set(columns) - set(numeric) if text is True else text or ())
        typed = {
            name: pd.Series(cells, dtype=str) if name in as_text else _typed(name, cells, decimal_comma)
            for name, cells in columns.items()
        }
    except UnicodeError as error:
        raise InputError(f'{path}: is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    return pd.DataFrame(typed)


def column_key(name: str) -> str:
    """The same for `Follow-up`, `follow up` and `FOLLOW_UP`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _cells(path: Path, required: list[str]) -> tuple[list[str], list[tuple[int, list[str]]], bool]:
    """The header, the numbered rows under it, and whether a comma in a number is surely its decimal mark."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB for a table")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError("this kind of spreadsheet is not read. Save it as .xlsx or CSV")
    readings = _sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _dialects(path)
    found, seen = [], []
    for separator, rows in readings:
        top = list(islice(_filled(rows), _HEADER_WITHIN_ROWS))
        fitting = [index for index, (_, row) in enumerate(top) if {column_key(cell) for cell in row} >= set(required)]
        widest = max((len(top[index][1]) for index in fitting), default=0)
        # A title above the header is a single cell.
        index = next((index for index in fitting if len(top[index][1]) > 1 or widest == 1), None)
        seen += [row for _, row in top[:1]]
        if index is not None:
            found.append((separator, top[index][1], top[index + 1 :], rows))
    if not found:
        if not seen:
            raise ValueError("is empty")
        first = ", ".join(repr(cell[:30]) for cell in max(seen, key=len)[:12])
        raise ValueError(f"needs a header with the columns {', '.join(required)}; its first row has {first}")
    if len(found) > 1 and found[0][0] is None and required:
        raise ValueError(f"{len(found)} sheets have the columns {', '.join(required)}. Save the right one on its own")
    separator, header, body, rows = found[0] if found[0][0] is None else max(found, key=lambda one: len(one[1]))
    count = 0
    for number, row in _filled(rows):
        body.append((number, row))
        count += max(len(row), len(header))
        if count > MAX_CELLS:
            raise ValueError(f"has more than the limit of {MAX_CELLS:,} cells")
    return header, [one for one in body if one[1] != header], separator == ";"


_Rows = Iterator[tuple[int, Iterable[str]]]


def _filled(rows: _Rows) -> Iterator[tuple[int, list[str]]]:
    for number, row in rows:
        cells = list(row)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _dialects(path: Path) -> list[tuple[str | None, _Rows]]:
    content = path.read_text(encoding="utf-8-sig")
    if "\0" in content:
        raise UnicodeError

    def rows(separator: str) -> _Rows:
        reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
        for row in reader:
            yield reader.line_num, map(_unguarded, row)

    return [(separator, rows(separator)) for separator in ",;\t"]


def _unguarded(cell: str) -> str:
    cell = cell.strip()
    if quoted := _QUOTED_NUMBER.fullmatch(cell):  # How other programs keep leading zeros from Excel.
        return quoted[1]
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _sheets(path: Path) -> list[tuple[str | None, _Rows]]:
    import openpyxl

    def rows(sheet: Any) -> _Rows:
        try:
            sheet.reset_dimensions()  # Some writers state a wrong extent.
            for number, row in enumerate(sheet.iter_rows(), 1):
                yield number, [_shown(cell.value, cell.number_format or "") for cell in row]
        except Exception as error:
            raise ValueError(f"is a damaged workbook ({error})") from error

    content = io.BytesIO(path.read_bytes())
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        book = None if unpacked > MAX_BYTES else openpyxl.load_workbook(content, read_only=True, data_only=True)
    except Exception as error:  # A damaged workbook fails in whichever way its zip or XML parser happens to.
        raise ValueError(f"is not an xlsx workbook, or is damaged or has a password ({error})") from error
    if book is None:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES // 2**20} MiB for a table")
    return [(None, rows(sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible"]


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


def _columns(header: list[str], rows: list[tuple[int, list[str]]]) -> dict[str, list[str]]:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise ValueError(f"has the column {twice[0]!r} twice")
    for number, row in rows:
        if len(row) > len(header):
            raise ValueError(
                f"row {number} has {len(row)} cells under a header of {len(header)}. "
                "Name the last column, or put quotes around text that holds the separator"
            )
    # A column without a name is the row numbers that R and pandas write.
    return {
        name: [row[index] if index < len(row) else "" for _, row in rows] for index, name in enumerate(header) if name
    }


def is_missing(cell: str) -> bool:
    """Whether a cell is empty or says, as people and programs do, that it has no value."""
    return cell.casefold() in _MISSING


def as_number(cell: str) -> float | None:
    """The number in a cell, with a point or a comma as its decimal mark, else None."""
    plain = cell.replace("−", "-").replace(",", ".")
    return float(plain) if _NUMBER.fullmatch(plain) else None


def _typed(name: str, cells: list[str], decimal_comma: bool) -> pd.Series:
    stated = {cell for cell in cells if not is_missing(cell)}
    if stated and {cell.casefold() for cell in stated} <= {"true", "false"}:
        flags = pd.Series([{"true": True, "false": False}.get(cell.casefold()) for cell in cells], dtype="boolean")
        return flags if flags.hasnans else flags.astype(bool)
    numbers = {cell: as_number(cell) for cell in stated}
    if None in numbers.values() or any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in stated):
        return pd.Series(cells, dtype=str)
    commas = [cell for cell in cells if "," in cell]
    if commas and (
        any("." in cell for cell in stated) or (not decimal_comma and all(map(_THOUSANDS.fullmatch, commas)))
    ):
        raise ValueError(
            f"in column {name!r}, the comma of {commas[0]!r} may mark decimals or thousands. "
            "Save the numbers with one decimal mark and no thousands separator"
        )
    values = pd.Series([numbers.get(cell) for cell in cells], dtype=float)
    return values.astype(int) if cells and all(cell.lstrip("+-").isdigit() for cell in cells) else values
