"""What splits cannot measure: a class that they never hold, or hold only where it was not fitted."""

from dataclasses import dataclass

import numpy as np

from textstack.members.validation import Validation
from textstack.table.labels import Target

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


def coverage(target: Target, labels: np.ndarray, validation: Validation) -> Coverage | None:
    """None if there is no such gap, as with stratified folds."""
    sizeable = class_counts(target, labels) >= SIZEABLE
    fair, held = [], np.zeros(len(sizeable), bool)
    for split in validation.splits:
        unfitted = sizeable & (class_counts(target, labels[split.fitted]) == 0)
        own = labels[split.held]
        fair.append(~(own[:, unfitted].any(axis=1) if own.ndim == 2 else unfitted[own]))
        held |= class_counts(target, own[fair[-1]]) > 0
    if held[sizeable].all() and all(part.all() for part in fair):
        return None
    return Coverage(
        validation.gather(fair), np.flatnonzero(sizeable & held), np.flatnonzero(sizeable & ~held)
    )


def class_counts(target: Target, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2:
        return labels.sum(axis=0, dtype=np.int64)
    return np.bincount(labels, minlength=len(target.classes))
