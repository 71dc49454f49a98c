"""A results folder, which a kill or a full disk at any moment leaves whole."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import filelock

from trephine.errors import InputError
from trephine.files import write_file
from trephine.results.names import Known, Names, fingerprint_of
from trephine.results.record import DETECTIONS, RECORD, Record, decode, encode, file_hash
from trephine.workspaces.entry import Entry


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch, self._ready = path / ".scratch", path / ".ready"
        if not (path / "names.json").exists() and (path / "slides.csv").exists():
            raise InputError(f"{path}: holds a slides.csv without Trephine's names.json. Choose another folder.")
        self.names = decode(path / "names.json", Names) if (path / "names.json").exists() else Names()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._move_ready()
        records = {known.name: path / known.name / RECORD for known in self.names.slides}
        self.records = {name: decode(file, Record) for name, file in records.items() if file.exists()}

    def claim(self, entry: Entry, in_run: Collection[str]) -> Known:
        """The entry's place in this folder."""
        seen = Known("", _text(entry.name), _text(entry.path), entry.key, fingerprint_of(entry.path))
        return self.names.claim(seen, finished=self.records, in_run=in_run)

    def is_edited(self, name: str) -> bool:
        """Whether the slide's `detections.geojson` is other than Trephine left it."""
        file, record = self.path / name / DETECTIONS, self.records.get(name)
        return file.exists() and (record is None or file_hash(file) != record.detections_hash)

    def backup_path(self, name: str) -> Path:
        return self.path / name / f"replaced-{datetime.now():%Y%m%d-%H%M%S-%f}.geojson"

    def commit(self, name: str, made: Path) -> Record:
        """Make the files in the folder `made` the slide's. One rename decides it; the next run finishes the rest."""
        record = decode(made / RECORD, Record)
        for file in made.iterdir():
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        self.save_names()
        if (made / DETECTIONS).exists() and self.is_edited(name):
            shutil.copy(self.path / name / DETECTIONS, made / self.backup_path(name).name)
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


def _text(name: str | Path) -> str:
    """A file's name may hold bytes that are no text."""
    return os.fsencode(name).decode(errors="replace")


@contextmanager
def open_results(path: Path) -> Iterator[Results]:
    """For this run alone."""
    lock = filelock.FileLock(path / ".lock", blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"{path}: another run is writing to it. Wait for that, or choose another folder.") from error
    except OSError as error:
        raise InputError(f"{path}: results cannot be written there ({error.strerror}).") from error
    try:
        yield Results(path)
    finally:
        shutil.rmtree(path / ".scratch", ignore_errors=True)
        lock.release()
