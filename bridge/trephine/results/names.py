"""`names.json`: which slide each name in a results folder stands for."""

import itertools
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import msgspec

from trephine.errors import SlideError
from trephine.results.record import FORMAT_VERSION
from trephine.slides.fingerprint import fingerprint

RESERVED = ("slides.csv", "rois.csv", "index.html", "names.json")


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


class Names(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    slides: list[Known] = msgspec.field(default_factory=list)

    def claim(self, seen: Known, *, finished: Collection[str], in_run: Collection[str]) -> Known:
        """The slide that `seen` is, under the name that it has or now gets.

        `finished` are the names that have results, and `in_run` the paths of this run's slides.
        """
        same_key = [known for known in self.slides if known.key == seen.key]
        in_place = [known for known in same_key if known.path == seen.path]
        twins = [known for known in same_key if seen.fingerprint and known.fingerprint == seen.fingerprint]
        candidates = itertools.chain(
            (known for known in in_place if known.fingerprint == seen.fingerprint),
            # Moved or renamed, or copied under its own name. A copy under another name is a slide of its own.
            (
                k
                for k in twins
                if (k.stem == seen.stem and k.path not in in_run) or fingerprint_of(k.path) != k.fingerprint
            ),
            # A file that has never given results was mended, or one that has is now missing.
            (known for known in reversed(in_place) if known.name not in finished or not seen.fingerprint),
        )
        if known := next(candidates, None):
            known.path, known.fingerprint = seen.path, seen.fingerprint or known.fingerprint
            return known
        seen.name = self._free_name(seen.stem)
        self.slides.append(seen)
        return seen

    def _free_name(self, stem: str) -> str:
        """Usable as a folder's name, and unlike any other even where letter case and accents' encoding do not count."""

        def folded(name: str) -> str:
            return unicodedata.normalize("NFC", name).casefold()

        plain = re.sub(r"[/\\\x00-\x1f]|^[.\s]|[.\s]$", "_", stem) or "_"
        taken = {folded(name) for name in (*RESERVED, *(known.name for known in self.slides))}
        names = itertools.chain([plain], (f"{plain}-{number}" for number in itertools.count(2)))
        return next(name for name in names if folded(name) not in taken)
