"""Rough seconds of one core to fit one zoo model, from the size of the problem alone.

The constants were measured on word TF-IDF of short reviews. Expect an error of a factor of two or three: they
are here to tell minutes from days, without a result that depends on the clock.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_AUTO_BATCH = 200
"""What scikit-learn's networks take for `batch_size="auto"`."""

# Seconds for one unit of the work that each function below counts.
_COUNTING = 1e-7
_SVM = 1e-8
_TREE = 4e-8
_BOOTSTRAPPED_FOREST, _FOREST = 2e-9, 3.5e-9
_ADABOOST = 1.3e-7
_GRADIENT_BOOSTING = 1.1e-7
_NETWORK = 1.6e-8

_EPOCHS_STOPPING_EARLY, _EPOCHS_TO_CONVERGE = 10, 70
"""About how long a network runs, if `max_iter` allows."""
_LEVELS_A_ROOT_ROW = 5
"""Trees on words are far from balanced, because each split peels off the few rows that have one word."""


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    entries: float
    """Non-zero values."""
    classes: int


def counting(estimator: Any, size: Size) -> float:
    return _COUNTING * (size.entries + size.columns * size.classes)


def svm(estimator: Any, size: Size) -> float:
    """On text, most rows are support vectors, so every row meets every other."""
    return _SVM * size.rows * size.entries


def tree(estimator: Any, size: Size) -> float:
    return _TREE * size.entries * _levels(estimator.max_depth, size)


def forest(estimator: Any, size: Size) -> float:
    per_level = _BOOTSTRAPPED_FOREST if estimator.bootstrap else _FOREST
    return per_level * estimator.n_estimators * size.entries * _levels(estimator.max_depth, size)


def adaboost(estimator: Any, size: Size) -> float:
    return _ADABOOST * estimator.n_estimators * size.entries * _levels(estimator.estimator.max_depth, size)


def gradient_boosting(estimator: Any, size: Size) -> float:
    trees = estimator.n_estimators * (size.classes if size.classes > 2 else 1)
    return _GRADIENT_BOOSTING * trees * size.entries * _levels(estimator.max_depth, size)


def network(estimator: Any, size: Size) -> float:
    """Every batch updates every weight, however sparse its rows are."""
    layers = np.array([size.columns, *np.atleast_1d(estimator.hidden_layer_sizes), size.classes])
    batches = math.ceil(size.rows / batch_size(estimator))
    epochs = min(
        estimator.max_iter, _EPOCHS_STOPPING_EARLY if estimator.early_stopping else _EPOCHS_TO_CONVERGE
    )
    return _NETWORK * epochs * batches * float(layers[:-1] @ layers[1:])


def batch_size(network: Any) -> int:
    return _AUTO_BATCH if network.batch_size == "auto" else network.batch_size


def _levels(max_depth: int | None, size: Size) -> float:
    return min(max_depth or math.inf, _LEVELS_A_ROOT_ROW * math.sqrt(size.rows))
