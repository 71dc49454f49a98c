"""The cohort protocols on tables with known answers, and their processor time: `python benchmarks/cohorts.py`."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine

from trephine.cohort.api import evaluate_cohort
from trephine.tables import write_table
from trephine_models.cohort.cohort import Cohort
from trephine_models.cohort.metrics import Performance, performance
from trephine_models.cohort.protocols import PERMUTATIONS, PROTOCOLS, SVM, Protocol
from trephine_models.cohort.validation import cross_validate

CLASS_SIZES = {"mpn": (19, 30, 41), "cml": (59, 31)}


def held_out(protocol: Protocol, values: np.ndarray, truth: np.ndarray) -> Performance:
    cohort = Cohort.of(pd.DataFrame(values).rename(index=str, columns=str), list(truth.astype(str)))
    validation = cross_validate(cohort, protocol.svm_only())
    return performance(validation.scores[SVM], cohort.truth, validation.folds)


def seconds(protocol: Protocol, permutations: int) -> float:
    truth = np.arange(100) % len(CLASS_SIZES[protocol.name])
    values = np.random.default_rng(0).normal(size=(100, len(protocol.features))) + 0.4 * truth[:, None]
    table = pd.DataFrame(values, columns=protocol.features).assign(slide=range(100), diagnosis=truth)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slides.csv")
        write_table(path, table)
        start = time.process_time()
        evaluate_cohort(path, path, folder, protocol=protocol.name, permutations=permutations)
        return time.process_time() - start


if __name__ == "__main__":
    for name, protocol in PROTOCOLS.items():
        truth = np.repeat(range(len(CLASS_SIZES[name])), CLASS_SIZES[name])
        noise = [held_out(protocol, np.random.default_rng(seed).normal(size=(90, 300)), truth) for seed in range(20)]
        covered = sum(one.auc_ci[0] < 0.5 < one.auc_ci[1] for one in noise)
        print(f"{name}, noise: AUC {np.mean([one.auc for one in noise]):.3f}; {covered} of 20 intervals hold 0.5")
        for load in load_breast_cancer, load_wine:
            print(f"{name}, {load.__name__}: AUC {held_out(protocol, *load(return_X_y=True)).auc:.3f}")
        for permutations in 0, PERMUTATIONS:
            print(f"{name}, 100 patients, {permutations} permutations: {seconds(protocol, permutations):.1f} s")
