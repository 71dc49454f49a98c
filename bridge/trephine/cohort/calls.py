"""A model's calls for patients, beside what the pathologist and the follow-up said."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trephine.cohort.notes import naming
from trephine.cohort.patients import Patients
from trephine_models.cohort.diagnoses import Concordance, agrees, alternatives, concordance, diagnosis_key
from trephine_models.cohort.identity import digests, distinctive
from trephine_models.cohort.model import CohortModel, Prediction, predict


@dataclass(frozen=True)
class Calls:
    classes: list[str]
    predictions: list[Prediction]
    slides: list[list[str]]
    """Of each patient."""
    references: dict[str, list[str]]
    """Each patient's `histology` and `follow_up`, where any has one."""
    concordance: dict[str, Concordance]
    notes: list[str]

    def table(self) -> pd.DataFrame:
        rows = []
        for index, one in enumerate(self.predictions):
            row: dict[str, object] = {"patient": one.patient, "slides": "; ".join(self.slides[index])}
            row |= {"call": one.call, "top_class": one.top_class}
            row |= {f"score_{name}": round(score, 4) for name, score in one.scores.items()}
            row |= {"why_indeterminate": "; ".join(one.reasons), "drivers": "; ".join(one.drivers)}
            row |= {"missing_features": "; ".join(one.filled)}
            for name, texts in self.references.items():
                row |= {name: texts[index], f"agrees_with_{name}": agrees(one, texts[index])}
            rows.append(row)
        return pd.DataFrame(rows)


def make_calls(
    model: CohortModel, patients: Patients, values: pd.DataFrame, margin: float, training_digests: Collection[str] = ()
) -> Calls:
    """Predict the rows of `values`. Training patients count for no concordance, which they would flatter."""
    used = values[model.feature_names]
    alike = np.isin(digests(used), list(training_digests))
    trained_on, perhaps = (set(used.index[alike & which]) for which in (distinctive(used), ~distinctive(used)))
    predictions = predict(model, values, margin)
    histology = patients.diagnoses("histology").combine_first(patients.diagnoses())
    references = {
        name: list(column.reindex(values.index, fill_value=""))
        for name, column in (("histology", histology), ("follow_up", patients.diagnoses("follow_up")))
    }
    allowed = {text: alternatives(text, model.classes) for texts in references.values() for text in texts}
    references = {name: texts for name, texts in references.items() if any(allowed[text] for text in texts)}
    new = [index for index, one in enumerate(predictions) if one.patient not in trained_on]
    known = {diagnosis_key(name) for name in model.classes}
    unknown = (name for names in allowed.values() for name in names if diagnosis_key(name) not in known)
    return Calls(
        model.classes,
        predictions,
        [patients.slides([one.patient]) for one in predictions],
        references,
        {
            name: concordance([predictions[i] for i in new], [texts[i] for i in new])
            for name, texts in references.items()
        },
        naming("The model was fitted on these patients, so their calls are no test of it", sorted(trained_on))
        + naming(
            "Counted as new, though they have a training patient's values: the model's features are too coarse to tell",
            sorted(perhaps),
        )
        + naming("Not classes of the model, so no call can agree with them", unknown),
    )
