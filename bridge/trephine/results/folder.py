"""A results folder, which a kill or a full disk at any moment leaves whole."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import filelock

from trephine.errors import InputError
from trephine.files import flush_to_disk, write_file
from trephine.results.names import RESERVED, Known, Names
from trephine.results.record import DETECTIONS, RECORD, Record, decode, encode, file_hash
from trephine.workspaces.entry import Entry


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch, self._ready = path / ".scratch", path / ".ready"
        if not (path / "names.json").exists() and (found := [name for name in RESERVED if (path / name).exists()]):
            raise InputError(f"{path}: holds a {found[0]} that is not from an analysis. Choose another folder.")
        self.names = decode(path / "names.json", Names) if (path / "names.json").exists() else Names()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._move_ready()
        records = {known.name: path / known.name / RECORD for known in self.names.slides}
        self.records = {name: decode(file, Record) for name, file in records.items() if file.exists()}

    def claim(self, entry: Entry, in_run: Collection[str]) -> Known:
        """The entry's place in this folder."""
        return self.names.claim(Known.of(entry), finished=self.records, in_run=in_run)

    def is_edited(self, name: str) -> bool:
        """Whether the slide's `detections.geojson` is other than Trephine left it."""
        file, record = self.path / name / DETECTIONS, self.records.get(name)
        return file.exists() and (record is None or file_hash(file) != record.detections_hash)

    def commit(self, name: str, made: Path) -> Record:
        """Make the files in the folder `made` the slide's. One rename decides it; the next run finishes the rest."""
        record = decode(made / RECORD, Record)
        for file in made.iterdir():
            flush_to_disk(file)
        self.save_names()
        if (made / DETECTIONS).exists() and self.is_edited(name):
            shutil.copy(self.path / name / DETECTIONS, made / backup_name())
        self._ready.mkdir(exist_ok=True)
        made.rename(self._ready / name)
        self._move_ready()
        self.records[name] = record
        return record

    def save_names(self) -> None:
        write_file(self.path / "names.json", encode(self.names))

    def _move_ready(self) -> None:
        for ready in self._ready.glob("*"):
            (self.path / ready.name).mkdir(exist_ok=True)
            for file in sorted(ready.iterdir(), key=lambda file: file.name == RECORD):
                file.replace(self.path / ready.name / file.name)
            ready.rmdir()
        with suppress(FileNotFoundError):
            self._ready.rmdir()


def backup_name() -> str:
    """For edited objects that are about to be replaced."""
    return f"replaced-{datetime.now():%Y%m%d-%H%M%S-%f}.geojson"


def lock_folder(path: Path) -> filelock.AcquireReturnProxy:
    """Make the folder, and keep other runs out of it until the `with` block ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(path / ".lock", blocking=False).acquire()
    except filelock.Timeout as error:
        raise InputError(f"{path}: another run is writing to it. Wait for that, or choose another folder.") from error
    except OSError as error:
        raise InputError(f"{path}: results cannot be written there ({error.strerror}).") from error


@contextmanager
def open_results(path: Path) -> Iterator[Results]:
    with lock_folder(path):
        results = Results(path)
        try:
            yield results
        finally:
            shutil.rmtree(results.scratch, ignore_errors=True)
