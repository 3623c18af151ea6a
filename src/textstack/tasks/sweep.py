"""What each threshold would have done on the out-of-fold rows, kept so that rules need no retraining."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.stored import Stored, require, require_array
from textstack.tasks.metrics import Counts
from textstack.tasks.protocol import Task
from textstack.tasks.weights import Weights, in_order, weight_below, weights_of

_TAIL = np.array([0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.007])
THRESHOLDS = np.concatenate([[0], _TAIL, np.arange(1, 100) / 100, (1 - _TAIL[::-1]).round(4)])


@dataclass(frozen=True, eq=False)
class Sweep(Stored):
    """`[names, thresholds]` counts of the rows whose value reaches each threshold, or their weights."""

    names: tuple[str, ...]
    thresholds: np.ndarray
    true_positives: np.ndarray
    predicted: np.ndarray

    def check(self) -> None:
        require_array("thresholds", self.thresholds, np.floating, None)
        require(len(self.thresholds), "a threshold")
        for counts in (self.true_positives, self.predicted):
            require_array("counts", counts, np.number, len(self.names), len(self.thresholds))
        require(self.true_positives.dtype == self.predicted.dtype, "counts of one type")

    @classmethod
    def of(
        cls, names: tuple[str, ...], values: np.ndarray, truth: np.ndarray, weights: Weights = None
    ) -> "Sweep":
        """From `[rows, names]` probabilities and 0/1 outcomes."""

        def reaching(column: int, rows: np.ndarray | slice) -> np.ndarray:
            # Negated, so that the sums start from the highest value and are exactly 0 above it.
            own = in_order(-values[:, column][rows].astype(np.float64), weights_of(weights, rows))
            return weight_below(-THRESHOLDS, *own, "right")

        true_positives = [reaching(column, truth[:, column] > 0) for column in range(len(names))]
        predicted = [reaching(column, slice(None)) for column in range(len(names))]
        dtype = np.int64 if weights is None else weights.dtype
        counts = np.array([true_positives, predicted], dtype).reshape(2, len(names), len(THRESHOLDS))
        return cls(names, THRESHOLDS, *counts)

    @property
    def counts(self) -> Counts:
        return Counts(
            self.true_positives,
            self.predicted,
            np.broadcast_to(self.true_positives[:, :1], self.true_positives.shape),
        )

    def table(self) -> pl.DataFrame:
        counts = self.counts
        columns = {
            "precision": counts.precision.round(4),
            "recall": counts.recall.round(4),
            "f1": counts.f1.round(4),
            "true_positives": counts.true_positives.round(2),
            "false_positives": (counts.predicted - counts.true_positives).round(2),
            "false_negatives": (counts.support - counts.true_positives).round(2),
        }
        keys = {
            "class": pl.Series(self.names).gather(
                np.repeat(np.arange(len(self.names)), len(self.thresholds))
            ),
            "threshold": np.tile(self.thresholds, len(self.names)),
        }
        return pl.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})

    def best_at(
        self, *, precision: float | None = None, recall: float | None = None, strict: bool = True
    ) -> np.ndarray:
        """For each name, the threshold with the best recall at this precision, or the reverse.

        Infinite where no threshold reaches it; if `strict`, an error if that is so for all.
        """
        counts = self.counts
        what, wanted = ("precision", precision) if precision is not None else ("recall", recall)
        if wanted is None or not 0 < wanted <= 1:
            raise TextstackError(f"A {what} is a share above 0 and at most 1, such as 0.95, not {wanted}.")
        bound, goal = (
            (counts.precision, counts.recall) if what == "precision" else (counts.recall, counts.precision)
        )
        allowed = bound >= wanted
        if strict and not allowed.any():
            raise TextstackError(
                f"No threshold reached a {what} of {wanted:g} on the out-of-fold rows. "
                f"The highest was {bound.max():.3f}: ask for less."
            )
        best = np.where(allowed, goal + 1e-9 * bound, -1).argmax(axis=1)
        return np.where(allowed.any(axis=1), self.thresholds[best], np.inf)


def class_sweep(task: Task, labels: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> Sweep:
    """For the positive class, or for each class against the rest."""
    names, values = task.thresholded(probabilities)
    return Sweep.of(names, values, task.thresholded(task.truth(labels))[1], weights)


def confidence_sweep(
    task: Task, labels: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray, weights: Weights = None
) -> Sweep:
    """Its precision is the share of right answers among the rows at least this confident."""
    if not task.classes:
        return class_sweep(task, labels, probabilities)
    right = task.right(labels, predicted)[:, None]
    return Sweep.of(("answered",), task.confidence(predicted, probabilities)[:, None], right, weights)


def check_sweeps(task: Task, sweep: Sweep, confidences: Sweep) -> None:
    """On loading: raise `Inconsistent` unless they are this task's."""
    require(sweep.names == task.thresholded(np.zeros((0, task.width)))[0], "a sweep for each threshold")
    require(len(confidences.names) == bool(task.classes), "one sweep of confidences, for classes")
