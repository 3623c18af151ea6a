"""What splits cannot measure: a class that they never validate, or only where they did not train on it."""

from dataclasses import dataclass

import numpy as np

from textstack.tasks.protocol import Task
from textstack.validation.splits import CrossValidation

SIZEABLE = 10
"""A class with fewer rows is too rare for its absence to mislead the calibration."""


_MANY_LONE_ROWS = 0.1
"""Unless this share of the rows are alone in their class: together, those would mislead it."""


@dataclass(frozen=True, eq=False)
class Coverage:
    fair: np.ndarray
    """bool `[entries]`. False where the row has a sizeable class that its split's train rows lack."""
    measured: np.ndarray
    """The sizeable classes that have a fair entry."""
    unmeasured: np.ndarray
    """Those that have none."""


def find_coverage(task: Task, labels: np.ndarray, cv: CrossValidation) -> Coverage | None:
    """None if every entry is fair and every sizeable class is measured, as with stratified folds."""
    if task.ordered:
        return None
    counts = task.class_counts(labels)
    lone_rows_matter = task.one_class_a_row and (counts == 1).sum() >= _MANY_LONE_ROWS * len(labels)
    sizeable = counts >= (1 if lone_rows_matter else SIZEABLE)
    measured = np.zeros(len(sizeable), bool)
    fair_by_split = []
    for split in cv.splits:
        untrained = sizeable & (task.class_counts(labels[split.train_rows]) == 0)
        validation_labels = labels[split.validation_rows]
        fair = np.ones(len(validation_labels), bool)
        for position in np.flatnonzero(untrained).tolist():
            fair &= ~task.has_class(validation_labels, position)
        measured |= task.class_counts(validation_labels[fair]) > 0
        fair_by_split.append(fair)
    if measured[sizeable].all() and all(fair.all() for fair in fair_by_split):
        return None
    return Coverage(
        fair=cv.gather(fair_by_split),
        measured=np.flatnonzero(sizeable & measured),
        unmeasured=np.flatnonzero(sizeable & ~measured),
    )


def shipping_every_class(cv: CrossValidation, coverage: Coverage | None) -> CrossValidation:
    """With a final fit on all rows if splits miss a class: one that never saw it would vote against it."""
    return cv if coverage is None else cv.refitted()
