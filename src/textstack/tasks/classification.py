"""What the tasks that predict classes have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.stored import require
from textstack.tasks.labels import TYPES, Encoded
from textstack.tasks.links import LEAST_PROBABILITY
from textstack.tasks.metrics import Counts, Guess, Moments, auc
from textstack.tasks.protocol import Decision, Task
from textstack.tasks.weights import Weights, total_weight

NEAR_ZERO = 1e-300
"""Keeps the logarithm of a float64 probability of 0 finite."""
FEWEST_ROWS = 10
"""A class with fewer rows keeps the plain rule: a tuned one would fit their noise."""


@dataclass(frozen=True)
class Classification(Task):
    """By default there is one score for each class."""

    metrics: ClassVar[tuple[str, ...]] = ("auc", "logloss", "accuracy", "macro-f1")
    plain_rule: ClassVar[str] = "the most probable class"

    def agreement(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """`[rows, answers]`: the probability of each answer that the labels hold, such as a yes or a no."""
        return np.abs(1 - self.truth(labels) - probabilities)

    def known(self, labels: np.ndarray) -> np.ndarray:
        """Bool `[rows]`: the label can be scored by its probability."""
        raise NotImplementedError

    def entropy(self, shares: np.ndarray) -> float:
        """The log loss of always answering with the classes' shares of the rows."""
        return float(-(shares * np.log(shares + NEAR_ZERO)).sum())

    def blind_guesses(
        self, metric: str, labels: np.ndarray, shares: np.ndarray, weights: Weights = None
    ) -> tuple[float, Guess | None]:
        """For accuracy and F1: the score of always giving the commonest class, and another blind guess."""
        raise NotImplementedError

    def tune_for_f1(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        weights: Weights = None,
    ) -> list[Decision]:
        raise NotImplementedError

    def check(self) -> None:
        require(len(set(self.classes)) == len(self.classes) > 1, "two or more different classes")
        require(self.dtype in TYPES, "a known type of label")
        require(self.positive is None or self.width == 1, "a positive class only among two")
        for name in self.classes:
            TYPES[self.dtype][0](name)

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.classes

    @cached_property
    def typed_classes(self) -> pl.Series:
        convert, dtype = TYPES[self.dtype]
        return pl.Series([convert(name) for name in self.classes], dtype=dtype)

    def values(self) -> np.ndarray:
        return self._values

    @cached_property
    def _values(self) -> np.ndarray:
        return self.typed_classes.to_numpy()

    def per_class(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def from_class_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def describe(self, labels: np.ndarray) -> str:
        counts = self.class_counts(labels)
        order = range(len(counts)) if self.ordered else np.argsort(-counts, kind="stable").tolist()
        return listed((f"{self.classes[position]} {counts[position]:,}" for position in order), 6)

    def output_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip((f"p_{name}" for name in self.classes), self.per_class(probabilities).T, strict=True))

    def losses(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The log loss. With several answers to a row, their mean."""
        return -np.log(np.maximum(self.agreement(labels, probabilities), LEAST_PROBABILITY)).mean(axis=1)

    def choose_metric(self, asked: str | None, labels: np.ndarray, weights: Weights = None) -> str:
        return "macro-f1" if asked in (None, "f1") else str(asked)

    def score(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> float:
        if (moments := self.moments(metric, labels, probabilities, predicted, weights)) is not None:
            return moments.score(weights)
        if metric == "auc":
            truth = self.truth(labels).astype(bool)
            varying = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
            areas = [auc(truth[:, output], probabilities[:, output], weights) for output in varying]
            return float(np.mean(areas)) if areas else float("nan")
        counts = self.counts(labels, predicted, weights)
        return self.overall(counts)[2] if metric == "f1" else counts.macro(counts.f1)

    def moments(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> Moments | None:
        if metric == "logloss":
            return Moments.mean_of(self.losses(labels, probabilities))
        return Moments.mean_of(self.right(labels, predicted)) if metric == "accuracy" else None

    def evaluation(
        self, metric: str, encoded: Encoded, probabilities: np.ndarray, predicted: np.ndarray
    ) -> dict[str, Any]:
        """A row of a class that the model has never seen counts as wrong."""
        rows = encoded.scored_rows(self.label)
        labels, probabilities, predicted = encoded.labels[rows], probabilities[rows], predicted[rows]
        known = self.known(labels)
        if not known.any():
            raise TextstackError(
                f"None of the labels ({listed(encoded.unseen, 5)}) is a class of the model "
                f"({listed(self.classes, 10)}). Spell them as in training."
            )
        scores = {}
        for name in self.metrics:
            some = slice(None) if name in ("accuracy", "f1", "macro-f1") else known
            scores[name] = self.score(name, labels[some], probabilities[some], predicted[some])
        counts = self.counts(labels, predicted)
        occurring = int((counts.predicted + counts.support > 0).sum())
        scores["macro-f1"] = float(counts.f1.sum()) / max(occurring + len(encoded.unseen), 1)
        return encoded.evaluation(metric, scores, counts.table(self.classes))

    def overall(self, counts: Counts) -> tuple[float, float, float]:
        return counts.macro(counts.precision), counts.macro(counts.recall), counts.macro(counts.f1)

    def guesses(self, metric: str, labels: np.ndarray, weights: Weights = None) -> list[Guess]:
        shares = self.class_counts(labels, weights) / total_weight(weights, len(labels))
        commonest = self.classes[int(shares.argmax())]
        if metric == "auc":
            return [Guess("commonest", 0.5, commonest)]
        if metric == "logloss":
            return [Guess("shares", self.entropy(shares), commonest)]
        score, other = self.blind_guesses(metric, labels, shares, weights)
        first = Guess("commonest", score, commonest)
        return [first, other] if other and other.score > score + 1e-9 else [first]

    def tune_decisions(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        every_class_measured: bool = True,
        weights: Weights = None,
    ) -> list[Decision]:
        """On calibrated probabilities, the plain rule is already the best for accuracy. It is also the rule
        for AUC and log loss, which do not look at predicted labels."""
        # Under a softmax, offsets tuned without some classes would take rows from them or hand rows to them.
        if metric.endswith("f1") and (every_class_measured or not self.link.joint):
            return self.tune_for_f1(metric, labels, probabilities, subsets, weights)
        return [self.plain_decision()] * len(subsets)

    def describe_metric(self, metric: str) -> str:
        return "" if metric.endswith("f1") else f"Rows get {self.plain_rule}."

    def thresholded(self, probabilities: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        return self.classes, probabilities

    def confidence(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.agreement(predicted, probabilities).prod(axis=1)


def f1_of_always(shares: np.ndarray) -> np.ndarray:
    """Each class's F1 if every row were given it."""
    return 2 * shares / (1 + shares)
