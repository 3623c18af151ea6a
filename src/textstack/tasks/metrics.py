"""The arithmetic of the metrics. It agrees with `sklearn.metrics`, without its import time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.tasks.weights import (
    Weights,
    in_order,
    tally,
    total_weight,
    weighed,
    weight_below,
    weighted_mean,
    weights_of,
)

_NO_ROWS = 1e-12
"""Stands in for a divisor of 0. It is below the weight of any row."""


@dataclass(frozen=True)
class MetricInfo:
    title: str
    """Its name in a sentence."""
    higher_is_better: bool = True
    least: float = 0.0
    most: float = 1.0


METRICS = {
    "auc": MetricInfo("AUC"),
    "f1": MetricInfo("F1"),
    "macro-f1": MetricInfo("macro-F1"),
    "accuracy": MetricInfo("accuracy"),
    "logloss": MetricInfo("log loss", higher_is_better=False, most=np.inf),
    "qwk": MetricInfo("quadratic kappa", least=-1.0),
    "spearman": MetricInfo("Spearman's correlation", least=-1.0),
    "rmse": MetricInfo("RMSE", higher_is_better=False, most=np.inf),
    "mae": MetricInfo("MAE", higher_is_better=False, most=np.inf),
}


def higher_is_better(metric: str) -> bool:
    return METRICS[metric].higher_is_better


@dataclass(frozen=True, eq=False)
class Moments:
    """A metric that is a function of the means of some terms, so that it is cheap to resample or weigh."""

    terms: np.ndarray
    """`[terms, rows]`"""
    combine: Callable[[np.ndarray], np.ndarray]
    """From the means, which are along the first axis."""

    @classmethod
    def mean_of(cls, values: np.ndarray) -> "Moments":
        return cls(values[None], lambda means: means[0])

    def score(self, weights: Weights = None) -> float:
        """NaN where it is undefined, as a correlation with a constant is."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self.combine(weighted_mean(self.terms.astype(np.float64, copy=False).T, weights)))


def numeric_moments(metric: str, true: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> Moments:
    """For rmse, mae, spearman or qwk. Only ranks depend on the weights."""
    true, predicted = true.astype(np.float64), predicted.astype(np.float64)
    if metric == "rmse":
        return Moments(np.square(true - predicted)[None], lambda means: np.sqrt(means[0]))
    if metric == "mae":
        return Moments.mean_of(np.abs(true - predicted))
    if metric == "spearman":
        true, predicted = centred_ranks(true, weights), centred_ranks(predicted, weights)
    terms = np.stack([true, predicted, true * true, predicted * predicted, true * predicted])
    return Moments(terms, _correlation if metric == "spearman" else _quadratic_kappa)


def centred_ranks(values: np.ndarray, weights: Weights = None) -> np.ndarray:
    """From -0.5 to 0.5. Equal values share the mean of their ranks."""
    position = np.unique(values, return_inverse=True)[1]
    counts = tally(position, weights)
    return ((np.cumsum(counts) - counts / 2) / (counts.sum() or 1) - 0.5)[position]


def _correlation(means: np.ndarray) -> np.ndarray:
    first, second, first_squared, second_squared, product = means
    return (product - first * second) / np.sqrt((first_squared - first**2) * (second_squared - second**2))


def _quadratic_kappa(means: np.ndarray) -> np.ndarray:
    """One less the squared error, over what it would be if the predictions were shuffled."""
    first, second, first_squared, second_squared, product = means
    return 2 * (product - first * second) / (first_squared + second_squared - 2 * first * second)


@dataclass(frozen=True)
class Counts:
    """For each class: rows rightly given it, rows given it, and rows that have it. Or their weights."""

    true_positives: np.ndarray
    predicted: np.ndarray
    support: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.predicted, _NO_ROWS)

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.support, _NO_ROWS)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.true_positives / np.maximum(self.predicted + self.support, _NO_ROWS)

    def macro(self, values: np.ndarray) -> float:
        """The mean over the classes that occur, in the labels or the predictions."""
        occurs = self.predicted + self.support > 0
        return float(values[occurs].mean()) if occurs.any() else 0.0

    def table(self, classes: tuple[str, ...]) -> dict[str, dict[str, float]]:
        columns = {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "rows": self.support.round(2),
        }
        return {name: {key: v[row].item() for key, v in columns.items()} for row, name in enumerate(classes)}


@dataclass(frozen=True)
class Guess:
    """A way to answer that never looks at the row."""

    way: Literal["commonest", "positive", "shares", "random", "every label", "commonest set", "constant"]
    score: float
    label: str = ""


def auc(truth: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> float:
    """The chance that a positive row scores above a negative one, with ties counted half."""
    positives, positive_weights = in_order(probabilities[truth], weights_of(weights, truth))
    negatives, negative_weights = in_order(probabilities[~truth], weights_of(weights, ~truth))
    twice_below = twice_the_rank(positives, negatives, negative_weights)
    pairs = total_weight(positive_weights, len(positives)) * total_weight(negative_weights, len(negatives))
    return float(weighed(twice_below, positive_weights).sum() / (2 * pairs))


def twice_the_rank(values: np.ndarray, others: np.ndarray, weights: Weights) -> np.ndarray:
    """For each value, twice the weight of the sorted `others` below it, plus that of those equal to it."""
    return weight_below(values, others, weights, "left") + weight_below(values, others, weights, "right")
