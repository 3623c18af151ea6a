"""What splits cannot measure: a class that they never hold, or hold only where it was not fitted."""

from dataclasses import dataclass

import numpy as np

from textstack.tasks.protocol import Task
from textstack.validation.splits import CrossValidation

SIZEABLE = 10
"""A class with fewer rows is too rare for its absence to mislead the calibration."""


@dataclass(frozen=True, eq=False)
class Coverage:
    fair: np.ndarray
    """bool `[entries]`. False where the row has a sizeable class that its split never fitted."""
    measured: np.ndarray
    """The sizeable classes that have a fair entry."""
    unmeasured: np.ndarray
    """Those that have none."""


def find_coverage(task: Task, labels: np.ndarray, validation: CrossValidation) -> Coverage | None:
    """None if there is no such gap, as with stratified folds."""
    sizeable = task.class_counts(labels) >= SIZEABLE
    fair, held = [], np.zeros(len(sizeable), bool)
    for split in validation.splits:
        unfitted = sizeable & (task.class_counts(labels[split.train_rows]) == 0)
        own = labels[split.validation_rows]
        fair.append(np.ones(len(own), bool))
        for position in np.flatnonzero(unfitted).tolist():
            fair[-1] &= ~task.has_class(own, position)
        held |= task.class_counts(own[fair[-1]]) > 0
    if held[sizeable].all() and all(part.all() for part in fair):
        return None
    return Coverage(
        validation.gather(fair), np.flatnonzero(sizeable & held), np.flatnonzero(sizeable & ~held)
    )
