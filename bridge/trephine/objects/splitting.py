"""Cutting a GeoJSON stream into its objects, so that a file of gigabytes is never held whole."""

import re
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 8 * 2**30
MAX_OBJECT_BYTES = 128 * 2**20
MAX_OBJECT_VERTICES = 2_000_000
MAX_NESTING = 64
MAX_GZIP_EXPANSION = 200
"""Of the bytes read so far, so that a refusal comes early."""

_CHUNK_BYTES = 2**20
_LIST = re.compile(rb"\s*\[")
_FEATURES = re.compile(rb'"features"\s*:\s*\[')
_ESCAPE = re.compile(rb"\\.", re.DOTALL)


class Splitter:
    """Yields batches of a file's objects as JSON text. Raises ValueError with the cause.

    `read` returns up to so many bytes, and `position` is how far that has got in the file on disk.
    """

    def __init__(self, read: Callable[[int], bytes], position: Callable[[], int]) -> None:
        self._read, self._position = read, position
        self._text = b""
        self._total = 0

    def __iter__(self) -> Iterator[list[bytes]]:
        self._extend()
        self._text = self._text.removeprefix(b"\xef\xbb\xbf")
        if not self._text.lstrip().startswith((b"{", b"[")):
            raise ValueError("is not GeoJSON in UTF-8" if self._text.strip() else "is empty")
        while (start := self._start_of_list()) is None:
            if not self._extend():
                yield [_within_limits(self._text)]
                return
        head, self._text = self._text[:start], self._text[start:]
        yield from self._items()
        while self._extend():
            pass
        if not (self._text.lstrip().startswith(b"]") and _is_json(head + self._text)):
            near = self._text.strip()[:40].decode(errors="replace")
            raise ValueError(f"is truncated or is not valid GeoJSON{f', near {near!r}' if near else ''}")

    def _extend(self) -> bool:
        if len(self._text) > MAX_OBJECT_BYTES:
            raise ValueError(f"has an object of more than {MAX_OBJECT_BYTES // 2**20} MiB, which is the limit")
        # Doubling keeps the cost of scanning a large object again and again in proportion to its size.
        more = self._read(min(max(_CHUNK_BYTES, len(self._text)), MAX_OBJECT_BYTES + 1 - len(self._text)))
        self._text += more
        self._total += len(more)
        check_length(self._total)
        if self._total > _CHUNK_BYTES + MAX_GZIP_EXPANSION * self._position():
            raise ValueError(f"expands more than {MAX_GZIP_EXPANSION} times, which is the limit for gzip")
        return bool(more)

    def _start_of_list(self) -> int | None:
        if bare := _LIST.match(self._text):
            return bare.end()
        places, depths = _braces(self._text)
        for key in _FEATURES.finditer(self._text):
            if depths[np.searchsorted(places, key.start()) - 1] == 1:
                return key.end()
        return None

    def _items(self) -> Iterator[list[bytes]]:
        """Stops at the first thing that is not a complete object after a comma, and leaves the rest in the buffer."""
        separator = b""
        while True:
            text, batch, done = self._text, [], 0
            places, depths = _braces(text)
            before = np.concatenate([[0], depths[:-1]])
            starts, ends = places[(depths == 1) & (before == 0)], places[(depths == 0) & (before == 1)] + 1
            for start, end in zip(starts.tolist(), ends.tolist(), strict=False):
                if text[done:start].strip() != separator:
                    break
                batch.append(_within_limits(text[start:end]))
                done, separator = end, b","
            self._text = text[done:]
            yield batch
            if len(batch) < len(ends) or not self._extend():
                return


def check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_BYTES // 2**30} GiB")


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True


def _within_limits(text: bytes) -> bytes:
    # A vertex has one comma in it and one after it.
    if len(text) > MAX_OBJECT_VERTICES and text.count(b",") > 2 * MAX_OBJECT_VERTICES:
        raise ValueError(f"has an object of more than {MAX_OBJECT_VERTICES:,} vertices, which is the limit")
    return text


def _braces(text: bytes) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Where the braces outside strings are, and the depth after each."""
    places, depths, depth, quotes = [np.empty(0, np.intp)], [np.empty(0, np.int32)], 0, 0
    codes = np.frombuffer(_ESCAPE.sub(b"__", text) if b"\\" in text else text, np.uint8)
    count = 0
    for start in range(0, len(codes), _CHUNK_BYTES):
        part = codes[start : start + _CHUNK_BYTES]
        found = np.flatnonzero((part == ord('"')) | (part == ord("{")) | (part == ord("}")))
        is_quote = part[found] == ord('"')
        found = found[~is_quote & ((quotes + np.cumsum(is_quote)) % 2 == 0)]
        after = depth + np.cumsum(np.where(part[found] == ord("{"), 1, -1), dtype=np.int32)
        quotes, depth, count = quotes + int(is_quote.sum()), int(after[-1]) if len(after) else depth, count + len(found)
        if after.max(initial=0) > MAX_NESTING:
            raise ValueError(f"is nested more than {MAX_NESTING} deep, which is the limit")
        if count > 2 * MAX_OBJECT_VERTICES:
            raise ValueError(f"has an object of more than {MAX_OBJECT_VERTICES:,} parts, which is the limit")
        places.append(found + start)
        depths.append(after)
    return np.concatenate(places), np.concatenate(depths)
