"""From any fitted scikit-learn classifier to something that predicts and, if that is safe, is saved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from textstack.base.errors import TextstackError, listed
from textstack.members.zoo import models as zoo_models
from textstack.members.zoo import trees as zoo_trees
from textstack.members.zoo.models import ZooModel, both_classes, log_probabilities

_PLAIN: dict[str, Callable[[Any], ZooModel]] = {
    "AdaBoostClassifier": zoo_trees.from_adaboost,
    "DecisionTreeClassifier": zoo_trees.from_forest,
    "ExtraTreeClassifier": zoo_trees.from_forest,
    "ExtraTreesClassifier": zoo_trees.from_forest,
    "GradientBoostingClassifier": zoo_trees.from_gradient_boosting,
    "LinearSVC": zoo_models.from_linear,
    "LogisticRegression": zoo_models.from_linear,
    "MLPClassifier": zoo_models.from_network,
    "MultinomialNB": zoo_models.from_multinomial,
    "NuSVC": zoo_models.from_svm,
    "RandomForestClassifier": zoo_trees.from_forest,
    "RidgeClassifier": zoo_models.from_linear,
    "SVC": zoo_models.from_svm,
}

TRUSTED = [
    "scipy.sparse._csr.csr_matrix",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.utils._bunch.Bunch",
]
"""The types that a saved estimator may hold, besides those that skops itself trusts."""
_CELLS_AT_ONCE = 1 << 24
"""Bounds the memory for an estimator that needs its rows dense."""


def takes_sparse(estimator: Any) -> bool:
    from sklearn.utils import get_tags

    return get_tags(estimator).input_tags.sparse


def export(estimator: Any) -> ZooModel:
    """Plain arrays if the model is a known one, else a skops file, else the live object."""
    if _has_plain_form(estimator):
        return _PLAIN[type(estimator).__name__](estimator)
    import sklearn
    import skops.io

    try:
        data = skops.io.dumps(estimator)
        untrusted = sorted(set(skops.io.get_untrusted_types(data=data)) - set(TRUSTED))
    except Exception as error:  # skops raises whatever the object's own pickling hooks raise.
        return UnsavedEstimator(UntrustedEstimator(estimator, f"skops cannot write it ({error})"))
    if untrusted:
        return UnsavedEstimator(
            UntrustedEstimator(estimator, f"loading it would mean trusting {listed(untrusted, 3)}")
        )
    return Skops(data, sklearn.__version__)


def _has_plain_form(estimator: Any) -> bool:
    kind = type(estimator)
    if kind.__name__ not in _PLAIN or not kind.__module__.startswith("sklearn."):
        return False
    settings = estimator.get_params(deep=False)
    inner = settings.get("estimator")
    if inner is not None and not _is_single_tree(inner):
        return False
    return settings.get("init") in (None, "zero") and not callable(settings.get("kernel"))


def _is_single_tree(estimator: Any) -> bool:
    return _PLAIN.get(type(estimator).__name__) is zoo_trees.from_forest and hasattr(estimator, "splitter")


def estimator_scores(estimator: Any, matrix: sparse.csr_matrix) -> np.ndarray:
    """`ZooModel.scores`, from the most informative method that the estimator has."""

    def block_scores(block: Any) -> np.ndarray:
        rows = block if takes_sparse(estimator) else block.toarray()
        if hasattr(estimator, "predict_proba"):
            return log_probabilities(np.nan_to_num(estimator.predict_proba(rows)))
        if hasattr(estimator, "decision_function"):
            return both_classes(estimator.decision_function(rows))
        return log_probabilities(np.equal.outer(estimator.predict(rows), estimator.classes_))

    step = max(1, _CELLS_AT_ONCE // matrix.shape[1])
    return np.concatenate([block_scores(matrix[at : at + step]) for at in range(0, matrix.shape[0], step)])


@dataclass(frozen=True, eq=False)
class Skops(ZooModel):
    data: bytes
    version: str
    """Of scikit-learn."""

    def check_use(self, columns: int, width: int) -> None:
        """The file is opened only to predict, and scikit-learn then compares the number of columns."""

    @cached_property
    def _estimator(self) -> Any:
        import sklearn
        import skops.io

        if sklearn.__version__.split(".")[:2] != self.version.split(".")[:2]:
            raise TextstackError(
                f"This model holds an estimator of scikit-learn {self.version}, but {sklearn.__version__} is "
                f"installed. Train it again, or run: pip install scikit-learn=={self.version}"
            )
        try:
            return skops.io.loads(self.data, trusted=TRUSTED)
        except skops.io.exceptions.UntrustedTypesFoundException as error:
            raise TextstackError(
                f"This model was altered after it was saved. Train it again. {error}"
            ) from None

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        return estimator_scores(self._estimator, matrix)


@dataclass(frozen=True, eq=False)
class UntrustedEstimator:
    """Deliberately not `Stored`, so that saving fails."""

    estimator: Any
    reason: str


@dataclass(frozen=True, eq=False)
class UnsavedEstimator(ZooModel):
    """An estimator that predicts in this process only."""

    unsafe: UntrustedEstimator

    def check_use(self, columns: int, width: int) -> None:
        """It is never loaded."""

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        return estimator_scores(self.unsafe.estimator, matrix)
