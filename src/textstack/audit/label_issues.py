"""Labels that the model contradicts, judged by predictions made without the row."""

from dataclasses import dataclass

import numpy as np

from textstack.tasks.protocol import Task

_LIKELY_WRONG = 0.05
"""A label less probable than this is flagged. Higher finds more wrong labels, and flags more right ones."""
_BELOW_PRIOR = 3
"""It must also be this many times less probable than its prior, or every rare class would be flagged."""
_UNLIKELY_ANSWER = 2 * _LIKELY_WRONG
"""A suggestion for a multi-label row turns its least probable yes or no, and any other below this.
A number is doubted if an error as large as its own is less probable than this."""


@dataclass(frozen=True, eq=False)
class LabelIssues:
    """The rows with a likelier label than their own, or a number far off, the least probable first."""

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
    opinion = task.second_opinion(labels, probabilities, unlikely=_UNLIKELY_ANSWER)
    rows = np.flatnonzero(opinion.differs)
    rows = rows[np.argsort(opinion.of_label[rows], kind="stable")]
    of_label = opinion.of_label[rows]
    likely = of_label < np.minimum(_LIKELY_WRONG, opinion.prior[rows] / _BELOW_PRIOR)
    return LabelIssues(rows, opinion.suggested[rows], of_label, opinion.of_suggested[rows], likely)
