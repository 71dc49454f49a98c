"""The results folder of a count. Images of earlier runs keep their rows, and a kill or a full disk leaves it whole."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec

from trephine.errors import InputError
from trephine.files import replacing, write_file
from trephine.leukocytes.count import CELLS, Count, Image, read_rows
from trephine.leukocytes.gallery import Gallery
from trephine.leukocytes.image import Counted, Options
from trephine.reports.leukocytes import write_count_report
from trephine.results.folder import backup_name, lock_folder
from trephine.results.names import Known, Names
from trephine.results.record import DETECTIONS, FORMAT_VERSION, RECORD, REPORT, decode, encode, file_hash
from trephine.workspaces.entry import Entry
from trephine_models.leukocytes.storage import model_hash

_SCRATCH, _READY = ".count-scratch", ".count-ready"


class _Record(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    software_version: str
    model_hash: str
    network: str
    names: Names
    images: dict[str, Image]


class CountFolder:
    """Nothing in it changes until `save`, since the tables, `run.json` and the images' cells must agree."""

    def __init__(self, path: Path, entries: Sequence[Entry], options: Options) -> None:
        self.path, self._options, self._gallery = path, options, Gallery()
        self._next, self._ready = path / _SCRATCH / "next", path / _READY
        self._failed: dict[str, str] = {}
        self._move_ready()
        if (path / "slides.csv").exists() or ((path / CELLS).exists() and not (path / RECORD).exists()):
            raise InputError(f"{path}: holds results that are not a white-cell count. Choose another folder.")
        self._record = _Record(
            software_version=version("trephine"),
            model_hash=model_hash(options.model),
            network=options.network,
            names=Names(),
            images={},
        )
        earlier = decode(path / RECORD, _Record) if (path / RECORD).exists() else self._record
        self._record.names, self._record.images = earlier.names, dict(earlier.images)
        self._saved = dict(earlier.images)
        in_run = {str(entry.path) for entry in entries}
        claim = partial(self._record.names.claim, finished=self._saved, in_run=in_run)
        self.slides = [(claim(Known.of(entry)), entry) for entry in entries]
        alike = (earlier.model_hash, earlier.network) == (self._record.model_hash, options.network)
        self._rows = read_rows(path) if alike else {}
        self.outdated = set() if alike else set(earlier.images)
        """Images that only another model or network has typed. While there are any, nothing can be saved."""
        if others := self.outdated - {known.name for known, _ in self.slides}:
            raise InputError(
                f"{path}: holds {len(others)} other images that were typed by another model or network, and one "
                "count cannot mix them. Choose another folder."
            )

    def draft_path(self, name: str) -> Path:
        """Where the image's cells go as they are found."""
        return self.path / _SCRATCH / "drafts" / name / DETECTIONS

    def accept(self, known: Known, counted: Counted) -> None:
        """Take the image's rows and its draft in place of its earlier ones."""
        draft = self.draft_path(known.name)
        image = Image(counted.warnings, counted.roi_source, counted.scale_source, len(counted.rows), file_hash(draft))
        self._next.mkdir(exist_ok=True)
        draft.parent.rename(self._next / known.name)
        self._record.images[known.name], self._rows[known.name], known.error = image, counted.rows, ""
        self.outdated.discard(known.name)
        self._gallery.absorb(counted.gallery)

    def fail(self, known: Known, why: str) -> None:
        self._failed[known.name] = known.error = why

    def save(self) -> Count:
        """One rename decides it; if the run ends after that, the next one moves the rest into place."""
        if self.outdated:
            raise InputError(
                f"{self.path}: was left as it is, since {len(self.outdated)} of its images, typed by another model or "
                f"network, could not be typed again. Choose another folder, or mend this: "
                f"{self._failed[min(self.outdated)]}"
            )
        self._move_ready()  # Ctrl-C may have cut the last save short.
        for made in list(self._next.glob(f"*/{DETECTIONS}")):
            self._keep_if_edited(made.parent.name)
        record, types = self._record, self._options.model.types
        count = Count.of(self.path, record.names.slides, record.images, self._rows, types, self._failed)
        count.write_tables(self._next)
        write_count_report(self._next / REPORT, count, self._gallery, self._options)
        write_file(self._next / RECORD, encode(record))
        self._next.rename(self._ready)
        self._saved = dict(record.images)
        self._move_ready()
        return count

    def _keep_if_edited(self, name: str) -> None:
        file, saved = self.path / name / DETECTIONS, self._saved.get(name)
        if file.exists() and (saved is None or file_hash(file) != saved.detections_hash):
            with replacing(self._next / name / backup_name()) as copy:
                shutil.copyfile(file, copy)

    def _move_ready(self) -> None:
        if self._ready.exists():
            _move_into(self._ready, self.path)


def _move_into(source: Path, target: Path) -> None:
    for item in sorted(source.iterdir(), key=lambda item: (item.is_file(), item.name in (RECORD, DETECTIONS))):
        if item.is_dir() and (target / item.name).exists():
            _move_into(item, target / item.name)
        else:
            item.replace(target / item.name)
    source.rmdir()


@contextmanager
def open_folder(path: Path, entries: Sequence[Entry], options: Options) -> Iterator[CountFolder]:
    """For this run alone."""
    with lock_folder(path):
        shutil.rmtree(path / _SCRATCH, ignore_errors=True)
        try:
            yield CountFolder(path, entries, options)
        except OSError as error:
            raise InputError(f"{path}: results cannot be written there ({error.strerror}).") from error
        finally:
            shutil.rmtree(path / _SCRATCH, ignore_errors=True)
