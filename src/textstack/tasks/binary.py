"""Two classes, one to a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.stored import require
from textstack.tasks.classification import f1_of_always
from textstack.tasks.links import SIGMOID
from textstack.tasks.metrics import Counts, Guess
from textstack.tasks.protocol import Decision
from textstack.tasks.single_label import SingleLabel
from textstack.tasks.thresholds import ThresholdDecision, tune_thresholds
from textstack.tasks.weights import Weights, weighted_mean

_RARE_POSITIVE = 0.4
"""Below this share of the rows the positive class is what is being looked for, so its F1 is the default."""


@dataclass(frozen=True)
class Binary(SingleLabel):
    """There is one score: the log-odds of `classes[1]`, whichever class is positive."""

    positive: int = 1

    kind = "binary"
    link = SIGMOID
    metrics = (*SingleLabel.metrics, "f1")

    def check(self) -> None:
        super().check()
        require(len(self.classes) == 2 and self.positive in (0, 1), "two classes, of which one is positive")

    @property
    def width(self) -> int:
        return 1

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.classes[1:]

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return labels.reshape(len(labels), 1).astype(np.uint8, copy=False)

    def per_class(self, probabilities: np.ndarray) -> np.ndarray:
        return np.concatenate([1 - probabilities, probabilities], axis=1)

    def from_class_scores(self, scores: np.ndarray) -> np.ndarray:
        return np.diff(scores)

    def choose_metric(self, asked: str | None, labels: np.ndarray, weights: Weights = None) -> str:
        is_rare = weighted_mean(labels == self.positive, weights) < _RARE_POSITIVE
        return asked or ("f1" if is_rare else "macro-f1")

    def overall(self, counts: Counts) -> tuple[float, float, float]:
        own = self.positive
        return float(counts.precision[own]), float(counts.recall[own]), float(counts.f1[own])

    def blind_guesses(
        self, metric: str, labels: np.ndarray, shares: np.ndarray, weights: Weights = None
    ) -> tuple[float, Guess | None]:
        if metric != "f1":
            return super().blind_guesses(metric, labels, shares)
        always = float(f1_of_always(shares)[self.positive])
        commonest = always if shares.argmax() == self.positive else 0.0
        return commonest, Guess("positive", always, self.classes[self.positive])

    def plain_decision(self) -> Decision:
        return BinaryDecision(self, np.full(1, 0.5))

    def tune_for_f1(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        weights: Weights = None,
    ) -> list[Decision]:
        found = tune_thresholds(
            self, labels, probabilities, subsets, both_sides=metric == "macro-f1", weights=weights
        )
        return [BinaryDecision(self, thresholds) for thresholds in found]

    def describe_metric(self, metric: str) -> str:
        positive = f'The positive class is "{self.classes[self.positive]}".'
        return f"{positive} {super().describe_metric(metric)}".rstrip()

    def thresholded(self, probabilities: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        return (self.classes[self.positive],), probabilities if self.positive == 1 else 1 - probabilities

    def log_odds_form(self, probabilities: np.ndarray, position: int) -> tuple[np.ndarray, float]:
        return np.array([1.0 if position == 1 else -1.0]), 0.0


@dataclass(frozen=True, eq=False)
class BinaryDecision(ThresholdDecision):
    """A row is of the positive class if that class's probability reaches the threshold."""

    task: Binary

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        reached = self.reached(probabilities)[:, 0]
        return (reached if self.task.positive == 1 else ~reached).astype(np.int32)

    def describe(self) -> dict[str, Any]:
        positive = self.task.classes[self.task.positive]
        return {"rule": "threshold", "class": positive, "threshold": self.thresholds.item()}
