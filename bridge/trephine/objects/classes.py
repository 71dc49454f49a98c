"""The QuPath classes that Trephine reads and writes."""

TISSUE = "Tissue Boundaries"
BACKGROUND = "Background"
ARTIFACT = "Artifact"
TRAINING = "Training"
VALIDATION = "Validation"

MEGAKARYOCYTE = "Megakaryocyte"
MYELOID_CELL = "Myeloid cell"
ADIPOCYTE = "Adipocyte"
BONE = "Bone"

DETECTED = (MYELOID_CELL, MEGAKARYOCYTE, ADIPOCYTE, BONE)
MAP_NAMES = {MYELOID_CELL: "cell", MEGAKARYOCYTE: "megakaryocyte", ADIPOCYTE: "adipocyte", BONE: "bone"}
"""What the models call each of them."""

COLOURS = {
    TISSUE: (88, 85, 121),
    BACKGROUND: (150, 150, 150),
    ARTIFACT: (40, 40, 40),
    TRAINING: (0, 150, 136),
    VALIDATION: (230, 110, 0),
    MEGAKARYOCYTE: (0, 70, 255),
    MYELOID_CELL: (0, 190, 90),
    ADIPOCYTE: (240, 190, 0),
    BONE: (0, 190, 220),
}

MEASUREMENT_PREFIX = "Trephine: "

_SPELLINGS = {name.casefold(): name for name in COLOURS} | {
    "bg": BACKGROUND,
    "artefact": ARTIFACT,
    "tissue boundary": TISSUE,
}


def known_class(name: str | None) -> str | None:
    """Trephine's spelling of a class in any letter case, a derived one (`Megakaryocyte: dwarf`) included, else None."""
    return _SPELLINGS.get(" ".join((name or "").split(":")[0].split()).casefold())
