"""A lab's labelled regions, and dividing them by patient."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trephine.errors import InputError
from trephine.objects import classes
from trephine.progress import Progress
from trephine.settings import check_mpp
from trephine.slides.fingerprint import fingerprint
from trephine.slides.open import SLIDE_SUFFIXES, slide_stem
from trephine.tables import read_table
from trephine.training.annotated import annotated_patches
from trephine.training.masks import mask_pairs, mask_patches
from trephine.training.patch import Patch
from trephine.workspaces.discovery import Inputs, as_paths, open_inputs
from trephine_models.cmlcgan.presets import Preset

MAX_PIXELS = 600_000_000
"""150 mm² at 0.5 µm per pixel. All of it is held in memory."""
VALIDATION_SHARE = 0.2


def load_patches(
    inputs: Inputs,
    preset: Preset,
    *,
    mpp: float | None,
    patients: Path | str | None,
    remap: Mapping[str, str],
    progress: Progress,
) -> list[Patch]:
    """`patients` is a table with `slide` and `patient`. Without it, each slide is taken as a patient."""
    check_mpp(mpp)
    paths, patches, pixels = as_paths(inputs), [], 0
    first_name: dict[str, str] = {}
    for path, patch in _read(paths, mpp, preset, remap, progress):
        pixels += patch.pixels.size // 3
        if pixels > MAX_PIXELS:
            limit_mm2 = MAX_PIXELS * preset.pixel_size_um**2 / 1e6
            raise InputError(f"{path}: the labelled regions exceed the limit of {limit_mm2:.0f} mm².")
        if str(path) not in first_name:
            # A copy of a slide under another name is the same patient.
            first_name[str(path)] = first_name.setdefault(fingerprint(path), patch.slide)
        patches.append(replace(patch, patient=first_name[str(path)]))
    if not patches:
        raise InputError(
            f"{', '.join(map(str, paths))}: no labelled region was found. Mark each completely labelled region with an "
            f"annotation of class '{classes.TRAINING}' or '{classes.VALIDATION}', or give images with their masks."
        )
    anywhere = {kind for patch in patches for kind in patch.labelled if len(patch.objects[kind])}
    if not anywhere:
        raise InputError(
            f"{', '.join(map(str, paths))}: the regions hold no object of class {', '.join(classes.DETECTED)}."
        )
    patches = [replace(patch, labelled=patch.labelled & anywhere) for patch in patches if patch.labelled & anywhere]
    return _with_patients(patches, Path(patients)) if patients else patches


def _read(
    paths: Sequence[Path], mpp: float | None, preset: Preset, remap: Mapping[str, str], progress: Progress
) -> Iterator[tuple[Path, Patch]]:
    pairs = {path: mask_pairs(path) if path.is_dir() else [] for path in paths}
    for found in filter(None, pairs.values()):
        yield from zip((image for image, _ in found), mask_patches(found, mpp, preset), strict=True)
    with open_inputs([path for path in paths if not pairs[path]], write=False, remap=remap) as entries:
        for number, entry in enumerate(entries):
            progress("Reading labels", number, len(entries))
            if not entry.path.exists():
                raise InputError(f"{entry.path}: there is no such file.")
            yield from ((entry.path, patch) for patch in annotated_patches(entry, mpp, preset))


def _with_patients(patches: list[Patch], path: Path) -> list[Patch]:
    table, patient_of = read_table(path, required=("slide", "patient")), dict[str, str]()
    for slide, patient in zip(table["slide"], table["patient"], strict=True):
        stem = slide_stem(slide) if Path(slide).suffix.lower() in SLIDE_SUFFIXES else slide
        if patient and patient_of.setdefault(stem.casefold(), patient.casefold()) != patient.casefold():
            raise InputError(f"{path}: gives the slide '{slide}' two patients.")
    if missing := sorted({patch.slide for patch in patches if patch.slide.casefold() not in patient_of}):
        raise InputError(f"{path}: gives no patient for {', '.join(missing[:10])}.")
    return [replace(patch, patient=patient_of[patch.slide.casefold()]) for patch in patches]


def _shuffled_patients(patches: Sequence[Patch], seed: int) -> list[str]:
    """Those with the most megakaryocytes first, so that dealing them out spreads the rare class."""
    counts = dict.fromkeys(np.random.default_rng(seed).permutation(sorted({p.patient for p in patches})).tolist(), 0)
    for patch in patches:
        counts[patch.patient] += len(patch.objects[classes.MEGAKARYOCYTE])
    return sorted(counts, key=lambda patient: -counts[patient])


def split(patches: Sequence[Patch], seed: int) -> tuple[list[Patch], list[Patch], list[str]]:
    """Training patches, validation patches and notes for the user. No patient is on both sides."""
    held_out, notes = {patch.patient for patch in patches if patch.for_validation}, []
    if both := sorted({patch.patient for patch in patches if not patch.for_validation} & held_out):
        notes.append(f"The Training regions of {', '.join(both)} were not used: a patient cannot be on both sides.")
    validation = [patch for patch in patches if patch.for_validation]
    if not held_out:
        held_out = set(_shuffled_patients(patches, seed)[1 :: round(1 / VALIDATION_SHARE)])
        validation = [patch for patch in patches if patch.patient in held_out]
        notes += [f"No region is marked Validation, so {', '.join(sorted(held_out))} was held out."] if held_out else []
    training = [patch for patch in patches if patch.patient not in held_out]
    if not training:
        raise InputError(
            f"Nothing is left to train on: {', '.join(sorted(held_out))} has Validation regions, and a patient cannot "
            "be on both sides of the split. Mark Training regions on another patient's slide."
        )
    return training, validation, notes


def folds(patches: Sequence[Patch], count: int, seed: int) -> list[set[str]]:
    """The patients that each fold holds out."""
    patients = _shuffled_patients(patches, seed)
    if len(patients) < count:
        raise InputError(f"{count} folds need {count} patients, and there are {len(patients)}. Give fewer --folds.")
    return [set(patients[fold::count]) for fold in range(count)]
