"""Counting many images, of which one failure stops none of the others."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from trephine.errors import TrephineError
from trephine.leukocytes.folder import Folder
from trephine.leukocytes.image import Counted, Options, count_image
from trephine.progress import Progress, silent
from trephine.workspaces.entry import WriteBack
from trephine.workspaces.files import FileEntry

ANALYSIS = "leukocytes"
THREADS = min(os.cpu_count() or 1, 3)
"""More would only wait for the interpreter's lock."""


def count_all(folder: Folder, options: Options, progress: Progress) -> None:
    def count(number: int) -> Counted:
        known, entry = folder.slides[number]
        if options.write_back and not options.overwrite:
            entry.refuse_if_edited(ANALYSIS)
        return count_image(entry, known.name, folder.objects_path(known.name), options, _if_long(progress))

    # Only crops are counted ahead in threads: Ctrl-C could not stop a slide there.
    ahead = options.cropped and all(isinstance(entry, FileEntry) for _, entry in folder.slides)
    numbers = range(len(folder.slides))
    with ThreadPoolExecutor(THREADS) as pool:
        results = _ahead(pool, count, numbers) if ahead else (partial(count, number) for number in numbers)
        for number, result in enumerate(results):
            known, entry = folder.slides[number]
            progress("Typing white cells", number, len(numbers))
            try:
                counted = result()
                objects = folder.accept(known, counted)
                if options.write_back:
                    backup = folder.backup_path(known.name)
                    entry.write_back(WriteBack(objects, counted.rois, backup, options.overwrite, ANALYSIS))
            except (TrephineError, OSError) as error:
                folder.fail(known, str(error).encode(errors="replace").decode())


def _ahead(
    pool: ThreadPoolExecutor, count: Callable[[int], Counted], numbers: range
) -> Iterator[Callable[[], Counted]]:
    """Results in order, of which only a few are in hand at a time."""
    waiting: deque[Future[Counted]] = deque()
    for number in numbers:
        waiting.append(pool.submit(count, number))
        if len(waiting) > 2 * THREADS:
            yield waiting.popleft().result
    yield from (future.result for future in waiting)


def _if_long(progress: Progress) -> Progress:
    """A line for each of a thousand one-tile fields would drown the rest."""
    return lambda task, done, total: (progress if total > 1 else silent)(task, done, total)
