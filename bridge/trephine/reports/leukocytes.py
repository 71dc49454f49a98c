"""The gallery of a white-cell count, and the page of an evaluation."""

from pathlib import Path

import cv2
import numpy as np

from trephine.leukocytes.count import Count
from trephine.leukocytes.gallery import Gallery
from trephine.leukocytes.image import FEATURES_CITED, Options
from trephine.leukocytes.labelled import Labelled
from trephine.reports.page import image_uri, write_page
from trephine_models.leukocytes.evaluation import Scores
from trephine_models.leukocytes.model import UNCLASSIFIED, UNLIKE
from trephine_models.leukocytes.segmentation import Cell
from trephine_models.leukocytes.storage import load, model_hash

MOST_ROWS = 200
FEWEST_FOR_A_ROW = 10
"""A single field's one or two cells are no count of their own."""


def write_count_report(path: Path, count: Count, gallery: Gallery, options: Options) -> None:
    images = count.images
    troubled = images[(images["error"] != "") | (images["warnings"] != "")]
    write_page(
        path,
        "leukocytes.html",
        count=count,
        groups={label: gallery.by_label.get(label, []) for label in (UNCLASSIFIED, *options.model.types)},
        totals={share.label: share.count for share in count.differential},
        counts=[(name, own) for name, own in count.by_slide.items() if own and own[0].total >= FEWEST_FOR_A_ROW],
        fewest=FEWEST_FOR_A_ROW,
        troubled=troubled.to_dict("records"),
        options=options,
        model_hash=model_hash(options.model),
        shipped=model_hash(options.model) == model_hash(load()),
        picture=_outlined,
        most_rows=MOST_ROWS,
        cited=FEATURES_CITED,
        unlike=UNLIKE,
    )


def write_evaluation_report(path: Path, scores: dict[str, Scores], method: str, labelled: Labelled) -> None:
    remarks = labelled.errors + labelled.notes
    write_page(path, "leukocytes_evaluation.html", scores=scores, method=method, remarks=remarks, most_rows=MOST_ROWS)


def _outlined(cell: Cell) -> str:
    pixels = cell.pixels.copy()
    for part, colour in (cell.body, (0, 150, 70)), (cell.nucleus, (255, 220, 0)):
        outlines, _ = cv2.findContours(part.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(pixels, outlines, -1, colour)
    return image_uri(pixels)
