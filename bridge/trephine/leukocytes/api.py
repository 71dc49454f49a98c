"""Typing white cells, and fitting and checking the networks on a laboratory's own cells."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson

from trephine.errors import UsageError
from trephine.files import write_file
from trephine.leukocytes.batch import count_all
from trephine.leukocytes.count import Count
from trephine.leukocytes.folder import open_folder
from trephine.leukocytes.image import Options
from trephine.leukocytes.labelled import Labelled, gather
from trephine.progress import Progress, silent
from trephine.reports.leukocytes import write_evaluation_report
from trephine.results.record import FORMAT_VERSION
from trephine.settings import check_mpp
from trephine.workspaces.discovery import Inputs, open_inputs
from trephine_models.leukocytes import storage
from trephine_models.leukocytes.evaluation import FOLDS, Scores, cross_validate, score_model
from trephine_models.leukocytes.model import LEAST_POSTERIOR, Model, train


@dataclass(frozen=True)
class Training:
    model: Model
    labelled: Labelled


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Scores]
    """By network."""
    labelled: Labelled
    report: Path


def classify_leukocytes(
    inputs: Inputs,
    out: Path | str,
    *,
    cropped: bool = False,
    network: str = "extended",
    model: Path | str | None = None,
    mpp: float | None = None,
    roi_class: str | None = None,
    write_back: bool = True,
    overwrite: bool = False,
    remap: Mapping[str, str] = {},
    workers: int = 1,
    progress: Progress = silent,
) -> Count:
    """Find and type the white cells of images, slides or QuPath projects, into the folder `out`.

    `cropped` takes one centred cell from each image. An image that fails is listed in the result, and the rest go on.
    `overwrite` replaces cells in a project even if somebody has edited them, after saving them. Up to `workers`
    processes share cropped files; a script that asks for several needs an `if __name__ == "__main__":` guard.
    """
    if network not in LEAST_POSTERIOR:
        raise UsageError(f"There is no network '{network}'. Choose one of {', '.join(LEAST_POSTERIOR)}.")
    if cropped and roi_class:
        raise UsageError("--cropped takes the whole of each image, so it does not go with --roi-class.")
    check_mpp(mpp)
    loaded = storage.load(Path(model) if model else storage.SHIPPED)
    options = Options(loaded, network, cropped, mpp, roi_class, write_back, overwrite)
    with (
        open_inputs(inputs, write=write_back, remap=remap) as entries,
        open_folder(Path(out), entries, options) as folder,
    ):
        return count_all(folder, options, workers, progress)


def train_leukocytes(
    inputs: Inputs,
    out: Path | str,
    *,
    mpp: float | None = None,
    credit: str = "",
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> Training:
    """Fit all three networks and write them to the file `out`.

    An input is a folder with a sub-folder of images for each type, or slides or a QuPath project whose annotations
    have the types as classes. `credit` says whose cells they are, in the file and in each report.
    """
    check_mpp(mpp)
    if Path(out).is_dir():
        raise UsageError(f"{out}: is a folder. Name the model file to write, such as {Path(out) / 'model.json'}.")
    labelled = gather(inputs, mpp, remap, progress, for_training=True)
    model = train(labelled.examples, credit)
    write_file(Path(out), storage.encode(model))
    return Training(model, labelled)


def evaluate_leukocytes(
    inputs: Inputs,
    out: Path | str,
    *,
    model: Path | str | None = None,
    mpp: float | None = None,
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> Evaluation:
    """Cross-validate all three networks on labelled cells, and write `metrics.json` and a report into `out`.

    Inputs are as for `train_leukocytes`. With `model`, a file or `"shipped"`, that model is scored as it stands.
    """
    check_mpp(mpp)
    loaded = storage.load(storage.SHIPPED if model == "shipped" else Path(model)) if model else None
    labelled = gather(inputs, mpp, remap, progress, for_training=loaded is None)
    scores = score_model(loaded, labelled.examples) if loaded else cross_validate(labelled.examples)
    method = f"model {storage.model_hash(loaded)} as it stands" if loaded else f"{FOLDS}-fold cross-validation"
    metrics = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "networks": {name: asdict(one) for name, one in scores.items()},
        "notes": labelled.notes,
        "errors": labelled.errors,
    }
    report = Path(out) / "evaluation.html"
    write_evaluation_report(report, scores, method, labelled)
    write_file(Path(out) / "metrics.json", orjson.dumps(metrics, option=orjson.OPT_INDENT_2))
    return Evaluation(scores, labelled, report)
