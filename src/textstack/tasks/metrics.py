"""The arithmetic of the metrics. It agrees with `sklearn.metrics`, without its import time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np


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

    def score(self) -> float:
        """NaN where it is undefined, as a correlation with a constant is."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self.combine(self.terms.mean(axis=1, dtype=np.float64)))


def numeric_moments(metric: str, true: np.ndarray, predicted: np.ndarray) -> Moments:
    """For rmse, mae, spearman or qwk."""
    true, predicted = true.astype(np.float64), predicted.astype(np.float64)
    if metric == "rmse":
        return Moments(np.square(true - predicted)[None], lambda means: np.sqrt(means[0]))
    if metric == "mae":
        return Moments.mean_of(np.abs(true - predicted))
    if metric == "spearman":
        true, predicted = centred_ranks(true), centred_ranks(predicted)
    terms = np.stack([true, predicted, true * true, predicted * predicted, true * predicted])
    return Moments(terms, _correlation if metric == "spearman" else _quadratic_kappa)


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5. Equal values share the mean of their ranks."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / max(len(values), 1) - 0.5)[position]


def _correlation(means: np.ndarray) -> np.ndarray:
    first, second, first_squared, second_squared, product = means
    return (product - first * second) / np.sqrt((first_squared - first**2) * (second_squared - second**2))


def _quadratic_kappa(means: np.ndarray) -> np.ndarray:
    """One less the squared error, over what it would be if the predictions were shuffled."""
    first, second, first_squared, second_squared, product = means
    return 2 * (product - first * second) / (first_squared + second_squared - 2 * first * second)


@dataclass(frozen=True)
class Counts:
    """For each class: rows rightly given it, rows given it, and rows that have it."""

    true_positives: np.ndarray
    predicted: np.ndarray
    support: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.predicted, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.support, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.true_positives / np.maximum(self.predicted + self.support, 1)

    def macro(self, values: np.ndarray) -> float:
        """The mean over the classes that occur, in the labels or the predictions."""
        occurs = self.predicted + self.support > 0
        return float(values[occurs].mean()) if occurs.any() else 0.0

    def table(self, classes: tuple[str, ...]) -> dict[str, dict[str, float]]:
        columns = {"precision": self.precision, "recall": self.recall, "f1": self.f1, "rows": self.support}
        return {name: {key: v[row].item() for key, v in columns.items()} for row, name in enumerate(classes)}


@dataclass(frozen=True)
class Guess:
    """A way to answer that never looks at the row."""

    way: Literal["commonest", "positive", "shares", "random", "every label", "commonest set", "constant"]
    score: float
    label: str = ""


def auc(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with ties counted half."""
    negatives, positives = np.sort(probabilities[~truth]), np.sort(probabilities[truth])
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.sum() / (2 * len(negatives) * len(positives)))
