"""Rules that give a class from a threshold on its probability, and the tuning of thresholds for F1."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import require_array
from textstack.tasks.classification import FEWEST_ROWS
from textstack.tasks.protocol import Decision, Task
from textstack.tasks.weights import Weights, tally, weights_of

_STEP = 0.1
"""Between candidate thresholds, in log-odds. Finer steps are lost in the smoothing."""
_LOG_ODDS = np.arange(-100, 101) * _STEP
_BANDWIDTH = 0.2
"""Of the Gaussian that smooths the F1 curve, in log-odds."""
_SMOOTHING = np.exp(-0.5 * (np.arange(-6, 7) * _STEP / _BANDWIDTH) ** 2)


@dataclass(frozen=True, eq=False)
class ThresholdDecision(Decision):
    thresholds: np.ndarray
    """`[width]`, for the classes that `Task.thresholded` names."""

    def check(self) -> None:
        require_array("thresholds", self.thresholds, np.floating, self.task.width)

    def reached(self, probabilities: np.ndarray) -> np.ndarray:
        """Bool `[rows, width]`"""
        return self.task.thresholded(probabilities)[1] >= self.thresholds


def tune_thresholds(
    task: Task,
    labels: np.ndarray,
    probabilities: np.ndarray,
    subsets: list[np.ndarray],
    both_sides: bool,
    weights: Weights = None,
) -> np.ndarray:
    """`[subsets, width]`. With `both_sides`, the F1 of the rows without the class counts as much."""
    probabilities, truth = task.thresholded(probabilities)[1], task.thresholded(task.truth(labels))[1]
    thresholds = np.full((len(subsets), task.width), 0.5)
    for column in range(task.width):
        safe, own = np.clip(probabilities[:, column], 1e-6, 1 - 1e-6), truth[:, column].copy()
        bins = np.searchsorted(_LOG_ODDS, 0) + np.floor(np.log(safe / (1 - safe)) / _STEP).astype(np.int64)
        bins = bins.clip(0, len(_LOG_ODDS) - 1) * 2 + own
        for subset, rows in enumerate(subsets):
            counts = tally(bins[rows], weights_of(weights, rows), 2 * len(_LOG_ODDS)).reshape(-1, 2)
            if counts.sum(axis=0).min() >= FEWEST_ROWS:
                thresholds[subset, column] = _best_threshold(counts, both_sides)
    return thresholds


def _best_threshold(counts: np.ndarray, both_sides: bool) -> float:
    """From `[bins, 2]` counts of negative and positive rows.

    The raw F1 curve is jagged, and its peak does not hold on new rows. So the labels are averaged with
    what the probabilities expect, and the curve is smoothed.
    """
    rows = counts.sum(axis=1)
    positives = (counts[:, 1] + rows / (1 + np.exp(-_LOG_ODDS - _STEP / 2))) / 2
    true_positives, predicted = np.cumsum(positives[::-1])[::-1], np.cumsum(rows[::-1])[::-1]
    curve = true_positives / (predicted + true_positives[0])
    if both_sides:
        negatives = predicted[0] - true_positives[0]
        curve = curve + (negatives - predicted + true_positives) / (predicted[0] - predicted + negatives)
    smooth = np.convolve(np.pad(curve, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(1 / (1 + np.exp(-_LOG_ODDS[best[np.abs(_LOG_ODDS[best]).argmin()]])))
