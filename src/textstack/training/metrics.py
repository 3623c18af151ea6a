"""Scores of predictions. They agree with `sklearn.metrics`, without its import time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.errors import TextstackError, listed
from textstack.table.labels import Encoded, Target

_TINY = 1e-7


@dataclass(frozen=True)
class Counts:
    """For each class: rows rightly given it, rows given it, and rows that have it."""

    hits: np.ndarray
    given: np.ndarray
    support: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray, classes: int) -> "Counts":
        if labels.ndim == 2:
            return cls((labels & predicted).sum(axis=0), predicted.sum(axis=0), labels.sum(axis=0))
        return cls(
            *(
                np.bincount(part, minlength=classes)
                for part in (labels[labels == predicted], predicted, labels)
            )
        )

    @property
    def precision(self) -> np.ndarray:
        return self.hits / np.maximum(self.given, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / np.maximum(self.support, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / np.maximum(self.given + self.support, 1)

    def macro(self, values: np.ndarray) -> float:
        """The mean over the classes that occur, in the labels or the predictions."""
        occurs = self.given + self.support > 0
        return float(values[occurs].mean()) if occurs.any() else 0.0

    def table(self, classes: tuple[str, ...]) -> dict[str, dict[str, float]]:
        columns = {"precision": self.precision, "recall": self.recall, "f1": self.f1, "rows": self.support}
        return {name: {key: v[row].item() for key, v in columns.items()} for row, name in enumerate(classes)}


def default_metric(target: Target, labels: np.ndarray) -> str:
    """F1 for a binary label whose positive class has under 40% of the rows, else macro-F1."""
    return "f1" if target.kind == "binary" and (labels == target.positive).mean() < 0.4 else "macro-f1"


def score(
    metric: str, target: Target, labels: np.ndarray, chances: np.ndarray, predicted: np.ndarray
) -> float:
    """`chances` is `[rows, width]`. AUC is NaN when no class has rows both with and without it."""
    if metric == "logloss":
        return float(log_losses(target, labels, chances).mean(dtype=np.float64))
    if metric == "auc":
        truth = target.indicators(labels).astype(bool)
        areas = [
            auc(truth[:, c], chances[:, c]) for c in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
        ]
        return float(np.mean(areas)) if areas else float("nan")
    if metric == "accuracy":
        return float((labels == predicted).reshape(len(labels), -1).all(axis=1).mean())
    counts = Counts.of(labels, predicted, len(target.classes))
    return float(counts.f1[target.positive]) if metric == "f1" else counts.macro(counts.f1)


def log_losses(target: Target, labels: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Each row's log loss: for multi-label, the mean over the labels."""
    if target.kind == "multiclass":
        return -np.log(np.maximum(chances[np.arange(len(labels)), labels], _TINY))
    return -np.log(np.maximum(np.abs(1 - target.indicators(labels) - chances), _TINY)).mean(axis=1)


def auc(truth: np.ndarray, chances: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with ties counted half."""
    negatives, positives = np.sort(chances[~truth]), np.sort(chances[truth])
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.sum() / (2 * len(negatives) * len(positives)))


def higher_is_better(metric: str) -> bool:
    return metric != "logloss"


def evaluation(
    target: Target, metric: str, encoded: Encoded, chances: np.ndarray, predicted: np.ndarray
) -> dict[str, Any]:
    """Every score of some predictions. A row of a class that the model has never seen counts as wrong."""
    rows = encoded.labelled
    if not rows.any():
        raise TextstackError(f'No row has a label in "{target.name}", so there is nothing to score against.')
    labels, chances, predicted = encoded.labels[rows], chances[rows], predicted[rows]
    classes = len(target.classes)
    known = labels >= 0 if labels.ndim == 1 else np.ones(len(labels), bool)
    if not known.any():
        raise TextstackError(
            f"None of the labels ({listed(encoded.unseen, 5)}) is a class of the model "
            f"({listed(target.classes, 10)}). Spell them as in training."
        )
    counts = Counts.of(np.where(labels < 0, classes, labels).astype(labels.dtype), predicted, classes + 1)
    counts = Counts(counts.hits[:classes], counts.given[:classes], counts.support[:classes])
    occurring = int((counts.given + counts.support > 0).sum())
    scores = {
        name: score(name, target, labels[known], chances[known], predicted[known])
        for name in ("auc", "logloss")
    }
    scores["accuracy"] = score("accuracy", target, labels, chances, predicted)
    scores["macro-f1"] = float(counts.f1.sum()) / max(occurring + len(encoded.unseen), 1)
    if target.kind == "binary":
        scores["f1"] = float(counts.f1[target.positive])
    finite = {name: value if np.isfinite(value) else None for name, value in scores.items()}
    return {
        "rows": len(labels),
        "unlabelled": int((~rows).sum()),
        "metric": metric,
        "score": finite[metric],
        "scores": finite,
        "classes": counts.table(target.classes),
        "unseen": encoded.unseen,
    }
