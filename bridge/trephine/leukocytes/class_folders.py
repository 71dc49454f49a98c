"""A folder with a sub-folder of pictures for each type, and its optional `labels.csv`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trephine.errors import InputError
from trephine.leukocytes.cell_types import NOT_TYPES, type_name
from trephine.leukocytes.failures import printable
from trephine.tables import is_missing, read_table
from trephine.workspaces.entry import Entry
from trephine.workspaces.files import Folder
from trephine_models.leukocytes.graphs import ATTRIBUTES

_COLUMNS = tuple(column for of_node in ATTRIBUTES.values() for column in of_node)
_UNREAD_PICTURES = (".bmp", ".gif", ".webp", ".heic", ".jp2")


@dataclass(frozen=True)
class Picture:
    entry: Entry
    label: str
    attributes: Mapping[str, str]


def in_class_folders(root: Path) -> tuple[list[Picture], list[str]]:
    """The pictures, and notes on what was passed over. There are none if `root` is not laid out like that."""
    if not root.is_dir() or any(root.glob("*.qpproj")):
        return [], []
    folders = {path: Folder(path) for path in sorted(root.glob("[!.]*")) if type_name(path.name) not in NOT_TYPES}
    entries = [folder.entry(file) for folder in folders.values() for file in folder.slides]
    if not entries:
        return [], []
    said, notes = _attributes(root / "labels.csv", [entry.path for entry in entries])
    inside = [item for path in folders for item in sorted(path.glob("[!.]*"))]
    unread = Folder(root).slides + [item for item in inside if item.suffix.lower() in _UNREAD_PICTURES]
    unread += [file for item in inside if item.is_dir() for file in Folder(item).slides]
    if unread:
        notes.append(
            f"{len(unread)} images, such as {printable(unread[0].relative_to(root))}, were not read. Only PNG, JPEG "
            "and TIFF files that lie directly in a type's folder are."
        )
    return [Picture(entry, type_name(entry.path.parent.name), said.get(entry.path, {})) for entry in entries], notes


def _attributes(table: Path, files: Sequence[Path]) -> tuple[dict[Path, dict[str, str]], list[str]]:
    """What the table says of each file, which it names with or without the type's folder."""
    if not table.exists():
        return {}, []
    by_name = defaultdict(list)
    for file in files:
        for name in file.name, f"{file.parent.name}/{file.name}":
            by_name[name].append(file)
    said: dict[Path, dict[str, str]] = {}
    unmatched = []
    for row in read_table(table, required=["file"], known=_COLUMNS, text=True).to_dict("records"):
        name = "/".join(row["file"].replace("\\", "/").split("/")[-2:])
        attributes = {column: row[column] for column in _COLUMNS if not is_missing(row.get(column, ""))}
        fits = by_name.get(name, [])
        if not attributes:
            continue
        if len(fits) > 1:
            both = " and ".join(f"{file.parent.name}/{name}" for file in fits)
            raise InputError(f"{table}: {name!r} fits {both}. Give each file with its folder.")
        if not fits:
            unmatched.append(row["file"])
        elif said.setdefault(fits[0], attributes) != attributes:
            raise InputError(f"{table}: has conflicting rows for {name!r}. Keep one.")
    return said, [f"{len(unmatched)} rows of labels.csv, such as {unmatched[0]!r}, fit no image."] if unmatched else []
