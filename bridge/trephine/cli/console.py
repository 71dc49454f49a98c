"""What commands show while they work."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from trephine.progress import Progress

SECONDS_BETWEEN_LINES = 2.0


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show progress on stderr: a bar in a terminal, else lines of the form `[done/total] task`."""
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    with progress.Progress(
        *columns, progress.MofNCompleteColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        row = bar.add_task("Starting", total=None)
        yield lambda task, done, total: bar.update(row, description=task, completed=done, total=total)


def _lines() -> Progress:
    last_task, last_time = "", 0.0

    def report(task: str, done: int, total: int) -> None:
        nonlocal last_task, last_time
        if task != last_task or time.monotonic() - last_time >= SECONDS_BETWEEN_LINES:
            last_task, last_time = task, time.monotonic()
            print(f"[{done}/{total}] {task}", file=sys.stderr, flush=True)

    return report
