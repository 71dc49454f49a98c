"""The image that a Groovy script is running on, with its annotations as they stand in QuPath, saved or not.

The script puts a request file and `annotations.geojson` into a scratch folder, and finds the answer there.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trephine.errors import QuPathError
from trephine.files import write_file
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.qupath.image import Image
from trephine.slides.open import slide_stem
from trephine.slides.slide import Slide
from trephine.workspaces.entry import WriteBack
from trephine.workspaces.project import entry_key

FORMAT_VERSION = 1


@dataclass(frozen=True)
class OpenImage:
    """Implements `Entry`. The script, which has the hierarchy, checks for edits and brings the objects in."""

    folder: Path
    image: Image
    key: str

    @classmethod
    def load(cls, request: Path) -> Self:
        content = json.loads(request.read_bytes())
        if content.get("format") != FORMAT_VERSION:
            raise QuPathError(
                "These scripts are from another version of Trephine. Run `trephine qupath install-scripts`."
            )
        image = Image(content["builder"])
        if "entry" in content:
            key = entry_key(content["projectCreated"], content["entry"])
        else:
            key = "" if image.is_plain else hashlib.sha256(json.dumps(image.builder).encode()).hexdigest()[:16]
        return cls(request.parent, image, key)

    @property
    def name(self) -> str:
        return slide_stem(self.path)

    @property
    def path(self) -> Path:
        return self.image.path

    def open_slide(self) -> AbstractContextManager[Slide]:
        return self.image.open_slide()

    def annotations(self) -> list[Feature]:
        return list(read_features(self.folder / "annotations.geojson"))

    @contextmanager
    def current_objects(self) -> Iterator[Path | None]:
        yield None

    def refuse_if_edited(self, analysis: str = "marrow") -> None:
        """See the class."""

    def write_back(self, update: WriteBack) -> None:
        self.answer(update.objects.parent)

    def answer(self, path: Path) -> None:
        """Tell the script where what it asked for is."""
        write_file(self.folder / "answer.txt", str(path))
