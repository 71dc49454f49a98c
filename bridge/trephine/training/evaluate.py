"""`evaluate`: how well a model does on labelled regions."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import cv2
import pandas as pd

from trephine.detection.engine import Engine
from trephine.files import write_file
from trephine.progress import Progress, silent
from trephine.settings import Settings
from trephine.slides.slide import Rgb
from trephine.tables import write_table
from trephine.training.judging import judge
from trephine.training.labelled_set import load_patches
from trephine.training.patch import Patch
from trephine.workspaces.discovery import Inputs
from trephine_models.cmlcgan.weights import load_weights


def evaluate(
    inputs: Inputs,
    out: Path | str,
    *,
    model: Path | str | None = None,
    mpp: float | None = None,
    settings: Settings | None = None,
    device: str = "auto",
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> pd.DataFrame:
    """Score a model on the `Validation` regions, or on all labelled regions if there are none.

    Writes `scores.csv`, which is returned, and in `overlays` each region with the right objects in green, false ones
    in red and missed ones in blue.
    """
    out, weights, settings = Path(out), load_weights(Path(model) if model else None), settings or Settings()
    patches = load_patches(inputs, weights.preset, mpp=mpp, patients=None, remap=remap, progress=progress)
    written: Counter[str] = Counter()

    def overlay(patch: Patch, picture: Rgb) -> None:
        written[patch.slide] += 1
        png = cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
        write_file(out / "overlays" / f"{patch.slide}-{written[patch.slide]}.png", png)

    chosen = [patch for patch in patches if patch.for_validation] or patches
    table = judge(Engine(weights, device, float32=settings.float32), chosen, settings, progress, overlay)
    write_table(out / "scores.csv", table)
    return table
