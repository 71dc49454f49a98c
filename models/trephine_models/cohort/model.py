"""A fitted linear SVM with calibrated scores, as plain numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from trephine_models.cohort.classifiers import fit_svm, svm_scores
from trephine_models.cohort.cohort import Cohort, Floats, Indices
from trephine_models.cohort.protocols import CLOSE_SCORES, SVM, Protocol
from trephine_models.cohort.selection import select, standardised
from trephine_models.cohort.validation import Validation
from trephine_models.errors import ModelError

INDETERMINATE = "indeterminate"
SDS_BEYOND_RANGE = 2.0
DISTANCE_ALLOWANCE = 1.5
"""Times the distance from a class's centre within which 95% of the training patients lie."""
_DRIVERS = 3


@dataclass(frozen=True)
class Scale:
    """A feature in the training cohort."""

    name: str
    median: float
    mean: float
    sd: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class CohortModel:
    classes: list[str]
    features: list[Scale]
    planes: list[list[list[float]]]
    """As `fit_svm` gives them, on standardised features."""
    slope: float
    offsets: list[float]
    """Scores are the softmax of slope × SVM score + offset."""
    centres: list[list[float]]
    distance_limit: float

    def __post_init__(self) -> None:
        classes, features = len(self.classes), len(self.features)
        shapes = np.shape(self.planes), np.shape(self.offsets), np.shape(self.centres)
        fitting = (classes, classes, features + 1), (classes,), (classes, features)
        if shapes != fitting or classes < 2 or not features or min(scale.sd for scale in self.features) <= 0:
            raise ValueError("its weights do not fit its classes and features")

    @property
    def feature_names(self) -> list[str]:
        return [scale.name for scale in self.features]


@dataclass(frozen=True)
class Prediction:
    patient: str
    call: str
    """A class, or `indeterminate`."""
    top_class: str
    scores: dict[str, float]
    reasons: list[str]
    """Why it is indeterminate."""
    drivers: list[str]
    """The features that speak most for the top class against the second, each with `high` or `low`."""
    filled: list[str]
    """Missing features, for which the training median stood in."""


def fit_model(cohort: Cohort, protocol: Protocol, validation: Validation) -> CohortModel:
    """Fit on all patients, and calibrate on the scores that they got while held out."""
    selection = select(cohort.values, cohort.truth, protocol)
    if not len(selection.columns):
        raise ModelError("no feature is present in more than one of the diagnoses")
    values, raw = selection.apply(cohort.values), cohort.values[:, selection.columns]
    numbers = np.column_stack(
        [selection.medians, selection.means, selection.scales, np.nanmin(raw, 0), np.nanmax(raw, 0)]
    )
    centres = np.array([values[cohort.truth == index].mean(axis=0) for index in range(len(cohort.classes))])
    slope, *offsets = _calibration(validation.scores[SVM], cohort.truth).tolist()
    return CohortModel(
        classes=list(cohort.classes),
        features=[Scale(cohort.features[c], *row) for c, row in zip(selection.columns, numbers.tolist(), strict=True)],
        planes=fit_svm(values, cohort.truth).tolist(),
        slope=slope,
        offsets=offsets,
        centres=centres.tolist(),
        # The floor keeps features with a few distinct values, where most distances are zero, from rejecting everybody.
        distance_limit=max(1.0, DISTANCE_ALLOWANCE * float(np.quantile(_distances(values, centres), 0.95))),
    )


def _calibration(scores: Floats, truth: Indices) -> Floats:
    """Platt scaling for any number of classes. His softened targets keep a small, separable cohort from giving 1.00."""
    counts = np.bincount(truth)
    doubt = (1 / (counts + 2))[truth, None]
    targets = np.where(np.eye(len(counts), dtype=bool)[truth], 1 - doubt, doubt / (len(counts) - 1))

    def loss(parameters: Floats) -> float:
        return -float((targets * log_softmax(parameters[0] * scores + parameters[1:], axis=2)).sum(axis=2).mean())

    # With no negative slope, an SVM that does worse than chance gives every patient the classes' shares.
    return minimize(loss, [1.0] + [0.0] * len(counts), bounds=[(0, None)] + [(None, None)] * len(counts)).x


def _distances(values: Floats, centres: Floats) -> Floats:
    """The root mean square distance to the nearest centre, in standard deviations."""
    return np.sqrt(((values[:, None] - centres) ** 2).mean(axis=2)).min(axis=1)


def predict(model: CohortModel, patients: pd.DataFrame, margin: float = CLOSE_SCORES) -> list[Prediction]:
    """`patients` has a row each, indexed by name, and the model's features among its columns."""
    raw = patients[model.feature_names].to_numpy(float)
    medians, means, sds = np.array([(scale.median, scale.mean, scale.sd) for scale in model.features]).T
    values, planes = standardised(raw, medians, means, sds), np.array(model.planes)
    scores = softmax(model.slope * svm_scores(planes, values) + model.offsets, axis=1)
    distances = _distances(values, np.array(model.centres))
    predictions = []
    for row, patient in enumerate(patients.index):
        first, second = np.argsort(-scores[row], kind="stable")[:2]
        reasons = _unlike_training(model, raw[row], distances[row])
        if scores[row, first] - scores[row, second] < margin:
            reasons.append(f"the scores of {model.classes[first]} and {model.classes[second]} are close")
        if model.slope < 1e-3:
            reasons.append("the model did no better than chance on its own cohort")
        pushes = np.where(np.isnan(raw[row]), 0, planes[first, second, :-1] * values[row])
        strongest = [index for index in np.argsort(-pushes)[:_DRIVERS] if pushes[index] > 0]
        predictions.append(
            Prediction(
                patient=patient,
                call=INDETERMINATE if reasons else model.classes[first],
                top_class=model.classes[first],
                scores=dict(zip(model.classes, scores[row].tolist(), strict=True)),
                reasons=reasons,
                drivers=[f"{model.features[i].name} {'high' if values[row, i] > 0 else 'low'}" for i in strongest],
                filled=[scale.name for scale, value in zip(model.features, raw[row], strict=True) if np.isnan(value)],
            )
        )
    return predictions


def _unlike_training(model: CohortModel, raw: Floats, distance: float) -> list[str]:
    if np.isnan(raw).mean() >= 0.5:
        return ["half or more of the model's features are missing"]
    beyond = [
        scale.name
        for scale, value in zip(model.features, raw, strict=True)
        if max(scale.lowest - value, value - scale.highest) > SDS_BEYOND_RANGE * scale.sd
    ]
    if beyond:
        return [f"unlike the training cohort in {', '.join(beyond)}"]
    return ["unlike every class of the training cohort"] if distance > model.distance_limit else []
