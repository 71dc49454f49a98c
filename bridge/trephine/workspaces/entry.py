"""One image of a workspace."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from trephine.objects.feature import Feature
from trephine.slides.slide import Slide


@dataclass(frozen=True)
class WriteBack:
    """What an analysis puts into its workspace."""

    objects: Path
    """GeoJSON of the new objects."""
    rois: Sequence[tuple[Feature, Mapping[str, float]]]
    """Each ROI and its measurements, named without the `Trephine: ` prefix.

    An ROI that Trephine found itself has no `id`; it is added, and is one of Trephine's own objects.
    """
    backup: Path
    """Where edited objects are saved before they are replaced."""
    overwrite: bool = False
    analysis: str = "marrow"
    """Objects replace only those of the same analysis: `marrow` or `leukocytes`."""
    record: Path | None = None
    """The `run.json` that says what made the objects."""


class Entry(Protocol):
    """A slide with its annotations. Making one reads no pixels and raises no error about the slide."""

    @property
    def name(self) -> str:
        """The slide file's stem."""

    @property
    def path(self) -> Path:
        """The slide file."""

    @property
    def key(self) -> str:
        """Tells apart the entries that share a file's content: empty for a plain file."""

    def open_slide(self) -> AbstractContextManager[Slide]: ...

    def annotations(self) -> list[Feature]:
        """The user's annotations, without any that Trephine added."""

    def current_objects(self) -> AbstractContextManager[Path | None]:
        """GeoJSON of all objects as they now stand, or None if the workspace holds no detections."""

    def refuse_if_edited(self, analysis: str = "marrow") -> None:
        """Raise `EditedError` if somebody deleted, reclassified or reshaped objects of that analysis."""

    def write_back(self, update: WriteBack) -> None:
        """Replace Trephine's own objects and measurements in one step."""
