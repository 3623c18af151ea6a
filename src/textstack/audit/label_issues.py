"""Labels that the model contradicts, judged by predictions made without the row."""

from dataclasses import dataclass

import numpy as np

from textstack.tasks.protocol import Task

_LIKELY = 0.05


@dataclass(frozen=True, eq=False)
class LabelIssues:
    """The rows for which another label is more probable, the least probable label first."""

    rows: np.ndarray
    suggested: np.ndarray
    """Encoded labels."""
    of_label: np.ndarray
    """The probability of the row's label. For multi-label, of its least probable yes or no."""
    of_suggested: np.ndarray
    likely: np.ndarray
    """Bool: the label is improbable, and not merely because its class is rare."""


def find_label_issues(task: Task, labels: np.ndarray, probabilities: np.ndarray) -> LabelIssues:
    """From out-of-fold probabilities, `[rows, task.width]`."""
    opinion = task.second_opinion(labels, probabilities, unlikely=2 * _LIKELY)
    rows = np.flatnonzero(opinion.differs)
    rows = rows[np.argsort(opinion.of_label[rows], kind="stable")]
    of_label = opinion.of_label[rows]
    likely = of_label < np.minimum(_LIKELY, opinion.prior[rows] / 3)
    return LabelIssues(rows, opinion.suggested[rows], of_label, opinion.of_suggested[rows], likely)
