"""GeoJSON files as QuPath writes and reads them."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from trephine.errors import InputError
from trephine.files import replacing
from trephine.objects.decoding import decode
from trephine.objects.feature import Feature
from trephine.objects.splitting import MAX_NESTING, Splitter, check_length
from trephine.objects.stream import open_stream

_BAD_CONTENT = ValueError, msgspec.DecodeError


def read_features(path: Path | str) -> Iterator[Feature]:
    """Each object of a file, in order, holding about a megabyte of the file at a time.

    Areas are repaired, and one that encloses nothing is an empty polygon. A fault raises `InputError` when it is
    reached, so act on the objects only once the last has been read.
    """
    path = Path(path)
    try:
        check_length(path.stat().st_size)
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            done = 0
            for texts in Splitter(stream.read, file.tell):
                yield from _decode_batch(texts, done)
                done += len(texts)
    except _BAD_CONTENT as error:
        raise InputError(f"{path}: {error}. Export the objects from QuPath again, as GeoJSON.") from error
    except RecursionError as error:
        raise InputError(f"{path}: is nested more than {MAX_NESTING} deep, which is the limit.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: is a truncated or damaged gzip file ({error}).") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error


def _decode_batch(texts: list[bytes], done: int) -> list[Feature]:
    try:
        return decode(texts)
    except _BAD_CONTENT:
        for number, text in enumerate(texts, done + 1):
            try:
                decode([text])
            except _BAD_CONTENT as error:
                cause = "its text is not UTF-8" if isinstance(error, UnicodeError) else error
                raise ValueError(f"object {number} cannot be read: {cause}") from error
        raise


def write_features(path: Path | str, features: Iterable[Feature]) -> None:
    """Replace `path` in one step with a FeatureCollection. Objects of which no outline is left are not written."""
    with replacing(Path(path)) as scratch, open_stream(scratch) as stream:
        stream.write_features(features)
