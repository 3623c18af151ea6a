"""Labels that the model contradicts, judged by predictions made without the row."""

from dataclasses import dataclass

import numpy as np

from textstack.members.coverage import class_counts
from textstack.table.labels import Target
from textstack.training.decision import per_class

_LIKELY = 0.05


@dataclass(frozen=True, eq=False)
class Doubts:
    """The rows for which another label is more probable, the least probable label first."""

    rows: np.ndarray
    suggested: np.ndarray
    """Encoded labels."""
    of_label: np.ndarray
    """The probability of the row's label. For multi-label, of its least probable yes or no."""
    of_suggested: np.ndarray
    likely: np.ndarray
    """Bool: the label is improbable, and not merely because its class is rare."""


def doubts(target: Target, labels: np.ndarray, chances: np.ndarray) -> Doubts:
    """From out-of-fold probabilities, `[rows, target.width]`."""
    every = np.arange(len(labels))
    shares = class_counts(target, labels) / len(labels)
    if target.kind == "multilabel":
        agreement = np.where(labels, chances, 1 - chances)
        worst = agreement.argmin(axis=1)
        of_label = agreement[every, worst]
        of_suggested = 1 - of_label
        prior = np.where(labels[every, worst], shares[worst], 1 - shares[worst])
        # Only improbable answers change, and a row that would have no label gets its most probable one.
        suggested = labels ^ (agreement <= np.maximum(of_label, 2 * _LIKELY)[:, None])
        bare = np.flatnonzero(~suggested.any(axis=1))
        suggested[bare, chances[bare].argmax(axis=1)] = 1
        differs = (of_label < 0.5) & (suggested != labels).any(axis=1)
    else:
        by_class = per_class(target, chances)
        suggested = by_class.argmax(axis=1)
        of_label, of_suggested, prior = by_class[every, labels], by_class[every, suggested], shares[labels]
        differs = of_label < of_suggested
    rows = np.flatnonzero(differs)
    rows = rows[np.argsort(of_label[rows], kind="stable")]
    likely = of_label < np.minimum(_LIKELY, prior / 3)
    return Doubts(rows, suggested[rows], of_label[rows], of_suggested[rows], likely[rows])
