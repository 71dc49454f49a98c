"""Wording why one image of many failed."""

from pathlib import Path

from trephine.errors import TrephineError


def printable(text: object) -> str:
    """A file's name may hold bytes that are no text."""
    return str(text).encode(errors="replace").decode()


def cause(error: Exception, image: Path) -> str:
    if isinstance(error, TrephineError):
        return printable(error)
    return printable(f"{image}: failed with {type(error).__name__}: {error}")
