"""The out-of-fold results that every figure is made from, and the score of any part of them."""

from dataclasses import dataclass

import numpy as np

from textstack.pipeline.run import Run
from textstack.training.metrics import Counts, score

METRIC_NAMES = {
    "auc": "AUC",
    "f1": "F1",
    "macro-f1": "macro-F1",
    "accuracy": "accuracy",
    "logloss": "log loss",
}
MOST_ENTRIES = 200_000
MOST_CELLS = 8_000_000


@dataclass(frozen=True)
class Part:
    """Some of the held-out entries."""

    name: str
    rows: int
    score: float | None
    """None where the metric is undefined on these rows."""
    right: float
    """The share of rows with the right label, or with exactly the right set of labels."""


class Held:
    """An entry is a held-out row in one split. With repeated splits, a row has several."""

    def __init__(self, run: Run) -> None:
        self.run, self.target, self.metric = run, run.model.target, run.model.metric
        self.rows, self.labels = run.stack.rows, run.labels
        self.chances, self.predicted = run.stack.final.chances, run.stack.final.predicted
        self.right = (self.labels == self.predicted).reshape(len(self.rows), -1).all(axis=1)

    def __len__(self) -> int:
        return len(self.rows)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.run.options.seed)

    def thinned(self, entries: np.ndarray) -> np.ndarray:
        """`entries`, or a seeded sample of them if their probabilities are too many to copy and sort."""
        most = min(MOST_ENTRIES, MOST_CELLS // self.target.width)
        return (
            entries if len(entries) <= most else np.sort(self.random().choice(entries, most, replace=False))
        )

    def counts(self, entries: np.ndarray) -> Counts:
        labels, predicted = self.labels.take(entries, 0), self.predicted.take(entries, 0)
        return Counts.of(labels, predicted, len(self.target.classes))

    def score(self, entries: np.ndarray, metric: str) -> float | None:
        chances = self.chances[:0]
        if metric in ("auc", "logloss"):
            entries = self.thinned(entries)
            chances = self.chances.take(entries, 0)
        labels, predicted = self.labels.take(entries, 0), self.predicted.take(entries, 0)
        if metric == "f1" and not (labels == self.target.positive).any():
            return None
        found = score(metric, self.target, labels, chances, predicted)
        return found if np.isfinite(found) else None

    def part(self, name: str, entries: np.ndarray) -> Part:
        """Macro-F1 is over the classes that the part has, or one stray answer would add a class of F1 0."""
        if self.metric == "macro-f1":
            counts = self.counts(entries)
            found = float(counts.f1[counts.support > 0].mean()) if counts.support.any() else None
        else:
            found = self.score(entries, self.metric)
        return Part(name, len(entries), found, float(self.right[entries].mean()))
