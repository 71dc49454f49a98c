"""From what the user names to the images that it stands for."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from trephine.errors import InputError
from trephine.workspaces.entry import Entry
from trephine.workspaces.files import Folder

Inputs = Path | str | Iterable[Path | str]
"""Slides, folders of slides, `.qpproj` files or their folders."""


def as_paths(inputs: Inputs) -> list[Path]:
    """Absolute, each once. Links are not followed: a link's own name and folder are the slide's."""
    named = [inputs] if isinstance(inputs, str | Path) else inputs
    return list(dict.fromkeys(Path(one).parent.resolve() / Path(one).name for one in named))


@contextmanager
def open_inputs(inputs: Inputs, *, write: bool, remap: Mapping[str, str] = {}) -> Iterator[list[Entry]]:
    """Every image once, in order. A file that does not exist is an entry too, which fails when it is opened."""
    folder = cache(Folder)
    entries: list[Entry] = []
    with ExitStack() as stack:
        for path in as_paths(inputs):
            if path.suffix.lower() == ".qpproj" or (path.is_dir() and any(path.glob("*.qpproj"))):
                from trephine.workspaces.project import open_project

                found: list[Entry] = list(stack.enter_context(open_project(path, write=write, remap=remap)))
            elif path.suffix == ".qupath-image":
                from trephine.workspaces.open_image import OpenImage

                found = [OpenImage.load(path)]
            elif path.is_dir():
                found = [folder(path).entry(slide) for slide in folder(path).slides]
            else:
                found = [folder(path.parent).entry(path)]
            if not found:
                raise InputError(f"{path}: holds no slides. Folders inside a folder are not searched.")
            entries += found
        yield list({(entry.path, entry.key): entry for entry in entries}.values())
