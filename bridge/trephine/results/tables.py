"""`slides.csv`, `rois.csv` and `index.html`, which are made afresh from the slides' records."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from trephine.reports.page import write_page
from trephine.results.folder import Results
from trephine.results.names import Known
from trephine.results.record import Cells, Record
from trephine.spreadsheets import write_csv
from trephine_models.morphometry.columns import COLUMNS

if TYPE_CHECKING:
    import pandas as pd

_RUN = ("status", "error", "warnings", "method", "model_hash", "settings_hash", "reviewed", "mpp", "roi_source")
_MEASURED = ("roi_area_mm2", *COLUMNS, "excluded_area_mm2")


def _row(known: Known, record: Record | None) -> Cells:
    if record is None:
        return {"slide": known.name, "status": "failed", "error": known.error}
    if not known.error:
        return record.row
    stale = f"These figures were kept, but the last run failed: {known.error}"
    return record.row | {"warnings": f"{stale} {record.row['warnings']}".strip()}


def write_tables(results: Results) -> list[Cells]:
    """Returns the slides' rows. A slide that was named but never tried has none."""
    slides = [(known, results.records.get(known.name)) for known in results.names.slides]
    rows = [_row(known, record) for known, record in slides if record or known.error]
    roi_rows = [row for _, record in slides if record for row in record.roi_rows]
    results.save_names()
    for file, own, keys in ("rois.csv", roi_rows, ("slide", "roi")), ("slides.csv", rows, ("slide",)):
        header = (*keys, *_RUN, *_MEASURED)
        write_csv(results.path / file, [header, *([_cell(row, name) for name in header] for row in own)])
    write_page(results.path / "index.html", "index.html", rows=rows)
    return rows


def _cell(row: Cells, name: str) -> float | str | None:
    value = row.get(name)
    return int(value) if name.startswith("n_") and value is not None else value


def slides_frame(rows: Sequence[Cells]) -> "pd.DataFrame":
    # The command line needs no frame, and importing pandas would add a fifth to the time of a field.
    import pandas as pd

    kinds = dict.fromkeys(("slide", *_RUN)) | {name: "Int64" if name.startswith("n_") else float for name in _MEASURED}
    return pd.DataFrame({name: pd.Series([row.get(name) for row in rows], dtype=kind) for name, kind in kinds.items()})
