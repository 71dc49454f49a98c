"""Running a Groovy script over a project, with an outcome for each image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trephine.errors import InputError, QuPathError, TrephineError
from trephine.progress import Progress, silent
from trephine.qupath import project_file
from trephine.qupath.data_file import DataFile
from trephine.qupath.engine import Script
from trephine.qupath.image import Image
from trephine.qupath.jvm import java
from trephine.qupath.outcome import Outcome
from trephine.qupath.sources import SCRIPTS, Setting
from trephine.workspaces.project import ProjectEntry, open_project


def run_script(
    project: Path,
    script: str | Path,
    *,
    settings: Mapping[str, Setting] = {},
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> list[Outcome]:
    """Run a script on each image, and save what it changed. An image on which it fails stays as it was.

    `script` is a Groovy file, or the name or number of one of Trephine's. `settings` replace the values at its top.
    """
    with open_project(project, write=True, remap=remap) as entries:
        if not entries:
            raise InputError(f"{project}: holds no images.")
        compiled = Script(script, settings)
        for entry in entries:
            if not entry.path.exists():
                progress(f"Missing: {entry.path}", 0, len(entries))
        outcomes = []
        for done, entry in enumerate(entries):
            progress(entry.label, done, len(entries))
            name = f"{entry.label} (entry {entry.id})"
            try:
                _run_on(entry, compiled)
                outcomes.append(Outcome(name))
            except TrephineError as error:
                outcomes.append(Outcome(name, error=str(error).removeprefix(f"{entry}: ")))
        return outcomes


def _run_on(entry: ProjectEntry, script: Script) -> None:
    # Loaded anew, because a script may save the project, and would undo what was written for earlier images.
    project = project_file.load(entry.project)
    listed = next((image for image in project.getImageList() if image.getID() == entry.id), None)
    if listed is None:
        raise QuPathError(f"{entry}: has been removed from the project.")
    with entry.image_data() as data:
        server = data.getServer()
        named = java("qupath.lib.images.servers.ImageServerMetadata$Builder")(server.getMetadata()).name(entry.label)
        server.setMetadata(named.build())
        # By this, QuPath finds the entry that an image belongs to.
        data.setProperty("PROJECT_ENTRY_ID", f"{project.getPath().toAbsolutePath()}::{entry.id}")
        data.setChanged(False)
        metadata_before, calibration_before = _metadata(listed), server.getMetadata()

        script.run(data, project)

        if data.getLastSavedPath() is not None:  # The script saved the image by itself.
            entry.data_file = DataFile(entry.data_file.path)
        # QuPath notices only the changes that a script announces, as Trephine's do.
        if data.isChanged() or script.path.parent != SCRIPTS:
            entry.save(data)
        metadata = _metadata(listed)
        changes = {key: metadata.get(key) for key, _ in metadata.items() ^ metadata_before.items()}
        # A pixel size that the script set is kept in the project file, and not with the objects.
        builder = None if server.getMetadata() == calibration_before else Image.of_builder(server.getBuilder()).builder
        if changes or builder:
            project_file.update_entry(entry.project, entry.id, metadata=changes, builder=builder)


def _metadata(listed: Any) -> dict[str, str]:
    return {str(key): str(value) for key, value in listed.getMetadataMap().items()}
