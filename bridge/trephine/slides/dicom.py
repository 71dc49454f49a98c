"""A DICOM slide is a series of files in one folder, and OpenSlide reads all of it from any of them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path


def dicom_series(files: Iterable[Path]) -> list[list[Path]]:
    """The `.dcm` files among `files`, slide by slide, the largest of each first."""
    series: dict[str | Path, list[Path]] = defaultdict(list)
    for file in files:
        if file.suffix.lower() == ".dcm":
            series[_series_uid(file) or file].append(file)
    return [sorted(some, key=lambda file: -file.stat().st_size) for some in series.values() if len(some) > 1]


def _series_uid(file: Path) -> str | None:
    from pydicom import dcmread

    try:
        return str(dcmread(file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID)
    except Exception:  # A damaged file stands alone, and fails with its cause when it is opened as a slide.
        return None
