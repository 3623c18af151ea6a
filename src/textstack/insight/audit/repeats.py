"""Rows with the same text. A row's print is a uint64 that is equal for equal texts, and 0 for empty ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True, eq=False)
class Conflicts:
    rows: np.ndarray
    """The rows of the texts that have several labels, text by text."""
    first: np.ndarray
    """For each of those, the first row with its text."""
    outvoted: int
    """How many rows differ from the commonest label of their text."""

    @property
    def texts(self) -> int:
        return len(np.unique(self.first))


def first_rows(prints: np.ndarray) -> np.ndarray:
    """For each row, the first row with its text. An empty text repeats nothing."""
    _, first, groups = np.unique(prints, return_index=True, return_inverse=True)
    return np.where(prints == 0, np.arange(len(prints)), first[groups])


def repeated(prints: np.ndarray) -> np.ndarray:
    """Bool `[rows]`: another row has the same text."""
    return pl.Series(prints).is_duplicated().to_numpy() & (prints != 0)


def conflicts(prints: np.ndarray, labels: np.ndarray) -> Conflicts:
    rows = np.flatnonzero(repeated(prints))
    if not len(rows):
        return Conflicts(rows, rows, 0)
    first, classes = first_rows(prints[rows]), labels[rows]
    if classes.ndim == 2:
        packed = np.packbits(classes, axis=1)
        classes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    width = int(classes.max()) + 1
    pairs, votes = np.unique(first * width + classes, return_counts=True)
    most = np.zeros(len(rows), np.int64)
    np.maximum.at(most, pairs // width, votes)
    split = np.flatnonzero(np.bincount(first)[first] > most[first])
    split = split[np.argsort(first[split], kind="stable")]
    return Conflicts(rows[split], rows[first[split]], len(rows) - int(most.sum()))
