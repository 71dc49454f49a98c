"""The linear SVM, and the seven classifiers that the CMLcGAN paper compares with it."""

import warnings
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from trephine_models.cohort.cohort import Floats, Indices
from trephine_models.cohort.protocols import SVM

# The paper gives no settings. These are small, as suits five features and some dozens of patients.
_OTHERS: dict[str, Callable[[int, int], Any]] = {
    "Linear discriminant": lambda n, seed: LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01),
    "Quadratic discriminant": lambda n, seed: QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1, tol=0),
    "Nearest neighbours": lambda n, seed: KNeighborsClassifier(min(5, n // 2), algorithm="kd_tree"),
    "Neural network": lambda n, seed: MLPClassifier((16,), solver="lbfgs", alpha=1, max_iter=40, random_state=seed),
    "Decision tree": lambda n, seed: DecisionTreeClassifier(max_depth=5, random_state=seed),
    "Random forest": lambda n, seed: RandomForestClassifier(25, max_depth=5, random_state=seed),
    "AdaBoost": lambda n, seed: AdaBoostClassifier(n_estimators=20, random_state=seed),
}


def fit_svm(values: Floats, truth: Indices) -> Floats:
    """A linear SVM (C = 1) for each pair of classes, as planes: [a, b] holds weights and then the intercept.

    A plane is positive on the side of class a. One class against all others could not cut out a class that lies
    between two more, as pre-PMF may between ET and PV.
    """
    svm = SVC(kernel="linear").fit(values, truth)
    count = len(svm.classes_)
    # scikit-learn turns the plane round, towards the second class, when there are only two.
    fitted = np.column_stack([svm.coef_, svm.intercept_]) * (-1 if count == 2 else 1)
    planes = np.zeros((count, count, values.shape[1] + 1))
    for (a, b), plane in zip(combinations(range(count), 2), fitted, strict=True):
        planes[a, b], planes[b, a] = plane, -plane
    return planes


def svm_scores(planes: Floats, values: Floats) -> Floats:
    """Patients by classes: each class's margin over its closest rival."""
    margins = np.einsum("abf,pf->pab", planes[..., :-1], values) + planes[..., -1]
    return np.where(np.eye(len(planes), dtype=bool), np.inf, margins).min(axis=2)


def scores_of(classifier: str, train: Floats, truth: Indices, test: Floats, seed: int) -> Floats:
    """Fit a classifier, and score the test patients for each class. The highest score is the call."""
    shares = np.tile(np.bincount(truth) / len(truth), (len(test), 1))
    if not train.shape[1]:
        return shares
    if classifier == SVM:
        return svm_scores(fit_svm(train, truth), test)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The network is stopped early on purpose.
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            scores = _OTHERS[classifier](len(train), seed).fit(train, truth).predict_proba(test)
        except (ValueError, np.linalg.LinAlgError):  # Such as a class whose patients are all alike, for QDA.
            return np.full_like(shares, np.nan)
    return scores
