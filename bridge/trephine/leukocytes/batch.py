"""Counting many images, of which one failure stops none of the others."""

import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path

from trephine.leukocytes.count import Count
from trephine.leukocytes.failures import cause
from trephine.leukocytes.folder import CountFolder
from trephine.leukocytes.image import Counted, Options, count_image
from trephine.leukocytes.workers import in_processes
from trephine.progress import Progress, silent
from trephine.results.folder import backup_name
from trephine.results.names import Known
from trephine.results.record import DETECTIONS
from trephine.workspaces.entry import Entry, WriteBack
from trephine.workspaces.files import FileEntry

ANALYSIS = "leukocytes"
SECONDS_BETWEEN_SAVES = 10.0
WORK_PER_SAVE = 30
"""Large tables are saved less often, so that counting takes this many times as long as saving."""
CROPS_PER_WORKER = 60
"""Fewer do not repay a worker's start."""

_Waiting = list[tuple[Known, Entry, WriteBack]]


def count_all(folder: CountFolder, options: Options, workers: int, progress: Progress) -> Count:
    """A project gets an image's cells only once the results folder has them."""
    waiting: _Waiting = []
    due = time.monotonic() + SECONDS_BETWEEN_SAVES
    try:
        with closing(_outcomes(folder, options, workers, progress)) as outcomes:
            for number, (known, entry) in enumerate(folder.slides):
                if time.monotonic() > due and not folder.outdated:
                    start = time.monotonic()
                    folder.save()
                    pause = max(SECONDS_BETWEEN_SAVES, WORK_PER_SAVE * (time.monotonic() - start))
                    _write_back(folder, waiting)
                    due = time.monotonic() + pause
                progress("Typing white cells", number, len(folder.slides))
                outcome = next(outcomes)
                if isinstance(outcome, str):
                    folder.fail(known, outcome)
                    continue
                folder.accept(known, outcome)
                if options.write_back:
                    objects, backup = (folder.path / known.name / name for name in (DETECTIONS, backup_name()))
                    waiting.append(
                        (known, entry, WriteBack(objects, outcome.rois, backup, options.overwrite, ANALYSIS))
                    )
        count = folder.save()
        return count if _write_back(folder, waiting) else folder.save()
    except KeyboardInterrupt:
        if not folder.outdated:
            folder.save()
        raise


def _outcomes(
    folder: CountFolder, options: Options, workers: int, progress: Progress
) -> Generator[Counted | str, None, None]:
    jobs = [(entry, known.name, folder.draft_path(known.name)) for known, entry in folder.slides]
    workers = min(workers, len(jobs) // CROPS_PER_WORKER)
    # Ctrl-C could not stop a whole slide in a worker, and a project would need a JVM in each.
    if workers > 1 and options.cropped and all(isinstance(entry, FileEntry) for entry, _, _ in jobs):
        return in_processes(partial(_attempt, options, silent), jobs, workers)
    return (_attempt(options, _if_long(progress), job) for job in jobs)


def _attempt(options: Options, progress: Progress, job: tuple[Entry, str, Path]) -> Counted | str:
    """The image's cells, or why it failed."""
    entry, name, draft = job
    try:
        if options.write_back and not options.overwrite:
            entry.refuse_if_edited(ANALYSIS)
        return count_image(entry, name, draft, options, progress)
    except Exception as error:
        return cause(error, entry.path)


def _write_back(folder: CountFolder, waiting: _Waiting) -> bool:
    """Empty the list into the workspaces. Returns whether all of it got there."""
    whole = True
    for known, entry, update in waiting:
        try:
            entry.write_back(update)
        except Exception as error:
            folder.fail(known, cause(error, entry.path))
            whole = False
    waiting.clear()
    return whole


def _if_long(progress: Progress) -> Progress:
    """A line for each of a thousand one-tile fields would drown the rest."""
    return lambda task, done, total: (progress if total > 1 else silent)(task, done, total)
