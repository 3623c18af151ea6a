"""The score's confidence interval, and what guessing would score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from textstack.insight.report.held import Held
from textstack.table.values import as_text
from textstack.training.folds import repeat_groups
from textstack.training.metrics import Counts, higher_is_better

RESAMPLES = 1000
BAGS = 500


@dataclass(frozen=True)
class Guess:
    """A way to answer that never looks at the row."""

    way: Literal["commonest", "positive", "shares", "random", "every label", "commonest set"]
    score: float
    label: str = ""


@dataclass(frozen=True)
class Verdict:
    score: float
    low: float
    high: float
    guesses: list[Guess]
    """Always guessing the commonest class, then a blind guess that scores better, if there is one."""
    finding: Literal["better", "unclear", "worse"]
    """Where the interval lies against the best guess."""


def verdict(held: Held) -> Verdict:
    score = held.run.model.facts["cv_score"]
    low, high = interval(held, score)
    blind = guesses(held)
    bar = blind[-1].score
    if low - 1e-9 <= bar <= high + 1e-9:
        return Verdict(score, low, high, blind, "unclear")
    return Verdict(
        score, low, high, blind, "better" if (low > bar) == higher_is_better(held.metric) else "worse"
    )


def guesses(held: Held) -> list[Guess]:
    target, metric, support = held.target, held.metric, held.run.counts.support
    several = target.kind == "multilabel"
    shares = support / len(held)
    top = int(support.argmax())
    name = target.classes[top]
    if metric == "auc":
        return [Guess("commonest", 0.5, name)]
    if metric == "logloss":
        parts = np.concatenate([shares, 1 - shares]) if several else shares
        entropy = -(parts * np.log(np.maximum(parts, 1e-12))).sum()
        return [Guess("shares", float(entropy / (target.width if several else 1)), name)]
    if metric == "accuracy" and not several:
        return [Guess("commonest", float(shares[top]), name)]

    if metric == "accuracy":
        packed = np.ascontiguousarray(np.packbits(held.labels, axis=1))
        _, sizes = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)
        alone = held.labels[:, top] & (held.labels.sum(axis=1) == 1)
        first, second = float(alone.mean()), Guess("commonest set", float(sizes.max() / len(held)))
    else:
        always = 2 * shares / (1 + shares)
        occurring = max(int(np.count_nonzero(support)), 1)
        if metric == "f1":
            first = float(always[top]) * (top == target.positive)
            second = Guess("positive", float(always[target.positive]), target.classes[target.positive])
        else:
            first = float(always[top] / occurring)
            second = (
                Guess("every label", float(always.sum() / occurring))
                if several
                else Guess("random", 1 / occurring)
            )
    return [Guess("commonest", first, name), *[second] * (second.score > first + 1e-9)]


def interval(held: Held, score: float) -> tuple[float, float]:
    """A 95% bootstrap interval.

    Rows are dealt at random into bags, and the bags are resampled. Every metric is a function of sums
    over rows, so the cost of a resample does not grow with the table.
    """
    random = held.random()
    _, unit = np.unique(_units(held), return_inverse=True)
    units = int(unit.max()) + 1
    bags = min(BAGS, units)
    drawn = random.integers(0, bags, (RESAMPLES, bags)) + bags * np.arange(RESAMPLES)[:, None]
    weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
    scores = _Bags(held, (random.permutation(units) % bags)[unit], weights).scores()
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        return 0.0, 1.0
    # Resampling drops rare classes and so shifts macro-F1. Its spread is kept, and put around the score.
    ordered = np.sort(scores) - scores.mean() + score
    tail = len(ordered) // 40
    low, high = min(float(ordered[tail]), score), max(float(ordered[-1 - tail]), score)
    if held.metric == "logloss":
        return max(low, 0.0), high
    if score == 1:
        # With no mistake to resample, the rule of three says how many could have gone unseen.
        support = held.run.counts.support
        low = 1 - 3 / min(units, len(held) if held.metric == "accuracy" else int(support[support > 0].min()))
    return max(low, 0.0), min(high, 1.0)


def _units(held: Held) -> np.ndarray:
    """A number for each entry, shared by those that are not independent: one row, one text or one group."""
    dataset, group = held.run.dataset, held.run.options.group
    columns = (
        [as_text(dataset.column(group).alias("")).fill_null("")]
        if group
        else [dataset.prepared.get_column(name).alias("") for name in dataset.layout.texts]
    )
    prints = np.zeros(len(dataset.rows), np.uint64)
    for seed, column in enumerate(columns):
        prints += column.hash(seed).to_numpy() * (column.str.len_bytes() > 0).cast(pl.UInt64).to_numpy()
    if not group:
        return repeat_groups(prints)[held.rows]
    _, first, groups = np.unique(prints, return_index=True, return_inverse=True)
    return np.where(prints == 0, np.arange(len(prints)), first[groups])[held.rows]


class _Bags:
    """`bag` is each entry's bag. `weights` is `[resamples, bags]`: how often each bag was drawn."""

    def __init__(self, held: Held, bag: np.ndarray, weights: np.ndarray) -> None:
        self.held, self.bag, self.weights = held, bag, weights
        self.size = weights.shape[1]

    def scores(self) -> np.ndarray:
        held = self.held
        with np.errstate(invalid="ignore", divide="ignore"):
            if held.metric == "auc":
                return self._areas()
            if held.metric in ("accuracy", "logloss"):
                return self._mean(
                    self.bag, held.right if held.metric == "accuracy" else held.run.stack.final.losses
                )
            hits = (
                held.labels & held.predicted
                if held.labels.ndim == 2
                else np.where(held.right, held.labels, -1)
            )
            counts = Counts(self._tally(hits), self._tally(held.predicted), self._tally(held.labels))
            if held.metric == "f1":
                return counts.f1[:, held.target.positive]
            return counts.f1.sum(axis=1) / (counts.given + counts.support > 0).sum(axis=1)

    def _mean(self, bag: np.ndarray, values: np.ndarray) -> np.ndarray:
        totals, rows = np.bincount(bag, values, self.size), np.bincount(bag, minlength=self.size)
        return (self.weights @ totals) / (self.weights @ rows)

    def _tally(self, labels: np.ndarray) -> np.ndarray:
        """`[resamples, classes]` rows of each class. A label of -1 is not counted."""
        classes = len(self.held.target.classes)
        if labels.ndim == 2:
            entries, found = np.divmod(np.flatnonzero(labels.view(bool)), classes)
        else:
            entries = np.flatnonzero(labels >= 0)
            found = labels[entries]
        cells = np.bincount(self.bag[entries] * classes + found, minlength=self.size * classes)
        return self.weights @ cells.reshape(self.size, classes).astype(np.float64)

    def _areas(self) -> np.ndarray:
        """The mean AUC over classes, to first order: from each row's rank among the other side (DeLong)."""
        held = self.held
        total, known = np.zeros(len(self.weights)), 0
        for column in range(held.target.width):
            if held.target.kind == "multilabel":
                truth = held.labels[:, column] > 0
            else:
                truth = held.labels == (1 if held.target.kind == "binary" else column)
            if truth.all() or not truth.any():
                continue
            order = np.argsort(held.chances[:, column])
            chances, truth, bag = held.chances[order, column], truth[order], self.bag[order]
            above, below = _rank(chances[truth], chances[~truth]), 1 - _rank(chances[~truth], chances[truth])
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
