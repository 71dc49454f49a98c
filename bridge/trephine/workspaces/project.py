"""A QuPath project as a workspace."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from trephine.errors import EditedError, QuPathError
from trephine.objects.classes import MEASUREMENT_PREFIX
from trephine.objects.feature import Feature
from trephine.qupath import project_file
from trephine.qupath.data_file import DataFile
from trephine.qupath.image import Image
from trephine.qupath.jvm import java_errors, library
from trephine.qupath.transfer import from_qupath, measured, scratch_geojson, to_qupath
from trephine.slides.open import slide_stem
from trephine.slides.slide import Slide
from trephine.workspaces.entry import WriteBack
from trephine.workspaces.stored_analysis import StoredAnalysis


@contextmanager
def open_project(path: Path, *, write: bool, remap: Mapping[str, str] = {}) -> Iterator[list["ProjectEntry"]]:
    """The images of a `.qpproj`, or of the one in a folder. No image is opened, and leaving the block saves nothing.

    `remap` maps folders that have moved to where they are now, for this run only.
    """
    file = project_file.locate(path)
    project = project_file.load(file)
    yield [
        ProjectEntry(
            project=file,
            id=str(entry.getID()),
            label=str(entry.getImageName()),
            key=entry_key(int(project.getCreationTimestamp()), str(entry.getID())),
            image=Image.of_builder(entry.getServerBuilder()).remapped(remap),
            data_file=DataFile(Path(str(entry.getEntryPath()), "data.qpdata")),
            writable=write,
        )
        for entry in project.getImageList()
    ]


def entry_key(project_created_ms: int, entry_id: str) -> str:
    """Stays the same when the project is moved or the image renamed."""
    return f"project {project_created_ms} entry {entry_id}"


@dataclass(frozen=True)
class _Found:
    """All but the detections, from one reading of an image's data: a slide's cells take seconds."""

    annotations: list[Feature]
    edits: dict[str, str]
    """In words, by analysis."""
    stored_analysis: StoredAnalysis | None


@dataclass
class ProjectEntry:
    """Implements `Entry`. It holds no Java object, so it can be sent to another process."""

    project: Path
    id: str
    label: str
    """The name that QuPath shows."""
    key: str
    image: Image
    data_file: DataFile
    writable: bool

    def __str__(self) -> str:
        return f"{self.label} (entry {self.id} of {self.project})"

    @property
    def name(self) -> str:
        return slide_stem(self.path)

    @property
    def path(self) -> Path:
        return self.image.path

    def open_slide(self) -> AbstractContextManager[Slide]:
        self.data_file.refuse_if_changed()
        return self.image.open_slide()

    def annotations(self) -> list[Feature]:
        return list(self._as_found.annotations)

    def stored_analysis(self) -> StoredAnalysis | None:
        """Of the marrow analysis whose objects the image holds, if the image says."""
        return self._as_found.stored_analysis

    def refuse_if_edited(self, analysis: str = "marrow") -> None:
        if edits := self._as_found.edits.get(analysis):
            raise EditedError(f"{self}: {edits}")

    @contextmanager
    def current_objects(self) -> Iterator[Path | None]:
        with scratch_geojson() as path:
            with self.image_data() as data:
                if library("Analysis").hasDetections(data):
                    library("GeoJson").writeAll(path, data)
            yield path if path.exists() else None

    def write_back(self, update: WriteBack) -> None:
        self._require_writable()
        with self.image_data() as data:
            objects, rois = library("GeoJson").read(update.objects), to_qupath(measured(update.rois))
            origin = library("Origin").ofRecord(update.record) if update.record else None
            library("Analysis")(data, update.analysis).replace(objects, rois, origin, update.overwrite, update.backup)
            self.save(data)

    def update_measurements(self, rois: Sequence[tuple[Feature, Mapping[str, float]]]) -> None:
        """Replace the `Trephine: ` measurements of the marrow analysis, and change nothing else."""
        self._require_writable()
        with self.image_data() as data:
            library("Analysis")(data).measure(to_qupath(measured(rois)))
            self.save(data)

    def set_metadata(self, values: Mapping[str, object]) -> None:
        """Show values in the project's image list. Each key gets the prefix `Trephine: `; None removes it."""
        self._require_writable()
        metadata = {
            MEASUREMENT_PREFIX + key.removeprefix(MEASUREMENT_PREFIX): None if value is None else str(value)
            for key, value in values.items()
        }
        project_file.update_entry(self.project, self.id, metadata=metadata)

    @contextmanager
    def image_data(self) -> Iterator[Any]:
        """QuPath's `ImageData`, freshly read. Changes to it last only if it is passed to `save`."""
        with self.image.open_server(keep_tiles=True) as server, java_errors(self):
            yield self.data_file.read(server)

    def save(self, data: Any) -> None:
        self._require_writable()
        self.data_file.write(data)
        self.__dict__.pop("_as_found", None)

    @cached_property
    def _as_found(self) -> _Found:
        with self.image_data() as data:
            analysis = library("Analysis")
            edits = {str(name): str(analysis(data, name).edits() or "") for name in library("Mark").getANALYSES()}
            origin = analysis(data).origin()
            stored = None if origin is None else msgspec.json.decode(str(origin), type=StoredAnalysis)
            return _Found(from_qupath(analysis.usersAnnotations(data)), edits, stored)

    def _require_writable(self) -> None:
        if not self.writable:
            raise QuPathError(f"{self.project}: was opened for reading only.")
