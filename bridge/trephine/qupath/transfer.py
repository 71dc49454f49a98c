"""Objects between Python and QuPath. They cross as GeoJSON, in bulk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trephine.objects.classes import MEASUREMENT_PREFIX
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features
from trephine.qupath.jvm import library


@contextmanager
def scratch_geojson() -> Iterator[Path]:
    with TemporaryDirectory(prefix="trephine-") as folder:
        yield Path(folder, "objects.geojson")


def to_qupath(features: Iterable[Feature]) -> Any:
    """A Java list of `PathObject`s."""
    with scratch_geojson() as path:
        write_features(path, features)
        return library("GeoJson").read(path)


def from_qupath(objects: Any) -> list[Feature]:
    with scratch_geojson() as path:
        library("GeoJson").write(path, objects)
        return list(read_features(path))


def measured(rois: Sequence[tuple[Feature, Mapping[str, float]]]) -> list[Feature]:
    """Each ROI with just the measurements that Trephine puts on it."""
    return [
        replace(roi, measurements={MEASUREMENT_PREFIX + name: value for name, value in values.items()})
        for roi, values in rois
    ]
