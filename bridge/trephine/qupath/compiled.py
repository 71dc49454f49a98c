"""The Groovy library as a jar in the user's cache, because compiling it takes as long as a small command."""

import hashlib
import os
import stat
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trephine.files import replacing
from trephine.qupath.sources import library_sources


def library_jar(java: Callable[[str], Any]) -> Path | None:
    """Compiled now, unless these sources were compiled for this QuPath before. None if it cannot be kept."""
    versions = (
        java("qupath.lib.common.GeneralTools").getVersion(),
        java("groovy.lang.GroovySystem").getVersion(),
        java("java.lang.System").getProperty("java.specification.version"),
    )
    made_of = [*(str(version).encode() for version in versions), *(file.read_bytes() for file in library_sources())]
    try:
        jar = _private_cache() / f"library-{hashlib.sha256(bytes(1).join(made_of)).hexdigest()[:16]}.jar"
        if not _is_whole(jar):
            with replacing(jar) as scratch, zipfile.ZipFile(scratch, "w") as archive:
                for one in _compile(java):
                    archive.writestr(f"{str(one.getName()).replace('.', '/')}.class", bytes(one.getBytes()))
    except (OSError, RuntimeError):  # `Path.home` raises the second for a user without a home.
        return None
    return jar


def _private_cache() -> Path:
    """Whoever can write there can run code as this user. On Windows, the user's home keeps others out."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trephine")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        raise PermissionError(f"{folder}: others can write to it.")
    return folder


def _is_whole(jar: Path) -> bool:
    try:
        with zipfile.ZipFile(jar) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False


def _compile(java: Callable[[str], Any]) -> Any:
    unit = java("org.codehaus.groovy.control.CompilationUnit")()
    for file in library_sources():
        unit.addSource(java("java.io.File")(str(file)))
    unit.compile(java("org.codehaus.groovy.control.Phases").CLASS_GENERATION)
    return unit.getClasses()
