"""The score's confidence interval, and what guessing would score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from textstack.report.out_of_fold import OutOfFold
from textstack.schema.values import as_text
from textstack.tasks.metrics import Counts, Guess, higher_is_better
from textstack.validation.folds import repeat_groups

RESAMPLES = 1000
BAGS = 500


@dataclass(frozen=True)
class Verdict:
    score: float
    low: float
    high: float
    guesses: list[Guess]
    """Always guessing the commonest class, then a blind guess that scores better, if there is one."""
    finding: Literal["better", "unclear", "worse"]
    """Where the interval lies against the best guess."""


def verdict(oof: OutOfFold) -> Verdict:
    score = oof.run.model.facts["cv_score"]
    low, high = interval(oof, score)
    blind = oof.task.guesses(oof.metric, oof.labels)
    bar = blind[-1].score
    if low - 1e-9 <= bar <= high + 1e-9:
        return Verdict(score, low, high, blind, "unclear")
    return Verdict(
        score, low, high, blind, "better" if (low > bar) == higher_is_better(oof.metric) else "worse"
    )


def interval(oof: OutOfFold, score: float) -> tuple[float, float]:
    """A 95% bootstrap interval.

    Rows are dealt at random into bags, and the bags are resampled. Every metric is a function of sums
    over rows, so the cost of a resample does not grow with the table.
    """
    random = oof.random()
    _, unit = np.unique(_units(oof), return_inverse=True)
    units = int(unit.max()) + 1
    bags = min(BAGS, units)
    drawn = random.integers(0, bags, (RESAMPLES, bags)) + bags * np.arange(RESAMPLES)[:, None]
    weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
    scores = _Bags(oof, (random.permutation(units) % bags)[unit], weights).scores()
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        return 0.0, 1.0
    # Resampling drops rare classes and so shifts macro-F1. Its spread is kept, and put around the score.
    ordered = np.sort(scores) - scores.mean() + score
    tail = len(ordered) // 40
    low, high = min(float(ordered[tail]), score), max(float(ordered[-1 - tail]), score)
    if oof.metric == "logloss":
        return max(low, 0.0), high
    if score == 1:
        # With no mistake to resample, the rule of three says how many could have gone unseen.
        support = oof.run.counts.support
        low = 1 - 3 / min(units, len(oof) if oof.metric == "accuracy" else int(support[support > 0].min()))
    return max(low, 0.0), min(high, 1.0)


def _units(oof: OutOfFold) -> np.ndarray:
    """A number for each entry, shared by those that are not independent: one row, one text or one group."""
    dataset, group = oof.run.dataset, oof.run.options.group
    columns = (
        [as_text(dataset.column(group).alias("")).fill_null("")]
        if group
        else [dataset.prepared.get_column(name).alias("") for name in dataset.layout.texts]
    )
    fingerprints = np.zeros(len(dataset.rows), np.uint64)
    for seed, column in enumerate(columns):
        fingerprints += column.hash(seed).to_numpy() * (column.str.len_bytes() > 0).cast(pl.UInt64).to_numpy()
    if not group:
        return repeat_groups(fingerprints)[oof.rows]
    _, first, groups = np.unique(fingerprints, return_index=True, return_inverse=True)
    return np.where(fingerprints == 0, np.arange(len(fingerprints)), first[groups])[oof.rows]


class _Bags:
    """`bag` is each entry's bag. `weights` is `[resamples, bags]`: how often each bag was drawn."""

    def __init__(self, oof: OutOfFold, bag: np.ndarray, weights: np.ndarray) -> None:
        self.oof, self.bag, self.weights = oof, bag, weights
        self.size = weights.shape[1]

    def scores(self) -> np.ndarray:
        oof = self.oof
        with np.errstate(invalid="ignore", divide="ignore"):
            if oof.metric == "auc":
                return self._areas()
            if oof.metric in ("accuracy", "logloss"):
                return self._mean(
                    self.bag, oof.right if oof.metric == "accuracy" else oof.run.stack.final.losses
                )
            hits = oof.labels & oof.predicted if oof.labels.ndim == 2 else np.where(oof.right, oof.labels, -1)
            counts = Counts(self._tally(hits), self._tally(oof.predicted), self._tally(oof.labels))
            if oof.metric == "f1":
                return counts.f1[:, oof.task.positive]
            return counts.f1.sum(axis=1) / (counts.predicted + counts.support > 0).sum(axis=1)

    def _mean(self, bag: np.ndarray, values: np.ndarray) -> np.ndarray:
        totals, rows = np.bincount(bag, values, self.size), np.bincount(bag, minlength=self.size)
        return (self.weights @ totals) / (self.weights @ rows)

    def _tally(self, labels: np.ndarray) -> np.ndarray:
        """`[resamples, classes]` rows of each class. A label of -1 is not counted."""
        classes = len(self.oof.task.classes)
        if labels.ndim == 2:
            entries, found = np.divmod(np.flatnonzero(labels.view(bool)), classes)
        else:
            entries = np.flatnonzero(labels >= 0)
            found = labels[entries]
        cells = np.bincount(self.bag[entries] * classes + found, minlength=self.size * classes)
        return self.weights @ cells.reshape(self.size, classes).astype(np.float64)

    def _areas(self) -> np.ndarray:
        """The mean AUC over classes, to first order: from each row's rank among the other side (DeLong)."""
        oof = self.oof
        total, known = np.zeros(len(self.weights)), 0
        for column, name in enumerate(oof.task.outputs):
            truth = oof.task.has_class(oof.labels, oof.task.classes.index(name))
            if truth.all() or not truth.any():
                continue
            order = np.argsort(oof.probabilities[:, column])
            probabilities, truth, bag = oof.probabilities[order, column], truth[order], self.bag[order]
            above, below = (
                _rank(probabilities[truth], probabilities[~truth]),
                1 - _rank(probabilities[~truth], probabilities[truth]),
            )
            area = above.mean()
            sides = self._mean(bag[truth], above), self._mean(bag[~truth], below)
            total += np.nan_to_num(sides[0] - area) + np.nan_to_num(sides[1] - area) + area
            known += 1
        return total / known


def _rank(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the sorted `others` below each value, with ties counted half."""
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (
        2 * len(others)
    )
