"""`slides.csv`, `rois.csv` and `index.html`, which are made afresh from the slides' records."""

import pandas as pd

from trephine.reports.page import write_page
from trephine.results.folder import Results
from trephine.results.names import Known
from trephine.results.record import Cells, Record
from trephine.tables import write_table
from trephine_models.morphometry.columns import COLUMNS

_RUN = ("status", "error", "warnings", "method", "model_hash", "settings_hash", "reviewed", "mpp", "roi_source")
_MEASURED = ("roi_area_mm2", *COLUMNS, "excluded_area_mm2")


def _row(known: Known, record: Record | None) -> Cells:
    if record is None:
        return {"slide": known.name, "status": "failed", "error": known.error}
    if not known.error:
        return record.row
    stale = f"These figures were kept, but the last run failed: {known.error}"
    return record.row | {"warnings": f"{stale} {record.row['warnings']}".strip()}


def write_tables(results: Results) -> pd.DataFrame:
    """Returns the slides' table. A slide that was named but never tried has no row."""
    slides = [(known, results.records.get(known.name)) for known in results.names.slides]
    rows = [_row(known, record) for known, record in slides if record or known.error]
    roi_rows = [row for _, record in slides if record for row in record.roi_rows]

    def table(cells: list[Cells], *names: str) -> pd.DataFrame:
        kinds = dict.fromkeys((*names, *_RUN)) | {
            name: "Int64" if name.startswith("n_") else float for name in _MEASURED
        }
        return pd.DataFrame(
            {name: pd.Series([row.get(name) for row in cells], dtype=kind) for name, kind in kinds.items()}
        )

    results.save_names()
    write_table(results.path / "rois.csv", table(roi_rows, "slide", "roi"))
    write_table(results.path / "slides.csv", frame := table(rows, "slide"))
    write_page(results.path / "index.html", "index.html", rows=rows)
    return frame
