"""An image's `data.qpdata`, which holds its objects: read strictly, and replaced in one step."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trephine.errors import QuPathError
from trephine.files import replacing
from trephine.qupath.jvm import java, java_errors, library
from trephine.qupath.project_file import locked

_HOW_TO_RECOVER = "Open the image in QuPath, which may restore it, and save it; or bring the file back from a backup"


@dataclass
class DataFile:
    """QuPath's own reading is not used: it takes a damaged file for an empty image, which saving would make final."""

    path: Path
    _expected: str | None = None

    def refuse_if_changed(self) -> None:
        """The first call notes the file's content, and later ones insist on it."""
        found = _digest(self.path)
        self._expected = self._expected or found
        if found != self._expected:
            raise QuPathError(
                f"{self.path}: was saved by QuPath or another run during this one, so it is left as it is. "
                "Close the image in QuPath and run again."
            )

    def read(self, server: Any) -> Any:
        """QuPath's `ImageData`."""
        self.refuse_if_changed()
        if self.path.exists():
            with java_errors(f"{self.path}: cannot be read. {_HOW_TO_RECOVER}"):
                return _read(self.path, server)
        if self.path.with_suffix(".qpdata.bkp").exists():
            raise QuPathError(f"{self.path}: QuPath stopped while it was saving this file. {_HOW_TO_RECOVER}.")
        return java("qupath.lib.images.ImageData")(server)

    def write(self, data: Any) -> None:
        """The new file takes the old one's place only once it has been read back, and if the old one is unchanged."""
        with locked(self.path.parent), java_errors(f"{self.path}: cannot be written, so it is as it was"):
            for left_by_a_kill in self.path.parent.glob(f".{self.path.name}.*.partial"):
                left_by_a_kill.unlink()
            with replacing(self.path) as scratch:
                with java("java.io.FileOutputStream")(str(scratch)) as stream:
                    java("qupath.lib.io.PathIO").writeImageData(stream, data)
                if _contents(_read(scratch, data.getServer())) != _contents(data):
                    raise QuPathError(f"{self.path}: the new data did not read back as written, so the old is kept.")
                written = _digest(scratch)
                self.refuse_if_changed()
            self._expected = written


def _read(path: Path, server: Any) -> Any:
    with java("java.io.FileInputStream")(str(path)) as stream:
        image = java("java.awt.image.BufferedImage")
        return java("qupath.lib.io.PathIO").readImageData(stream, None, server, image.class_)


def _contents(data: Any) -> tuple[str, dict[str, str]]:
    """The objects, and the properties that are text: they come last in the file, and the manifests are among them."""
    objects = library("Mark").digest(data.getHierarchy().getFlattenedObjectList(None))
    text = java("java.lang.String")
    return str(objects), {
        str(key): str(value) for key, value in data.getProperties().items() if isinstance(value, text)
    }


def _digest(path: Path) -> str:
    if not path.exists():
        return "absent"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
