"""Spreading slides over a Dask cluster. Workers read slides and write scratch files; the client does the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from trephine.analysis.slide import Job, analyze_slide
from trephine.errors import TrephineError, UsageError
from trephine.progress import Progress
from trephine.results.names import Known
from trephine_models.cmlcgan.device import choose_device

CONNECT_SECONDS = 15


def _on_worker(job: Job) -> Path:
    if not job.scratch.parent.is_dir():
        raise TrephineError(f"{job.scratch.parent}: a worker cannot see this folder. Use one that all machines share.")
    return analyze_slide(replace(job, options=replace(job.options, device=choose_device(job.options.device))))


def analyze_on_cluster(
    address: str,
    jobs: Sequence[tuple[Known, Job]],
    accept: Callable[[Known, Job, Path], None],
    fail: Callable[[Known, BaseException], None],
    progress: Progress,
) -> None:
    """The scheduler gives the slide of a worker that dies to another."""
    try:
        from dask.distributed import Client, as_completed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask. Install Trephine with its `dask` extra.") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TrephineError(f"No Dask scheduler answers at {address} ({error}).") from error
    with client:
        futures = {client.submit(_on_worker, job, pure=False): (known, job) for known, job in jobs}
        progress("Waiting for the workers", 0, len(jobs))
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            known, job = futures.pop(future)
            try:
                made = future.result()
            except Exception as error:
                fail(known, error)
            else:
                accept(known, job, made)
            future.release()
            progress(f"Finished {known.name}", done, len(jobs))
