"""The score's confidence interval, and what guessing would score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.audit.repeats import first_rows
from textstack.report.out_of_fold import OutOfFold
from textstack.schema.values import as_text
from textstack.tasks.metrics import Counts, Guess, higher_is_better
from textstack.validation.folds import repeat_groups

RESAMPLES = 1000
BAGS = 500
"""More of either steadies the ends of the interval. The time grows with their product."""
_ONE_TAIL_IN = 40
"""A 95% interval leaves out one resample in this many at each end."""
_ROUNDING = 1e-9
"""A guess this close to the interval counts as inside it."""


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
    guesses = oof.task.guesses(oof.metric, oof.labels)
    best_guess = guesses[-1].score
    if low - _ROUNDING <= best_guess <= high + _ROUNDING:
        return Verdict(score, low, high, guesses, "unclear")
    better = low > best_guess if higher_is_better(oof.metric) else low <= best_guess
    return Verdict(score, low, high, guesses, "better" if better else "worse")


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
    tail = len(ordered) // _ONE_TAIL_IN
    low, high = min(float(ordered[tail]), score), max(float(ordered[-1 - tail]), score)
    if oof.metric == "logloss":
        return max(low, 0.0), high
    if score == 1:
        # With no mistake to resample, the rule of three says how many could have gone unseen.
        support = oof.run.counts.support
        rows = len(oof) if oof.metric == "accuracy" else int(support[support > 0].min())
        low = 1 - 3 / min(units, rows)
    return max(low, 0.0), min(high, 1.0)


def _units(oof: OutOfFold) -> np.ndarray:
    """A number for each entry, shared by those that are not independent: one row, one text or one group."""
    dataset, group = oof.run.dataset, oof.run.options.group
    if group:
        columns = [as_text(dataset.column(group).alias("")).fill_null("")]
    else:
        columns = [dataset.prepared.get_column(name).alias("") for name in dataset.layout.texts]
    fingerprints = np.zeros(len(dataset.rows), np.uint64)
    for seed, column in enumerate(columns):
        filled = (column.str.len_bytes() > 0).to_numpy()
        fingerprints[filled] += column.hash(seed).to_numpy()[filled]
    units = first_rows(fingerprints) if group else repeat_groups(fingerprints)
    return units[oof.rows]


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
            if oof.metric == "accuracy":
                return self._mean(self.bag, oof.right)
            if oof.metric == "logloss":
                return self._mean(self.bag, oof.run.stack.final.losses)
            counts = self._counts()
            if oof.metric == "f1":
                return counts.f1[:, oof.task.positive]
            return counts.f1.sum(axis=1) / (counts.predicted + counts.support > 0).sum(axis=1)

    def _mean(self, bag: np.ndarray, values: np.ndarray) -> np.ndarray:
        totals, rows = np.bincount(bag, values, self.size), np.bincount(bag, minlength=self.size)
        return (self.weights @ totals) / (self.weights @ rows)

    def _counts(self) -> Counts:
        """Each of its arrays is `[resamples, classes]`."""
        ends = np.cumsum(np.bincount(self.bag, minlength=self.size))
        by_bag = [self.oof.counts(entries) for entries in np.split(np.argsort(self.bag), ends[:-1])]
        return Counts(
            true_positives=self.weights @ np.array([each.true_positives for each in by_bag], np.float64),
            predicted=self.weights @ np.array([each.predicted for each in by_bag], np.float64),
            support=self.weights @ np.array([each.support for each in by_bag], np.float64),
        )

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
            positives, negatives = probabilities[truth], probabilities[~truth]
            above, below = _rank(positives, negatives), 1 - _rank(negatives, positives)
            area = above.mean()
            from_positives = np.nan_to_num(self._mean(bag[truth], above) - area)
            from_negatives = np.nan_to_num(self._mean(bag[~truth], below) - area)
            total += from_positives + from_negatives + area
            known += 1
        return total / known


def _rank(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the sorted `others` below each value, with ties counted half."""
    twice_below = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return twice_below / (2 * len(others))
