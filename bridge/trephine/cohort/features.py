"""Which columns of a table are features."""

import re
from collections.abc import Collection

import pandas as pd

from trephine.cohort.notes import naming
from trephine.tables import as_number, column_key, is_missing
from trephine_models.cohort.protocols import PROTOCOLS, Protocol
from trephine_models.morphometry.columns import BOOKKEEPING, COLUMNS

_NEVER_A_FEATURE = re.compile(
    r"(.*_)?(id|index|seconds|elapsed|timing|duration|runtime|mpp|pixel_size|roi_area)(_.*)?|time_.*|.*_(s|ms|time)"
    # Labs number their patients and cases one diagnosis after another, so such a number gives the answer away.
    r"|(patient|subject|case|sample|specimen|accession|slide|block|row|study)?_?(id|no|nr|num|number|code|#)?\.?|mrn"
    r"|(diagnosis|dx|histology|follow_?up|label|class|target|group|fold)(_?(code|no|num|number))?|unnamed:.*"
)


def choose_features(
    rows: pd.DataFrame, protocol: Protocol, choice: str, clinical: Collection[str]
) -> tuple[list[str], list[str]]:
    """The measured columns to use, and notes on that choice. `clinical` holds keys of columns to pass over."""
    columns = [name for name in rows if name not in BOOKKEEPING and column_key(name) not in clinical]
    missing = [name for name in protocol.features if name not in rows]
    if choice == "paper" and len(missing) < len(protocol.features) / 2:
        present = [name for name in protocol.features if name in columns]
        return present, naming("The table lacks these features of the paper", missing)
    notes = [] if choice == "all" else ["The table lacks the paper's features, so its numeric columns are used."]
    numeric = [name for name in columns if _is_feature(rows[name])]
    ours = all(name in rows for one in PROTOCOLS.values() for name in one.features)
    chosen = [name for name in numeric if name in COLUMNS or not (ours or _NEVER_A_FEATURE.fullmatch(column_key(name)))]
    unused = [name for name in columns if name not in (*chosen, *COLUMNS, "patient", "diagnosis")]
    return chosen, notes + naming("Not features unless named with --clinical", unused)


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
