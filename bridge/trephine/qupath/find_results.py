"""Which results the Import script is to bring into an image."""

from pathlib import Path

from trephine.errors import InputError
from trephine.objects.geojson import read_features
from trephine.results.names import Names
from trephine.results.record import RECORD, ROIS, Record, decode
from trephine.slides.fingerprint import fingerprint
from trephine.workspaces.open_image import OpenImage

MAX_ROI_CHANGE = 0.001


def find_results(request: Path, results: Path) -> None:
    """Answer with the image's own folder among `results`. It is known by its pixels, since names can be shared."""
    image = OpenImage.load(request)
    if not (results / "names.json").exists():
        raise InputError(f"{results}: is not a results folder. Choose the one that holds slides.csv.")
    content = fingerprint(image.path)
    keys = [image.key, ""] if image.image.is_as_trephine_reads_it() else [image.key]
    found = [
        known
        for known in decode(results / "names.json", Names).slides
        if known.fingerprint == content and known.key in keys and (results / known.name / RECORD).exists()
    ]
    if not found:
        raise InputError(f"{results}: holds no results for {image.path.name} as this entry shows it.")
    known = min(found, key=lambda known: (keys.index(known.key), known.stem != image.name))
    folder = results / known.name
    if decode(folder / RECORD, Record).objects_source == "project":
        raise InputError(f"{folder}: was measured from this image's own objects, so importing it would double some.")
    drawn = {annotation.id: annotation.geometry for annotation in image.annotations()}
    for roi in read_features(folder / ROIS):
        if (
            roi.id in drawn
            and roi.geometry.symmetric_difference(drawn[roi.id]).area > MAX_ROI_CHANGE * roi.geometry.area
        ):
            raise InputError(f"{folder}: an ROI has been reshaped since these results were made. Analyse it again.")
    image.answer(folder)
