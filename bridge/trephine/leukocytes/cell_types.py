"""The names of cell types, in models and tables and as QuPath's classes."""

from trephine.leukocytes.failures import printable
from trephine_models.leukocytes.model import UNCLASSIFIED

UNCLASSIFIED_CLASS = "Unclassified leukocyte"
"""Plain `Unclassified` is what QuPath shows for an object without a class."""
NOT_TYPES = ("", UNCLASSIFIED, UNCLASSIFIED_CLASS.casefold())


def type_name(name: str | None) -> str:
    """A class or a folder's name as models and tables spell it."""
    return " ".join(printable(name or "").split()).casefold()


def class_name(label: str) -> str:
    return UNCLASSIFIED_CLASS if label == UNCLASSIFIED else label.capitalize()
