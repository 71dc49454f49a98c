"""Cells of known type, from folders of classes or from QuPath annotations."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import shapely

from trephine.errors import InputError
from trephine.leukocytes.cell_types import NOT_TYPES, type_name
from trephine.leukocytes.class_folders import Picture, in_class_folders
from trephine.leukocytes.failures import cause, printable
from trephine.leukocytes.scanning import FINEST_RED_CELL_PX, cells_in, read_single, scale_of
from trephine.objects import classes
from trephine.objects.geometry import valid_for_qupath
from trephine.progress import Progress
from trephine.workspaces.discovery import Inputs, as_paths, open_inputs
from trephine.workspaces.entry import Entry
from trephine_models.leukocytes.examples import Example
from trephine_models.leukocytes.finding import only_cell
from trephine_models.leukocytes.model import FEWEST_CELLS

ADVICE = (
    "Give a folder with a sub-folder of images for each type, or slides whose annotations have the types as classes."
)


@dataclass
class Labelled:
    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why each input that failed did."""


def gather(
    inputs: Inputs, mpp: float | None, remap: Mapping[str, str], progress: Progress, *, for_training: bool
) -> Labelled:
    """Every labelled cell once. `for_training` leaves out the types that have too few."""
    labelled = Labelled()
    measured: list[tuple[Path, Example]] = []
    with ExitStack() as stack:
        sources: list[tuple[Entry, Callable[[], list[Example]]]] = []
        for path in as_paths(inputs):
            pictures, notes = in_class_folders(path)
            labelled.notes += notes
            if pictures:
                sources += [(picture.entry, partial(_of_picture, picture, mpp)) for picture in pictures]
            else:
                entries = stack.enter_context(open_inputs(path, write=False, remap=remap))
                sources += [(entry, partial(_of_annotations, entry, mpp)) for entry in entries]
        for number, (entry, read) in enumerate(sources):
            progress("Measuring labelled cells", number, len(sources))
            try:
                examples = read()
            except Exception as error:
                labelled.errors.append(cause(error, entry.path))
                continue
            measured += [(entry.path, one) for one in examples]
            if lost := sum(not one.found for one in examples):
                labelled.notes.append(f"{_short(entry.path)}: no single white cell was found for {lost} of its labels.")
    _add_once(labelled, measured)
    if for_training:
        _drop_rare(labelled)
    if not labelled.examples:
        causes = " ".join((labelled.errors + labelled.notes)[:3])
        raise InputError(f"{', '.join(map(str, as_paths(inputs)))}: has no labelled cells to use. {causes or ADVICE}")
    return labelled


def _short(path: Path) -> str:
    """With its folder, since each type's may hold a `1.png`."""
    return printable(f"{path.parent.name}/{path.name}")


def _of_picture(picture: Picture, mpp: float | None) -> list[Example]:
    with picture.entry.open_slide() as slide:
        placed, _ = read_single(slide, mpp, only_cell)
    return [Example.of(placed.cell if placed else None, picture.label, picture.attributes)]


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


def _add_once(labelled: Labelled, measured: list[tuple[Path, Example]]) -> None:
    """A copy of a cell in another fold would flatter the cross-validation."""
    cells: dict[bytes | int, list[tuple[Path, Example]]] = {}
    for number, (path, one) in enumerate(measured):
        cells.setdefault(one.values.tobytes() if one.found else number, []).append((path, one))
    repeats = 0
    for copies in cells.values():
        if len({one.label for _, one in copies}) > 1:
            labels = " and ".join(f"{one.label} in {_short(path)}" for path, one in copies)
            labelled.notes.append(f"One cell is labelled {labels}, and was left out.")
        else:
            labelled.examples.append(max((one for _, one in copies), key=lambda one: len(one.attributes)))
            repeats += len(copies) - 1
    if repeats:
        labelled.notes.append(f"{repeats} cells are copies of others, and were used once.")


def _drop_rare(labelled: Labelled) -> None:
    found = Counter(one.label for one in labelled.examples if one.found)
    for label in sorted({one.label for one in labelled.examples}):
        if found[label] < FEWEST_CELLS:
            labelled.notes.append(f"'{label}' was left out: it has {found[label]} cells and needs {FEWEST_CELLS}.")
    labelled.examples = [one for one in labelled.examples if found[one.label] >= FEWEST_CELLS]
