"""Putting the Groovy scripts into a project."""

import itertools
from pathlib import Path

from trephine.files import write_file
from trephine.qupath.project_file import locate
from trephine.qupath.sources import LIBRARY, library_sources, script_text, shipped_scripts


def install_scripts(project: Path) -> list[Path]:
    """Put the scripts, pointing at this Python, into a project's script menu. Needs no Java.

    A script that differs, as it does once its settings have been changed, is kept with the extension `.old`.
    """
    folder = locate(project).parent / "scripts"
    for source in library_sources():
        write_file(folder / LIBRARY / source.name, source.read_bytes())
    for source in shipped_scripts():
        target, content = folder / source.name, script_text(source).encode()
        if target.exists() and target.read_bytes() != content:
            names = (target.with_suffix(f".{number}.old") for number in itertools.count(1))
            write_file(next(name for name in names if not name.exists()), target.read_bytes())
        write_file(target, content)
    return [folder / source.name for source in shipped_scripts()]
