"""Scores by scikit-learn's metrics, the same for every contestant, and the noise in their differences."""

from functools import partial

import numpy as np
from sklearn.metrics import (
    accuracy_score,
    cohen_kappa_score,
    f1_score,
    roc_auc_score,
    root_mean_squared_error,
)

METRICS = {
    "auc": roc_auc_score,
    "f1": f1_score,
    "macro-f1": partial(f1_score, average="macro", zero_division=0),
    "accuracy": accuracy_score,
    "qwk": partial(cohen_kappa_score, weights="quadratic"),
    "rmse": root_mean_squared_error,
}


def error(metric: str, score: float) -> float:
    """How far the score is from a perfect one, so lower is better for every metric."""
    return score if metric == "rmse" else 1 - score


def noise(metric: str, truth: np.ndarray, first: np.ndarray, second: np.ndarray, draws: int = 500) -> float:
    """Half the width of a 95% paired-bootstrap interval for the difference between two scores."""
    score, random = METRICS[metric], np.random.default_rng(0)
    samples = (random.integers(len(truth), size=len(truth)) for _ in range(draws))
    differences = [score(truth[rows], first[rows]) - score(truth[rows], second[rows]) for rows in samples]
    low, high = np.nanpercentile(differences, [2.5, 97.5])
    return float(high - low) / 2
