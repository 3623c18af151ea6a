"""A score with its confidence interval, against what guessing would score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.tasks.metrics import METRICS, Counts, Guess, higher_is_better, twice_the_rank
from textstack.tasks.protocol import Task
from textstack.tasks.weights import Weights, tally, total_weight, weighed, weighted_mean, weights_of

_RESAMPLES, _BAGS = 1000, 200
"""More of either steadies the ends of the interval. The time grows with their product."""
_ONE_TAIL_IN = 40
"""A 95% interval leaves out one resample in this many at each end."""
SHARED_TRAINING = 1.2
"""Resampling takes the rows' errors as independent, but each fold's rows train the other folds' models.

On shuffled labels, that spreads a cross-validated AUC about this much more widely.
"""
_ROUNDING = 1e-9
"""A guess this close to the interval counts as inside it."""


@dataclass(frozen=True, eq=False)
class Validated:
    """Out-of-fold predictions, one for each entry."""

    task: Task
    metric: str
    labels: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    weights: Weights = None

    def score(self, entries: np.ndarray | slice = slice(None)) -> float | None:
        """None where the metric is undefined."""
        labels = self.labels[entries]
        if not len(labels):
            return None
        probabilities, predicted = self.probabilities[entries], self.predicted[entries]
        found = self.task.score(
            self.metric, labels, probabilities, predicted, weights_of(self.weights, entries)
        )
        return found if np.isfinite(found) else None


@dataclass(frozen=True)
class Verdict:
    score: float
    low: float
    high: float
    guesses: list[Guess]
    """Always guessing the commonest class, then a blind guess that scores better, if there is one."""
    finding: Literal["better", "unclear", "worse"]
    """Where the interval lies against the best guess."""


def verdict(oof: Validated, score: float, groups: np.ndarray, seed: int) -> Verdict:
    """`groups` has a number for each entry, shared by those that are not independent."""
    low, high = _interval(oof, score, groups, np.random.default_rng(seed))
    guesses = oof.task.guesses(oof.metric, oof.labels, oof.weights)
    best_guess = guesses[-1].score
    if low - _ROUNDING <= best_guess <= high + _ROUNDING:
        return Verdict(score, low, high, guesses, "unclear")
    better = low > best_guess if higher_is_better(oof.metric) else high < best_guess
    return Verdict(score, low, high, guesses, "better" if better else "worse")


def _interval(
    oof: Validated, score: float, groups: np.ndarray, random: np.random.Generator
) -> tuple[float, float]:
    """A 95% bootstrap interval.

    Groups are dealt at random into bags, and the bags are resampled. Every metric is a function of sums
    over rows, so the cost of a resample does not grow with the table.
    """
    info = METRICS[oof.metric]
    group_numbers = np.cumsum(np.bincount(groups) > 0) - 1
    count = int(group_numbers[-1]) + 1
    bags = min(_BAGS, count)
    drawn = random.integers(0, bags, (_RESAMPLES, bags)) + bags * np.arange(_RESAMPLES)[:, None]
    draws = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
    scores = _Bags(oof, (random.permutation(count) % bags)[group_numbers[groups]], draws).scores()
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        return info.least, min(info.most, max(score, 1.0))
    # Resampling drops rare classes and so shifts macro-F1. Its spread is kept, and put around the score.
    ordered = (np.sort(scores) - scores.mean()) * SHARED_TRAINING + score
    tail = len(ordered) // _ONE_TAIL_IN
    low, high = min(float(ordered[tail]), score), max(float(ordered[-1 - tail]), score)
    if score == info.most and oof.task.classes:
        # With no mistake to resample, the rule of three says how many could have gone unseen.
        support = oof.task.class_counts(oof.labels)
        rows = len(oof.labels) if oof.metric == "accuracy" else int(support[support > 0].min())
        low = 1 - 3 / min(count, rows)
    return max(low, info.least), min(high, info.most)


class _Bags:
    """`bag` is each entry's bag. `draws` is `[resamples, bags]`: how often each bag was drawn."""

    def __init__(self, oof: Validated, bag: np.ndarray, draws: np.ndarray) -> None:
        self.oof, self.bag, self.draws = oof, bag, draws
        self.size = draws.shape[1]

    def scores(self) -> np.ndarray:
        oof = self.oof
        with np.errstate(invalid="ignore", divide="ignore"):
            if oof.metric == "auc":
                return self._areas()
            moments = oof.task.moments(oof.metric, oof.labels, oof.probabilities, oof.predicted, oof.weights)
            if moments is not None:
                return moments.combine(np.array([self._mean(slice(None), term) for term in moments.terms]))
            counts = self._counts()
            if oof.metric == "f1":
                return counts.f1[:, oof.task.positive]
            return counts.f1.sum(axis=1) / (counts.predicted + counts.support > 0).sum(axis=1)

    def _mean(self, entries: np.ndarray | slice, values: np.ndarray) -> np.ndarray:
        bag, weights = self.bag[entries], weights_of(self.oof.weights, entries)
        totals, rows = np.bincount(bag, weighed(values, weights), self.size), tally(bag, weights, self.size)
        return (self.draws @ totals) / (self.draws @ rows)

    def _counts(self) -> Counts:
        """Each of its arrays is `[resamples, classes]`."""
        oof = self.oof
        ends = np.cumsum(np.bincount(self.bag, minlength=self.size))
        by_bag = [
            oof.task.counts(oof.labels[entries], oof.predicted[entries], weights_of(oof.weights, entries))
            for entries in np.split(np.argsort(self.bag.astype(np.uint16), kind="stable"), ends[:-1])
        ]
        return Counts(
            true_positives=self.draws @ np.array([each.true_positives for each in by_bag], np.float64),
            predicted=self.draws @ np.array([each.predicted for each in by_bag], np.float64),
            support=self.draws @ np.array([each.support for each in by_bag], np.float64),
        )

    def _areas(self) -> np.ndarray:
        """The mean AUC over classes, to first order: from each row's rank among the other side (DeLong)."""
        oof = self.oof
        total, known = np.zeros(len(self.draws)), 0
        for column, name in enumerate(oof.task.outputs):
            truth = oof.task.has_class(oof.labels, oof.task.classes.index(name))
            if truth.all() or not truth.any():
                continue
            order = np.argsort(oof.probabilities[:, column])
            positives, negatives = order[truth[order]], order[~truth[order]]
            above, below = (
                self._rank(column, positives, negatives),
                1 - self._rank(column, negatives, positives),
            )
            area = weighted_mean(above, weights_of(oof.weights, positives))
            from_positives = np.nan_to_num(self._mean(positives, above) - area)
            from_negatives = np.nan_to_num(self._mean(negatives, below) - area)
            total += from_positives + from_negatives + area
            known += 1
        return total / known

    def _rank(self, column: int, entries: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The share of the sorted `others` below each entry, with ties counted half."""
        values, weights = self.oof.probabilities[:, column], weights_of(self.oof.weights, others)
        return twice_the_rank(values[entries], values[others], weights) / (
            2 * total_weight(weights, len(others))
        )
