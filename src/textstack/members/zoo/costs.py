"""Rough seconds of one core to fit one zoo model, from the size of the problem alone.

The constants were measured on word TF-IDF of short reviews. Expect an error of a factor of two or three: they
are here to tell minutes from days, without a result that depends on the clock.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    entries: float
    """Non-zero values."""
    classes: int


def counting(estimator: Any, size: Size) -> float:
    return 1e-7 * (size.entries + size.columns * size.classes)


def svm(estimator: Any, size: Size) -> float:
    """On text, most rows are support vectors, so every row meets every other."""
    return 1e-8 * size.rows * size.entries


def tree(estimator: Any, size: Size) -> float:
    return 4e-8 * size.entries * _levels(estimator.max_depth, size)


def forest(estimator: Any, size: Size) -> float:
    per_level = 2e-9 if estimator.bootstrap else 3.5e-9
    return per_level * estimator.n_estimators * size.entries * _levels(estimator.max_depth, size)


def adaboost(estimator: Any, size: Size) -> float:
    return 1.3e-7 * estimator.n_estimators * size.entries * _levels(estimator.estimator.max_depth, size)


def gradient_boosting(estimator: Any, size: Size) -> float:
    trees = estimator.n_estimators * (size.classes if size.classes > 2 else 1)
    return 1.1e-7 * trees * size.entries * _levels(estimator.max_depth, size)


def network(estimator: Any, size: Size) -> float:
    """Every batch updates every weight, however sparse its rows are."""
    layers = np.array([size.columns, *np.atleast_1d(estimator.hidden_layer_sizes), size.classes])
    batch = 200 if estimator.batch_size == "auto" else estimator.batch_size
    epochs = min(estimator.max_iter, 10 if estimator.early_stopping else 70)
    return 1.6e-8 * epochs * math.ceil(size.rows / batch) * float(layers[:-1] @ layers[1:])


def _levels(max_depth: int | None, size: Size) -> float:
    """Trees on words are far from balanced, because each split peels off the few rows that have one word."""
    return min(max_depth or math.inf, 5 * math.sqrt(size.rows))
