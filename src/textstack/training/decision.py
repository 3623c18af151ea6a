"""From probabilities to labels, tuned for the metric."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored
from textstack.table.labels import Target
from textstack.training.metrics import Counts

FEWEST_ROWS = 10
"""A class with fewer rows keeps the plain rule: a tuned one would fit their noise."""

_POWERS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_STEP = 0.1
_LOG_ODDS = np.arange(-100, 101) * _STEP
_SMOOTHING = np.exp(-0.5 * (np.arange(-6, 7) * _STEP / 0.2) ** 2)


@dataclass(frozen=True, eq=False)
class Decision(Stored):
    """Binary and multi-label: a class is given when its probability reaches its threshold.

    Multi-class: the class with the largest `probability * scales`.
    """

    target: Target
    thresholds: np.ndarray
    """`[width]`. For a binary target it applies to the positive class."""
    scales: np.ndarray | None = None

    def apply(self, chances: np.ndarray) -> np.ndarray:
        """Encoded labels from `[rows, width]` probabilities."""
        if self.target.kind == "multiclass":
            return (chances if self.scales is None else chances * self.scales).argmax(axis=1)
        given = focused(self.target, chances) >= self.thresholds
        if self.target.kind == "multilabel":
            return given.view(np.uint8)
        return (given[:, 0] == bool(self.target.positive)).astype(np.int32)

    def describe(self) -> dict[str, object]:
        classes = self.target.classes
        if self.target.kind == "binary":
            return {
                "rule": "threshold",
                "class": classes[self.target.positive],
                "threshold": self.thresholds.item(),
            }
        thresholds = dict(zip(classes, self.thresholds.tolist(), strict=True))
        if self.target.kind == "multilabel":
            return {"rule": "a threshold per label", "thresholds": thresholds}
        if self.scales is None:
            return {"rule": "the most probable class"}
        scales = dict(zip(classes, self.scales.tolist(), strict=True))
        return {"rule": "the largest probability * scale", "scales": scales}


def focused(target: Target, values: np.ndarray) -> np.ndarray:
    """`[rows, width]` probabilities or indicators, with a binary target's turned to its positive class."""
    return 1 - values if target.kind == "binary" and target.positive == 0 else values


def per_class(target: Target, chances: np.ndarray) -> np.ndarray:
    """`[rows, classes]` from `[rows, width]` probabilities."""
    return np.concatenate([1 - chances, chances], axis=1) if target.kind == "binary" else chances


def tune_decisions(
    target: Target, metric: str, labels: np.ndarray, chances: np.ndarray, subsets: list[np.ndarray]
) -> list[Decision]:
    """A decision for each subset of rows.

    On calibrated probabilities, the plain rule (one half, or the most probable class) is already the best
    for accuracy. It is also the rule for AUC and log loss, which do not look at labels.
    """
    if metric not in ("f1", "macro-f1"):
        return [Decision(target, np.full(target.width, 0.5))] * len(subsets)
    if target.kind == "multiclass":
        return _tune_offsets(target, labels, chances, subsets)
    chances, truth = focused(target, chances), focused(target, target.indicators(labels))
    both_classes = metric == "macro-f1" and target.kind == "binary"
    thresholds = np.full((len(subsets), target.width), 0.5)
    for column in range(target.width):
        safe, own = np.clip(chances[:, column], 1e-6, 1 - 1e-6), truth[:, column].copy()
        bins = np.searchsorted(_LOG_ODDS, 0) + np.floor(np.log(safe / (1 - safe)) / _STEP).astype(np.int64)
        bins = bins.clip(0, len(_LOG_ODDS) - 1) * 2 + own
        for subset, rows in enumerate(subsets):
            counts = np.bincount(bins[rows], minlength=2 * len(_LOG_ODDS)).reshape(-1, 2)
            if counts.sum(axis=0).min() >= FEWEST_ROWS:
                thresholds[subset, column] = _best_threshold(counts, both_classes)
    return [Decision(target, row) for row in thresholds]


def _best_threshold(counts: np.ndarray, both_classes: bool) -> float:
    """From `[bins, 2]` counts of negative and positive rows.

    The raw F1 curve is jagged, and its peak does not hold on new rows. So the labels are averaged with
    what the probabilities expect, and the curve is smoothed.
    """
    rows = counts.sum(axis=1)
    positives = (counts[:, 1] + rows / (1 + np.exp(-_LOG_ODDS - _STEP / 2))) / 2
    hits, given = np.cumsum(positives[::-1])[::-1], np.cumsum(rows[::-1])[::-1]
    curve = hits / (given + hits[0])
    if both_classes:
        negatives = given[0] - hits[0]
        curve = curve + (negatives - given + hits) / (given[0] - given + negatives)
    smooth = np.convolve(np.pad(curve, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(1 / (1 + np.exp(-_LOG_ODDS[best[np.abs(_LOG_ODDS[best]).argmin()]])))


def _tune_offsets(
    target: Target, labels: np.ndarray, chances: np.ndarray, subsets: list[np.ndarray]
) -> list[Decision]:
    """Divide each class's probability by a power of its size. One number is tuned, however many classes."""
    sizes = np.maximum(chances.sum(axis=0, dtype=np.float64), FEWEST_ROWS)
    rules = [
        Decision(
            target,
            np.full(target.width, 0.5),
            ((sizes.min() / sizes) ** power).astype(np.float32) if power else None,
        )
        for power in _POWERS
    ]
    predictions = [rule.apply(chances) for rule in rules]
    chosen = []
    for rows in subsets:
        own = labels[rows]
        counts = [Counts.of(own, predicted[rows], target.width) for predicted in predictions]
        curve = np.convolve(np.pad([each.macro(each.f1) for each in counts], 1, "edge"), [1, 4, 1], "valid")
        enough = (counts[0].support >= FEWEST_ROWS).sum() > 1
        chosen.append(rules[int(curve.argmax()) if enough else 0])
    return chosen
