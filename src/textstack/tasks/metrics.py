"""The arithmetic of the metrics. It agrees with `sklearn.metrics`, without its import time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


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

    way: Literal["commonest", "positive", "shares", "random", "every label", "commonest set"]
    score: float
    label: str = ""


def auc(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with ties counted half."""
    negatives, positives = np.sort(probabilities[~truth]), np.sort(probabilities[truth])
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.sum() / (2 * len(negatives) * len(positives)))


def higher_is_better(metric: str) -> bool:
    return metric != "logloss"
