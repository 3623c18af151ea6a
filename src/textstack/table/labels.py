"""The label column: its classes, and the way between the user's spelling and arrays."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.stored import Stored

Kind = Literal["binary", "multiclass", "multilabel"]


@dataclass(frozen=True)
class Target(Stored):
    """What is predicted.

    Encoded labels are int32 `[rows]` of positions in `classes`, or, for multi-label, uint8
    `[rows, classes]` of 0 and 1.
    """

    name: str
    kind: Kind
    classes: tuple[str, ...]
    """Sorted as `numpy.unique` sorts the user's values."""
    positive: int = 1
    """For a binary target, the position in `classes` of the class that F1 and thresholds are about."""
    separator: str | None = None

    @property
    def width(self) -> int:
        """The number of scores per row. A binary target has one: the log-odds of `classes[1]`."""
        return 1 if self.kind == "binary" else len(self.classes)

    def indicators(self, labels: np.ndarray) -> np.ndarray:
        """Encoded labels as uint8 `[rows, width]`: 1 where that score should be high."""
        if self.kind == "multiclass":
            return (labels[:, None] == np.arange(self.width)).view(np.uint8)
        return labels.reshape(len(labels), self.width).astype(np.uint8, copy=False)
