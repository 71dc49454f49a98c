"""The cohort studies of the two papers."""

from dataclasses import dataclass, replace

from trephine_models.morphometry.columns import CML_FEATURES, MPN_FEATURES

SVM = "Linear SVM"


@dataclass(frozen=True)
class Protocol:
    name: str
    features: tuple[str, ...]
    by_rank: bool
    """Features are tested by Kruskal-Wallis; otherwise by Student's t-test, which for more classes is ANOVA."""
    best: int | None
    """How many features are kept; None keeps all with p below `SIGNIFICANCE`."""
    folds: int
    repeats: int
    classifiers: tuple[str, ...]
    """The linear SVM first: its figures are the result."""

    def test_name(self, n_classes: int) -> str:
        return "Kruskal-Wallis" if self.by_rank else "t-test" if n_classes == 2 else "ANOVA"

    def svm_only(self) -> "Protocol":
        return replace(self, classifiers=(SVM,))


SIGNIFICANCE = 0.05
PERMUTATIONS = 199
CLOSE_SCORES = 0.15
"""Two best scores that are less than this apart make a call indeterminate."""

_OTHERS = (
    *("Linear discriminant", "Quadratic discriminant", "Nearest neighbours", "Neural network"),
    *("Decision tree", "Random forest", "AdaBoost"),
)
PROTOCOLS = {
    "cml": Protocol("cml", CML_FEATURES, by_rank=False, best=5, folds=3, repeats=100, classifiers=(SVM, *_OTHERS)),
    "mpn": Protocol("mpn", MPN_FEATURES, by_rank=True, best=None, folds=5, repeats=5, classifiers=(SVM,)),
}
