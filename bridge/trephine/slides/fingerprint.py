"""Telling slides apart by their content, without reading gigabytes."""

import hashlib
from pathlib import Path

from trephine.errors import SlideError

WHOLE_UP_TO_BYTES = 64 * 2**20
_END_BYTES = 4 * 2**20
"""Headers and tile indexes lie at the ends, and a recompressed tile moves every entry after it."""
_SAMPLES, _SAMPLE_BYTES = 256, 32 * 2**10


def fingerprint(path: Path | str) -> str:
    """A hash of the slide's content, whatever its name, folder and date.

    Each file of up to 64 MiB counts in full. Of a larger one count its size, both ends and 256 evenly spread pieces.
    """
    path = Path(path)
    digest = hashlib.sha256()
    try:
        for part in path, *_companions(path):
            digest.update(_file_digest(part))
    except OSError as error:
        raise SlideError(f"{path}: cannot be read ({error.strerror}).") from error
    return digest.hexdigest()[:32]


def _companions(path: Path) -> list[Path]:
    """The files that hold an MRXS slide's pixels. Viewers and file managers put others into that folder."""
    folder = path.with_suffix("")
    if path.suffix.lower() != ".mrxs" or not folder.is_dir():
        return []
    parts = (part for part in folder.iterdir() if not part.name.startswith("."))
    return sorted(part for part in parts if part.suffix.lower() == ".dat" or part.name.lower() == "slidedat.ini")


def _file_digest(path: Path) -> bytes:
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= WHOLE_UP_TO_BYTES:
            return hashlib.file_digest(file, "sha256").digest()
        digest = hashlib.sha256(str(size).encode())
        pieces = [(size * index // _SAMPLES, _SAMPLE_BYTES) for index in range(1, _SAMPLES)]
        for start, length in (0, _END_BYTES), *pieces, (size - _END_BYTES, _END_BYTES):
            file.seek(start)
            digest.update(file.read(length))
    return digest.digest()
