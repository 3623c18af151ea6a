"""The out-of-fold results that every figure is made from, and the score of any part of them."""

from dataclasses import dataclass

import numpy as np

from textstack.tasks.metrics import Counts
from textstack.tasks.weights import weights_of
from textstack.training.run import Run

MOST_ENTRIES = 200_000
MOST_CELLS = 8_000_000
"""Past either, AUC and log loss are scored on a sample, which trades a little noise for time and memory."""


@dataclass(frozen=True)
class Slice:
    """Some of the out-of-fold entries."""

    name: str
    rows: int
    score: float | None
    """None where the metric is undefined on these rows."""
    right: float
    """The share of rows with the right label, or with exactly the right set of labels."""


class OutOfFold:
    """An entry is a validation row of one split. With repeated splits, a row has several."""

    def __init__(self, run: Run) -> None:
        self.run, self.task, self.metric = run, run.model.task, run.model.metric
        self.rows, self.labels = run.stack.rows, run.labels
        self.probabilities, self.predicted = run.stack.final.probabilities, run.stack.final.predicted
        self.weights = weights_of(run.dataset.weights, self.rows)
        self.right = self.task.right(self.labels, self.predicted)

    def __len__(self) -> int:
        return len(self.rows)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.run.options.seed)

    def thinned(self, entries: np.ndarray) -> np.ndarray:
        """`entries`, or a seeded sample of them if their probabilities are too many to copy and sort."""
        most = min(MOST_ENTRIES, MOST_CELLS // self.task.width)
        if len(entries) <= most:
            return entries
        return np.sort(self.random().choice(entries, most, replace=False))

    def counts(self, entries: np.ndarray) -> Counts:
        labels, predicted = self.labels.take(entries, 0), self.predicted.take(entries, 0)
        return self.task.counts(labels, predicted, weights_of(self.weights, entries))

    def score(self, entries: np.ndarray, metric: str) -> float | None:
        probabilities = self.probabilities[:0]
        if metric in ("auc", "logloss"):
            entries = self.thinned(entries)
            probabilities = self.probabilities.take(entries, 0)
        labels, predicted = self.labels.take(entries, 0), self.predicted.take(entries, 0)
        if metric == "f1" and not (labels == self.task.positive).any():
            return None
        found = self.task.score(metric, labels, probabilities, predicted, weights_of(self.weights, entries))
        return found if np.isfinite(found) else None

    def part(self, name: str, entries: np.ndarray) -> Slice:
        """Macro-F1 is over the classes that the part has, or one stray answer would add a class of F1 0."""
        if self.metric == "macro-f1":
            counts = self.counts(entries)
            found = float(counts.f1[counts.support > 0].mean()) if counts.support.any() else None
        else:
            found = self.score(entries, self.metric)
        return Slice(name, len(entries), found, float(self.right[entries].mean()))
