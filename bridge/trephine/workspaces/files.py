"""Plain slide files as a workspace, each with an optional `<stem>.geojson` beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trephine.errors import InputError
from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.slides.dicom import dicom_series
from trephine.slides.open import SLIDE_SUFFIXES, open_slide, slide_stem
from trephine.slides.slide import Slide
from trephine.workspaces.entry import WriteBack


@dataclass
class FileEntry:
    """Implements `Entry`. Results go to the results folder alone: nothing beside the slide is ever written."""

    path: Path
    geojson: Sequence[Path] = ()
    """The files that may hold its annotations. More than one is a fault."""
    namesakes: Sequence[Path] = ()
    """Other slides that the GeoJSON file may be meant for."""
    key: str = ""

    @property
    def name(self) -> str:
        return slide_stem(self.path)

    def open_slide(self) -> AbstractContextManager[Slide]:
        return open_slide(self.path)

    def annotations(self) -> list[Feature]:
        return list(self._contents[0])

    @contextmanager
    def current_objects(self) -> Iterator[Path | None]:
        yield self.geojson[0] if self._contents[1] else None

    def refuse_if_edited(self, analysis: str = "marrow") -> None:
        """There is nothing here that an analysis replaces."""

    def write_back(self, update: WriteBack) -> None:
        """See the class."""

    @cached_property
    def _contents(self) -> tuple[list[Feature], bool]:
        """The annotations, and whether there are detections of Trephine's classes."""
        if len(self.geojson) > 1:
            raise InputError(f"{self.path}: both {' and '.join(p.name for p in self.geojson)} lie beside it. Keep one.")
        if self.geojson and self.namesakes:
            raise InputError(
                f"{self.geojson[0]}: may be meant for {self.path.name} or for {self.namesakes[0].name}. "
                f"Name it after the whole file, as in {self.path.name}.geojson."
            )
        annotations, detected = [], False
        for feature in read_features(self.geojson[0]) if self.geojson else ():
            if feature.object_type == "annotation":
                annotations.append(feature)
            elif not detected:
                detected = classes.known_class(feature.classification) in classes.DETECTED
        return annotations, detected


class Folder:
    """The slides and GeoJSON files of one folder, listed once. Names match in any letter case."""

    def __init__(self, path: Path) -> None:
        files = sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else []
        slides = [file for file in files if file.suffix.lower() in SLIDE_SUFFIXES and not file.is_dir()]
        self._series = {file: series for series in dicom_series(slides) for file in series}
        self.slides = [file for file in slides if self._series.get(file, [file])[0] == file]
        self._geojson: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            name = file.name.casefold().removesuffix(".gz")
            if name.endswith(".geojson"):
                self._geojson[name.removesuffix(".geojson")].append(file)
        for slide in slides:
            self._by_stem[slide_stem(slide).casefold()].append(slide)

    def entry(self, slide: Path) -> FileEntry:
        """Any file of a DICOM series stands for its largest, and the annotations may be named after any."""
        parts = [self._file_entry(file) for file in self._series.get(slide, [slide])]
        geojson = [file for part in parts for file in part.geojson]
        return FileEntry(parts[0].path, geojson, [other for part in parts if part.geojson for other in part.namesakes])

    def _file_entry(self, slide: Path) -> FileEntry:
        if own := self._geojson.get(slide.name.casefold()):
            return FileEntry(slide, own)
        stem = slide_stem(slide).casefold()
        found = [file for name in {stem, slide.stem.casefold()} for file in self._geojson.get(name, [])]
        rivals = [s for s in self._by_stem[stem] if s.name != slide.name and s.name.casefold() not in self._geojson]
        return FileEntry(slide, sorted(found), rivals)
