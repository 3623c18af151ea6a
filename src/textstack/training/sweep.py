"""What each threshold would have done on the out-of-fold rows, kept so that rules need no retraining."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.stored import Stored
from textstack.table.labels import Target
from textstack.training.decision import focused
from textstack.training.metrics import Counts

_TAIL = np.array([0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.007])
THRESHOLDS = np.concatenate([[0], _TAIL, np.arange(1, 100) / 100, (1 - _TAIL[::-1]).round(4)])


@dataclass(frozen=True, eq=False)
class Sweep(Stored):
    """`[names, thresholds]` counts of the rows whose value reaches each threshold."""

    names: tuple[str, ...]
    thresholds: np.ndarray
    hits: np.ndarray
    given: np.ndarray

    @classmethod
    def of(cls, names: tuple[str, ...], values: np.ndarray, truth: np.ndarray) -> "Sweep":
        """From `[rows, names]` probabilities and 0/1 outcomes."""

        def reaching(some: np.ndarray) -> np.ndarray:
            return len(some) - np.searchsorted(np.sort(some), THRESHOLDS)

        hits = [reaching(values[:, column][truth[:, column] > 0]) for column in range(len(names))]
        return cls(names, THRESHOLDS, np.array(hits), np.array([reaching(column) for column in values.T]))

    @property
    def counts(self) -> Counts:
        return Counts(self.hits, self.given, np.broadcast_to(self.hits[:, :1], self.hits.shape))

    def table(self) -> pl.DataFrame:
        counts = self.counts
        columns = {
            "precision": counts.precision.round(4),
            "recall": counts.recall.round(4),
            "f1": counts.f1.round(4),
            "true_positives": counts.hits,
            "false_positives": counts.given - counts.hits,
            "false_negatives": counts.support - counts.hits,
        }
        keys = {
            "class": pl.Series(self.names).gather(
                np.repeat(np.arange(len(self.names)), len(self.thresholds))
            ),
            "threshold": np.tile(self.thresholds, len(self.names)),
        }
        return pl.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})

    def best_at(self, *, precision: float | None = None, recall: float | None = None) -> np.ndarray:
        """For each name, the threshold with the best recall at this precision, or the reverse.

        Infinite where no threshold reaches it; an error if that is so for all.
        """
        counts = self.counts
        what, wanted = ("precision", precision) if precision is not None else ("recall", recall)
        if wanted is None or not 0 < wanted <= 1:
            raise TextstackError(f"A {what} is a share above 0 and at most 1, such as 0.95, not {wanted}.")
        bound, goal = (
            (counts.precision, counts.recall) if what == "precision" else (counts.recall, counts.precision)
        )
        allowed = bound >= wanted
        if not allowed.any():
            raise TextstackError(
                f"No threshold reached a {what} of {wanted:g} on the out-of-fold rows. "
                f"The highest was {bound.max():.3f}: ask for less."
            )
        best = np.where(allowed, goal + 1e-9 * bound, -1).argmax(axis=1)
        return np.where(allowed.any(axis=1), self.thresholds[best], np.inf)


def class_sweep(target: Target, labels: np.ndarray, chances: np.ndarray) -> Sweep:
    """For the positive class, or for each class against the rest."""
    names = (target.classes[target.positive],) if target.kind == "binary" else target.classes
    return Sweep.of(names, focused(target, chances), focused(target, target.indicators(labels)))


def confidence(target: Target, chances: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The probability that a row's label is right. For multi-label, that all its labels are."""
    if target.kind == "multiclass":
        return chances[np.arange(len(chances)), predicted]
    return np.where(target.indicators(predicted), chances, 1 - chances).prod(axis=1)


def confidence_sweep(target: Target, labels: np.ndarray, chances: np.ndarray, predicted: np.ndarray) -> Sweep:
    """Its precision is the share of right answers among the rows at least this confident."""
    right = (labels == predicted).reshape(len(labels), -1).all(axis=1, keepdims=True)
    return Sweep.of(("answered",), confidence(target, chances, predicted)[:, None], right)
