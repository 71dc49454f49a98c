"""`names.json`: which slide each name in a results folder stands for."""

import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, cached_property
from pathlib import Path

import msgspec

from trephine.errors import SlideError
from trephine.results.record import FORMAT_VERSION
from trephine.slides.fingerprint import fingerprint
from trephine.workspaces.entry import Entry

RESERVED = (
    *("slides.csv", "rois.csv", "index.html", "names.json"),
    *("cells.csv", "images.csv", "differential.csv", "run.json", "report.html"),
)


def fingerprint_of(path: Path | str) -> str:
    """Empty for a file that cannot be read. Opening it as a slide will say why."""
    try:
        return fingerprint(path)
    except SlideError:
        return ""


class Known(msgspec.Struct):
    name: str
    stem: str
    path: str
    key: str
    fingerprint: str
    """Empty while the file has never been readable."""
    error: str = ""
    """Why the last run failed, if it did."""

    @classmethod
    def of(cls, entry: Entry) -> "Known":
        """As yet without a name."""
        # A file's name may hold bytes that are no text.
        stem, path = (os.fsencode(name).decode(errors="replace") for name in (entry.name, entry.path))
        return cls("", stem, path, entry.key, fingerprint_of(entry.path))


class Names(msgspec.Struct, dict=True):
    format_version: int = FORMAT_VERSION
    slides: list[Known] = msgspec.field(default_factory=list)

    def claim(self, seen: Known, *, finished: Collection[str], in_run: Collection[str]) -> Known:
        """The slide that `seen` is, under the name that it has or now gets.

        `finished` are the names that have results, and `in_run` the paths of this run's slides.
        """
        in_place = [known for known in self._index[seen.key, seen.path] if known.path == seen.path]
        twins = [k for k in self._index[seen.key, seen.fingerprint] if "" != k.fingerprint == seen.fingerprint]
        candidates = itertools.chain(
            (known for known in in_place if known.fingerprint == seen.fingerprint),
            # Moved or renamed, or copied under its own name. A copy under another name is a slide of its own.
            (k for k in twins if k.stem == seen.stem and k.path not in in_run),
            (k for k in twins if self._fingerprint_at(k.path) != k.fingerprint),
            # A file that has never given results was mended, or one that has is now missing.
            (known for known in reversed(in_place) if known.name not in finished or not seen.fingerprint),
        )
        known = next(candidates, None)
        if known is None:
            known = msgspec.structs.replace(seen, name=self._free_name(seen.stem))
            self.slides.append(known)
        known.path, known.fingerprint = seen.path, seen.fingerprint or known.fingerprint
        for mark in known.path, known.fingerprint:
            self._index[known.key, mark].append(known)
        return known

    @cached_property
    def _fingerprint_at(self) -> Callable[[str], str]:
        return cache(fingerprint_of)

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[Known]]:
        """By key and any path or fingerprint that a slide has had: a count of white cells may name 100,000 images."""
        index = defaultdict(list)
        for known in self.slides:
            for mark in known.path, known.fingerprint:
                index[known.key, mark].append(known)
        return index

    @cached_property
    def _taken(self) -> set[str]:
        return {_folded(name) for name in (*RESERVED, *(known.name for known in self.slides))}

    def _free_name(self, stem: str) -> str:
        """Usable as a folder's name, and unlike any other."""
        plain = re.sub(r"[/\\\x00-\x1f]|^[.\s]|[.\s]$", "_", stem) or "_"
        names = itertools.chain([plain], (f"{plain}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if _folded(name) not in self._taken)
        self._taken.add(_folded(name))
        return name


def _folded(name: str) -> str:
    """Some file systems ignore letter case and the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()
