"""Grades: classes with an order, such as stars or essay marks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from textstack.base.stored import require_array
from textstack.schema.values import number
from textstack.tasks.classification import NEAR_ZERO
from textstack.tasks.links import SIGMOID, SOFTMAX
from textstack.tasks.metrics import Guess, Moments, higher_is_better, numeric_moments
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.protocol import Decision, Task
from textstack.tasks.single_label import SingleLabel
from textstack.tasks.weights import Weights, weighted_mean, weights_of

_NUMERIC_METRICS = ("qwk", "spearman", "rmse", "mae")
_STRETCHES = np.arange(8, 31) / 10
"""Expected grades crowd around their mean. Kappa wants them spread out by some such factor."""
_MOST_TUNING_ROWS = 50_000
"""One number is tuned, which needs no more."""


@dataclass(frozen=True)
class Ordinal(SingleLabel):
    """`classes` go from the lowest grade to the highest.

    There is a score for each grade but the lowest: the log-odds that a row has that grade or a higher one
    (Frank and Hall, 2001). Their probabilities add up to the expected grade.
    """

    kind = "ordinal"
    link = SIGMOID
    ordered = True
    metrics = (*_NUMERIC_METRICS, "accuracy", "macro-f1")

    @property
    def width(self) -> int:
        return len(self.classes) - 1

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{name} or higher" for name in self.classes[1:])

    @cached_property
    def numbers(self) -> np.ndarray:
        """What an error is measured in: the grades if they are numbers, else their positions."""
        found = [number(name) for name in self.classes]
        return np.arange(len(found), dtype=np.float64) if None in found else np.array(found)

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] > np.arange(self.width)).view(np.uint8)

    def per_class(self, probabilities: np.ndarray) -> np.ndarray:
        # Each score is fitted alone, so they can be out of order. Sorting keeps the expected grade.
        at_least = np.pad(np.sort(probabilities, axis=1), ((0, 0), (1, 1)), constant_values=(0, 1))
        return np.diff(at_least)[:, ::-1]

    def from_class_scores(self, scores: np.ndarray) -> np.ndarray:
        return SIGMOID.scores(1 - SOFTMAX.probabilities(scores).cumsum(axis=1)[:, :-1])

    def as_classes(self, labels: np.ndarray) -> tuple[Task, np.ndarray]:
        return Multiclass(self.label, self.classes, self.dtype), labels

    def choose_metric(self, asked: str | None, labels: np.ndarray, weights: Weights = None) -> str:
        return super().choose_metric(asked or "qwk", labels)

    def moments(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> Moments | None:
        if metric not in _NUMERIC_METRICS:
            return super().moments(metric, labels, probabilities, predicted)
        if metric == "qwk":
            return numeric_moments(metric, labels, predicted)
        return numeric_moments(metric, self.numbers[labels], self.numbers[predicted], weights)

    def guesses(self, metric: str, labels: np.ndarray, weights: Weights = None) -> list[Guess]:
        if metric not in _NUMERIC_METRICS:
            return super().guesses(metric, labels, weights)
        counts = self.class_counts(labels, weights)
        if higher_is_better(metric):
            return [Guess("commonest", 0.0, self.classes[int(counts.argmax())])]
        power = 2 if metric == "rmse" else 1
        errors = (np.abs(self.numbers[:, None] - self.numbers) ** power @ counts / counts.sum()) ** (
            1 / power
        )
        return [Guess("constant", float(errors.min()), self.classes[int(errors.argmin())])]

    def plain_decision(self) -> Decision:
        return OrdinalDecision(self, np.arange(self.width) + 0.5)

    def tune_decisions(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        every_class_measured: bool = True,
        weights: Weights = None,
    ) -> list[Decision]:
        """The cuts round the expected grade, once it is stretched about its mean by a tuned factor.

        Cuts that move one by one fit the noise of rare grades.
        """
        mean = float(weighted_mean(probabilities.sum(axis=1), weights))
        halves = np.arange(self.width) + 0.5
        rules = [OrdinalDecision(self, mean + (halves - mean) / stretch) for stretch in _STRETCHES]
        step = 1 + len(labels) // _MOST_TUNING_ROWS
        sign = 1 if higher_is_better(metric) else -1
        chosen: list[Decision] = []
        for rows in subsets:
            own_labels, own = labels[rows[::step]], probabilities[rows[::step]]
            expected, own_weights = own.sum(axis=1), weights_of(weights, rows[::step])
            scores = [self.score(metric, own_labels, own, rule.cut(expected), own_weights) for rule in rules]
            curve = np.convolve(np.pad(np.nan_to_num(scores), 1, "edge"), [1, 2, 1], "valid")
            chosen.append(rules[int((sign * curve).argmax())])
        return chosen

    def describe_metric(self, metric: str) -> str:
        return f'The grades go from "{self.classes[0]}" up to "{self.classes[-1]}".'

    def thresholded(self, probabilities: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        return self.outputs, probabilities

    def confidence(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.per_class(probabilities)[np.arange(len(predicted)), predicted]

    def explained(self, position: int) -> str:
        return self.outputs[position - 1] if 0 < position < self.width else self.classes[position]

    def log_odds(self, probabilities: np.ndarray, position: int) -> np.ndarray:
        """Of this grade or a higher one. For the lowest, of that grade itself."""
        own = probabilities[:, position - 1] if position else 1 - probabilities[:, 0]
        return np.log(own + NEAR_ZERO) - np.log(1 - own + NEAR_ZERO)

    def log_odds_form(self, probabilities: np.ndarray, position: int) -> tuple[np.ndarray, float]:
        direction = np.zeros(self.width)
        direction[max(position - 1, 0)] = 1 if position else -1
        return direction, 0.0


@dataclass(frozen=True, eq=False)
class OrdinalDecision(Decision):
    task: Ordinal
    cuts: np.ndarray
    """`[width]`: the expected position from which a row gets each grade but the lowest."""

    def check(self) -> None:
        require_array("cuts", self.cuts, np.floating, self.task.width)

    def cut(self, expected: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, expected, "right").astype(np.int32)

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        return self.cut(probabilities.sum(axis=1))

    def describe(self) -> dict[str, Any]:
        cuts = dict(zip(self.task.classes[1:], self.cuts.tolist(), strict=True))
        return {"rule": "cuts on the expected position of the grade, from 0", "cuts": cuts}
