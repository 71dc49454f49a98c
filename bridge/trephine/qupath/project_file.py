"""The `.qpproj` file, which lists a project's images."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trephine.errors import QuPathError
from trephine.files import write_file
from trephine.qupath.jvm import java, java_errors

_LOCK_WAIT_S = 600


def locate(path: Path) -> Path:
    """The project file, given it or its folder."""
    path = Path(path).absolute()
    found = sorted(path.glob("[!.]*.qpproj")) if path.is_dir() else [path] if path.is_file() else []
    if not found or found[0].suffix.lower() != ".qpproj":
        raise QuPathError(f"{path}: is not a QuPath project. Name a .qpproj file or the folder that holds one.")
    if len(found) > 1:
        raise QuPathError(f"{path}: holds several projects ({', '.join(file.name for file in found)}). Name one.")
    return found[0]


def load(file: Path) -> Any:
    """QuPath's `Project`. paquo's own class is not used: to write, it opens every image, and saves after errors too."""
    with java_errors(f"{file}: cannot be read as a QuPath project"):
        project_io, image = java("qupath.lib.projects.ProjectIO"), java("java.awt.image.BufferedImage")
        return project_io.loadProject(java("java.io.File")(str(file)), image.class_)


def update_entry(
    file: Path, entry_id: str, *, metadata: Mapping[str, str | None], builder: Mapping[str, Any] | None = None
) -> None:
    """Change one image's metadata (None removes a key) and builder, in the file as it now stands.

    QuPath's own save would undo what others changed since loading, and leaves no project file for a moment.
    """
    with locked(file.parent):
        content = json.loads(file.read_bytes())
        entry = next((image for image in content["images"] if str(image["entryID"]) == entry_id), None)
        if entry is None:
            raise QuPathError(f"{file}: entry {entry_id} has been removed from the project.")
        merged = {**entry.get("metadata", {}), **metadata}
        entry["metadata"] = {key: value for key, value in merged.items() if value is not None}
        entry["serverBuilder"] = builder or entry["serverBuilder"]
        write_file(file, json.dumps(content, indent=2, ensure_ascii=False))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs of Trephine from writing in `folder`. The system frees the lock of a run that is killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".trephine.lock", timeout=_LOCK_WAIT_S):
            yield
    except Timeout as error:
        raise QuPathError(f"{folder}: another run of Trephine is writing here. Try again when it ends.") from error
    except OSError as error:
        raise QuPathError(
            f"{error.filename or folder}: cannot be written ({error.strerror}), so the project is as it was. "
            "To analyse without changing it, pass --no-write-back."
        ) from error
