"""Three or more classes, one to a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.stored import require_array
from textstack.tasks.classification import FEWEST_ROWS, NEAR_ZERO
from textstack.tasks.links import SOFTMAX
from textstack.tasks.protocol import Decision
from textstack.tasks.single_label import SingleLabel
from textstack.tasks.weights import Weights, weighed, weights_of

_POWERS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
"""0 gives the most probable class, and 1 decides as if all classes were of one size."""
_SMOOTHING = (1, 4, 1)
"""A power's neighbours count too, so that a lucky peak does not win."""


@dataclass(frozen=True)
class Multiclass(SingleLabel):
    kind = "multiclass"
    link = SOFTMAX

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self.width)).view(np.uint8)

    def agreement(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(labels)), labels][:, None]

    def plain_decision(self) -> Decision:
        return MulticlassDecision(self)

    def tune_for_f1(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        weights: Weights = None,
    ) -> list[Decision]:
        """Divide each class's probability by a power of its size: one number, however many classes."""
        sizes = np.maximum(weighed(probabilities, weights).sum(axis=0, dtype=np.float64), FEWEST_ROWS)
        rules = [
            MulticlassDecision(self, ((sizes.min() / sizes) ** power).astype(np.float32) if power else None)
            for power in _POWERS
        ]
        predictions = [rule.apply(probabilities) for rule in rules]
        chosen: list[Decision] = []
        for rows in subsets:
            own, own_weights = labels[rows], weights_of(weights, rows)
            counts = [self.counts(own, predicted[rows], own_weights) for predicted in predictions]
            curve = np.convolve(
                np.pad([each.macro(each.f1) for each in counts], 1, "edge"), _SMOOTHING, "valid"
            )
            enough = (counts[0].support >= FEWEST_ROWS).sum() > 1
            chosen.append(rules[int(curve.argmax()) if enough else 0])
        return chosen

    def log_odds_form(self, probabilities: np.ndarray, position: int) -> tuple[np.ndarray, float]:
        """The log-odds are `scores[position] - logsumexp(others)`. That sum is `others @ rivals` plus the
        entropy of `rivals`, the other classes' shares of the remaining probability."""
        own = (np.arange(self.width) == position).astype(np.float64)
        rivals = (probabilities + NEAR_ZERO) * (1 - own)
        rivals /= rivals.sum()
        return own - rivals, float(rivals @ np.log(rivals + NEAR_ZERO))


@dataclass(frozen=True, eq=False)
class MulticlassDecision(Decision):
    """The class with the largest `probability * scale`."""

    task: Multiclass
    scales: np.ndarray | None = None
    """`[width]`, or None for the most probable class."""

    def check(self) -> None:
        if self.scales is not None:
            require_array("scales", self.scales, np.floating, self.task.width)

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities if self.scales is None else probabilities * self.scales).argmax(axis=1)

    def describe(self) -> dict[str, Any]:
        if self.scales is None:
            return {"rule": "the most probable class"}
        scales = dict(zip(self.task.classes, self.scales.tolist(), strict=True))
        return {"rule": "the largest probability * scale", "scales": scales}
