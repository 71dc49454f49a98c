"""Cells of known type, from folders of classes or from QuPath annotations."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import shapely

from trephine.errors import InputError, TrephineError
from trephine.leukocytes.image import UNCLASSIFIED_CLASS
from trephine.leukocytes.regions import type_name
from trephine.leukocytes.scanning import FINEST_RED_CELL_PX, cells_in, read_single, scale_of
from trephine.objects import classes
from trephine.objects.geometry import valid_for_qupath
from trephine.progress import Progress
from trephine.tables import is_missing, read_table
from trephine.workspaces.discovery import Inputs, as_paths, open_inputs
from trephine.workspaces.entry import Entry
from trephine.workspaces.files import Folder
from trephine_models.leukocytes.examples import Example
from trephine_models.leukocytes.finding import only_cell
from trephine_models.leukocytes.graphs import ATTRIBUTES
from trephine_models.leukocytes.model import FEWEST_CELLS, UNCLASSIFIED

NOT_TYPES = ("", UNCLASSIFIED, type_name(UNCLASSIFIED_CLASS))
ADVICE = (
    "Give a folder with a sub-folder of images for each type, or slides whose annotations have the types as classes."
)


@dataclass
class Labelled:
    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why each input that failed did."""


def gather(inputs: Inputs, mpp: float | None, progress: Progress, *, for_training: bool) -> Labelled:
    """Every labelled cell once. `for_training` leaves out the types that have too few."""
    labelled = Labelled()
    with ExitStack() as stack:
        sources: list[tuple[Entry, Callable[[], list[Example]]]] = []
        for path in as_paths(inputs):
            if pictures := list(_in_class_folders(path)):
                sources += [(entry, partial(_of_picture, entry, label, said, mpp)) for entry, label, said in pictures]
            else:
                entries = stack.enter_context(open_inputs(path, write=False))
                sources += [(entry, partial(_of_annotations, entry, mpp)) for entry in entries]
        for number, (entry, read) in enumerate(sources):
            progress("Measuring labelled cells", number, len(sources))
            try:
                examples = read()
            except TrephineError as error:
                labelled.errors.append(str(error).encode(errors="replace").decode())
                continue
            labelled.examples += examples
            if lost := sum(not one.found for one in examples):
                name = entry.path.name.encode(errors="replace").decode()
                labelled.notes.append(f"{name}: no single white cell was found for {lost} of its labels.")
    _drop_repeats(labelled)
    if for_training:
        _drop_rare(labelled)
    if not labelled.examples:
        causes = " ".join((labelled.errors + labelled.notes)[:3])
        raise InputError(f"{', '.join(map(str, as_paths(inputs)))}: has no labelled cells to use. {causes or ADVICE}")
    return labelled


def _in_class_folders(root: Path) -> Iterator[tuple[Entry, str, Mapping[str, str]]]:
    if not root.is_dir() or any(root.glob("*.qpproj")):
        return
    folders = {path: Folder(path) for path in sorted(root.glob("[!.]*")) if type_name(path.name) not in NOT_TYPES}
    said = _attributes(root / "labels.csv") if any(folder.slides for folder in folders.values()) else {}
    for path, folder in folders.items():
        for file in folder.slides:
            yield (
                folder.entry(file),
                type_name(path.name),
                said.get(f"{path.name}/{file.name}", said.get(file.name, {})),
            )


def _attributes(path: Path) -> dict[str, dict[str, str]]:
    """What the optional table says of each file."""
    if not path.exists():
        return {}
    columns = [column for of_node in ATTRIBUTES.values() for column in of_node]
    rows = read_table(path, required=["file"], known=columns, text=True).to_dict("records")
    return {
        row["file"].replace("\\", "/"): {name: row[name] for name in columns if not is_missing(row.get(name, ""))}
        for row in rows
    }


def _of_picture(entry: Entry, label: str, attributes: Mapping[str, str], mpp: float | None) -> list[Example]:
    with entry.open_slide() as slide:
        placed, _ = read_single(slide, mpp, only_cell)
    return [Example.of(placed.cell if placed else None, label, attributes)]


def _of_annotations(entry: Entry, mpp: float | None) -> list[Example]:
    """A point labels the cell under it, and an area every white cell whose centre it holds."""
    marks = [
        (type_name(one.classification), part)
        for one in entry.annotations()
        if type_name(one.classification) not in NOT_TYPES and not classes.known_class(one.classification)
        for part in shapely.get_parts(one.geometry)
    ]
    if not marks:
        return []
    tree, examples, used = shapely.STRtree([part for _, part in marks]), [], set()
    with entry.open_slide() as slide:
        image = shapely.box(0, 0, *slide.size_px)
        marked = shapely.union_all(tree.geometries)
        if not marked.intersects(image):
            raise InputError(f"{entry.path}: its annotations lie outside the image; they may be another slide's.")
        scale = scale_of(slide, marked.buffer(1).intersection(image), mpp)
        reach = 1.5 * (FINEST_RED_CELL_PX if scale.red_cell_px is None else scale.red_cell_px.max())
        for placed in cells_in(slide, marked.buffer(reach).intersection(image), scale, lambda done, total: None):
            centre, outline = shapely.Point(placed.centre), valid_for_qupath(placed.outline(placed.cell.body))
            hits = {*tree.query(centre, "intersects"), *tree.query(outline, "contains")}
            if len(labels := {marks[hit][0] for hit in hits}) > 1:
                where = f"x={centre.x:.0f}, y={centre.y:.0f}"
                raise InputError(f"{entry.path}: the cell at {where} is marked as {' and as '.join(sorted(labels))}.")
            examples += [Example.of(placed.cell, label, {}) for label in labels]
            used |= hits
    return examples + [Example.of(None, label, {}) for number, (label, _) in enumerate(marks) if number not in used]


def _drop_repeats(labelled: Labelled) -> None:
    """A copy of a cell in another fold would flatter the cross-validation."""
    once = {(one.label, one.values.tobytes() if one.found else n): one for n, one in enumerate(labelled.examples)}
    if repeats := len(labelled.examples) - len(once):
        labelled.notes.append(f"{repeats} cells are copies of others, and were used once.")
    labelled.examples = list(once.values())


def _drop_rare(labelled: Labelled) -> None:
    found = Counter(one.label for one in labelled.examples if one.found)
    for label in sorted({one.label for one in labelled.examples}):
        if found[label] < FEWEST_CELLS:
            labelled.notes.append(f"'{label}' was left out: it has {found[label]} cells and needs {FEWEST_CELLS}.")
    labelled.examples = [one for one in labelled.examples if found[one.label] >= FEWEST_CELLS]
